package vm

import (
	"context"
	"net/http"

	"firstboot/internal/pve/config"
	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/pveapi"
	"firstboot/internal/pve/storage"
)

// lastingChores outlive a run that ended well: a seed that the guest would not let go is unused only after a restart.
func (vm *VM) lastingChores() guest.Chores {
	return guest.Chores{OldSeeds: vm.Notes.Chores.OldSeeds}.KeepingOldSeeds(func(volume string) bool {
		return hasKey(vm.Live, func(key string) bool { return storage.VolumeIn(vm.Live[key]) == volume })
	})
}

// oldSeeds lists the unusedN keys whose volumes are to be deleted.
func (vm *VM) oldSeeds() []string {
	unused := vm.Unused()
	return config.KeysWhere(unused, func(key string) bool { return vm.Notes.Chores.HasOldSeed(unused[key]) })
}

func (vm *VM) hasChores() bool { return vm.Notes.Chores.Protection || len(vm.oldSeeds()) > 0 }

// discardOldSeed deletes a seed that another has taken the place of.
type discardOldSeed struct{ key string }

func (d discardOldSeed) do(ctx context.Context, r *run) error {
	volume := r.Guest.Unused()[d.key]
	err := r.Send(ctx, http.MethodPost, "config", pveapi.Params{"delete": d.key, "digest": r.Guest.Digest})
	if pveapi.Says(err, pveapi.VolumeInUse) {
		r.Warn("The old seed stays as an unused disk",
			"A snapshot or a linked clone of %s refers to %s, so it cannot be deleted.", r.Guest, volume)
	} else if err != nil {
		return err
	}
	// The name is free now, and the next disk may get it.
	if err := r.LookAgain(ctx); err != nil {
		return err
	}
	return r.WriteNotes(ctx, func(notes guest.Notes) (guest.Notes, error) {
		notes.Chores = notes.Chores.KeepingOldSeeds(func(old string) bool { return old != volume })
		return notes, nil
	})
}

// discardOldSeeds spares a volume too large for a seed, which has only inherited the name of one.
func (p *planner) discardOldSeeds() (steps []guest.Step) {
	for _, key := range p.VM.oldSeeds() {
		if volume := p.VM.Unused()[key]; p.Survey == nil || p.Survey.Unused[volume] <= storage.LargestSeed {
			steps = append(steps, p.discardStep(key, volume))
		}
	}
	return steps
}

func (p *planner) discardStep(key, volume string) guest.Step {
	needs := append(p.diskNeeds(storage.Of(volume)), p.Guest.Needs(config.Options)...)
	return newStep("delete the old seed", guest.Changing(key, volume, ""), needs, discardOldSeed{key})
}

// detachSnapshottedSeed keeps an old seed that a snapshot still needs.
func (r *run) detachSnapshottedSeed(ctx context.Context, slot string) error {
	r.Warn("The old seed stays as an unused disk",
		"A snapshot of %s refers to %s, so it cannot be deleted.", r.Guest, r.Guest.Attached[slot].Volume)
	return r.Send(ctx, http.MethodPost, "config", pveapi.Params{"delete": slot})
}

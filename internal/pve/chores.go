package pve

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"firstboot/internal/pve/pveapi"
)

// chores are what a run has begun and must end. They stand in the VM's notes, so that the run after a killed one ends them.
type chores struct {
	// Protection is set while the VM's protection is lifted.
	Protection bool `json:"protection,omitempty"`
	// OldSeeds are the volumes, between spaces, that are to be deleted once they are unused.
	OldSeeds string `json:"old_seeds,omitempty"`
}

func (c chores) hasOldSeed(volume string) bool {
	return slices.Contains(strings.Fields(c.OldSeeds), volume)
}

func (c chores) keepingOldSeeds(keep func(volume string) bool) chores {
	c.OldSeeds = strings.Join(slices.DeleteFunc(strings.Fields(c.OldSeeds), func(volume string) bool { return !keep(volume) }), " ")
	return c
}

// lastingChores outlive a run that ended well: a seed that the guest would not let go is unused only after a restart.
func (vm *VM) lastingChores() chores {
	return chores{OldSeeds: vm.description.chores.OldSeeds}.keepingOldSeeds(func(volume string) bool {
		return slices.ContainsFunc(sortedKeys(vm.live), func(key string) bool { return driveFormat.parse(vm.live[key])["file"] == volume })
	})
}

// oldSeeds lists the unusedN keys whose volumes are to be deleted.
func (vm *VM) oldSeeds() []string {
	unused := vm.Unused()
	return slices.DeleteFunc(sortedKeys(unused), func(key string) bool { return !vm.description.chores.hasOldSeed(unused[key]) })
}

func (vm *VM) hasChores() bool { return vm.description.chores.Protection || len(vm.oldSeeds()) > 0 }

// writeWithChores changes the configuration and the chores in one write, so that no kill comes between them.
func (r *run) writeWithChores(ctx context.Context, method string, params pveapi.Params, c chores) error {
	notes := r.vm.description
	notes.chores, params["digest"] = c, r.vm.digest
	switch text := notes.String(); {
	case c == r.vm.description.chores:
	case text != "":
		params["description"] = text
	default:
		params["delete"] = strings.TrimPrefix(params["delete"]+",description", ",")
	}
	_, err := r.task(ctx, method, r.vm.path("config"), params)
	return err
}

// protect sets or clears the protection. With owed, it is cleared only for a while.
type protect struct{ on, owed bool }

func (p protect) do(ctx context.Context, r *run) error {
	c := r.vm.description.chores
	c.Protection = p.owed
	return r.writeWithChores(ctx, http.MethodPut, pveapi.Params{"protection": pveapi.FormatBool(p.on)}, c)
}

// discardOldSeed deletes a seed that another has taken the place of.
type discardOldSeed struct{ key string }

func (d discardOldSeed) do(ctx context.Context, r *run) error {
	volume := r.vm.Unused()[d.key]
	_, err := r.task(ctx, http.MethodPost, r.vm.path("config"), pveapi.Params{"delete": d.key, "digest": r.vm.digest})
	if pveapi.Says(err, "still in use") {
		r.warn("The old seed stays as an unused disk", "A snapshot or a linked clone of %s refers to %s, so it cannot be deleted.", r.vm, volume)
	} else if err != nil {
		return err
	}
	// The name is free now, and the next disk may get it.
	if err := r.lookAgain(ctx); err != nil {
		return err
	}
	return r.writeNotes(ctx, func(notes description) (description, error) {
		notes.chores = notes.chores.keepingOldSeeds(func(old string) bool { return old != volume })
		return notes, nil
	})
}

// discardOldSeeds spares a volume too large for a seed, which has only inherited the name of one.
func (p *planner) discardOldSeeds() (steps []Step) {
	for _, key := range p.VM.oldSeeds() {
		if volume := p.VM.Unused()[key]; p.Cluster == nil || p.Cluster.Unused[volume] <= largestSeed {
			steps = append(steps, p.discardStep(key, volume))
		}
	}
	return steps
}

func (p *planner) discardStep(key, volume string) Step {
	needs := append(p.driveNeeds(Drive{Kind: Disk, Storage: storageOf(volume)}), p.need(configOptions)...)
	return Step{Summary: "delete the old seed", Changes: []Change{{key, volume, ""}}, Needs: needs, action: discardOldSeed{key}}
}

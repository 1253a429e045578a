package xo

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"firstboot/internal/cloudinit/verdict"
	"firstboot/internal/diag"
	"firstboot/internal/journal"
	"firstboot/internal/xo/xoapi"
)

// creation is the journal's note. It only leads to a VM, whose marker decides.
type creation struct {
	Version int `json:"version"`
	// Tracked says that the VM was imported, so that it is nobody's to resume.
	Tracked bool `json:"tracked,omitempty"`
}

const creationVersion = 2

func (o *Observed) marker() (string, bool) { return strings.CutPrefix(o.Description, markerPrefix) }

// Track notes that the caller keeps track of a VM, though a killed run may have left its marker on it.
func (e *Engine) Track(vm *Observed) error {
	marker, marked := vm.marker()
	if !marked {
		return nil
	}
	entry, err := e.journal.Resume(marker, &creation{})
	if errors.Is(err, journal.ErrHeld) {
		return nil
	} else if entry == nil {
		return err
	}
	defer entry.Close()
	return entry.Save(creation{Version: creationVersion, Tracked: true})
}

func (e *Engine) journalKey(spec Spec) string {
	return fmt.Sprintf("xo %q", []string{e.API.Server(), spec.Template, spec.Name})
}

// begin returns the entry of a killed run, with its VM taken over, or else a new one.
func (r *run) begin(ctx context.Context, template *Observed) (*journal.Entry, error) {
	book, key := r.engine.journal, r.engine.journalKey(r.Spec)
	for _, marker := range book.Markers(key) {
		var note creation
		entry, err := book.Resume(marker, &note)
		if err != nil && !errors.Is(err, journal.ErrHeld) {
			return nil, err
		} else if entry == nil {
			continue
		}
		if note.Tracked {
			if id, err := r.engine.findMarked(ctx, marker); id == "" && err == nil {
				_ = entry.Finish() // it never fails
			}
			entry.Close()
			continue
		}
		if err := r.resume(ctx, template, marker); err != nil {
			entry.Close()
			return nil, fmt.Errorf("the VM of an interrupted run: %w", err)
		} else if r.VM != nil {
			return entry, nil
		}
		// A marker serves once: the MAC address and the instance id follow from it.
		_ = entry.Finish() // it never fails
	}
	return book.Start(key), nil
}

// resume takes over the VM with a marker, if there is one. If that may have booted from other documents, it is removed instead.
func (r *run) resume(ctx context.Context, template *Observed, marker string) error {
	vm, err := r.engine.awaitMarked(ctx, marker, template.ID, func(o *Observed) bool { return len(o.NICs) > 0 })
	if vm == nil || err != nil {
		return err
	}
	if vm.Name != r.Spec.Name {
		r.warn("An unfinished VM is left alone", "A killed run made VM %s as %q, and it has been renamed since.", vm.ID, r.Spec.Name)
		return nil
	}
	if err := r.Spec.seed.build(r.Spec, markerToken(marker, r.Spec.CloudInit)); err != nil {
		return err
	}
	spec, err := resolveForResume(template, vm, r.Spec)
	if err != nil {
		return err
	}
	if vm.isCleanFor(spec.seed) {
		r.ID, r.VM, r.Spec, r.started = vm.ID, vm, spec, vm.Power == xoapi.Running
		return nil
	}
	own := vm.clonedFrom(template)
	for _, disk := range spec.Disks {
		if disk.Ref != nil {
			own = append(own, *disk.Ref)
		}
	}
	removal := PlanRemoval(vm, own)
	if len(removal.Kept) > 0 {
		r.warn("VM "+vm.Name+" had disks that are kept", "A killed run left the VM with other documents, so it is made again. "+
			"These were detached from it, and stay on their SR: %s.", listDrives(removal.Kept))
	}
	return r.engine.destroy(ctx, vm, removal)
}

// isCleanFor reports that an unfinished VM has booted from no other seed than the payload, which may be nil.
func (o *Observed) isCleanFor(p *payload) bool {
	if slices.ContainsFunc(o.Seeds, Drive.isOurs) {
		return p != nil && p.isAmong(o.Seeds)
	}
	return p == nil || o.Power == xoapi.Halted || strings.Contains(o.XenStore[verdict.StoreKey], p.instanceIDOr(o.UUID))
}

// refuseNamesakes passes over a VM that is to be replaced.
func (e *Engine) refuseNamesakes(ctx context.Context, name string, replaced ...string) error {
	namesakes, err := xoapi.Find[xoapi.VM](ctx, e.API, xoapi.Params{"name_label": name})
	for _, vm := range namesakes {
		marker, marked := strings.CutPrefix(vm.Description, markerPrefix)
		if marked && !e.journal.Knows(marker) && !slices.Contains(replaced, vm.ID) && !slices.Contains(replaced, pendingPrefix+marker) {
			return fmt.Errorf("another run, from another directory, is creating a VM of this name or was killed while it did. "+
				"To keep that VM: `%[2]s %[1]s`. To delete it: `xo-cli vm.delete id=%[1]s`", vm.ID, diag.Adopt)
		}
	}
	return err
}

package xo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"firstboot/internal/xo/xoapi"
)

// Predecessor is a VM that a new one is to replace.
type Predecessor struct {
	Ref   Ref
	Disks []DiskRef
	// Undeclared names those of the disks that the new VM has no declaration for: removed ones, or those that came with an import.
	Undeclared []string
}

// CheckReplacement fails unless a VM could be created once the old one, which may be nil if it is not
// known, has been deleted. An id that is empty, since it is not known yet, passes.
func (e *Engine) CheckReplacement(ctx context.Context, old *Predecessor, spec Spec) error {
	var replaced []string
	if old != nil {
		if len(old.Undeclared) > 0 {
			return fmt.Errorf("that would delete %s, which no disk block declares. "+
				"To keep a disk, first apply a configuration that replaces nothing. "+
				"To let it go with the VM, give it a disk block", strings.Join(old.Undeclared, " and "))
		}
		removal, err := e.PreviewDestroy(ctx, old.Ref, old.Disks)
		if err := errors.Join(err, removal.Blocked); err != nil {
			return err
		}
		replaced = append(replaced, old.Ref.ID)
	}
	if spec.Template == "" {
		return nil
	}
	template, err := e.observeTemplate(ctx, spec.Template)
	if template == nil {
		return cmp.Or(err, notListed([]string{"template " + spec.Template}))
	}
	if missing, err := e.missing(ctx, template, spec); err != nil || len(missing) > 0 {
		return cmp.Or(err, notListed(missing))
	}
	if old != nil {
		err = e.refuseNamesakes(ctx, spec.Name, replaced...)
	}
	return errors.Join(err, e.mayCreate(ctx, spec), e.hasOneHost(ctx, spec))
}

func notListed(missing []string) error {
	return fmt.Errorf("there is no %s: check the id, and that its pool is connected", strings.Join(missing, ", and no "))
}

// mayCreate checks what can be known of the user's rights without a write.
func (e *Engine) mayCreate(ctx context.Context, spec Spec) error {
	if admin, err := e.API.IsAdmin(ctx); admin || err != nil {
		return err
	}
	if spec.ResourceSet == "" {
		for _, disk := range spec.Disks {
			if disk.SR == "" {
				continue
			}
			// The admin role on a pool flows to each of its SRs.
			if may, err := e.API.MayImport(ctx, disk.SR); !may || err != nil {
				return cmp.Or(err, fmt.Errorf("this user may not create the VM: it takes %s", rightToClone))
			}
		}
		return nil
	}
	sets, err := xoapi.List(ctx, e.API, func(set xoapi.ResourceSet) bool { return set.ID == spec.ResourceSet })
	for _, set := range sets {
		err = errors.Join(err, fitsSet(spec, set))
	}
	return err
}

func fitsSet(spec Spec, set xoapi.ResourceSet) (err error) {
	used, storage := []string{spec.Template}, int64(0)
	for _, disk := range spec.Disks {
		used, storage = append(used, disk.SR), storage+disk.Size
	}
	for _, nic := range spec.NICs {
		used = append(used, nic.Network)
	}
	for _, id := range slices.Compact(used) {
		if id != "" && !slices.Contains(set.Objects, id) {
			err = errors.Join(err, fmt.Errorf("resource set %q does not have %s: add that to it first", set.Name, id))
		}
	}
	for i, kind := range []string{"cpus", "memory", "disk"} {
		if need, total := []int64{spec.CPUs, spec.MemoryMax, storage}[i], set.Limits[kind].Total; total != nil && need > int64(*total) {
			err = errors.Join(err, fmt.Errorf("resource set %q limits %s to %d, and the VM takes %d: raise the limit first",
				set.Name, kind, *total, need))
		}
	}
	return err
}

// hasOneHost refuses a VM that no host could start.
func (e *Engine) hasOneHost(ctx context.Context, spec Spec) error {
	ids := []string{spec.CloudInit.SR}
	for _, disk := range spec.Disks {
		ids = append(ids, disk.SR)
	}
	var local *xoapi.SR
	for _, id := range slices.Compact(slices.DeleteFunc(ids, func(id string) bool { return id == "" })) {
		switch sr, err := xoapi.Get[xoapi.SR](ctx, e.API, id); {
		case sr == nil:
			return err
		case sr.Container == sr.Pool:
		case local != nil && local.Container != sr.Container:
			return fmt.Errorf("SRs %s and %s are local to different hosts, so no host could start the VM: use one of them, or a shared SR",
				local.ID, sr.ID)
		default:
			local = sr
		}
	}
	return nil
}

package pve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"firstboot/internal/diag"
	"firstboot/internal/journal"
)

// ErrBegunElsewhere means that a creation gave way to a namesake, whose clone had no name yet when it was looked for.
var ErrBegunElsewhere = errors.New("another run has begun a VM of that name")

// Create makes a VM, or finishes the one that a killed run began, and waits for its first boot.
func (e *Engine) Create(ctx context.Context, spec Spec) (Result, error) {
	if err := diag.Refusal(Check(spec)); err != nil {
		return Result{}, err
	}
	done, err := e.takeTurn(ctx)
	if err != nil {
		return Result{}, err
	}
	defer done()

	cluster, err := e.ClusterID(ctx)
	if err != nil {
		return Result{}, err
	}
	e.scrubJournal()
	r := &run{Engine: e, spec: spec, creating: true}
	entry, noted, err := r.findInterrupted(ctx, cluster)
	if err != nil {
		return Result{}, err
	}
	defer entry.Close()
	r.checkpoint = func() error { return r.note(entry, false) }
	if r.vm == nil {
		marker := cmp.Or(noted.Record.Marker, r.markerFor(entry.Marker))
		return r.build(ctx, entry, r.obtain(ctx, Record{Cluster: cluster, Marker: marker}, noted.VMID))
	}

	r.vm.Record.Cluster = cluster
	if err = r.pickUp(ctx); err == nil && !r.vm.Unfinished {
		err = r.refuseToChange(ctx)
	}
	if err != nil {
		return Result{}, err
	}
	e.journal.NoteResumed(r.vm.uuid())
	r.warn("An interrupted creation was finished", "An earlier run began %s.", r.vm)
	return r.build(ctx, entry, nil)
}

// build takes a VM that was obtained, or not, to the end of its creation.
func (r *run) build(ctx context.Context, entry *journal.Entry, err error) (Result, error) {
	if err == nil {
		leased, stop := r.keepLease(ctx)
		if r.spec.Stateless {
			r.checkpoint = func() error { return errors.Join(r.note(entry, false), r.noteSeed(leased)) }
		}
		if err = r.converge(leased); err == nil {
			err = r.awaitGuest(leased)
		}
		if stop(); errors.Is(context.Cause(leased), ErrNotOurs) {
			err = fmt.Errorf("%s: %w", r.vm, ErrNotOurs)
		}
	}
	if errors.Is(err, ErrNotOurs) {
		r.tookDown = false // its power is the other run's business
	}
	return r.conclude(ctx, r.closeEntry(ctx, entry, err))
}

// closeEntry hands the VM over to the front door's state, or where there is none, to
// its own notes. If that fails, or nothing could be found out, the journal keeps it.
func (r *run) closeEntry(ctx context.Context, entry *journal.Entry, err error) error {
	if err == nil {
		r.noteUnmarking()
		if err = r.finish(ctx); err == nil || !r.spec.Stateless {
			return errors.Join(err, entry.Finish())
		}
	}
	switch {
	case r.vm == nil && entry.Resumed:
		return err
	case r.vm == nil || errors.Is(err, ErrNotOurs):
	case r.spec.Stateless:
		if r.vm.Record.Marker != "" && !r.endLease(ctx) {
			return errors.Join(err, r.note(entry, false))
		}
	case r.vm.Record.UUID != "" && r.vm.Lock == "":
		// A marker that stays would keep a replacement from being made first.
		ctx, cancel := afterwards(ctx)
		defer cancel()
		marker := r.vm.Record.Marker
		r.noteUnmarking()
		if r.finish(ctx) == nil && !r.result.Converged {
			r.vm.Record.Marker = marker
		}
	}
	return errors.Join(err, entry.Finish())
}

// obtain leaves r.vm pointing at the new VM, unconfigured, or at one that may exist when it fails.
// interrupted is the id that a killed run had asked for.
func (r *run) obtain(ctx context.Context, record Record, interrupted int) error {
	c, err := r.planCreation(ctx, r.spec)
	if err == nil {
		r.result.Planned = c.plan.Notes
		err = diag.Refusal(c.plan.Notes)
	}
	if err == nil {
		err = r.refuseOrphan(ctx, c.vm.Node)
	}
	if err == nil {
		err = r.fetchImages(ctx, c)
	}
	if err != nil {
		return err
	}
	r.cluster = c.cluster
	if c.target != "" {
		r.spec.Nodes = slices.Insert(slices.Clone(r.spec.Nodes), 0, c.target)
		r.claims.place(c.target)
	}
	record.BlankDisk = !c.restores() && hasBlankDisk(c.vm, r.spec)
	if taken, err := r.takeOver(ctx, record); taken || err != nil {
		return err
	}
	if err := r.allocate(ctx, c.origin, record, interrupted); err != nil {
		return fmt.Errorf("%s: %s: %w", c.vm, c.step, r.explainStep(ctx, err, c.step.Needs))
	}
	r.vm.Pool, r.vm.PoolKnown, r.vm.HAKnown = c.vm.Pool, true, true
	if err := r.giveWay(ctx); err != nil {
		return err
	}
	r.result.Steps = append(r.result.Steps, c.step)
	return r.checkpoint()
}

// giveWay deletes the clone just made if it has a twin. A clone has no name
// until it ends, so a front door that knows its VM by name alone can have missed one.
func (r *run) giveWay(ctx context.Context) error {
	name := r.spec.Options["name"]
	if !r.spec.Stateless || r.spec.VMID != 0 || name == "" || !r.spec.Source.clones() {
		return nil
	}
	vms, err := r.lists.vmsOn(ctx, time.Now(), r.vm.Node)
	if err != nil {
		return err
	}
	for _, listed := range vms {
		if id := int(listed.VMID); string(listed.Name) != name || id == r.vm.VMID || id == r.spec.Source.VMID {
			continue
		}
		if _, err := r.Destroy(ctx, r.vm.Ref); err != nil {
			return err
		}
		r.vm = nil
		return fmt.Errorf("VM %d (%s): %w", listed.VMID, name, ErrBegunElsewhere)
	}
	return nil
}

// Resumed reports a VM that a creation in this run has finished for a killed one. If state
// held it already, the creation was the first half of its own replacement.
func (e *Engine) Resumed(vm *VM) bool { return vm.uuid() != "" && e.journal.HasResumed(vm.uuid()) }

// fetchImages downloads before the VM is made, so that a bad URL or checksum leaves nothing behind.
func (r *run) fetchImages(ctx context.Context, c creation) error {
	for _, step := range c.plan.Steps {
		write, _ := step.action.(configure)
		for _, e := range write.edits {
			if e.image == nil {
				continue
			}
			if _, err := r.fetchImage(ctx, cmp.Or(c.target, c.vm.Node), *e.image); err != nil {
				return fmt.Errorf("%s: %w", c.vm, err)
			}
		}
	}
	return nil
}

func hasBlankDisk(origin *VM, spec Spec) bool {
	hasSystem := func(d Drive) bool { return d.Image != "" || d.Kind == Passthrough }
	return findSlot(spec.Drives, hasSystem) == "" && origin.findDrive(func(d Drive) bool { return d.Kind == Disk || d.Kind == Passthrough }) == ""
}

// refuseOrphan stops at a namesake that another, interrupted run left: it may be anyone's.
func (r *run) refuseOrphan(ctx context.Context, node string) error {
	name := r.spec.Options["name"]
	if name == "" || r.spec.Stateless && r.spec.VMID != 0 {
		return nil
	}
	// An orphan predates this run, so the lists that the run already has will do.
	resources, err := r.lists.resources(ctx, recently())
	if err != nil {
		return err
	}
	onNode, err := r.lists.vmsOn(ctx, recently(), node)
	if err != nil {
		return err
	}
	// The cluster's list knows at once where a VM is, but its name only some seconds later.
	online := nodesOf(resources)
	for _, other := range sortedKeys(online) {
		hasVMs := slices.ContainsFunc(resources, func(guest resource) bool { return guest.Type == "qemu" && guest.Node == other })
		if other == node || !online[other] || !hasVMs {
			continue
		}
		there, _ := r.lists.vmsOn(ctx, recently(), other) // the cluster's list stands in
		for _, listed := range there {
			listed.Node = other
			onNode = append(slices.Clip(onNode), listed)
		}
	}
	for _, listed := range slices.Concat(onNode, resources) {
		if string(listed.Name) != name || listed.VMID == 0 || listed.Type == "lxc" {
			continue
		}
		// One that cannot be read cannot be shown to be an orphan.
		vm, err := r.readConfig(ctx, Ref{VMID: int(listed.VMID), Node: cmp.Or(listed.Node, node)})
		if err == nil && vm.Unfinished && vm.config["name"] == name && !r.journal.Knows(entryOf(vm.description.marker)) {
			return fmt.Errorf("%s on node %s is still being created by another run, or was left by one that was interrupted, and this directory has no record of it. "+
				"If no run is at work, either adopt it:\n  %[4]s %[2]s/qemu/%[3]d\nor delete it on that node:\n  qm stop %[3]d; qm destroy %[3]d", vm, vm.Node, vm.VMID, diag.Adopt)
		}
	}
	return nil
}

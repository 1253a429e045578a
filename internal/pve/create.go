package pve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"firstboot/internal/diag"
	"firstboot/internal/journal"
)

// progress is a creation's entry in the journal.
type progress struct {
	Version int    `json:"version"`
	VMID    int    `json:"vmid"`
	Node    string `json:"node"`
	Record  Record `json:"record"`
}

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

	var noted progress
	key := fingerprint(spec.Options["name"], strconv.Itoa(spec.VMID), spec.Source.Name, strconv.Itoa(spec.Source.VMID))
	entry, err := e.journal.Begin(key, &noted)
	if err != nil {
		return Result{}, err
	}
	return e.createUnder(ctx, spec, entry, noted)
}

func (e *Engine) createUnder(ctx context.Context, spec Spec, entry *journal.Entry, noted progress) (Result, error) {
	defer entry.Close()
	r := &run{Engine: e, spec: spec, creating: true}
	r.checkpoint = func() error { return entry.Save(progress{recordVersion, r.vm.VMID, r.vm.Node, r.vm.Record}) }

	err := r.obtain(ctx, entry, noted)
	if err == nil {
		err = r.converge(ctx)
	}
	if err == nil {
		err = r.awaitGuest(ctx)
	}
	err = r.closeEntry(ctx, entry, err)
	return r.conclude(ctx, err)
}

// closeEntry hands the VM over to the front door's state. Where there is no
// such state, or nothing could be found out, the journal keeps it.
func (r *run) closeEntry(ctx context.Context, entry *journal.Entry, err error) error {
	if err != nil && (r.vm == nil && entry.Resumed || r.vm != nil && r.spec.Stateless) {
		if r.vm != nil {
			return errors.Join(err, r.checkpoint(), r.leaveOpen(ctx))
		}
		return err
	}
	switch {
	case err == nil:
		err = r.finish(ctx)
	case r.vm != nil && r.vm.Record.UUID != "" && r.vm.Lock == "":
		// A marker that stays would keep a replacement from being made first.
		ctx, cancel := afterwards(ctx)
		defer cancel()
		marker := r.vm.Record.Marker
		if r.finish(ctx) == nil && !r.result.Converged {
			r.vm.Record.Marker = marker
		}
	}
	return errors.Join(err, entry.Finish())
}

// obtain leaves r.vm pointing at the new VM, unconfigured, or at one that may exist when it fails.
func (r *run) obtain(ctx context.Context, entry *journal.Entry, noted progress) error {
	if entry.Resumed && noted.VMID != 0 {
		vm, err := r.claimed(ctx, Ref{noted.VMID, noted.Node, noted.Record})
		if err != nil {
			return fmt.Errorf("looking for VM %d, whose creation was interrupted: %w", noted.VMID, err)
		}
		if vm != nil {
			r.warn("An interrupted creation was finished", "An earlier run began %s.", vm)
			r.vm, r.booted = vm, vm.Power == Running
			return r.readPlacement(ctx, vm, time.Now())
		}
	}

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
	record := Record{Marker: entry.Marker, BlankDisk: !c.restores() && hasBlankDisk(c.vm, r.spec)}
	if taken, err := r.takeOver(ctx, record); taken || err != nil {
		return err
	}
	if err := r.allocate(ctx, c.origin, record, noted.VMID); err != nil {
		return fmt.Errorf("%s: %s: %w", c.vm, c.step, r.explainStep(ctx, err, c.step.Needs))
	}
	r.vm.Pool, r.vm.PoolKnown, r.vm.HAKnown = c.vm.Pool, true, true
	r.result.Steps = append(r.result.Steps, c.step)
	return r.checkpoint()
}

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
	if name == "" {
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
	for _, listed := range slices.Concat(onNode, resources) {
		if string(listed.Name) != name || listed.VMID == 0 || listed.Type == "lxc" {
			continue
		}
		// One that cannot be read cannot be shown to be an orphan.
		vm, err := r.readConfig(ctx, Ref{VMID: int(listed.VMID), Node: cmp.Or(listed.Node, node)})
		if err == nil && vm.Unfinished && vm.config["name"] == name && !r.journal.Knows(vm.description.marker) {
			return fmt.Errorf("%s on node %s is still being created by another run, or was left by one that was interrupted, and this directory has no record of it. "+
				"If no run is at work, either adopt it:\n  %[4]s %[2]s/qemu/%[3]d\nor delete it on that node:\n  qm stop %[3]d; qm destroy %[3]d", vm, vm.Node, vm.VMID, diag.Adopt)
		}
	}
	return nil
}

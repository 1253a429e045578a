package vm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"firstboot/internal/pve/cluster"
	"firstboot/internal/pve/config"
	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/storage"
)

func (r *run) PlanCreation(ctx context.Context, survey *cluster.Survey, template *guest.Guest, node string) (guest.Creation, error) {
	spec := r.spec
	c := planOrigin(survey, spec, template, node)
	if c.Restores {
		// What a backup holds shows once it is restored, so the rest is planned then.
		c.Plan.Steps = []guest.Step{c.Request}
		return c, nil
	}
	if node != "" {
		spec.Nodes = []string{node}
	}
	if plan, takes, err := r.planTakeOver(ctx, survey, spec); takes || err != nil {
		c.Plan = plan
		return c, err
	}
	c.Guest.Record.BlankDisk = guest.HasBlankDisk(c.Guest.Attached, spec.Drives)
	observed := guest.Observed{Guest: c.Guest, Survey: survey, Creating: true}
	if err := r.SurveyFor(ctx, observed, spec.Spec); err != nil {
		return c, err
	}
	p := newPlanner(observed, spec)
	p.Notes = c.Plan.Notes
	p.checkOrigin()
	c.Plan = p.plan().Plan
	c.Plan.Steps = slices.Insert(c.Plan.Steps, 0, c.Request)
	return c, nil
}

// checkOrigin refuses what shows only while the VM is still a prediction.
func (p *planner) checkOrigin() {
	p.RefuseIfMissing("pool", "pool "+p.VM.Pool, "Create it first.")
	for _, slot := range config.SortedKeys(p.spec.Drives) {
		if p.spec.Drives[slot].Image != "" && p.VM.Attached[slot].Kind == storage.Disk {
			p.Refuse(slot, "The slot is taken by the template's disk",
				"%s of %s comes from the template, so no image can fill it. Drop the image or the clone, or choose another slot.", slot, p.VM)
		}
	}
}

// Prepare downloads before the VM is made, so that a bad URL or checksum leaves nothing behind.
func (r *run) Prepare(ctx context.Context, c guest.Creation, record *guest.Record) error {
	for _, step := range c.Plan.Steps {
		write, _ := step.Action.(configure)
		for _, e := range write.edits {
			if e.image == nil {
				continue
			}
			if _, err := r.Files.FetchImage(ctx, cmp.Or(c.Target, c.Guest.Node), *e.image); err != nil {
				return fmt.Errorf("%s: %w", c.Guest, err)
			}
		}
	}
	record.BlankDisk = c.Guest.Record.BlankDisk
	return r.takeOver(ctx, *record)
}

// planTakeOver plans a creation on the VM that has the wanted id. It reports false if there is none to take.
func (r *run) planTakeOver(ctx context.Context, survey *cluster.Survey, spec Spec) (guest.Plan, bool, error) {
	if !spec.Source.TakeOver || spec.VMID == 0 {
		return guest.Plan{}, false, nil
	}
	g, err := r.Observe(ctx, guest.Ref{VMID: spec.VMID}, &spec.Spec)
	if errors.Is(err, guest.ErrGone) {
		return guest.Plan{}, false, nil
	} else if err != nil {
		return guest.Plan{}, false, err
	}
	g.Power, g.Record.TakenOver = guest.Stopped, true
	observed := guest.Observed{Guest: g, Survey: survey, Creating: true}
	p := newPlanner(observed, spec)
	p.VM.claimSeed()
	p.Warn("vmid", g.String()+" will be taken over", "It is on node %s, and is stopped and configured as %s. Nothing is cloned. "+
		"It keeps its disks:%s", g.Node, spec.subject(), guest.ListVolumes(g.Volumes(nil)))
	err = r.SurveyFor(ctx, observed, spec.Spec)
	return p.plan().Plan, true, err
}

// claimSeed keeps a seed that the guest has booted with from being taken for a template's.
func (vm *VM) claimSeed() {
	if vm.Has(storage.Drive.IsOwnSeed) {
		seed := vm.seed()
		seed.Generation = max(seed.Generation, 1)
		vm.Record.Seed = &seed
	}
}

// takeOver makes the VM that has the wanted id the run's own, where the Spec allows that.
func (r *run) takeOver(ctx context.Context, record guest.Record) error {
	if !r.spec.Source.TakeOver || r.spec.VMID == 0 {
		return nil
	}
	record.Marker, record.BlankDisk, record.TakenOver = "", false, true
	g, err := r.Look(ctx, guest.Ref{VMID: r.spec.VMID, Record: record}, time.Time{})
	if errors.Is(err, guest.ErrGone) {
		return nil
	} else if err != nil {
		return err
	}
	r.Guest = g
	r.vm().claimSeed()
	if g.Power == guest.Running {
		if err := (guest.Stop{}).Do(ctx, r.Run); err != nil {
			return r.Explain(err)
		}
	}
	if err := r.LookAgain(ctx); err != nil {
		return err
	}
	return r.ReadPlacement(ctx, r.Guest, time.Now())
}

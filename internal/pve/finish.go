package pve

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"firstboot/internal/cloudinit/verdict"
	"firstboot/internal/pve/pveapi"
)

// remember brings the Record up to date with a Spec that now holds.
func (r *run) remember(plan Plan, declared []string) {
	record := &r.vm.Record
	record.Managed, record.Shown, record.Seed = true, plan.shown, plan.seed
	record.Withheld = plan.withheld
	if r.spec.Exclusive {
		record.Declared = declared
	}
	r.vm.rememberDisks(r.spec)
	if _, claimed := r.spec.Options["cipassword"]; claimed || r.vm.config["cipassword"] == "" {
		record.Password = refreshedFingerprint(record.Password, r.spec)
	}
	if r.spec.Pool != nil {
		record.Pool = *r.spec.Pool
	}
	if r.spec.HA != nil {
		record.HAGroup = r.spec.HA.Group
	}
	r.result.Converged = true
}

// finalDescription has no marker, and the seed's record where nothing else keeps it.
func (r *run) finalDescription() description {
	final := description{text: r.vm.description.text, chores: r.vm.lastingChores()}
	if r.spec.Stateless {
		final.seed = r.vm.Record.Seed
	}
	if r.leavesMarker() {
		final.marker, final.lease = r.vm.description.marker, r.vm.description.lease
	}
	switch record := r.vm.Record.Verdict; {
	case record.Status == verdict.Failed:
		final.verdict = record
		// Runs word the same failure by what they hold of the documents, which is no reason to write.
		if noted := r.vm.description.verdict; noted.Seed == record.Seed && noted.Status == record.Status && noted.AtWork == record.AtWork && noted.Detail != "" {
			final.verdict.Detail = noted.Detail
		}
	// Without a seed of ours, no record means that nothing is owed.
	case r.spec.Stateless && record.Seed != noSeed && (r.vm.findDrive(Drive.isOwnSeed) != "" || record.Status == verdict.Pending || r.spec.FirstBoot.Rejects(record)):
		if final.verdict = record; record.Status == verdict.Done || record.Status == verdict.Pending {
			final.verdict.Detail = ""
		}
	}
	return final
}

// finish takes the marker off the VM.
func (r *run) finish(ctx context.Context) error {
	r.noteDelivery()
	err := r.writeNotes(ctx, func(notes description) (description, error) {
		if r.superseded() {
			return notes, ErrNotOurs
		}
		return r.finalDescription(), nil
	})
	if err != nil {
		return fmt.Errorf("%s: finishing its description: %w", r.vm, err)
	}
	r.vm.Record.Marker = ""
	return nil
}

// writeNotes replaces the description with what edit makes of the one that the VM has.
func (r *run) writeNotes(ctx context.Context, edit func(description) (description, error)) error {
	return r.persist(ctx, func() error {
		if err := r.vm.CheckNotes(); err != nil {
			return err
		}
		notes, err := edit(r.vm.description)
		if err != nil || notes.String() == r.vm.description.String() {
			return err
		}
		params := pveapi.Params{"description": notes.String(), "digest": r.vm.digest}
		if params["description"] == "" {
			params = pveapi.Params{"delete": "description", "digest": r.vm.digest}
		}
		err = r.api.Do(ctx, http.MethodPut, r.vm.path("config"), r.pastLock(r.vm.path("config"), params), nil)
		if err == nil {
			r.vm.description, r.vm.Unfinished = notes, notes.marker != ""
		} else if lookErr := r.lookAgain(ctx); lookErr != nil {
			return lookErr
		}
		return err
	})
}

// standBack takes the place of a step that is another run's to take.
type standBack struct{}

func (standBack) do(context.Context, *run) error { return ErrNotOurs }

// withFinish returns the plan's next step. Where one write is all that a new VM
// still needs, that write takes the marker off too.
func (r *run) withFinish(plan Plan) Step {
	step := plan.Steps[0]
	if r.superseded() {
		step.action = standBack{}
	}
	write, isWrite := step.action.(configure)
	if isWrite && r.creating && len(plan.Steps) == 1 && r.vm.Power == Stopped && !r.spec.Stateless &&
		!slices.ContainsFunc(write.edits, func(e edit) bool { return e.allocates || e.key == "smbios1" }) {
		r.noteUnmarking()
		write.finishes = true
		step.action = write
	}
	return step
}

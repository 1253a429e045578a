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
	if _, claimed := r.spec.Options["cipassword"]; claimed || r.vm.config["cipassword"] == "" {
		record.Password = passwordFingerprint(r.spec)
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
	final := description{text: r.vm.description.text}
	if r.spec.Stateless {
		final.seed = r.vm.Record.Seed
	}
	if r.keepsMarker {
		final.marker = r.vm.description.marker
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
	err := r.persist(ctx, func() error {
		final := r.finalDescription().String()
		if final == r.vm.description.String() {
			return nil
		}
		params := pveapi.Params{"description": final, "digest": r.vm.digest}
		if final == "" {
			params = pveapi.Params{"delete": "description", "digest": r.vm.digest}
		}
		err := r.api.Do(ctx, http.MethodPut, r.vm.path("config"), r.pastLock(r.vm.path("config"), params), nil)
		if err == nil {
			r.vm.description, r.vm.Unfinished = r.finalDescription(), r.keepsMarker && r.vm.Unfinished
		} else if lookErr := r.lookAgain(ctx); lookErr != nil {
			return lookErr
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("%s: finishing its description: %w", r.vm, err)
	}
	r.vm.Record.Marker = ""
	return nil
}

// withFinish returns the plan's next step. Where one write is all that a new VM
// still needs, that write takes the marker off too.
func (r *run) withFinish(plan Plan) Step {
	step := plan.Steps[0]
	write, isWrite := step.action.(configure)
	if isWrite && r.creating && len(plan.Steps) == 1 && r.vm.Power == Stopped && !r.spec.Stateless &&
		!slices.ContainsFunc(write.edits, func(e edit) bool { return e.allocates || e.key == "smbios1" }) {
		write.finishes = true
		step.action = write
	}
	return step
}

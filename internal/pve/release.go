package pve

import (
	"context"

	"firstboot/internal/diag"
)

// refusal says that the release is too old to be written to, or is empty.
func (r Release) refusal() []diag.Message {
	if r.atLeast(8, 0) {
		return nil
	}
	return []diag.Message{diag.Errorf("Proxmox VE "+r.String()+" is too old",
		"firstboot needs Proxmox VE 8.0 or later, and only reads an older one. Upgrade the cluster, or change it with the tool that you used before.")}
}

// requireSupported comes ahead of every write.
func (e *Engine) requireSupported(ctx context.Context) error {
	release, err := e.release(ctx)
	if err != nil {
		return err
	}
	return diag.Refusal(release.refusal())
}

// refuseIfTooOld tells a plan what requireSupported would tell its first step.
func (e *Engine) refuseIfTooOld(ctx context.Context, plan Plan) Plan {
	if len(plan.Steps) == 0 {
		return plan
	}
	// A version that cannot be read now is asked for again before the write.
	if release, err := e.release(ctx); err == nil && release.refusal() != nil {
		plan.Notes = release.refusal()
	}
	return plan
}

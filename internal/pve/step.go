package pve

import (
	"context"
	"strings"

	"firstboot/internal/diag"
)

// Plan is the way from an observed VM to a Spec.
type Plan struct {
	Steps []Step
	// Notes are what the user should know beforehand. With an Error among them, nothing is applied.
	Notes []diag.Message
	// RestartNeeded is set when the steps leave a change waiting for a restart that the Spec forbids.
	RestartNeeded bool
	// Deletes are the volumes with data that the steps delete.
	Deletes []string

	// What the Record must hold once there are no more steps.
	shown map[string]Drive
	delivery
	// native is the cloud-init drive that the VM ends with.
	native *NativeDrive
}

// Step is one change to the cluster.
type Step struct {
	Summary string
	Changes []Change
	// Restarts marks the step that takes a running guest down in order to start it again.
	Restarts bool
	// Reruns marks a step after which the guest's next boot runs cloud-init anew.
	Reruns bool
	Needs  []Need

	action action
}

// action carries a step out. It is plain data until then, which keeps planning pure.
type action interface {
	do(ctx context.Context, r *run) error
}

// Change is a key that goes from one value to another. Secrets are masked.
type Change struct{ Key, From, To string }

func (s Step) String() string {
	keys := make([]string, len(s.Changes))
	for i, change := range s.Changes {
		keys[i] = change.Key
	}
	if len(keys) == 0 {
		return s.Summary
	}
	return s.Summary + " (" + strings.Join(keys, ", ") + ")"
}

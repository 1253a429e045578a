package guest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"firstboot/internal/poll"
	"firstboot/internal/pve/cluster"
	"firstboot/internal/pve/pveapi"
)

// For a guest under HA, a task only queues a request. The manager drops one that comes while
// the guest is still in another move, and tells nobody of that, or of a migration that failed.

const (
	// haRound is how often the manager reads its queue.
	haRound = 10 * time.Second
	maxAsks = 3
)

var (
	errHAIgnores = fmt.Errorf("the HA manager was asked %d times, and did not act: `ha-manager status` shows whether it is at work "+
		"and whether a node is in maintenance, and `journalctl -u pve-ha-crm` on its master says why", maxAsks)
	errHAGaveUp = errors.New(`the HA manager gave up on it (state "error"): see its tasks, then disable the HA resource to clear the state`)
)

// queuedByHA reports a task that did no more than ask the HA manager.
func queuedByHA(upid pveapi.UPID) bool { return strings.HasPrefix(upid.Type(), "ha") }

// serviceState is what the HA manager is doing with a guest.
type serviceState string

func (s serviceState) moving() bool { return s == "migrate" || s == "relocate" }

// haPatience is how long a request may show no effect before it counts as dropped.
func (r *Run) haPatience() time.Duration { return min(3*haRound, r.TaskTimeout/(2*maxAsks)) }

// watchHA shows done the manager's state, with r.Guest as it is at that moment or later.
func (r *Run) watchHA(ctx context.Context, done func(serviceState) (bool, error)) error {
	start := time.Now()
	return poll.Until(ctx, func() (bool, error) {
		// The longer the wait, the older a list it shares with other guests.
		resources, err := r.Lists.Resources(ctx, time.Now().Add(-min(2*time.Second, time.Since(start)/5)))
		if err == nil {
			err = r.LookAgain(ctx)
		}
		if err != nil {
			return true, err
		}
		listed, _ := cluster.FindGuest(resources, r.Guest.VMID)
		if listed.Node != "" && listed.Node != r.Guest.Node {
			return false, nil // it has moved since the state was read
		}
		finished, err := done(serviceState(listed.HAState))
		if !finished && listed.HAState == "error" {
			return true, errHAGaveUp
		}
		return finished, err
	})
}

// awaitHAPower waits until the manager has done what ask has once asked of it.
func (r *Run) awaitHAPower(ctx context.Context, want Power, ask func() error) error {
	asks, due := 1, time.Now().Add(r.haPatience())
	return r.watchHA(ctx, func(state serviceState) (bool, error) {
		switch {
		case r.Guest.Power == want && r.Guest.Lock == "" && !state.moving():
			return true, nil
		case state.moving():
			due = time.Now()
		case want == Running || state != "started" || time.Now().Before(due):
			// A start is written to the configuration, so only a stop can be dropped.
		case asks == maxAsks:
			return true, errHAIgnores
		default:
			asks, due = asks+1, time.Now().Add(r.haPatience())
			return false, ask()
		}
		return false, nil
	})
}

// readyForHAMove lets an earlier move end, and reports whether the guest is under HA.
func (r *Run) readyForHAMove(ctx context.Context) (managed bool, err error) {
	if r.Allocated && r.Guest.HA.State == "" {
		return false, nil
	}
	if have, want := r.Guest.HA, r.Spec.HA; want != nil && have.State != "" && want.State != "" && want.Group != have.Group {
		// The former group would fetch the guest back.
		if err := (setHA{HA{State: have.State, Group: want.Group}}).Do(ctx, r); err != nil {
			return true, err
		}
	}
	err = r.watchHA(ctx, func(state serviceState) (bool, error) {
		managed = state != "" && state != "ignored"
		return !state.moving() && state != "error", nil
	})
	return managed, err
}

// moveByHA returns once the manager knows the guest to be on the target, so that it takes the next request.
func (r *Run) moveByHA(ctx context.Context, target string, params pveapi.Params) error {
	for range maxAsks {
		source := r.Guest.Node
		if source == target {
			return nil
		}
		before, err := r.API.LastTask(ctx, source, r.Guest.VMID, r.Kind.MigrateTask)
		if err != nil {
			return err
		}
		if err := r.Send(ctx, http.MethodPost, "migrate", params); err != nil {
			return err
		}
		began, due := false, time.Now().Add(r.haPatience())
		err = r.watchHA(ctx, func(state serviceState) (bool, error) {
			began = began || state.moving()
			if state.moving() || r.Guest.Lock != "" {
				return false, nil
			}
			if r.Guest.Node == target {
				return true, nil
			}
			// The manager's task is root's, and hidden from most callers.
			task, err := r.API.LastTask(ctx, source, r.Guest.VMID, r.Kind.MigrateTask)
			switch {
			case err != nil:
				return true, err
			case task != before:
				return r.judgeHAMove(ctx, task, target, began)
			case began:
				return true, r.explainHiddenMove(source)
			}
			return time.Now().After(due), nil
		})
		if err != nil {
			return err
		}
	}
	if r.Guest.Node == target {
		return nil
	}
	return errHAIgnores
}

// judgeHAMove explains a guest that is not on the target although the manager has run a migration.
func (r *Run) judgeHAMove(ctx context.Context, task pveapi.UPID, target string, ended bool) (done bool, err error) {
	if _, err := r.API.Wait(ctx, task); err != nil {
		return true, fmt.Errorf("the HA manager's migration failed: %w", err)
	}
	if !ended {
		// The task may have begun since the guest was read.
		atRest := func(state serviceState) (bool, error) { return !state.moving(), nil }
		if err := r.watchHA(ctx, atRest); err != nil || r.Guest.Node == target {
			return true, err
		}
	}
	const problem = "the HA manager moved it, and has it on %s now: its group or rule prefers that node. " +
		"Give %s the same priority there, or turn failback off"
	return true, fmt.Errorf(problem, r.Guest.Node, target)
}

// explainHiddenMove is for a migration that has ended in vain, in a task that the caller cannot see.
func (r *Run) explainHiddenMove(source string) error {
	const problem = "the HA manager's migration failed, or its rules fetched the %s back to %s. " +
		"The reason is in the last migration task of root@pam on node %s, which could be quoted here, but %s"
	return fmt.Errorf(problem, r.Kind.Noun, r.Guest.Node, source, r.Advise(cluster.Need{Path: "/nodes/" + source, Privilege: "Sys.Audit"}))
}

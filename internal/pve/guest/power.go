package guest

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"firstboot/internal/poll"
	"firstboot/internal/pve/pveapi"
)

type start struct{}

func (start) Do(ctx context.Context, r *Run) error {
	wakes := r.Guest.Hibernated()
	r.Booted = true
	err := r.changePower(ctx, "start", nil, Running)
	if err != nil && !pveapi.Says(err, pveapi.AlreadyRunning) {
		return err
	}
	r.Started, r.tookDown = !wakes, false
	return nil
}

// shutDown asks the guest to power off, and after the timeout may cut the power.
type shutDown struct {
	timeout time.Duration
	force   bool
}

func (s shutDown) Do(ctx context.Context, r *Run) error {
	return r.changePower(ctx, "shutdown", pveapi.Params{"timeout": seconds(s.timeout), "forceStop": pveapi.FormatBool(s.force)}, Stopped)
}

func seconds(d time.Duration) string { return strconv.Itoa(int(d.Seconds())) }

func (r *Run) changePower(ctx context.Context, command string, params pveapi.Params, want Power) error {
	upid, err := r.task(ctx, http.MethodPost, r.Guest.Path("status", command), params)
	if want == Stopped && pveapi.Says(err, pveapi.NotRunning) {
		return nil
	}
	if err != nil || !queuedByHA(upid) {
		return err
	}
	if r.Guest.HA.State != "" {
		r.Guest.HA.State = map[Power]string{Running: "started", Stopped: "stopped"}[want]
	}
	return r.awaitHAPower(ctx, want, func() error { return r.Send(ctx, http.MethodPost, "status/"+command, params) })
}

// startAfterReboot bounds the wait for the start that Proxmox makes by itself, whose failure no task of ours shows.
const startAfterReboot = 3 * time.Minute

type reboot struct{ timeout time.Duration }

func (b reboot) Do(ctx context.Context, r *Run) error {
	if err := r.Send(ctx, http.MethodPost, "status/reboot", pveapi.Params{"timeout": seconds(b.timeout)}); err != nil {
		return err
	}
	r.Booted, r.Started = true, true
	ctx, cancel := context.WithTimeout(ctx, startAfterReboot)
	defer cancel()
	err := poll.Until(ctx, func() (bool, error) {
		err := r.LookAgain(ctx)
		return r.Guest.Power == Running, err
	})
	if err != nil {
		return fmt.Errorf("it shut down, but was not seen to start again; its start task on node %s says why: %w", r.Guest.Node, err)
	}
	return nil
}

// Stop cuts the power.
type Stop struct{}

// Do implements Action.
func (Stop) Do(ctx context.Context, r *Run) error {
	err := r.changePower(ctx, "stop", nil, Stopped)
	if !pveapi.Says(err, pveapi.FileLocked) {
		return err
	}
	// A shutdown that the guest ignores holds the lock.
	release, err := r.Release(ctx)
	if err != nil {
		return err
	}
	if release.AtLeast(8, 2) {
		return r.changePower(ctx, "stop", pveapi.Params{"overrule-shutdown": "1"}, Stopped)
	}
	tasks, _ := r.API.ActiveTasks(ctx, r.Guest.Node, r.Guest.VMID)
	for _, task := range tasks {
		if task.Type() == r.Kind.Tasks+"shutdown" {
			// One that cannot be ended is waited for, as any lock is.
			_ = r.API.Do(ctx, http.MethodDelete, pveapi.Path("nodes", task.Node(), "tasks", task), nil, nil)
		}
	}
	return r.changePower(ctx, "stop", nil, Stopped)
}

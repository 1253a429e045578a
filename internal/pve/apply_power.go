package pve

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"firstboot/internal/poll"
	"firstboot/internal/pve/pveapi"
)

type start struct{}

func (start) do(ctx context.Context, r *run) error {
	wakes := r.vm.Hibernated()
	r.booted = true
	err := r.changePower(ctx, "start", nil, Running)
	if err != nil && !pveapi.Says(err, "already running") {
		return err
	}
	r.started, r.tookDown = !wakes, false
	return nil
}

// shutdown asks the guest to power off, and after the timeout may cut the power.
type shutdown struct {
	timeout time.Duration
	force   bool
}

func (s shutdown) do(ctx context.Context, r *run) error {
	return r.changePower(ctx, "shutdown", pveapi.Params{"timeout": strconv.Itoa(int(s.timeout.Seconds())), "forceStop": pveapi.FormatBool(s.force)}, Stopped)
}

func (r *run) changePower(ctx context.Context, command string, params pveapi.Params, want Power) error {
	upid, err := r.task(ctx, http.MethodPost, r.vm.path("status", command), params)
	if err != nil || !queuedByHA(upid) {
		return err
	}
	if r.vm.HA.State != "" {
		r.vm.HA.State = map[Power]string{Running: "started", Stopped: "stopped"}[want]
	}
	return r.awaitHA(ctx, func() bool { return r.vm.Power == want })
}

// queuedByHA reports a task that did no more than ask the HA manager.
func queuedByHA(upid pveapi.UPID) bool { return strings.HasPrefix(upid.Type(), "ha") }

// awaitHA waits until the HA manager has really done what it was asked.
func (r *run) awaitHA(ctx context.Context, done func() bool) error {
	return poll.Until(ctx, func() (bool, error) {
		if err := r.lookAgain(ctx); err != nil || (done() && r.vm.Lock == "") {
			return true, err
		}
		resources, err := r.lists.resources(ctx, time.Now().Add(-2*time.Second))
		if guest, _ := findGuest(resources, r.vm.VMID); guest.HAState == "error" {
			return true, errors.New("the HA manager gave up on it (state \"error\"): see its tasks, then disable the HA resource to clear the state")
		}
		return false, err
	})
}

type migrate struct {
	target             string
	online, localDisks bool
	// storages maps local storages to those of the target, as "a:b,c:d".
	storages string
}

func (m migrate) do(ctx context.Context, r *run) error {
	params := pveapi.Params{"target": m.target}
	if m.online {
		params["online"] = "1"
	}
	if m.online && m.localDisks {
		params["with-local-disks"] = "1"
	}
	if m.storages != "" {
		params["targetstorage"] = m.storages
	}
	upid, err := r.task(ctx, http.MethodPost, r.vm.path("migrate"), params)
	switch {
	case err != nil:
		return err
	case queuedByHA(upid):
		return r.awaitHA(ctx, func() bool { return r.vm.Node == m.target })
	}
	r.vm.Node = m.target
	return nil
}

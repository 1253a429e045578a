package pve

import (
	"context"
	"net/http"
	"strconv"
	"time"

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
	return r.awaitHAPower(ctx, want, func() error {
		_, err := r.task(ctx, http.MethodPost, r.vm.path("status", command), params)
		return err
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
	switch managed, err := r.readyForHAMove(ctx); {
	case err != nil:
		return err
	case managed:
		return r.moveByHA(ctx, m.target, params)
	}
	if _, err := r.task(ctx, http.MethodPost, r.vm.path("migrate"), params); err != nil {
		return err
	}
	r.vm.Node = m.target
	return nil
}

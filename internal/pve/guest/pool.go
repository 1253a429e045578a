package guest

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"firstboot/internal/pve/cluster"
	"firstboot/internal/pve/pveapi"
)

// changePool leaves one pool and joins another. Either may be none.
type changePool struct{ from, to string }

func (c changePool) Do(ctx context.Context, r *Run) error {
	pool, params := c.to, pveapi.Params{"vms": r.Guest.ID()}
	if c.to == "" {
		pool, params["delete"] = c.from, "1"
	}
	path, params, err := r.PoolRequest(ctx, pool, params)
	switch {
	case err != nil:
		return err
	case c.from == "" || c.to == "":
	case path == cluster.PoolsPath:
		params["allow-move"] = "1"
	default:
		return c.inTwoSteps(ctx, r)
	}
	err = r.API.Do(ctx, http.MethodPut, path, params, nil)
	if err != nil && !pveapi.Says(err, pveapi.PoolUnchanged) {
		return err
	}
	r.Guest.Pool, r.Guest.Record.Pool = c.to, c.to
	return nil
}

// inTwoSteps serves 8.0, which moves no guest between pools. In between, the caller's rights on either do not reach the guest.
func (c changePool) inTwoSteps(ctx context.Context, r *Run) error {
	onGuests := r.RequirePrivileges(ctx, "/vms", []string{"VM.Allocate"})
	onPool := r.RequirePrivileges(ctx, "/pool/"+c.to, []string{"Pool.Allocate"})
	if err := errors.Join(onGuests, onPool); err != nil {
		return fmt.Errorf("on Proxmox VE 8.0 it must leave its pool first: %w", err)
	}
	if err := (changePool{from: c.from}).Do(ctx, r); err != nil {
		return err
	}
	return changePool{to: c.to}.Do(ctx, r)
}

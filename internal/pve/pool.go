package pve

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"firstboot/internal/pve/pveapi"
)

const poolsPath = "/pools"

// poolRequest names a pool as the release does: in a parameter since 8.1, which brought nested pools, and before that in the path.
func (e *Engine) poolRequest(ctx context.Context, name string, params pveapi.Params) (string, pveapi.Params, error) {
	release, err := e.release(ctx)
	switch {
	case err != nil:
		return "", nil, err
	case release.atLeast(8, 1):
		params["poolid"] = name
		return poolsPath, params, nil
	case strings.Contains(name, "/"):
		return "", nil, fmt.Errorf("a nested pool such as %s needs Proxmox VE 8.1, and this is %s", name, release)
	}
	return pveapi.Path("pools", name), params, nil
}

// PoolComment returns a pool's comment, and whether the pool exists.
func (e *Engine) PoolComment(ctx context.Context, name string) (comment string, exists bool, err error) {
	path, params, err := e.poolRequest(ctx, name, pveapi.Params{})
	pools := make([]struct{ Comment pveapi.Text }, 1)
	if err == nil && path == poolsPath {
		err = e.api.Get(ctx, path, params, &pools)
	} else if err == nil {
		err = e.api.Get(ctx, path, params, &pools[0])
	}
	switch {
	case pveapi.Says(err, "does not exist"):
		return "", false, nil
	case err != nil || len(pools) == 0:
		return "", false, e.unreachable("pool "+name, err)
	}
	return string(pools[0].Comment), true, nil
}

// CreatePool makes a pool. It never takes over one that was there before.
func (e *Engine) CreatePool(ctx context.Context, name, comment string) error {
	// After a lost reply only this look tells the pool that was there from the new one.
	_, existed, lookErr := e.PoolComment(ctx, name)
	if _, _, forbidden := pveapi.Forbidden(lookErr); lookErr != nil && !forbidden {
		return lookErr
	}
	wasRepeated, err := e.changePool(ctx, http.MethodPost, poolsPath, pveapi.Params{"poolid": name, "comment": comment})
	switch {
	case !pveapi.Says(err, "already exists"):
		return err
	case wasRepeated && !existed:
		return nil
	}
	return fmt.Errorf("%w\nTo manage that pool, import it as pools/%s", err, name)
}

// CommentPool sets a pool's comment.
func (e *Engine) CommentPool(ctx context.Context, name, comment string) error {
	path, params, err := e.poolRequest(ctx, name, pveapi.Params{"comment": comment})
	if err == nil {
		_, err = e.changePool(ctx, http.MethodPut, path, params)
	}
	return err
}

// DeletePool deletes a pool, which must be empty. One that is gone is no error.
func (e *Engine) DeletePool(ctx context.Context, name string) error {
	path, params, err := e.poolRequest(ctx, name, pveapi.Params{})
	if err == nil {
		_, err = e.changePool(ctx, http.MethodDelete, path, params)
	}
	if pveapi.Says(err, "does not exist") {
		return nil
	}
	return err
}

// changePool also says whether an earlier try, whose reply was lost, may have taken effect.
func (e *Engine) changePool(ctx context.Context, method, path string, params pveapi.Params) (wasRepeated bool, err error) {
	err = e.persist(ctx, func() error {
		err := e.api.Do(ctx, method, path, params, nil)
		wasRepeated = wasRepeated || pveapi.Unanswered(err)
		return err
	})
	return wasRepeated, err
}

// changePool leaves one pool and joins another. Either may be none.
type changePool struct{ from, to string }

func (c changePool) do(ctx context.Context, r *run) error {
	pool, params := c.to, pveapi.Params{"vms": r.vm.id()}
	if c.to == "" {
		pool, params["delete"] = c.from, "1"
	}
	path, params, err := r.poolRequest(ctx, pool, params)
	switch {
	case err != nil:
		return err
	case c.from == "" || c.to == "":
	case path == poolsPath:
		params["allow-move"] = "1"
	default:
		return c.inTwoSteps(ctx, r)
	}
	err = r.api.Do(ctx, http.MethodPut, path, params, nil)
	if err != nil && !pveapi.Says(err, "is already a pool member", "is not a pool member") {
		return err
	}
	r.vm.Pool, r.vm.Record.Pool = c.to, c.to
	return nil
}

// inTwoSteps serves 8.0, which moves no VM between pools. In between, the caller's rights on either do not reach the VM.
func (c changePool) inTwoSteps(ctx context.Context, r *run) error {
	err := errors.Join(r.RequirePrivileges(ctx, "/vms", []string{"VM.Allocate"}), r.RequirePrivileges(ctx, "/pool/"+c.to, []string{"Pool.Allocate"}))
	if err != nil {
		return fmt.Errorf("on Proxmox VE 8.0 it must leave its pool first: %w", err)
	}
	if err := (changePool{from: c.from}).do(ctx, r); err != nil {
		return err
	}
	return changePool{to: c.to}.do(ctx, r)
}

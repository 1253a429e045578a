package pve

import (
	"context"
	"fmt"
	"net/http"

	"firstboot/internal/pve/pveapi"
)

// PoolComment returns a pool's comment, and whether the pool exists.
func (e *Engine) PoolComment(ctx context.Context, name string) (comment string, exists bool, err error) {
	var pools []struct{ Comment pveapi.Text }
	err = e.api.Get(ctx, "/pools", pveapi.Params{"poolid": name}, &pools)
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
	wasRepeated, err := e.changePool(ctx, http.MethodPost, pveapi.Params{"poolid": name, "comment": comment})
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
	_, err := e.changePool(ctx, http.MethodPut, pveapi.Params{"poolid": name, "comment": comment})
	return err
}

// DeletePool deletes a pool, which must be empty. One that is gone is no error.
func (e *Engine) DeletePool(ctx context.Context, name string) error {
	_, err := e.changePool(ctx, http.MethodDelete, pveapi.Params{"poolid": name})
	if pveapi.Says(err, "does not exist") {
		return nil
	}
	return err
}

// changePool also says whether an earlier try, whose reply was lost, may have taken effect.
func (e *Engine) changePool(ctx context.Context, method string, params pveapi.Params) (wasRepeated bool, err error) {
	err = e.persist(ctx, func() error {
		err := e.api.Do(ctx, method, "/pools", params, nil)
		wasRepeated = wasRepeated || pveapi.Unanswered(err)
		return err
	})
	return wasRepeated, err
}

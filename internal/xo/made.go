package xo

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"firstboot/internal/poll"
	"firstboot/internal/xo/xoapi"
)

// Make creates an object and returns its id. If the outcome of create is unknown, the
// object is the one among its namesakes that was not there before.
func (e *Engine) Make(ctx context.Context, namesakes func() ([]string, error), create func() (string, error)) (string, error) {
	before, err := namesakes()
	if err != nil {
		return "", err
	}
	id, err := create()
	if !errors.Is(err, xoapi.ErrReplyLost) {
		return id, err
	}
	ctx, cancel := e.limitCacheLag(ctx)
	defer cancel()
	var added []string
	if poll.Until(ctx, func() (bool, error) {
		now, err := namesakes()
		added = slices.DeleteFunc(now, func(id string) bool { return slices.Contains(before, id) })
		return len(added) > 0, err
	}) != nil || len(added) > 1 {
		return "", fmt.Errorf("%w, and it is not clear whether the object was made: look for it in Xen Orchestra before trying again", err)
	}
	return added[0], nil
}

// IDs lists the objects that match a filter.
func IDs[T xoapi.Object](ctx context.Context, e *Engine, filter xoapi.Params) (ids []string, err error) {
	found, err := xoapi.Find[T](ctx, e.API, filter)
	for _, object := range found {
		ids = append(ids, object.Identity())
	}
	return ids, err
}

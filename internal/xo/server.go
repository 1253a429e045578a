package xo

import (
	"context"
	"errors"
	"fmt"

	"firstboot/internal/xo/xoapi"
)

// ErrPoolUnlisted means that an object cannot be told from a deleted one.
var ErrPoolUnlisted = errors.New("its pool is not connected to this Xen Orchestra, so it may well still exist. " +
	"Check that the URL is that of the right server, and not of a lab, and that the pool is connected under Settings > Servers. " +
	"If the pool was rebuilt or is gone for good, run `" + Forget + "`")

// Identity tells this Xen Orchestra from others. The server has no id, and its pools may be shared
// with another, so it is the id of the signed-in account, which only that server's database has.
func (e *Engine) Identity(ctx context.Context) (string, error) {
	user, err := e.API.Self(ctx)
	return user.ID, err
}

// ConfirmDeleted fails unless this is the Xen Orchestra with an identity, so that a record which it lacks was really deleted.
func (e *Engine) ConfirmDeleted(ctx context.Context, identity string) error {
	self, err := e.API.Self(ctx)
	if err != nil || self.ID == identity {
		return err
	}
	why := "state does not say which server had it"
	if identity != "" {
		why = "this does not seem to be the server that had it"
		if self.Permission == "admin" {
			if found, err := xoapi.List(ctx, e.API, func(u xoapi.User) bool { return u.ID == identity }); len(found) > 0 || err != nil {
				return err
			}
		}
	}
	return fmt.Errorf("the Xen Orchestra at %s does not list it, but %s, so it may well still exist. "+
		"Check that the URL is that of the right server, and not of a lab. If it was deleted, or the server was rebuilt, run `%s`",
		e.API.Server(), why, Forget)
}

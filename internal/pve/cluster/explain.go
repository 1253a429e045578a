package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"firstboot/internal/pve/pveapi"
)

var (
	// ErrUnreachable means that a thing may well exist, but cannot be read now.
	ErrUnreachable = errors.New("it cannot be read")
	// ErrHidden is ErrUnreachable for want of a privilege.
	ErrHidden = fmt.Errorf("%w with these credentials", ErrUnreachable)
)

// Unreachable marks a failure to read a thing that may well exist.
func (c *Client) Unreachable(what string, err error) error {
	if pveapi.Forbidden(err) || pveapi.Unanswered(err) || pveapi.Says(err, pveapi.StorageOffline, pveapi.UnknownNode) {
		return fmt.Errorf("%s: %w: %w", what, ErrUnreachable, c.Explain(err))
	}
	return err
}

// advisedError is a refusal, with its cure.
type advisedError struct {
	error
	advice string
}

func (e *advisedError) Error() string { return e.error.Error() + "\n" + e.advice }

func (e *advisedError) Unwrap() error { return e.error }

func explained(err error) bool {
	_, ok := errors.AsType[*advisedError](err)
	return ok
}

// Explain adds to a failed permission check the command that cures it.
func (c *Client) Explain(err error) error {
	if err == nil || explained(err) {
		return err
	}
	if path, privileges := pveapi.MissingPrivilege(err); path != "" {
		return &advisedError{err, c.Advise(Need{path, privileges[0]})}
	}
	if pveapi.Says(err, pveapi.RootOnly) {
		return &advisedError{err, "Proxmox allows that to root@pam with a password, and to no token. " +
			"For PCI and USB devices, a resource mapping works with a token."}
	}
	return err
}

// ExplainStep also covers the refusals in which Proxmox names no privilege.
func (c *Client) ExplainStep(ctx context.Context, err error, needs []Need) error {
	if path, _ := pveapi.MissingPrivilege(err); !pveapi.Forbidden(err) || path != "" || explained(err) {
		return c.Explain(err)
	}
	now := time.Now()
	for i, need := range needs {
		rights, rightsErr := c.Lists.Rights(ctx, now, need.Path)
		if rightsErr == nil && !rights[need.Privilege] && !slices.Contains(needs[:i], need) {
			err = &advisedError{err, c.Advise(need)}
		}
	}
	return err
}

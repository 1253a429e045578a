package xoapi

import (
	"context"
	"slices"
)

// Record is a kind of entry in Xen Orchestra's own database. Records have no
// events and no filters, and a read shows a write at once.
type Record interface {
	listMethod() string
}

// List returns every record of a kind that passes a test.
func List[T Record](ctx context.Context, c *Client, test func(T) bool) ([]T, error) {
	var kind T
	var all []T
	err := c.Read(ctx, kind.listMethod(), nil, &all)
	return slices.DeleteFunc(all, func(record T) bool { return !test(record) }), err
}

// CloudConfig is a stored document.
type CloudConfig struct{ ID, Name, Template string }

// ResourceSet is what a group of self-service users may use.
type ResourceSet struct {
	ID, Name                string
	Subjects, Objects, Tags []string
	// A limit without a total only counts usage.
	Limits map[string]struct{ Total *Number }
}

// ACL grants a user or a group a role on an object.
type ACL struct{ ID, Subject, Object, Action string }

// User is an account.
type User struct{ ID, Email, Permission string }

// Self returns the signed-in user.
func (c *Client) Self(ctx context.Context) (user User, err error) {
	err = c.Read(ctx, "session.getUser", nil, &user)
	return user, err
}

// IsAdmin reports whether the signed-in user is an administrator of Xen Orchestra.
func (c *Client) IsAdmin(ctx context.Context) (bool, error) {
	user, err := c.Self(ctx)
	return user.Permission == "admin", err
}

func (CloudConfig) listMethod() string { return "cloudConfig.getAll" }
func (ResourceSet) listMethod() string { return "resourceSet.getAll" }
func (ACL) listMethod() string         { return "acl.get" }
func (User) listMethod() string        { return "user.getAll" }

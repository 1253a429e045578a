package xolab

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
)

// rpcError is an error that Xen Orchestra shows to every user.
type rpcError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
	Data    any    `json:"data,omitempty"`
}

func (e *rpcError) Error() string { return e.Message }

func noSuchObject(id, kind string) error {
	data := fields{"id": id}
	if kind != "" {
		data["type"] = kind
	}
	return &rpcError{1, fmt.Sprintf("no such %s %s", cmp.Or(kind, "object"), id), data}
}

func unauthorized(needs permission, id string) error {
	data := fields{"object": fields{}}
	if needs != unchecked {
		data = fields{"permission": needs, "object": fields{"id": id}}
	}
	return &rpcError{2, "not enough permissions", data}
}

func forbidden(operation string) error {
	return &rpcError{5, "forbidden operation: " + operation, fields{"operation": operation}}
}

func invalid(path, problem string) error {
	return &rpcError{10, "invalid parameters", fields{"errors": []fields{{"instancePath": path, "message": problem}}}}
}

// xapiError, like every error that is not an rpcError, is shown to administrators alone.
func xapiError(code string, params ...string) error {
	return &xapiFailure{code, orEmpty(params)}
}

type xapiFailure struct {
	code   string
	params []string
}

func (e *xapiFailure) Error() string { return e.code + "(" + strings.Join(e.params, ", ") + ")" }

// thrown is a plain JavaScript error of xo-server, in its words.
func thrown(format string, args ...any) error { return fmt.Errorf(format, args...) }

// shownTo masks what a user may not see.
func shownTo(u *user, err error) *rpcError {
	if open, ok := errors.AsType[*rpcError](err); ok {
		return open
	}
	if u == nil || !u.admin {
		return &rpcError{Code: -32000, Message: "unknown error from the peer"}
	}
	data := fields{"message": err.Error(), "name": "Error", "stack": err.Error()}
	if failure, ok := errors.AsType[*xapiFailure](err); ok {
		data["name"], data["code"], data["params"] = "XapiError", failure.code, failure.params
	}
	return &rpcError{-32000, err.Error(), data}
}

package xoapi

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sourcegraph/jsonrpc2"
)

// ErrReplyLost means that a call was sent and its outcome is unknown.
var ErrReplyLost = errors.New("the reply did not arrive")

// errOutage is the kind of ErrReplyLost with which a transfer ends while the server is away.
var errOutage = fmt.Errorf("%w", ErrReplyLost)

// Code is the kind of a refusal.
type Code int64

// The codes that callers tell apart.
const (
	NoSuchObject       Code = 1
	Unauthorized       Code = 2
	InvalidCredentials Code = 3
	InvalidParameters  Code = 10
	MissingPVDrivers   Code = 11
	LacksFeature       Code = 14
)

// Error is a refusal by Xen Orchestra.
type Error struct {
	Method  string
	Code    Code
	Message string
	// Detail is what the error's data adds to its message.
	Detail string
}

func (e *Error) Error() string {
	if e.Detail == "" {
		return e.Method + ": " + e.Message
	}
	return fmt.Sprintf("%s: %s (%s)", e.Method, e.Message, e.Detail)
}

// HasCode reports whether err is a refusal with one of the codes.
func HasCode(err error, codes ...Code) bool {
	refusal, ok := errors.AsType[*Error](err)
	return ok && slices.Contains(codes, refusal.Code)
}

// NeedsDrivers reports whether a call was refused because the guest has not loaded its PV drivers.
func NeedsDrivers(err error) bool {
	return HasCode(err, MissingPVDrivers, LacksFeature) ||
		HasCode(err, InvalidParameters) && strings.Contains(err.Error(), "requires PV drivers")
}

func newError(method string, refusal *jsonrpc2.Error) *Error {
	e := &Error{Method: method, Code: Code(refusal.Code), Message: refusal.Message}
	switch {
	case e.Message == "unknown error from the peer":
		e.Detail = "Xen Orchestra shows the cause only to its administrators, under Settings > Logs"
	case e.Code == InvalidCredentials:
		e.Detail = "check the token, which may have expired, or the user name and password"
	case refusal.Data != nil:
		e.Detail = describeData(*refusal.Data)
	}
	return e
}

// describeData picks the members that explain. The rest may echo the call's parameters.
func describeData(data json.RawMessage) string {
	var details []string
	var quotas []struct {
		ResourceType         string
		Available, Requested int64
	}
	if json.Unmarshal(data, &quotas) == nil {
		for _, q := range quotas {
			details = append(details, fmt.Sprintf("%s: %d asked for, %d left", q.ResourceType, q.Requested, q.Available))
		}
	}
	var cause struct {
		ObjectID, Code, Permission string
		Object                     struct{ ID string }
		Errors                     []struct{ InstancePath, Message string }
	}
	if json.Unmarshal(data, &cause) == nil {
		for _, fault := range cause.Errors {
			details = append(details, strings.TrimSpace(fault.InstancePath+" "+fault.Message))
		}
		if cause.Permission != "" && cause.Object.ID != "" {
			details = append(details, fmt.Sprintf("%s on %s", cause.Permission, cause.Object.ID))
		}
		if cause.ObjectID != "" && cause.Code != "" {
			details = append(details, cause.Code)
		}
	}
	return strings.Join(details, "; ")
}

package pvelab

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"firstboot/internal/lab/pvelab/schema"
)

// refusal is an error as Proxmox words and delivers it.
type refusal struct {
	status  int
	message string // its first line is the reason phrase
	fields  schema.Problems
	body    bodyKind
}

// bodyKind is how much an error's body repeats of its message, which depends on
// the layer of Proxmox that refused.
type bodyKind int

const (
	jsonLine bodyKind = iota // a handler: the message and a newline
	jsonText                 // the router: no newline
	plainText
	noBody
)

const (
	statusNoConnection = 595
	statusProxyFailed  = 596
)

func (r *refusal) Error() string {
	if len(r.fields) == 0 {
		return r.message
	}
	// This is how a task's status shows a parameter error.
	return fmt.Sprintf("%d %s%s", r.status, r.message, strings.TrimPrefix(r.fields.Error(), "format error"))
}

// refuse is Proxmox's usual error, which is a 500 whatever went wrong.
func refuse(format string, args ...any) error {
	return &refusal{status: http.StatusInternalServerError, message: fmt.Sprintf(format, args...)}
}

// refuseIf lets a run of checks be written as one cmp.Or.
func refuseIf(condition bool, format string, args ...any) error {
	if !condition {
		return nil
	}
	return refuse(format, args...)
}

// within puts what was being done in front of an error.
func within(prefix string, err error) error {
	if err == nil {
		return nil
	}
	return refuse("%s%v", prefix, err)
}

func badParameters(fields schema.Problems) error {
	if len(fields) == 0 {
		return nil
	}
	return &refusal{status: http.StatusBadRequest, message: "Parameter verification failed.", fields: fields}
}

func badParameter(name, format string, args ...any) error {
	return badParameters(schema.Problems{name: fmt.Sprintf(format, args...)})
}

func forbidden(detail string) error {
	message := "Permission check failed"
	if detail != "" {
		message += " (" + detail + ")"
	}
	return &refusal{status: http.StatusForbidden, message: message}
}

// notModelled is the answer to a part of an endpoint that the lab lacks.
func notModelled(what string) error {
	return &refusal{status: http.StatusNotImplemented, message: "firstboot-lab does not model " + what}
}

// bare is an error that only its reason phrase explains.
func bare(status int, reason string) error {
	return &refusal{status: status, message: reason, body: noBody}
}

func plain(status int, text string) error {
	return &refusal{status: status, message: text, body: plainText}
}

func asRefusal(err error) *refusal {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r
	}
	return &refusal{status: http.StatusInternalServerError, message: err.Error()}
}

var (
	errDropped     = errors.New("connection dropped")
	errInterrupted = refuse("received interrupt")
	errNoQuorum    = refuse("cluster not ready - no quorum?")
	errNoRoute     = bare(statusNoConnection, "No route to host")
	errProxyLimit  = bare(statusProxyFailed, "Connection timed out")
)

// delayed is true of the refusals that the proxy holds back, to slow guessing down.
func (r *refusal) delayed() bool {
	return r.status == http.StatusUnauthorized || r.status == http.StatusForbidden && r.body == noBody
}

package ansible

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"firstboot/internal/pve/guest"
)

// The values of the argument state.
const (
	present    = "present"
	absent     = "absent"
	started    = "started"
	stopped    = "stopped"
	restarted  = "restarted"
	current    = "current"
	template   = "template"
	paused     = "paused"
	hibernated = "hibernated"
)

// task holds the arguments that both modules have.
type task struct {
	connection

	Node, State, Pool        string
	VMID, Timeout            int
	Update, Force, Purge     bool
	AllowRestart             bool   `json:"allow_restart"`
	DestroyUnreferencedDisks bool   `json:"destroy_unreferenced_disks"`
	DefaultBehavior          string `json:"proxmox_default_behavior"`

	given arguments
}

func (t *task) in(states ...string) bool { return slices.Contains(states, t.State) }

func (t *task) shutdownTimeout() time.Duration { return time.Duration(t.Timeout) * time.Second }

// stepTimeout is 0, for the engine's own limit, unless the task gives a timeout.
// A forced shutdown still has to cut the power once that has passed.
func (t *task) stepTimeout() time.Duration {
	if t.given["timeout"] == nil {
		return 0
	}
	return t.shutdownTimeout() + 15*time.Second
}

// rule is a sentence about the arguments, and whether it applies.
type rule struct {
	applies bool
	text    string
}

func applying(rules []rule) []string {
	var texts []string
	for _, r := range rules {
		if r.applies {
			texts = append(texts, r.text)
		}
	}
	return texts
}

// broken joins the rules that apply, or returns nil.
func broken(rules []rule) error {
	if problems := applying(rules); problems != nil {
		return errors.New(strings.Join(problems, "\n"))
	}
	return nil
}

func (t *task) idleArguments() []string {
	return applying([]rule{
		{t.DefaultBehavior == "compatibility",
			"proxmox_default_behavior does nothing: an option that the task leaves out gets no default. Give each that the guest needs."},
		{(t.Purge || t.DestroyUnreferencedDisks) && t.State != absent,
			"purge and destroy_unreferenced_disks do nothing without state: absent."},
		{t.OTP != "" && t.Password == "", "api_otp does nothing without api_password."},
	})
}

// baseSpec is what those arguments say about a new guest on the node home.
func (t *task) baseSpec(home string) guest.Spec {
	spec := guest.Spec{
		Power: map[string]guest.Power{started: guest.Running, stopped: guest.Stopped}[t.State],
		Policy: guest.Policy{
			WholeValues: true, Store: guest.InNotes, Piecemeal: true, FoundAnew: true,
			Shutdown: guest.Shutdown{Timeout: t.shutdownTimeout(), NeverForce: !t.Force},
		},
	}
	if home != "" {
		spec.Nodes = []string{home}
	}
	if t.Pool != "" {
		spec.Pool = &t.Pool
	}
	return spec
}

// forbidsRestart reports a task whose update leaves pending what a running guest cannot take.
func (t *task) forbidsRestart() bool { return !t.AllowRestart && t.State != restarted }

var (
	everyAddress = guest.AddressWait{IPv4: true, IPv6: true}
	// keyInList is one of the keys that a task deletes or reverts.
	keyInList = regexp.MustCompile(`[^,;\s]+`)
)

package pvelab

import (
	"regexp"
	"strings"
	"time"
)

// Fault makes matching calls go wrong.
type Fault struct {
	Kind   FaultKind `yaml:"kind"`
	Method string    `yaml:"method"` // default: any
	// Path is a regular expression, searched for in the path below /api2/json, such as "/clone$".
	Path        string        `yaml:"path"`
	Skip        int           `yaml:"skip"`        // matching calls that pass first
	Times       int           `yaml:"times"`       // how often it strikes; 0: without end
	Probability float64       `yaml:"probability"` // of striking a matching call; 0: certain
	Message     string        `yaml:"message"`     // for FailCall and FailTask, which logs all lines but the last
	Delay       time.Duration `yaml:"delay"`       // for Slow
}

// FaultKind is what goes wrong.
type FaultKind string

// The kinds of fault. The lock, worker, task and hotplug faults strike only a
// call that takes such a lock, starts a task or unplugs a device.
const (
	DropBefore    FaultKind = "drop-before"    // the connection closes, and nothing was done
	DropAfter     FaultKind = "drop-after"     // the call takes effect, then the connection closes
	TimeoutBefore FaultKind = "596-before"     // 596, and nothing was done
	TimeoutAfter  FaultKind = "596-after"      // the call takes effect, and answers 596
	NoConnection  FaultKind = "595"            // the node cannot be reached
	Slow          FaultKind = "slow"           // the call waits for Delay first
	ExpiredTicket FaultKind = "expired-ticket" // every ticket ends now; tokens go on working
	NoQuorum      FaultKind = "no-quorum"      // a write is refused
	FailCall      FaultKind = "fail-call"      // 500 with Message, and nothing was done
	VMLock        FaultKind = "vm-lock"        // the wait for a guest's lock times out
	StorageLock   FaultKind = "storage-lock"   // the wait for a storage's lock times out
	NoWorker      FaultKind = "no-worker"      // "got no worker upid"
	FailTask      FaultKind = "fail-task"      // 200, then the task fails with Message, having done nothing
	FailHotplug   FaultKind = "fail-hotplug"   // the guest does not give a device up, or a container does not take one
)

var faultKinds = []FaultKind{
	DropBefore, DropAfter, TimeoutBefore, TimeoutAfter, NoConnection, Slow, ExpiredTicket,
	NoQuorum, FailCall, VMLock, StorageLock, NoWorker, FailTask, FailHotplug,
}

// armedFault is a Fault with its counts.
type armedFault struct {
	Fault
	path            *regexp.Regexp
	matched, struck int
}

func arm(f Fault) *armedFault { return &armedFault{Fault: f, path: regexp.MustCompile(f.Path)} }

// Inject adds a fault. Of several that would strike a call, the earliest does.
func (s *Server) Inject(f Fault) error {
	var v validator
	v.fault(f)
	if v.err != nil {
		return v.err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = append(s.faults, arm(f))
	return nil
}

func (s *Server) drawFault(method, path string) Fault {
	for _, f := range s.faults {
		if f.Method != "" && !strings.EqualFold(f.Method, method) || !f.path.MatchString(path) {
			continue
		}
		f.matched++
		if f.matched <= f.Skip || f.Times > 0 && f.struck >= f.Times {
			continue
		}
		if f.Probability == 0 || s.dice.Float64() < f.Probability {
			f.struck++
			return f.Fault
		}
	}
	return Fault{}
}

// faultBefore is what the call's fault does ahead of the handler.
func (c *call) faultBefore() error {
	switch c.fault.Kind {
	case DropBefore:
		return errDropped
	case TimeoutBefore:
		return errProxyLimit
	case NoConnection:
		return errNoRoute
	case FailCall:
		return refuse("%s", c.fault.Message)
	case Slow:
		return c.sleep(c.fault.Delay)
	case ExpiredTicket:
		c.expireTickets()
	}
	return nil
}

// after is what a fault makes of the handler's outcome.
func (f Fault) after(err error) error {
	switch f.Kind {
	case DropAfter:
		return errDropped
	case TimeoutAfter:
		return errProxyLimit
	}
	return err
}

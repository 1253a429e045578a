package verdict

import (
	"context"
	"errors"
	"io"
	"time"

	"firstboot/internal/cloudinit/seed"
)

// Errors with which a hypervisor explains a channel. Any other means "the guest has not answered yet".
var (
	// ErrBlocked means that the guest agent refuses file calls.
	ErrBlocked = errors.New("the guest agent refuses to read files")
	// ErrForbidden means that the hypervisor refuses the caller. The text of the
	// error that wraps it goes into the verdict, so it should name the fix.
	ErrForbidden = errors.New("not permitted")
	// ErrStopped means that the VM is off.
	ErrStopped = errors.New("the VM is not running")
	// ErrOutage means that the hypervisor did not answer, so that the guest was not asked.
	ErrOutage = errors.New("the hypervisor does not answer")
)

// endsChannel reports whether asking again is of no use.
func endsChannel(err error) bool {
	return errors.Is(err, ErrBlocked) || errors.Is(err, ErrForbidden) || errors.Is(err, ErrStopped)
}

// Agent reads files in a guest.
type Agent interface {
	// ReadFile's error wraps fs.ErrNotExist when there is no such file.
	// It is called from up to three goroutines, once the agent has answered.
	ReadFile(ctx context.Context, path string) ([]byte, error)
}

// StoreView is what the hypervisor shows of a Xen guest.
type StoreView struct {
	Keys map[string]string
	// ToolsUp is set once the guest tools of this boot answer.
	ToolsUp bool
}

// Boot is what is known of whether a running guest has booted with its seed.
type Boot int

// The cases.
const (
	JustStarted  Boot = iota // by this run
	Started                  // earlier, and with the seed in place
	MaybeStarted             // nothing tells whether the seed came before the boot
	NotRestarted             // the seed came while it ran, but it may have rebooted from inside
)

// Watch says how to reach a running guest, and what it was given.
type Watch struct {
	// Agent is nil when the VM has none.
	Agent Agent
	// Console, if set, connects to the first serial port. It is called again
	// after a lost connection. Close must end a pending Read.
	Console func(context.Context) (io.ReadCloser, error)
	// Store, if set, blocks while it calls changed, at the start and after each
	// change of the VM. It is called again if it returns.
	Store func(ctx context.Context, changed func(StoreView)) error

	// IsInstance recognises the seed's instance id. When it is nil, no id is compared.
	IsInstance func(id string) bool
	// Reporter says that the seed carries the reporter, without which Store is not used.
	Reporter bool
	// Seal is that of the reporter's proofs. A reporter of format 1 has none.
	Seal string
	// Amends says that an earlier seed may have had the same instance id, so that only the Seal tells them apart.
	Amends bool
	// AnyAgent says that the seed holds nothing that only cloud-init reads.
	AnyAgent bool

	// Documents are the user's own, and nil unless all of them are at hand.
	Documents *seed.Documents
	// Confidential documents, such as write-only ones, allow only quotes that are safe whatever they hold.
	Confidential bool
	// Secrets are hidden wherever the guest's lines have them.
	Secrets []string

	// Progress, if set, is told of each new stage and command, by one goroutine at a time.
	Progress func(news string)

	// Timing is filled in by a Policy.
	Timing
}

// Timing says how long a guest is waited for.
type Timing struct {
	// Timeout bounds the time in which the guest can be asked.
	Timeout time.Duration
	// Patience is how long a guest that has come up may show nothing of cloud-init.
	Patience time.Duration
	// Brief asks for the present state of affairs, and does not wait for cloud-init to end.
	Brief bool

	Boot Boot
	// Uptime is how long the VM had been on when the wait began.
	Uptime time.Duration
	// Delivered is when the VM got the seed, if that is known.
	Delivered time.Time
}

const (
	// briefWait is long enough for one of the reporter's repeats, or an agent's answer.
	briefWait = 5 * time.Second
	// grace is how long to wait for lines that may already be on their way.
	grace = 2 * time.Second
	// confirmation is how long signs of a guest that has missed its seed must go uncontradicted.
	confirmation = 30 * time.Second
)

// hasBooted reports that the guest is known to have booted with the seed.
func (t Timing) hasBooted() bool { return t.Boot == JustStarted || t.Boot == Started }

// silenceLimit is how long a guest may show nothing of cloud-init at all.
func (w *Watch) silenceLimit() time.Duration {
	switch {
	case w.Brief || w.Boot == NotRestarted:
		return briefWait
	case w.Boot == JustStarted:
		return w.Timeout
	case w.Reporter || w.Agent != nil:
		return max(briefWait, w.Timeout-w.Uptime)
	}
	// cloud-init's own lines are not repeated.
	return max(briefWait, min(w.Patience, w.Timeout-w.Uptime))
}

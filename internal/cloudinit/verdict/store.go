package verdict

import (
	"context"
	"errors"
	"sync"

	"firstboot/internal/poll"
)

// StoreKey is the xenstore key that the reporter writes.
const StoreKey = "vm-data/firstboot"

var errSilentStore = errors.New("the guest wrote no report to xenstore")

// storeReader is xenstore's channel.
type storeReader struct {
	*session
	mutex   sync.Mutex
	initial *string
	// suspects is set once the guest tools have been found up before any report.
	suspects bool
	verdict  *Verdict
}

func (s *session) watchStore(ctx context.Context, link *link) (Verdict, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	r := &storeReader{session: s}
	for backoff := poll.Quick(); ; {
		err := s.Store(ctx, func(view StoreView) {
			link.open()
			s.listened.Store(true)
			if r.see(view) {
				stop()
			}
		})
		link.lose()
		r.mutex.Lock()
		found := r.verdict
		r.mutex.Unlock()
		switch {
		case found != nil:
			return *found, nil
		case endsChannel(err):
			return Verdict{}, err
		case backoff.Pause(ctx) != nil:
			return Verdict{}, errSilentStore
		}
	}
}

// see reports whether there is a verdict.
func (r *storeReader) see(view StoreView) bool {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	value := view.Keys[StoreKey]
	if r.initial == nil {
		r.initial = &value
	}
	switch report, found := parseReport(value); {
	case r.verdict != nil:
	case !found || !r.isCurrent(report.evidence, value != *r.initial):
		// The tools can be up while cloud-init still waits for the network.
		if view.ToolsUp && !r.suspects && !r.isActive() && !r.Brief && r.hasBooted() {
			r.suspects = true
			r.tell("the guest tools answer")
			r.hold(r.missedSeed(), r.Patience)
		}
	case report.state == running:
		r.release()
		r.reporterHeard.Store(true)
		r.atWork(report.evidence)
	default:
		r.verdict = new(r.judge(report.evidence))
	}
	return r.verdict != nil
}

// isCurrent tells this boot's report from a key that outlived a reboot or was
// cloned with the template. A template that was not cleaned reports under its old id.
func (s *session) isCurrent(e evidence, changed bool) bool {
	if s.IsInstance == nil {
		return changed
	}
	return s.IsInstance(e.instanceID) || changed && e.state == reused
}

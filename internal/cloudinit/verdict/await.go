package verdict

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

const (
	// tick is how often a wait looks at its limits.
	tick = 100 * time.Millisecond
	// leastOutage is how long the hypervisor may stay away under even the shortest timeout.
	leastOutage = 5 * time.Minute
)

// A channel returns a verdict, or an error that says why it has none.
type channel func(context.Context, *link) (Verdict, error)

// answer is how a channel ended.
type answer struct {
	verdict Verdict
	reason  error
}

// Await returns the verdict on a first boot as soon as there is one.
// The end of ctx gives Pending, unless the guest has shown an error by then.
func Await(ctx context.Context, w Watch) Verdict {
	s := &session{Watch: w, began: time.Now(), told: map[string]bool{}}
	channels := s.channels()
	if len(channels) == 0 {
		return Verdict{Status: Unverified, Detail: "There is no way to ask the guest about its first boot. " + s.remedy()}
	}

	listening, hangUp := context.WithCancel(ctx)
	var group sync.WaitGroup
	answers, links := make(chan answer, len(channels)), make([]*link, len(channels))
	for i, listen := range channels {
		links[i] = &link{}
		links[i].answered(nil)
		group.Go(func() {
			verdict, reason := listen(listening, links[i])
			links[i].lose()
			answers <- answer{verdict, reason}
		})
	}
	verdict, end := s.supervise(ctx, answers, links)
	hangUp()
	group.Wait()
	close(answers)
	for last := range answers {
		if last.reason != nil {
			s.reasons = append(s.reasons, last.reason)
		}
	}
	if end != judged {
		return s.withoutVerdict(ctx, end)
	}
	return verdict
}

func (s *session) channels() (channels []channel) {
	if s.Agent != nil {
		channels = append(channels, s.askAgent)
	}
	if s.Console != nil {
		channels = append(channels, s.readConsole)
	}
	if s.Store != nil && s.Reporter {
		channels = append(channels, s.watchStore)
	}
	return channels
}

// ending is why a wait is over.
type ending int

const (
	judged    ending = iota
	cancelled        // ctx has ended
	outage           // the hypervisor stayed away
	refused          // every channel has given up
	wentOff
	silent  // nothing of cloud-init was seen
	working // cloud-init has not ended
)

// supervise keeps the time, which passes only while the guest can be asked.
func (s *session) supervise(ctx context.Context, answers <-chan answer, links []*link) (Verdict, ending) {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	var off <-chan time.Time
	var away time.Duration
	for last := time.Now(); ; {
		select {
		case <-ctx.Done():
			return Verdict{}, cancelled
		case <-off:
			return s.lastWord(wentOff)
		case a := <-answers:
			if a.reason == nil {
				return a.verdict, judged
			}
			if ctx.Err() != nil {
				return Verdict{}, cancelled
			}
			s.reasons = append(s.reasons, a.reason)
			if errors.Is(a.reason, ErrStopped) && off == nil {
				// The guest may have spoken on another channel just before it went off.
				off = time.After(grace)
			}
			switch {
			case len(s.reasons) < len(links):
			case off != nil:
				return s.lastWord(wentOff)
			default:
				return s.lastWord(refused)
			}
		case now := <-ticker.C:
			passed := now.Sub(last)
			last = now
			if !slices.ContainsFunc(links, (*link).isUp) {
				away += passed
			} else if verdict, end, over := s.spend(passed); over {
				return verdict, end
			}
			if away > max(s.Timeout, leastOutage) || s.Brief && away > briefWait {
				return Verdict{}, outage
			}
		}
	}
}

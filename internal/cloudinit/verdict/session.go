package verdict

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// session is what the channels of one wait share.
type session struct {
	Watch
	began time.Time
	// reasons say why channels have given up. They are the supervisor's alone.
	reasons []error

	// reporterHeard is set while the console or xenstore can be counted on.
	reporterHeard atomic.Bool
	// listened is set once a channel on which the reporter speaks has been open.
	listened     atomic.Bool
	agentAnswers atomic.Bool
	// earlyFailure holds the errors that cloud-init has shown before its end.
	earlyFailure atomic.Pointer[evidence]

	mutex sync.Mutex
	// asked is the time in which the guest could be asked.
	asked time.Duration
	told  map[string]bool
	// active is set once cloud-init is known to run. stage and work say how far it is.
	active bool
	stage  string
	work   evidence
	// held is the verdict unless something better is heard until asked reaches heldUntil.
	held      *Verdict
	heldUntil time.Duration
}

// maxNews bounds what a guest can put into a log.
const maxNews = 1000

// tell passes on news, once.
func (s *session) tell(news string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.Progress == nil || s.told[news] || len(s.told) >= maxNews {
		return
	}
	s.told[news] = true
	s.Progress(news)
}

// inStage notes that cloud-init is running one of its four stages.
func (s *session) inStage(stage string) {
	s.mutex.Lock()
	s.active, s.stage = true, stage
	s.mutex.Unlock()
	s.tell("cloud-init is running" + inItsStage(stage))
}

func inItsStage(stage string) string {
	if stage == "" {
		return ""
	}
	return " in its stage " + stage
}

// atWork notes a report on a boot that is under way.
func (s *session) atWork(e evidence) {
	s.mutex.Lock()
	before := s.work
	s.active, s.work = true, e
	s.mutex.Unlock()
	s.tell("cloud-init is running" + s.whereabouts(evidence{module: e.module}))
	s.tellSteps(before, e)
}

func (s *session) tellSteps(before, now evidence) {
	for _, step := range now.steps {
		if s.Progress != nil && !slices.Contains(before.steps, step) {
			s.tell("the guest runs " + s.name(step))
		}
	}
}

// judge is the Watch's, after the commands that were too quick to be told.
func (s *session) judge(e evidence) Verdict {
	if !s.ranAnother(e) {
		s.tellSteps(evidence{}, e)
	}
	return s.Watch.judge(e)
}

func (s *session) isActive() bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.active
}

// hold makes a verdict the result after a while, unless it is released or replaced by then.
func (s *session) hold(verdict Verdict, while time.Duration) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.held, s.heldUntil = &verdict, s.asked+while
}

func (s *session) release() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.held = nil
}

// spend counts time in which the guest could be asked, and reports whether the wait is over.
func (s *session) spend(passed time.Duration) (verdict Verdict, end ending, over bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.asked += passed
	limit, end := s.silenceLimit(), silent
	if s.active {
		limit, end = s.Timeout, working
	}
	switch {
	// An agent that answers knows more than a console shows.
	case s.held != nil && (s.asked >= s.heldUntil && !s.agentAnswers.Load() || s.asked >= limit):
		return *s.held, judged, true
	case s.Brief && s.active && s.held == nil:
		return Verdict{}, working, true
	}
	return Verdict{}, end, s.asked >= limit
}

// lastWord prefers a verdict that is being held to an ending without one.
func (s *session) lastWord(end ending) (Verdict, ending) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.held != nil {
		return *s.held, judged
	}
	return Verdict{}, end
}

// link says whether a channel can reach the guest at present.
type link struct{ upUntil atomic.Int64 }

// staleAfter is how long an answer counts while the next one is awaited.
const staleAfter = 10 * time.Second

// answered notes the result of one request.
func (l *link) answered(err error) {
	if errors.Is(err, ErrOutage) {
		l.lose()
	} else {
		l.upUntil.Store(time.Now().Add(staleAfter).UnixNano())
	}
}

// open notes a connection, which counts until it is lost.
func (l *link) open() { l.upUntil.Store(1<<63 - 1) }

func (l *link) lose() { l.upUntil.Store(0) }

func (l *link) isUp() bool { return time.Now().UnixNano() < l.upUntil.Load() }

package pvelab

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"
)

// Do makes a call as root@pam, as an administrator would by hand, and waits for
// its task. Parameters come as name, value, name, value. It returns the answer's
// data. Faults, hooks and the request log take no notice of it.
func (s *Server) Do(method, path string, params ...string) (json.RawMessage, error) {
	if len(params)%2 != 0 {
		return nil, fmt.Errorf("%s %s: parameter %q has no value", method, path, params[len(params)-1])
	}
	in := &incoming{method: method, path: path, values: map[string]any{}}
	for pair := range slices.Chunk(params, 2) {
		decodeForm(url.Values{pair[0]: pair[1:]}.Encode(), in.values)
	}
	s.mu.Lock()
	entry := s.firstNodeUp()
	s.mu.Unlock()
	data, err := s.dispatch(entry, in)
	if upid, isText := data.(string); isText && err == nil {
		err = s.waitForTask(upid)
	}
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", method, path, err)
	}
	if p, isPage := data.(page); isPage {
		data = p.items
	}
	return json.Marshal(data)
}

func (s *Server) waitForTask(upid string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.tasks[upid]
	if t == nil {
		return nil
	}
	if err := s.asRoot(t.node).await(forever, t.done); err != nil || !t.failed() {
		return err
	}
	return errors.New(t.exit)
}

// Settle waits until no task runs, consoles and held tasks aside, and the HA manager has nothing to do.
func (s *Server) Settle(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.asRoot(s.nodes[0])
	c.ctx = ctx
	if c.await(forever, s.settled) != nil {
		return ctx.Err()
	}
	return nil
}

func (s *Server) settled() bool {
	for _, t := range s.tasks {
		if !t.done() && !t.held && t.kind != "vncproxy" {
			return false
		}
	}
	return !s.ha.woken
}

// hold is a wish to keep a task from its slow step.
type hold struct{ task *task }

// HoldTask makes the next task of a type, such as "qmclone", stay at its slow
// step with its locks held until release is called.
func (s *Server) HoldTask(kind string) (release func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	h := &hold{}
	s.holds[kind] = h
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if h.task != nil {
			h.task.held = false
		} else if s.holds[kind] == h {
			delete(s.holds, kind)
		}
		s.announce()
	}
}

// SetTiming changes how long things take from now on.
func (s *Server) SetTiming(t Timing) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.timing = t
	s.announce()
}

// RefreshStatistics runs the loop behind /cluster/resources now.
func (s *Server) RefreshStatistics() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.collectStatistics()
}

// ExpireTickets ends every ticket that was issued so far.
func (s *Server) ExpireTickets() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.expireTickets()
}

// SetNodeDown takes a node down, or brings it back. Its guests lose power and its
// tasks end. HA recovers the VMs that it manages; writes need a majority of nodes.
func (s *Server) SetNodeDown(name string, down bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	n, err := s.knownNode(name)
	if err != nil {
		return err
	}
	defer s.wakeHA()
	n.Down = down
	if !down {
		return nil
	}
	for _, t := range n.tasks {
		t.stop()
	}
	for _, v := range s.sortedInstances() {
		if v.node == n {
			err = errors.Join(err, s.powerOff(v))
		}
	}
	return err
}

// SetNodeDelay makes a node slow. At Timing.ProxyLimit, other nodes give up on it with a 596.
func (s *Server) SetNodeDelay(name string, delay time.Duration) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	n, err := s.knownNode(name)
	if err == nil {
		n.Delay = delay
	}
	return err
}

// MoveVM migrates a VM at once, as HA may do at any time. Its guest keeps running.
func (s *Server) MoveVM(id int, nodeName string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	v := s.find(qemu, id)
	target, err := s.knownNode(nodeName)
	if err := cmp.Or(err, refuseIf(v == nil, "the lab has no VM %d", id)); err != nil {
		return err
	}
	c := s.asRoot(v.node)
	if slices.ContainsFunc(s.localVolumes(v), func(l localVolume) bool { return l.isMedium() || l.volume == nil }) {
		return fmt.Errorf("VM %d cannot move: it has a local CD-ROM image or a missing disk", id)
	}
	if err := c.carryVolumes(v, target); err != nil {
		return err
	}
	v.node = target
	return nil
}

// AddFile puts a file on a storage, as an administrator would on the node.
func (s *Server) AddFile(f File) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.addFile(f)
}

// AddUser adds a user, or replaces one's password and grants.
func (s *Server) AddUser(u User) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	v := s.validator()
	v.user(u)
	if v.err == nil {
		s.addUser(u)
	}
	return v.err
}

// AddToken adds a user with these grants, and returns a token that has the user's rights.
func (s *Server) AddToken(user string, grants ...Grant) (Credentials, error) {
	token := Token{Name: "ci", Secret: newUUID()}
	return Credentials{TokenID: user + "!" + token.Name, Secret: token.Secret},
		s.AddUser(User{ID: user, Grants: grants, Tokens: []Token{token}})
}

// SetGrants replaces all the grants of a user, or of a separated token.
func (s *Server) SetGrants(subject string, grants ...Grant) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	v := s.validator()
	token := s.token(subject)
	v.check(s.accounts[subject] != nil || token != nil && token.separated, "id", "%q is neither a user nor a separated token", subject)
	each(v, "grants", grants, v.grant)
	if v.err == nil {
		s.setGrants(subject, grants)
	}
	return v.err
}

func (s *Server) validator() *validator {
	return &validator{Cluster: Cluster{Roles: s.roles}, release: s.release.Release, seen: map[string]bool{}}
}

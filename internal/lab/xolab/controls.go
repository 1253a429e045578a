package xolab

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	"firstboot/internal/lab/guest"
)

// controls is what Go tests inspect and steer.
type controls struct {
	writes         []Request
	bytesSent      int64
	failures       map[string]error
	droppedReplies map[string]bool
	badTransfers   int
	clonesHeld     chan struct{}
}

// Request is a call that a client made.
type Request struct {
	Method string
	Params map[string]any
}

func (r Request) isRead() bool {
	return strings.Contains(r.Method, ".get") || r.Method == "session.signIn" || r.Method == "disk.exportContent"
}

// keptWrites bounds the log of a lab that nobody reads.
const keptWrites = 10000

// logWrite leaves out reads, and with them the credentials of session.signIn.
func (s *Server) logWrite(r Request) {
	if !r.isRead() {
		r.Params = maps.Clone(r.Params)
		delete(r.Params, "password")
		delete(r.Params, "token")
		s.writes = append(s.writes[max(0, len(s.writes)-keptWrites+1):], r)
	}
}

// Writes returns the latest calls that could change something, since it was last called.
func (s *Server) Writes() (writes []Request) {
	s.locked(func() { writes, s.writes = s.writes, nil })
	return writes
}

// BytesSent counts the bytes of every reply and event so far.
func (s *Server) BytesSent() (count int64) {
	s.locked(func() { count = s.bytesSent })
	return count
}

// SetFaults replaces the cluster's faults.
func (s *Server) SetFaults(faults Faults) {
	s.locked(func() {
		s.faults = faults
		s.flush()
	})
}

// FailNext makes the next call of a method fail with a XAPI error, such as SR_FULL.
func (s *Server) FailNext(method, code string) {
	s.locked(func() { s.failures[method] = xapiError(code) })
}

// DropNextReply carries out the next call of a method, and hangs up without answering.
func (s *Server) DropNextReply(method string) {
	s.locked(func() { s.droppedReplies[method] = true })
}

// GarbleTransfers carries out the next uploads and downloads, and answers each with a proxy's error page.
func (s *Server) GarbleTransfers(count int) {
	s.locked(func() { s.badTransfers = count })
}

// HangUp closes every socket.
func (s *Server) HangUp() {
	s.locked(func() {
		for client := range s.sessions {
			client.hangUp()
		}
	})
}

// HoldClones keeps vm.create copying disks until release is called.
func (s *Server) HoldClones() (release func()) {
	held := make(chan struct{})
	s.locked(func() { s.clonesHeld = held })
	return sync.OnceFunc(func() { close(held) })
}

func (s *Server) waitOutClone() {
	var held chan struct{}
	s.locked(func() { held = s.clonesHeld })
	if held != nil {
		select {
		case <-held:
		case <-s.ctx.Done():
		}
	}
	select {
	case <-time.After(s.cloneTime):
	case <-s.ctx.Done():
	}
}

// Call acts as the administrator, behind the client's back and with no cache lag.
func (s *Server) Call(method string, params map[string]any) (result json.RawMessage, err error) {
	s.locked(func() {
		s.flush()
		defer s.flush()
		var value any
		value, err = s.dispatch(method, &call{decode(encode(params)), s.admin, &session{}})
		result = encode(value)
	})
	return result, err
}

// Object is an object as the pool holds it, in Xen Orchestra's form.
type Object map[string]any

// Text returns a field as text, whatever its type.
func (o Object) Text(key string) string { return fmt.Sprint(o[key]) }

// ID returns the object's id.
func (o Object) ID() string { return o.Text("id") }

// Objects returns the objects of a type that match a filter, whatever the cache says.
func (s *Server) Objects(kind string, filter map[string]any) (found []Object) {
	pattern := map[string]any(decode(encode(filter)))
	s.locked(func() {
		for _, view := range s.views() {
			if object := decode(encode(view)); object["type"] == kind && matches(map[string]any(object), pattern) {
				found = append(found, Object(object))
			}
		}
	})
	return found
}

// UserID returns the id of a user, or "".
func (s *Server) UserID(name string) (id string) {
	s.locked(func() {
		if u := s.users[name]; u != nil {
			id = u.id
		}
	})
	return id
}

// Guest returns the guest of a VM that is not halted, or nil.
func (s *Server) Guest(vmID string) (g guest.Guest) {
	s.locked(func() {
		if m := s.vms[vmID]; m != nil && m.domain != nil {
			g = m.domain.guest
		}
	})
	return g
}

// DiskContent returns the bytes of a small VDI.
func (s *Server) DiskContent(vdiID string) (content []byte, err error) {
	s.locked(func() {
		err = noSuchObject(vdiID, "VDI")
		if s.vdis[vdiID] != nil {
			content, err = s.vdis[vdiID].content()
		}
	})
	return content, err
}

// Volume returns what holds a VDI's content, or nil.
func (s *Server) Volume(vdiID string) (volume guest.Volume) {
	s.locked(func() {
		if disk := s.vdis[vdiID]; disk != nil {
			volume = disk.volume
		}
	})
	return volume
}

// ReportAddresses speaks for a running VM's guest tools until it halts. The
// keys are Xen's, such as "0/ipv4/0".
func (s *Server) ReportAddresses(vmID string, addresses map[string]string) (err error) {
	s.locked(func() {
		m := s.vms[vmID]
		if m == nil || m.domain == nil {
			err = errors.New("no such VM is running")
			return
		}
		m.addresses, m.domain.pinnedAddresses = addresses, true
		s.changed()
	})
	return err
}

// Populate fills the pool with halted clones of a template.
func (s *Server) Populate(templateID string, count int) (err error) {
	s.locked(func() {
		for i := 0; i < count && err == nil; i++ {
			_, err = s.clone(s.vms[templateID], fmt.Sprintf("neighbour%d", i))
		}
		s.flush()
	})
	return err
}

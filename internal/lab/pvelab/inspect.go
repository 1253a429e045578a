package pvelab

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"

	"firstboot/internal/lab/guest"
)

// VMState is a VM as it was when it was asked for.
type VMState struct {
	ID       int
	Name     string
	Node     string
	Pool     string
	Template bool
	Running  bool
	Paused   bool
	// Config is what is in effect, with cipassword as it is stored.
	Config map[string]string
	// Pending holds the changes that wait for a restart. A deletion is an empty value.
	Pending map[string]string
	HAState string      // the state that HA is asked to keep, or ""
	PID     int         // differs after each start; 0 when it is off
	Guest   guest.Guest // nil when it is off
}

// VMs returns every VM and template, by id.
func (s *Server) VMs() []VMState {
	s.mu.Lock()
	defer s.mu.Unlock()
	var states []VMState
	for _, v := range s.sortedInstances() {
		if v.kind == qemu {
			states = append(states, s.stateOf(v))
		}
	}
	return states
}

// VM returns the VM with an id, if there is one.
func (s *Server) VM(id int) (VMState, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if v := s.find(qemu, id); v != nil {
		return s.stateOf(v), true
	}
	return VMState{}, false
}

// Named returns the VMs with a name. Proxmox lets several share one.
func (s *Server) Named(name string) []VMState {
	return slices.DeleteFunc(s.VMs(), func(v VMState) bool { return v.Name != name })
}

func (s *Server) stateOf(v *instance) VMState {
	state := VMState{
		ID: v.id, Name: v.config["name"], Node: v.node.Name, Pool: s.poolOf[v.id], Template: v.isTemplate(),
		Running: v.running(), Paused: v.paused(), Config: maps.Clone(v.config), Pending: maps.Clone(v.pending),
	}
	for key := range v.deletions {
		state.Pending[key] = ""
	}
	if r := s.ha.resources[v.id]; r != nil {
		state.HAState = r.wanted()
	}
	if v.running() {
		state.PID, state.Guest = v.process.pid, v.process.guest
	}
	return state
}

// Volume is a disk or a file on a storage.
type Volume struct {
	ID      string // such as rbd:vm-100-disk-0
	Node    string // empty on shared storage
	Content string // images, rootdir, iso, import, snippets...
	Owner   int    // the VMID in a disk's name
	Size    int64
}

// Volumes returns the disks and files of every storage, by id and node.
func (s *Server) Volumes() []Volume {
	s.mu.Lock()
	defer s.mu.Unlock()
	var list []Volume
	for _, st := range s.storages {
		for at, v := range st.volumes {
			size := cmp.Or(v.fileSize, v.size)
			list = append(list, Volume{ID: v.volid(), Node: at.node, Content: s.contentOf(v), Owner: v.owner, Size: size})
		}
	}
	slices.SortFunc(list, func(a, b Volume) int { return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.Node, b.Node)) })
	return list
}

// ReadVolume returns the bytes of a file or a small disk, as a node sees it.
func (s *Server) ReadVolume(nodeName, volid string) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	n, err := s.knownNode(nodeName)
	if err != nil {
		return nil, err
	}
	v, err := s.asRoot(n).existing(volid)
	if err != nil {
		return nil, err
	}
	open := v.open
	if open == nil && v.data == nil {
		return nil, nil
	} else if open == nil {
		open = v.data.Open
	}
	content, err := open()
	if err != nil {
		return nil, err
	}
	defer content.Close()
	return io.ReadAll(content)
}

func (s *Server) knownNode(name string) (*node, error) {
	if n := s.findNode(name); n != nil {
		return n, nil
	}
	return nil, fmt.Errorf("the lab has no node %q", name)
}

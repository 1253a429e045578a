package pvelab

import (
	"cmp"
	"fmt"
	"io/fs"
	"net/netip"
	"slices"
	"strings"
)

// ContainerState is a container as it was when it was asked for.
type ContainerState struct {
	ID       int
	Name     string // its hostname
	Node     string
	Pool     string
	Template bool
	Running  bool
	Config   map[string]string // what is in effect
	// Pending holds the changes that wait for a restart. A deletion is an empty value.
	Pending map[string]string
	HAState string // the state that HA is asked to keep, or ""
	PID     int    // differs after each start; 0 when it is off
	Starts  int    // how often it has been started, on any node

	// What its root file system was created with. A clone has its source's.
	OSTemplate string
	Password   string
	SSHKeys    []string

	// Addresses are those that it has now, by interface, without the loopback's.
	Addresses map[string][]netip.Prefix
}

// Containers returns every container and container template, by id.
func (s *Server) Containers() []ContainerState {
	s.mu.Lock()
	defer s.mu.Unlock()
	var states []ContainerState
	for _, v := range s.sortedInstances() {
		if v.kind == lxc {
			states = append(states, s.containerState(v))
		}
	}
	return states
}

// Container returns the container with an id, if there is one.
func (s *Server) Container(id int) (ContainerState, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if v := s.find(lxc, id); v != nil {
		return s.containerState(v), true
	}
	return ContainerState{}, false
}

// ContainersNamed returns the containers with a hostname. Proxmox lets several share one.
func (s *Server) ContainersNamed(name string) []ContainerState {
	return slices.DeleteFunc(s.Containers(), func(c ContainerState) bool { return c.Name != name })
}

func (s *Server) containerState(v *instance) ContainerState {
	common := s.stateOf(v)
	state := ContainerState{
		ID: v.id, Name: v.config["hostname"], Node: common.Node, Pool: common.Pool, Template: common.Template, Running: common.Running,
		Config: common.Config, Pending: common.Pending, HAState: common.HAState, PID: common.PID, Starts: v.starts,
	}
	if root := s.asRoot(v.node).fileSystemOf(v.config.drive("rootfs")); root != nil {
		state.OSTemplate, state.Password, state.SSHKeys = root.origin.template, root.origin.password, slices.Clone(root.origin.keys)
	}
	if v.running() {
		state.Addresses = map[string][]netip.Prefix{}
		for _, k := range v.process.cards {
			state.Addresses[k.name] = s.addressesOf(k)
		}
	}
	return state
}

// WriteContainerFile puts a file on the volume that a container has mounted at its path, whether or not it runs.
func (s *Server) WriteContainerFile(id int, name, content string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	f, below, err := s.locate(id, name)
	if err == nil {
		f.write(below, content)
	}
	return err
}

// ReadContainerFile reads a file through the mount points that are in effect. The error for an absent one is fs.ErrNotExist.
func (s *Server) ReadContainerFile(id int, name string) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f, below, err := s.locate(id, name)
	if err != nil {
		return "", err
	}
	content, exists := f.list()[below]
	if !exists {
		return "", fmt.Errorf("container %d: %s: %w", id, name, fs.ErrNotExist)
	}
	return content, nil
}

// locate finds the last mount above a path, which hides all earlier ones.
func (s *Server) locate(id int, name string) (f *fileSystem, below string, err error) {
	v, err := s.knownContainer(id)
	if err != nil {
		return nil, "", err
	}
	for _, d := range v.config.drives() {
		top := strings.TrimSuffix(cleanPath(d.props["mp"]), "/")
		if rest, inside := strings.CutPrefix(cleanPath(name), top+"/"); inside {
			f, below = s.asRoot(v.node).fileSystemOf(d), "/"+rest
		}
	}
	if f == nil {
		return nil, "", fmt.Errorf("container %d has no volume with a file system at %s", id, name)
	}
	return f, below, nil
}

// VolumeFiles returns the files on a container's volume, attached or not, by their path from the volume's top.
func (s *Server) VolumeFiles(nodeName, volid string) (map[string]string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	n, err := s.knownNode(nodeName)
	if err != nil {
		return nil, err
	}
	vol, err := s.asRoot(n).existing(volid)
	if err != nil {
		return nil, err
	}
	f, formatted := vol.data.(*fileSystem)
	if !formatted {
		return nil, fmt.Errorf("%s is no volume of a container", volid)
	}
	return f.list(), nil
}

// MoveContainer migrates a container at once, as HA may do at any time. One that runs is restarted.
func (s *Server) MoveContainer(id int, nodeName string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	v, missing := s.knownContainer(id)
	target, err := s.knownNode(nodeName)
	if err := cmp.Or(missing, err); err != nil || target == v.node {
		return err
	}
	c := s.asRoot(v.node).about(v)
	c.params.Set("restart", "1")
	c.instant = true
	if err := c.checkRelocation(v, target); err != nil {
		return err
	}
	return c.relocate(target)
}

// UnlockContainer does what `pct unlock` does on the node, for which the API has no call.
func (s *Server) UnlockContainer(id int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	v, err := s.knownContainer(id)
	if err == nil {
		delete(v.config, "lock")
	}
	return err
}

func (s *Server) knownContainer(id int) (*instance, error) {
	if v := s.find(lxc, id); v != nil {
		return v, nil
	}
	return nil, fmt.Errorf("the lab has no container %d", id)
}

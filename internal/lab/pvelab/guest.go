package pvelab

import (
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"firstboot/internal/lab/pvelab/schema"
)

// kind is a kind of guest: what Proxmox calls its parts, and the driver that does what only this kind does.
type kind struct {
	noun        string // in messages
	path        string // in the API's paths and in /cluster/resources
	service     string // in the ids of HA resources
	directory   string // of its configuration files
	content     string // of the storages that hold its volumes
	lockFile    string // with %d for the id
	taskPrefix  string
	migrateTask string
	driver
}

// driver is what the shared code asks of a kind of guest.
type driver interface {
	// typed gives an option the JSON type that Proxmox answers with.
	typed(key, value string) any
	// tidy makes the changes that come of writing the configuration file and reading it again.
	tidy(v *instance)
	// statistics is what /cluster/resources learns of the guest in each round.
	statistics(s *Server, v *instance) object
	// requestStart serves the start call, and start is its task's work, under the lock file.
	requestStart(c *call) (any, error)
	start(c *call, v *instance) error
	// stopForHA and moveForHA are the work of the HA manager's tasks.
	stopForHA(c *call, v *instance, limit time.Duration) error
	moveForHA(c *call, target *node) error
}

// instance is a VM or a container.
type instance struct {
	kind      *kind
	id        int
	node      *node
	config    config
	pending   config
	deletions map[string]bool // pending ones; the value says whether a disk is to be destroyed
	snapshots map[string]*snapshot
	process   *process // nil while it is off
	starts    int      // of a container
	vmMemory
}

// process is a running guest.
type process struct {
	pid     int
	started time.Time
	state   string           // running, paused or prelaunch
	cards   map[string]*card // of a container, by option
	qemuProcess
}

func newInstance(k *kind, id int, n *node, options config) *instance {
	return &instance{
		kind: k, id: id, node: n, config: options, pending: config{}, deletions: map[string]bool{},
		snapshots: map[string]*snapshot{}, vmMemory: vmMemory{inDrive: config{}},
	}
}

func (s *Server) addInstance(k *kind, id int, n *node, options config) *instance {
	s.instances[id] = newInstance(k, id, n, options)
	return s.instances[id]
}

// find returns the guest with an id if it is of this kind, and otherwise nil.
func (s *Server) find(k *kind, id int) *instance {
	if v := s.instances[id]; v != nil && v.kind == k {
		return v
	}
	return nil
}

func (s *Server) checkIDFree(id int) error {
	if other := s.instances[id]; other != nil {
		return refuse("%s %d already exists on node '%s'", other.kind.noun, id, other.node.Name)
	}
	return nil
}

// reserveID takes an id for a guest that a task is yet to make.
func (c *call) reserveID(id int) (*instance, error) {
	var v *instance
	err := c.withLockFile(id, exclusive, c.lockLimit()/2, func() error {
		if err := c.checkIDFree(id); err != nil {
			return err
		}
		v = c.addInstance(c.kind, id, c.node, config{"lock": "create"})
		return nil
	})
	return v, err
}

// checkHAAllowsRemoval and forget are the ends of a destroy that the cluster sees.
func (c *call) checkHAAllowsRemoval(v *instance) error {
	return refuseIf(c.ha.resources[v.id] != nil && !c.flag("purge"),
		"unable to remove %s %d - used in HA resources and purge parameter not set.", v.kind.noun, v.id)
}

func (c *call) forget(v *instance) {
	if c.flag("purge") {
		c.logf("purging %s %d from related configurations..", v.kind.noun, v.id)
		if c.ha.resources[v.id] != nil {
			c.ha.remove(v.id, true)
			c.logf("NOTE: removed %s %d from HA resource configuration.", v.kind.noun, v.id)
		}
	}
	delete(c.acl, vmPath(v.id))
	delete(c.poolOf, v.id)
	delete(c.instances, v.id)
}

// instance finds the call's guest, which a node knows only while it has it.
func (c *call) instance() (*instance, error) {
	if v := c.find(c.kind, c.vmid()); v != nil && v.node == c.node {
		return v, nil
	}
	return nil, refuse("Configuration file 'nodes/%s/%s/%d.conf' does not exist", c.node.Name, c.kind.directory, c.vmid())
}

// about is the call turned to another guest, with none of its other parameters.
func (c *call) about(v *instance) *call {
	other := *c
	other.kind, other.params = v.kind, url.Values{"vmid": {strconv.Itoa(v.id)}}
	return &other
}

// startSeparately starts a guest in a task of its own, whose failure the caller never sees.
func (c *call) startSeparately(v *instance) {
	if _, err := v.kind.requestStart(c.about(v)); err != nil {
		c.logf("%v", err)
	}
}

// listGuests describes those of the call's kind on its node.
func (c *call) listGuests(describe func(*instance) object) []object {
	list := []object{}
	for _, v := range c.sortedInstances() {
		if v.kind == c.kind && v.node == c.node && c.may(vmPath(v.id), "VM.Audit") {
			list = append(list, describe(v))
		}
	}
	return list
}

func (v *instance) tidy() { v.kind.tidy(v) }

func (s *Server) sortedInstances() []*instance {
	return slices.SortedFunc(maps.Values(s.instances), func(a, b *instance) int { return a.id - b.id })
}

func vmPath(id int) string { return "/vms/" + strconv.Itoa(id) }

// ofInstance makes a handler of a function that needs the call's guest.
func ofInstance(handle func(*call, *instance) (any, error)) handler {
	return func(c *call) (any, error) {
		v, err := c.instance()
		if err != nil {
			return nil, err
		}
		return handle(c, v)
	}
}

func (v *instance) running() bool { return v.process != nil }

func (v *instance) isTemplate() bool { return v.config["template"] == "1" }

func (v *instance) digest() string {
	return digest(v.config, v.pending, sortedKeys(v.deletions), v.inDrive, sortedKeys(v.snapshots))
}

func (c *call) checkLock(v *instance) error {
	return refuseIf(v.config["lock"] != "" && !c.flag("skiplock"), "%s is locked (%s)", v.kind.noun, v.config["lock"])
}

func (v *instance) checkProtection(format string, args ...any) error {
	return refuseIf(v.config["protection"] == "1", format+" - protection mode enabled", args...)
}

func (s *Server) ended(v *instance, p *process) {
	if v.process == p {
		v.process = nil
		s.announce()
		s.wakeHA()
	}
}

func (s *Server) powerOff(v *instance) error {
	p := v.process
	if p == nil {
		return nil
	}
	p.reboot = false
	defer s.ended(v, p)
	if p.guest == nil {
		return nil
	}
	return s.unlocked(p.guest.Kill)
}

// workLocked spends a task's time with a lock in the guest's configuration.
func (c *call) workLocked(v *instance, lock string, takes time.Duration) error {
	v.config["lock"] = lock
	defer delete(v.config, "lock")
	return c.work(takes)
}

func (c *call) overruleShutdowns() {
	if !c.flag("overrule-shutdown") {
		return
	}
	operator := c.may("/nodes/"+c.node.Name, "Sys.Modify")
	for _, t := range c.node.tasks {
		if t.kind == c.kind.taskPrefix+"shutdown" && t.id == c.text("vmid") && !t.done() && (c.owns(t) || operator) {
			c.logf("overruled %s tasks: %s", t.kind, t.upid)
			t.stop()
		}
	}
}

// addPressure completes the status of a running guest.
func (s *Server) addPressure(status object, value any) {
	if s.since(schema.V92) {
		for name := range strings.FieldsSeq("cpufull cpusome iofull iosome memoryfull memorysome") {
			status["pressure"+name] = value
		}
	}
}

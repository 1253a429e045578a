package pvelab

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"firstboot/internal/lab/pvelab/schema"
)

// haState is the configuration of high availability, and its manager's memory.
type haState struct {
	resources map[int]*haResource
	groups    map[string]config
	rules     map[string]config
	woken     bool
}

type haResource struct {
	sid       string // such as vm:100
	options   config
	status    string // as the manager last saw it
	moveTo    *node  // a migration that was asked for
	stopLimit time.Duration
	busy      bool // a task of the manager's is at work on it
	stayed    bool // its migration failed, which the manager has yet to see
}

func newHAState() haState {
	return haState{resources: map[int]*haResource{}, groups: map[string]config{}, rules: map[string]config{}}
}

func (k *kind) serviceID(id int) string { return k.service + ":" + strconv.Itoa(id) }

// named finds a resource by its id, such as vm:100.
func (h *haState) named(sid string) *haResource {
	if r := h.resources[vmidIn(sid)]; r != nil && r.sid == sid {
		return r
	}
	return nil
}

func vmidIn(sid string) int { return atoi(sid[strings.Index(sid, ":")+1:]) }

func (r *haResource) wanted() string {
	if state := r.options["state"]; state != "" && state != "enabled" {
		return state
	}
	return "started"
}

func (h *haState) manages(id int) bool {
	return h.resources[id] != nil && h.resources[id].wanted() != "ignored"
}

// remove with purge also takes the guest out of the rules, and drops those left empty.
func (h *haState) remove(id int, purge bool) {
	delete(h.resources, id)
	for name, rule := range h.rules {
		members := slices.DeleteFunc(schema.SplitList(rule["resources"]), func(sid string) bool { return purge && vmidIn(sid) == id })
		rule["resources"] = strings.Join(members, ",")
		if len(members) == 0 {
			delete(h.rules, name)
		}
	}
}

func (s *Server) addHAResource(v *instance, options config) {
	s.ha.resources[v.id] = &haResource{sid: v.kind.serviceID(v.id), options: options, status: "queued", stopLimit: time.Minute}
	s.wakeHA()
}

func (s *Server) manageWithHA(v *instance, started bool) {
	s.addHAResource(v, config{"state": map[bool]string{true: "started", false: "stopped"}[started]})
}

// takesCommands is false until the manager has seen a move end, a loop after it did.
// It forgets a request to move or to stop that came meanwhile.
func (r *haResource) takesCommands() bool { return r.status != "migrate" }

// askHA runs the task that only queues a request.
func (c *call) askHA(kind, what string, request func(*haResource)) (any, error) {
	return c.fork(kind, c.text("vmid"), func(c *call) error {
		if kind == "hamigrate" {
			c.logf("Requesting HA %s for %s %d to node %s", what, c.kind.noun, c.vmid(), c.text("target"))
		} else {
			c.logf("Requesting HA %s for %s %d", what, c.kind.noun, c.vmid())
		}
		sid := c.kind.serviceID(c.vmid())
		r := c.ha.named(sid)
		if r == nil {
			return refuse("resource '%s' is not HA managed", sid)
		}
		if kind == "hastart" || r.takesCommands() {
			request(r)
		}
		c.wakeHA()
		return nil
	})
}

// wakeHA has the manager look at every resource, one loop from now.
func (s *Server) wakeHA() {
	if s.ha.woken || len(s.ha.resources) == 0 || s.life.Err() != nil {
		return
	}
	s.ha.woken = true
	s.background(func() {
		err := s.asRoot(s.nodes[0]).sleep(s.timing.HALoop)
		s.ha.woken = false
		if err == nil {
			s.manageAll()
		}
		s.announce()
	})
}

// manageAll is one loop of the manager.
func (s *Server) manageAll() {
	for id, r := range s.ha.resources {
		if v := s.instances[id]; v != nil && !r.busy && s.quorate() {
			s.manage(v, r)
		}
	}
}

// manage takes one step towards what a resource should be.
func (s *Server) manage(v *instance, r *haResource) {
	wanted := r.wanted()
	if wanted == "ignored" || r.status == "error" && wanted != "disabled" {
		r.status = map[bool]string{true: "ignored", false: "error"}[wanted == "ignored"]
		return
	}
	if v.node.Down {
		best := s.bestNode(v)
		r.status = "recovery"
		if best == nil {
			return
		}
		v.node = best
	}
	if best := s.bestNode(v); r.moveTo == nil && r.options["failback"] != "0" && wanted == "started" && !r.stayed {
		r.moveTo = best
	}
	target := r.moveTo
	r.moveTo, r.stayed = nil, false
	switch {
	case target != nil && target != v.node && !target.Down:
		r.status = "migrate"
		s.actForHA(v, r, v.kind.migrateTask, func(c *call) error { return v.kind.moveForHA(c, target) })
	case wanted == "started" && !v.running():
		r.status = "started"
		s.actForHA(v, r, v.kind.taskPrefix+"start", func(c *call) error {
			return c.withInstance(func(v *instance) error { return v.kind.start(c, v) })
		})
	case wanted != "started" && v.running():
		r.status = "request_stop"
		s.actForHA(v, r, v.kind.taskPrefix+"shutdown", func(c *call) error {
			return c.withInstance(func(v *instance) error { return v.kind.stopForHA(c, v, r.stopLimit) })
		})
	default:
		r.status = wanted
	}
}

// actForHA runs a task as the manager. A failed start puts the resource into
// the error state; a failed migration leaves it where it is.
func (s *Server) actForHA(v *instance, r *haResource, kind string, work func(*call) error) {
	r.busy = true
	// No fault strikes the manager, so the worker always starts.
	_, _ = s.asRoot(v.node).about(v).fork(kind, strconv.Itoa(v.id), func(c *call) error {
		err := work(c)
		r.busy = false
		switch {
		case err == nil || v.node.Down:
			s.wakeHA()
		case kind == v.kind.migrateTask:
			r.stayed = true
			s.wakeHA()
		default:
			r.status = "error"
		}
		return err
	})
}

// affinity returns the priorities of the nodes that a guest's group or rule names.
func (s *Server) affinity(id int) (priorities map[string]int, strict bool) {
	r := s.ha.resources[id]
	placement := s.ha.groups[r.options["group"]]
	for _, rule := range s.ha.rules {
		if rule["type"] == "node-affinity" && rule["disable"] != "1" && slices.Contains(schema.SplitList(rule["resources"]), r.sid) {
			placement = rule
		}
	}
	priorities = map[string]int{}
	for _, entry := range schema.SplitList(placement["nodes"]) {
		name, priority, _ := strings.Cut(entry, ":")
		priorities[name] = 1 + atoi(priority)
	}
	return priorities, cmp.Or(placement["strict"], placement["restricted"]) == "1"
}

// bestNode is the live node with the highest priority, and among equals the guest's own.
func (s *Server) bestNode(v *instance) *node {
	priorities, strict := s.affinity(v.id)
	var best *node
	for _, n := range append([]*node{v.node}, s.nodes...) {
		if !n.Down && (!strict || priorities[n.Name] > 0) && (best == nil || priorities[n.Name] > priorities[best.Name]) {
			best = n
		}
	}
	return best
}

func (s *Server) haStatusOf(v *instance) object {
	if !s.ha.manages(v.id) {
		return object{"managed": 0}
	}
	r := s.ha.resources[v.id]
	o := object{"managed": 1, "state": r.status}
	if r.status == "queued" {
		o["state"] = nil
	}
	setIf(o, "group", r.options["group"])
	return o
}

func (c *call) haStatus() (any, error) {
	quorum := map[bool]string{true: "OK", false: "No quorum on node '" + c.node.Name + "'!"}[c.quorate()]
	list := []object{{"id": "quorum", "type": "quorum", "node": c.node.Name, "quorate": digit(c.quorate()), "status": quorum}}
	now := time.Now()
	daemon := func(kind, id string, n *node) object {
		state := map[bool]string{true: "old timestamp - dead?", false: "active"}[n.Down]
		return object{"id": id, "type": kind, "node": n.Name, "timestamp": now.Unix(),
			"status": n.Name + " (" + state + ", " + now.Format(time.ANSIC) + ")"}
	}
	if len(c.ha.resources) > 0 {
		list = append(list, daemon("master", "master", c.firstNodeUp()))
		for _, n := range c.nodes {
			list = append(list, daemon("lrm", "lrm:"+n.Name, n))
		}
	}
	for _, v := range c.sortedInstances() {
		if r, sid := c.ha.resources[v.id], v.kind.serviceID(v.id); r != nil {
			o := object{
				"id": "service:" + sid, "type": "service", "sid": sid, "node": v.node.Name, "state": r.status, "crm_state": r.status,
				"request_state": r.wanted(), "status": sid + " (" + v.node.Name + ", " + r.status + ")",
				"max_restart": atoi(cmp.Or(r.options["max_restart"], "1")), "max_relocate": atoi(cmp.Or(r.options["max_relocate"], "1")),
			}
			setIf(o, "group", r.options["group"])
			list = append(list, o)
		}
	}
	return list, nil
}

func (c *call) askHAToStart() (any, error) {
	return c.askHA("hastart", "start", func(r *haResource) { r.options["state"] = "started" })
}

func (c *call) askHAToStop(limit time.Duration) (any, error) {
	return c.askHA("hastop", "stop", func(r *haResource) { r.options["state"], r.stopLimit = "stopped", limit })
}

// askHAToKill serves the stop call for a guest that HA manages.
func (c *call) askHAToKill() (any, error) {
	if c.flag("overrule-shutdown") {
		return nil, badParameter("overrule-shutdown", "Not applicable for HA resources.")
	}
	return c.askHAToStop(0)
}

func (c *call) askHAToMove(target *node) (any, error) {
	return c.askHA("hamigrate", "migration", func(r *haResource) { r.moveTo = target })
}

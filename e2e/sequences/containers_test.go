package sequences

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"firstboot/internal/lab/pvelab"
	"firstboot/internal/pve/ct"
	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/storage"
)

const foreignSlot, foreignPath = "mp9", "/foreign"

func TestNoHistoryCostsDataOrAContainer(t *testing.T) {
	forEachHistory(t, *steps/2, func(w *world) {
		c := newContainerWorld(w)
		for range stepsPerHistory {
			c.step()
		}
		c.finish()
	})
}

func TestAContainersCreationIsFinishedWhereverItIsKilled(t *testing.T) {
	// The seeds cover both stores, for a container that is unpacked and for a clone.
	for _, seed := range []uint64{1, 2, 3, 6} {
		for moment := range 8 {
			t.Run(fmt.Sprint(seed, "-", moment), func(t *testing.T) {
				t.Parallel()
				c := newContainerWorld(newWorld(t, seed, &tally{}))
				c.options["password"] = "hunter2"
				c.apply(fault{mishap: killed, writes: 1 + moment/2, arrives: moment%2 == 1})
				c.must(c.apply(fault{}).err)
				c.checkContainer()
				if now := c.only(); now.Starts != 1 || strings.Contains(now.Config["description"], "marker") {
					c.fail("it has restarted, or is unfinished: %+v", now)
				}
				c.options["password"] = "another"
				want := map[bool]string{false: "password cannot be changed", true: "password cannot be compared"}[c.stateless]
				if !c.apply(fault{}).says(want, "") {
					c.fail("another password has passed in silence")
				}
			})
		}
	}
}

type mountPoint struct {
	path, storage string
	size          int64
}

// containerWorld is a history of one container. Its mount points are a list, whose order gives their slots.
type containerWorld struct {
	*world
	source  guest.Source
	options map[string]string
	node    string
	power   guest.Power
	root    mountPoint
	mounts  []mountPoint
	// removed were declared once. Without a state, nothing is removed.
	removed []mountPoint

	ref *guest.Ref
	// filled are the paths that have been given data, and foreign says that another system has added one.
	filled  []string
	foreign bool
}

func newContainerWorld(w *world) *containerWorld {
	w.history = []string{fmt.Sprint("a container; stateless: ", w.stateless)}
	c := &containerWorld{world: w, node: "n1", power: guest.Running, root: mountPoint{"/etc", "rbd", 4}}
	c.options = map[string]string{"hostname": "box", "ostemplate": "local:vztmpl/debian-13.tar.zst", "description": "Ours.", "tags": "a"}
	if !w.chance(4) {
		c.options["net0"] = "name=eth0,bridge=vmbr0,ip=dhcp"
	}
	c.addMount()
	if w.seed%3 == 0 {
		c.cloneInstead()
	}
	return c
}

// cloneInstead makes a template of the system, which the container is then a linked clone of.
func (c *containerWorld) cloneInstead() {
	_, err := c.lab.Do(http.MethodPost, "/nodes/n1/lxc", "vmid", "9100", "ostemplate", c.options["ostemplate"], "rootfs", "rbd:4")
	c.must(errors.Join(err, c.lab.Settle(c.t.Context())))
	_, err = c.lab.Do(http.MethodPost, "/nodes/n1/lxc/9100/template")
	c.must(errors.Join(err, c.lab.Settle(c.t.Context())))
	c.source = guest.Source{VMID: 9100, Linked: true}
	delete(c.options, "ostemplate")
}

func (c *containerWorld) spec() ct.Spec {
	var spec ct.Spec
	spec.Source, spec.Options, spec.Nodes, spec.Power, spec.Exclusive = c.source, c.options, []string{c.node}, c.power, true
	if c.stateless {
		spec.Policy = guest.Policy{Store: guest.InNotes, Piecemeal: true, FoundAnew: true}
	}
	spec.Drives = map[string]storage.Drive{"rootfs": {Kind: storage.Disk, Storage: c.root.storage, Size: c.root.size << 30}}
	for i, m := range c.mounts {
		spec.Drives[fmt.Sprint("mp", i)] = ct.ParseMount(fmt.Sprintf("%s:%d,mp=%s", m.storage, m.size, m.path), 0)
	}
	return spec
}

func (c *containerWorld) insert(m mountPoint) {
	c.mounts = slices.Insert(c.mounts, c.random.IntN(len(c.mounts)+1), m)
}

func (c *containerWorld) addMount() {
	c.insert(mountPoint{fmt.Sprint("/data", c.next()), pick(c.world, storages...), 1})
}

// edit makes one change. Only the first of a run adds or removes, since to do both in one slot is to change a path.
func (c *containerWorld) edit(isFirst bool) {
	volume, i := &c.root, c.random.IntN(len(c.mounts)+1)
	if i < len(c.mounts) {
		volume = &c.mounts[i]
	}
	mayGo := i < len(c.mounts) && slices.Contains(c.filled, volume.path) && !c.stateless && c.options["protection"] != "1"
	switch kind := c.random.IntN(12); {
	case kind < 2 && isFirst && len(c.mounts) < 4:
		c.addMount()
	case kind < 4 && isFirst && len(c.removed) > 0 && len(c.mounts) < 6:
		c.insert(c.removed[0])
		c.removed = c.removed[1:]
	case kind < 4 && isFirst && mayGo:
		c.removed = append(c.removed, *volume)
		c.mounts = slices.Delete(c.mounts, i, i+1)
	case kind < 5:
		c.random.Shuffle(len(c.mounts), func(a, b int) { c.mounts[a], c.mounts[b] = c.mounts[b], c.mounts[a] })
	case kind == 5:
		volume.size++
	case kind == 6:
		volume.storage = pick(c.world, storages...)
	case kind == 7:
		c.node = pick(c.world, nodes...)
	case kind == 8:
		c.power = pick(c.world, guest.Running, guest.Running, guest.Stopped)
	case kind == 9 && isFirst:
		c.options["protection"] = pick(c.world, "0", "1")
	default:
		c.options[pick(c.world, "tty", "cores")] = strconv.Itoa(1 + c.random.IntN(4))
	}
}

func (c *containerWorld) only() pvelab.ContainerState {
	all := slices.DeleteFunc(c.lab.Containers(), func(state pvelab.ContainerState) bool { return state.Template })
	if len(all) > 1 {
		c.fail("there are %d containers", len(all))
	}
	return append(all, pvelab.ContainerState{})[0]
}

func (c *containerWorld) byHand(method, below string, params ...string) {
	now := c.only()
	c.note("by hand: %s %s %q", method, below, params)
	_, err := c.lab.Do(method, fmt.Sprintf("/nodes/%s/lxc/%d/%s", now.Node, now.ID, below), params...)
	c.must(errors.Join(err, c.lab.Settle(c.t.Context())))
}

func (c *containerWorld) changeByHand() {
	switch now, kind := c.only(), c.random.IntN(6); {
	case kind == 0:
		c.note("by hand: a migration")
		c.must(c.lab.MoveContainer(now.ID, pick(c.world, nodes...)))
	case kind == 1:
		c.byHand(http.MethodPut, "config", "description", "Edited.")
	case kind == 2 && c.options["net0"] != "":
		c.byHand(http.MethodPut, "config", "net0", c.options["net0"])
	case kind == 3 && now.Running:
		c.byHand(http.MethodPost, "status/stop")
	case kind == 4 && !c.foreign && now.Config["protection"] != "1":
		c.byHand(http.MethodPut, "config", foreignSlot, "rbd:1,mp="+foreignPath)
		c.foreign = true
	default:
		c.byHand(http.MethodPut, "config", "cmode", pick(c.world, "tty", "console"))
	}
}

func (c *containerWorld) step() {
	if c.only().ID != 0 && c.chance(3) {
		c.changeByHand()
	}
	for i := range pick(c.world, 1, 1, 2, 3) {
		c.edit(i == 0)
	}
	c.note("declared: %v on %s, %s, %v, %v", c.options, c.node, c.power, c.root, c.mounts)
	if c.only().ID == 0 || c.chance(2) {
		m := pick(c.world, killed, killed, killed, lostReply, badGateway, cutJSON)
		c.apply(fault{mishap: m, writes: 1 + c.random.IntN(4), offset: pick(c.world, 0, 0, 0, 1, 3), arrives: !c.chance(3)})
	}
	if o := c.apply(fault{}); o.err != nil {
		c.fail("a run without a fault has failed: %v", o.err)
	}
	c.checkContainer()
	if o := c.apply(fault{}); o.err != nil || o.writes > 0 || len(o.steps) > 0 {
		c.fail("the second run is not empty")
	}
}

// apply runs once, and checks that a container which was to keep running has restarted only as announced.
func (c *containerWorld) apply(f fault) outcome {
	before := c.only()
	o := c.runThroughWire(f, c.converge)
	c.must(c.lab.Settle(c.t.Context()))
	c.note("run: %s", o)
	c.outcomes.add(o.kind())
	restarts := c.only().Starts - before.Starts
	if before.Running && (restarts > 1 || restarts == 1 && !o.says("will restart", "")) {
		c.fail("it has restarted %d times, which was not announced", restarts)
	}
	return o
}

// converge calls the engine as a front door does.
func (c *containerWorld) converge(p *process) error {
	engine, spec := ct.New(p.engine().Files), c.spec()
	p.action = "refresh"
	found, err := c.find(p, engine, spec)
	if err != nil {
		return err
	}
	var result ct.Result
	if found == nil || c.stateless && found.Unfinished {
		p.action = "create"
		result, err = engine.Create(p.ctx, spec, found)
	} else {
		p.action = "update"
		if err := p.showPlan(engine.Preview(p.ctx, spec, found)); err != nil {
			return err
		}
		result, err = engine.Update(p.ctx, spec, found.Ref)
	}
	p.steps, p.converged = result.Steps, result.Converged
	if result.Container != nil && p.ctx.Err() == nil {
		record, err := guest.ParseRecord(result.Container.Record.Bytes())
		p.must(err)
		c.ref = &guest.Ref{VMID: result.Container.VMID, Node: result.Container.Node, Record: record}
	}
	return err
}

// find looks in the state, or without one for the name.
func (c *containerWorld) find(p *process, engine *ct.Engine, spec ct.Spec) (*ct.Container, error) {
	ref := c.ref
	if c.stateless {
		seen, err := engine.Search(p.ctx, c.options["hostname"], "", 0)
		if err != nil || len(seen.Found) == 0 {
			return nil, err
		}
		ref = &seen.Found[0].Ref
	}
	if ref == nil {
		return nil, nil
	}
	return engine.Observe(p.ctx, *ref, &spec)
}

// checkContainer holds the container to its configuration, and gives new volumes their data.
func (c *containerWorld) checkContainer() {
	now := c.only()
	isProtected := now.Config["protection"] == "1"
	if now.Node != c.node || now.Running != (c.power == guest.Running) || isProtected != (c.options["protection"] == "1") {
		c.fail("it is not as declared: %+v", now)
	}
	mounted := map[string]mountPoint{"rootfs": c.root}
	for i, m := range c.mounts {
		mounted[fmt.Sprint("mp", i)] = m
	}
	if c.foreign {
		mounted[foreignSlot] = mountPoint{foreignPath, "rbd", 1}
	}
	for _, slot := range slices.Sorted(maps.Keys(mounted)) {
		m, value := mounted[slot], now.Config[slot]
		if !strings.HasPrefix(value, m.storage+":") || !strings.Contains(value, fmt.Sprintf("size=%dG", m.size)) {
			c.fail("%s is %q, and not %v", slot, value, m)
		}
		if content, _ := c.lab.ReadContainerFile(now.ID, m.path+"/data"); slices.Contains(c.filled, m.path) && content != m.path {
			c.fail("the data of %s reads %q", m.path, content)
		} else if content == "" {
			c.must(c.lab.WriteContainerFile(now.ID, m.path+"/data", m.path))
			c.filled = append(c.filled, m.path)
		}
	}
	c.expectVolumes(now.ID, len(mounted)+len(c.removed))
}

func (c *containerWorld) expectVolumes(id, want int) {
	volumes := slices.DeleteFunc(c.lab.Volumes(), func(v pvelab.Volume) bool { return v.Owner != id })
	if len(volumes) != want {
		c.fail("it has these volumes, and not %d: %v", want, volumes)
	}
}

// finish destroys the container. With a state, the volume that another system added outlasts it.
func (c *containerWorld) finish() {
	c.options["protection"] = "0"
	c.must(c.apply(fault{}).err)
	id := c.only().ID
	o := c.runThroughWire(fault{}, func(p *process) error {
		engine := ct.New(p.engine().Files)
		found, err := c.find(p, engine, c.spec())
		if err == nil {
			_, err = engine.Destroy(p.ctx, found.Ref, guest.Removal{})
		}
		return err
	})
	c.must(o.err)
	if c.foreign && !c.stateless {
		c.expectVolumes(id, 1)
	} else {
		c.expectVolumes(id, 0)
	}
}

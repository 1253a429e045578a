package pvelab

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	"firstboot/internal/lab/guest"
	"firstboot/internal/lab/pvelab/schema"
)

// snapshot is a guest's configuration as it was, with the snapshot's own
// description, parent and snaptime. Each disk keeps its content under the name.
type snapshot struct{ config config }

func snapshotEndpoints(root string, create handler, ownParams schema.Object) []*endpoint {
	snapshots := root + "/snapshot"
	take := onVM("VM.Snapshot")
	return []*endpoint{
		api("GET"+snapshots, onVM("VM.Audit"), ofInstance((*call).listSnapshots)).inWorker(),
		api("POST"+snapshots, take, create, ownParams,
			schema.Object{"description": schema.String, "snapname": snapName.Required()}),
		api("DELETE"+snapshots+"/{snapname}", take, (*call).deleteSnapshot, schema.Object{"force": schema.Boolean}),
		api("GET"+snapshots+"/{snapname}/config",
			onVM("VM.Snapshot", "VM.Snapshot.Rollback", "VM.Audit"), ofInstance((*call).getSnapshotConfig)),
		api("PUT"+snapshots+"/{snapname}/config", take, ofInstance((*call).describeSnapshot), schema.Object{"description": schema.String}),
		api("POST"+snapshots+"/{snapname}/rollback", onVM("VM.Snapshot", "VM.Snapshot.Rollback"), (*call).rollBack,
			schema.Object{"start": schema.Boolean}),
	}
}

func (c *call) listSnapshots(v *instance) (any, error) {
	var list []object
	for _, name := range sortedKeys(v.snapshots) {
		options := v.snapshots[name].config
		o := object{"name": name, "description": options["description"], "snaptime": atoi(options["snaptime"])}
		if v.kind == qemu {
			o["vmstate"] = 0
		}
		setIf(o, "parent", options["parent"])
		list = append(list, o)
	}
	current := object{"name": "current", "description": "You are here!", "digest": v.digest(), "running": digit(v.running())}
	setIf(current, "parent", v.config["parent"])
	return append(list, current), nil
}

func (c *call) snapshotInPath(v *instance) (*snapshot, error) {
	s := v.snapshots[c.text("snapname")]
	return s, refuseIf(s == nil, "snapshot '%s' does not exist", c.text("snapname"))
}

func (c *call) getSnapshotConfig(v *instance) (any, error) {
	if _, err := c.snapshotInPath(v); err != nil {
		return nil, err
	}
	c.params.Set("snapshot", c.text("snapname"))
	answer, err := c.getConfig(v)
	if options, ok := answer.(object); ok {
		delete(options, "digest")
	}
	return answer, err
}

func (c *call) describeSnapshot(v *instance) (any, error) {
	if !c.has("description") {
		return nil, nil
	}
	s, err := c.snapshotInPath(v)
	err = cmp.Or(c.checkLock(v), err)
	if err == nil {
		s.config["description"] = c.snapshotDescription()
	}
	return nil, err
}

func (c *call) snapshotDescription() string {
	if c.kind == lxc {
		return asComment(c.text("description"))
	}
	return c.text("description")
}

// configAt is the configuration in a snapshot, or with "" the current one.
func (v *instance) configAt(snapshot string) (config, error) {
	if snapshot == "" {
		return v.config, nil
	}
	if s := v.snapshots[snapshot]; s != nil {
		return s.config, nil
	}
	return nil, refuse("snapshot '%s' does not exist", snapshot)
}

// disks are the volumes that a snapshot covers.
func (c *call) disks(options config) ([]*volume, error) {
	var volumes []*volume
	for _, d := range slices.DeleteFunc(options.drives(), drive.isCDROM) {
		vol, err := c.existing(d.file())
		if err != nil {
			return nil, err
		}
		volumes = append(volumes, vol)
	}
	return volumes, nil
}

func (c *call) takeSnapshot(v *instance) error {
	name := c.text("snapname")
	volumes, err := c.disks(v.config)
	if v.kind == lxc && slices.ContainsFunc(v.config.drives(), func(d drive) bool { return d.mountType() != volumeMount }) {
		err = refuse("snapshot feature is not available")
	}
	if err := cmp.Or(
		refuseIf(v.isTemplate(), "you can't take a snapshot if it's a template"),
		c.checkLock(v),
		refuseIf(v.snapshots[name] != nil, "snapshot name '%s' already used", name),
		err,
		refuseIf(slices.ContainsFunc(volumes, func(vol *volume) bool { return !vol.canSnapshot() }),
			"snapshot feature is not available"),
	); err != nil {
		return err
	}
	if err := c.workLocked(v, "snapshot", c.timing.OtherTasks); err != nil {
		return err
	}
	for _, vol := range volumes {
		if err := vol.takeSnapshot(name); err != nil {
			return err
		}
	}
	options := maps.Clone(v.config)
	maps.DeleteFunc(options, func(key, _ string) bool { return schema.Family(key) == "unused" })
	options["description"], options["snaptime"] = c.snapshotDescription(), strconv.FormatInt(time.Now().Unix(), 10)
	v.snapshots[name], v.config["parent"] = &snapshot{options}, name
	return nil
}

func (v *volume) takeSnapshot(name string) (err error) {
	if v.snapshots == nil {
		v.snapshots, v.snapshotSizes = map[string]guest.Volume{}, map[string]int64{}
	}
	v.snapshotSizes[name] = v.size
	if v.data == nil {
		return nil
	}
	v.snapshots[name], err = v.data.Clone()
	return err
}

// forkOnSnapshot runs a task on the snapshot in the path and its disks.
func (c *call) forkOnSnapshot(task, lock string, work func(*call, *instance, *snapshot, []*volume) error) (any, error) {
	return c.forkOnInstance(c.kind.taskPrefix+task, func(c *call, v *instance) error {
		s, missing := c.snapshotInPath(v)
		if err := cmp.Or(missing, c.checkLock(v)); err != nil {
			return err
		}
		volumes, err := c.disks(s.config)
		if err != nil && !c.flag("force") {
			return err
		}
		if err := c.workLocked(v, lock, c.timing.OtherTasks); err != nil {
			return err
		}
		return work(c, v, s, volumes)
	})
}

func (c *call) deleteSnapshot() (any, error) {
	name := c.text("snapname")
	return c.forkOnSnapshot("delsnapshot", "snapshot-delete", func(_ *call, v *instance, s *snapshot, volumes []*volume) error {
		for _, vol := range volumes {
			vol.dropSnapshot(name)
		}
		delete(v.snapshots, name)
		children := []config{v.config}
		for _, other := range v.snapshots {
			children = append(children, other.config)
		}
		for _, child := range children {
			if child["parent"] == name {
				child["parent"] = s.config["parent"]
			}
			if child["parent"] == "" {
				delete(child, "parent")
			}
		}
		return nil
	})
}

func (c *call) rollBack() (any, error) {
	name := c.text("snapname")
	if c.flag("start") && c.kind == qemu {
		if err := c.requireOnVM("VM.PowerMgmt"); err != nil {
			return nil, err
		}
	}
	return c.forkOnSnapshot("rollback", "rollback", func(c *call, v *instance, s *snapshot, volumes []*volume) error {
		if err := c.powerOff(v); err != nil {
			return err
		}
		for _, vol := range volumes {
			// On every storage, a disk gets the size that it had.
			vol.size = cmp.Or(vol.snapshotSizes[name], vol.size)
			if err := c.copyContent(vol, vol.snapshots[name]); err != nil {
				return err
			}
		}
		c.restoreConfig(v, s.config)
		v.config["parent"] = name
		if c.flag("start") {
			c.startSeparately(v)
		}
		return nil
	})
}

// restoreConfig keeps the description, and every disk of the guest's that the snapshot does not know, as unused.
func (c *call) restoreConfig(v *instance, saved config) {
	before := v.config
	v.config = maps.Clone(saved)
	delete(v.config, "snaptime")
	clear(v.pending)
	clear(v.deletions)
	v.config["description"] = before["description"]
	for _, key := range before.family("unused") {
		v.config[key] = before[key]
	}
	for _, d := range before.drives() {
		if !d.isCDROM() && c.ownedBy(v, d) && !saved.uses(d.file()) {
			v.addUnused(d.file())
		}
	}
	if v.config.has("vmgenid") {
		v.config["vmgenid"] = newUUID()
	}
	v.tidy()
}

package pvelab

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"firstboot/internal/lab/pvelab/schema"
)

const defaultRootGiB = 4

func (c *call) createContainer() (any, error) {
	if c.flag("restore") {
		return c.restoreContainer()
	}
	options, err := c.planContainer("vztmpl")
	if err != nil {
		return nil, err
	}
	failure := fmt.Sprintf("unable to create CT %d - ", c.vmid())
	v, err := c.reserveID(c.vmid())
	if err != nil {
		return nil, within(failure, err)
	}
	return c.forkOrUndo("vzcreate", func() { delete(c.instances, v.id) }, func(c *call) error {
		if err := c.withInstance(func(v *instance) error { return within(failure, c.unpack(v, options)) }); err != nil {
			return err
		}
		c.finishContainer(v)
		return nil
	})
}

func (c *call) finishContainer(v *instance) {
	c.joinPool(v.id)
	if c.flag("start") {
		c.startSeparately(v)
	}
	if c.flag("ha-managed") {
		c.logf("Add as HA resource")
		c.manageWithHA(v, c.flag("start"))
	}
}

// planContainer checks a create call with an archive of a content type. It returns the configuration, with its volumes yet to be made.
func (c *call) planContainer(content string) (config, error) {
	asked, options := c.containerOptions(), config{}
	delete(asked, "unprivileged")
	if c.flag("unprivileged") || !c.has("unprivileged") && !c.flag("restore") && c.since(schema.V92) {
		options["unprivileged"] = "1"
	}
	if err := c.checkMayCreate(options, asked, content); err != nil {
		return nil, err
	}
	mounts, err := c.planMounts(asked)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(asked, func(key, _ string) bool { return schema.IsMount(key) || schema.Family(key) == "unused" })
	e := c.edit(newInstance(lxc, c.vmid(), c.node, options))
	if err := e.change(asked, nil); err != nil {
		return nil, err
	}
	maps.Copy(e.draft.config, mounts)
	return e.draft.config, nil
}

func (c *call) checkMayCreate(base, asked config, content string) error {
	var special, allocate error
	if !base.has("unprivileged") && !c.flag("restore") && c.since(schema.V92) {
		special = c.require("/", "Sys.Modify")
	}
	if c.flag("ha-managed") {
		special = cmp.Or(special, c.require("/", "Sys.Console"))
	}
	if c.requireOnVM("VM.Allocate") != nil {
		allocate = forbidden("")
	}
	return cmp.Or(
		special,
		c.checkIDFree(c.vmid()),
		checkSSHKeys(keyLines(c.text("ssh-public-keys"))),
		c.checkPoolExists(),
		allocate,
		c.checkContainerPrivileges(base, asked, nil),
		c.checkUseOf(c.text("ostemplate"), content, content),
	)
}

var bareSize = regexp.MustCompile(`^\d+(\.\d+)?$`)

// planMounts picks the volume options, and puts those that name no storage on the call's.
func (c *call) planMounts(asked config) (config, error) {
	storageName, mounts := cmp.Or(c.text("storage"), "local"), config{}
	for _, d := range asked.drives() {
		mounts[d.key] = asked[d.key]
		if bareSize.MatchString(asked[d.key]) {
			mounts[d.key] = storageName + ":" + asked[d.key]
		}
	}
	if len(mounts) == 0 {
		mounts["rootfs"] = fmt.Sprint(storageName, ":", defaultRootGiB)
	}
	if !mounts.has("rootfs") {
		return nil, refuse("mount points configured, but 'rootfs' not set - aborting")
	}
	for _, d := range mounts.drives() {
		if d.mountType() != volumeMount {
			continue
		}
		st, err := c.storageOn(c.node, d.storageName())
		if err != nil {
			return nil, err
		}
		if !st.holds("rootdir") {
			return nil, badParameter("storage", "storage '%s' does not support container directories", st.Name)
		}
		if err := c.require("/storage/"+st.Name, "Datastore.AllocateSpace"); err != nil {
			return nil, err
		}
	}
	return mounts, nil
}

// unpack makes a new container's volumes and system, and then writes its whole configuration at once.
func (c *call) unpack(v *instance, options config) (err error) {
	var made []*volume
	defer func() {
		if err != nil {
			discardAll(made)
		}
	}()
	for _, asked := range options.drives() {
		d, volumes, err := c.realiseMount(v.id, asked)
		if err != nil {
			return err
		}
		made, options[d.key] = append(made, volumes...), d.String()
		if err := c.checkMountable(d); err != nil {
			return err
		}
	}
	if err := c.installTemplate(options); err != nil {
		return err
	}
	v.config = withContainerDefaults(v.id, options)
	v.tidy()
	c.writeHostname(v)
	return nil
}

func withContainerDefaults(id int, options config) config {
	defaults := config{"arch": "amd64", "hostname": fmt.Sprint("CT", id), "memory": "512", "swap": "512"}
	maps.Copy(defaults, options)
	return defaults
}

// installTemplate corrects the ostype. An unmanaged system gets neither the password nor the keys.
func (c *call) installTemplate(options config) error {
	template, err := c.importSource(c.text("ostemplate"))
	if err != nil {
		return err
	}
	if template.open == nil {
		return refuse("unable to use volume %s - content type needs to be 'vztmpl'", template.volid())
	}
	c.logf("extracting archive '%s'", template.path())
	if err := c.work(c.timing.Create); err != nil {
		return err
	}
	if asked := options["ostype"]; asked != unmanaged {
		if err := c.unlocked(func() (err error) {
			options["ostype"], err = detectSystem(template)
			return err
		}); err != nil {
			return err
		}
		if asked != "" && asked != options["ostype"] {
			c.logf("got unexpected ostype (%s != %s)", options["ostype"], asked)
		}
	}
	root := c.fileSystemOf(options.drive("rootfs"))
	if root == nil {
		return notModelled("a container whose root is a directory or a device of the host")
	}
	root.origin = origin{template: template.volid()}
	if options["ostype"] != unmanaged {
		root.origin.password, root.origin.keys = c.text("password"), keyLines(c.text("ssh-public-keys"))
	}
	return nil
}

func (c *call) destroyContainer(v *instance) (any, error) {
	if err := c.checkDestroyContainer(v); err != nil {
		return nil, err
	}
	return c.forkOnInstance("vzdestroy", func(c *call, v *instance) error {
		if err := c.checkDestroyContainer(v); err != nil {
			return err
		}
		if v.running() {
			c.logf("forced to stop CT %d before destroying!", v.id)
		}
		if err := cmp.Or(c.halt(v), c.work(c.timing.Destroy)); err != nil {
			return err
		}
		if err := c.freeMounts(v); err != nil {
			return err
		}
		c.forget(v)
		return nil
	})
}

func (c *call) checkDestroyContainer(v *instance) error {
	return cmp.Or(
		v.checkProtection("can't remove CT %d", v.id),
		c.checkLock(v),
		c.checkHAAllowsRemoval(v),
		refuseIf(v.running() && !c.flag("force"), "unable to destroy CT %d - container is running", v.id),
	)
}

// freeMounts fails the task at the first volume that it cannot free, where a VM's would warn.
func (c *call) freeMounts(v *instance) error {
	for _, d := range v.config.drivesAndUnused() {
		if _, err := c.parseVolume(d.file()); err != nil && d.mountType() == volumeMount {
			return err
		}
	}
	for _, volid := range c.volumesToDestroy(v) {
		if err := c.free(volid); err != nil {
			return err
		}
	}
	return nil
}

// makeContainerTemplate answers null, and does not name the task that does the work.
func (c *call) makeContainerTemplate() (any, error) {
	return nil, c.withInstance(func(v *instance) error {
		if err := cmp.Or(
			c.checkLock(v),
			refuseIf(len(v.snapshots) > 0, "unable to create template, because CT contains snapshots"),
			refuseIf(v.isTemplate(), "you can't convert a template to a template"),
			refuseIf(v.running(), "you can't convert a CT to template if the CT is running"),
		); err != nil {
			return err
		}
		_, err := c.forkOnInstance("vztemplate", (*call).convertToTemplate)
		return err
	})
}

func (c *call) convertToTemplate(v *instance) error {
	for _, d := range v.config.drives() {
		if vol, err := c.existing(d.file()); err != nil || !vol.storage.templates {
			return refuse("Template feature is not available for '%s'", d.file())
		}
	}
	if err := c.work(c.timing.OtherTasks); err != nil {
		return err
	}
	c.makeBases(v, "")
	v.config["template"] = "1"
	return nil
}

func (c *call) snapshotContainer() (any, error) {
	if name := c.text("snapname"); name == "current" || name == "vzdump" {
		return nil, refuse("unable to use snapshot name '%s' (reserved name)", name)
	}
	return c.forkOnInstance("vzsnapshot", (*call).takeSnapshot)
}

func (c *call) getContainerFeature(v *instance) (any, error) {
	options, err := v.configAt(c.text("snapname"))
	if err != nil {
		return nil, err
	}
	lacks := func(d drive) bool {
		vol, err := c.existing(d.file())
		if err != nil {
			return true
		}
		features := map[string]bool{"clone": vol.canLinkMount(c.text("snapname")), "copy": true, "snapshot": vol.canSnapshot()}
		return !features[c.text("feature")]
	}
	return object{"hasFeature": digit(!slices.ContainsFunc(options.drives(), lacks))}, nil
}

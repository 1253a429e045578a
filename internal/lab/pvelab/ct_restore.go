package pvelab

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"firstboot/internal/lab/pvelab/schema"
)

// backUpContainer keeps every mount point's size, but the files only of the root and of those that ask for it.
func (s *Server) backUpContainer(n *node, name volumeName, v *instance) error {
	b := &backup{vmid: v.id, config: maps.Clone(v.config), disks: map[string]*volume{}}
	maps.DeleteFunc(b.config, func(key, _ string) bool {
		return slices.Contains([]string{"lock", "parent", "unused"}, schema.Family(key))
	})
	isLeftOut := func(d drive) bool {
		return d.mountType() != volumeMount || d.key != "rootfs" && d.props["backup"] != "1"
	}
	return s.asRoot(v.node).archive(n, name, b, slices.DeleteFunc(b.config.drives(), isLeftOut))
}

// restoreContainer is the create call with a backup, whose volumes all go to one storage. Its options override the backup's.
func (c *call) restoreContainer() (any, error) {
	if len(c.containerOptions().drives()) > 0 || c.flag("force") {
		return nil, notModelled("restoring over a container, or onto given volumes")
	}
	options, err := c.planContainer("backup")
	if err != nil {
		return nil, err
	}
	failure := fmt.Sprintf("unable to restore CT %d - ", c.vmid())
	v, err := c.reserveID(c.vmid())
	if err != nil {
		return nil, within(failure, err)
	}
	return c.forkOrUndo("vzrestore", func() { delete(c.instances, v.id) }, func(c *call) error {
		if err := c.withInstance(func(v *instance) error { return within(failure, c.restoreMounts(v, options)) }); err != nil {
			return err
		}
		c.finishContainer(v)
		return nil
	})
}

// restoredOptions merges the backup's configuration with what the call gives.
func (c *call) restoredOptions(b *backup, given config) (config, error) {
	options := maps.Clone(b.config)
	maps.Copy(options, given)
	options["rootfs"] = b.config["rootfs"]
	if options["template"] != "1" {
		delete(options, "template")
	}
	if c.has("unprivileged") && !c.flag("unprivileged") {
		delete(options, "unprivileged")
	}
	if !options.has("unprivileged") && c.since(schema.V92) {
		if err := c.require("/", "Sys.Modify"); err != nil {
			return nil, err
		}
	}
	for _, key := range sortedKeys(b.config) {
		if schema.Family(key) != "net" {
			continue
		}
		nic := b.config.veth(key)
		if err := c.checkBridgeAccess(nic); err != nil && !given.has(key) {
			return nil, err
		}
		if c.flag("unique") {
			delete(nic, "hwaddr")
			options.setVeth(key, nic)
		}
	}
	return options, nil
}

func (c *call) restoreMounts(v *instance, given config) (err error) {
	archive, err := c.existing(c.text("ostemplate"))
	if err != nil {
		return err
	}
	if archive.backup == nil || !archive.backup.config.has("rootfs") {
		return refuse("ERROR: archive contains no configuration file")
	}
	options, err := c.restoredOptions(archive.backup, given)
	if err != nil {
		return err
	}
	var made []*volume
	defer func() {
		if err != nil {
			discardAll(made)
		}
	}()
	for _, d := range options.drives() {
		if d.mountType() != volumeMount && !c.isRoot() {
			return refuse("restoring '%s' to %s mount is only possible for root", d.key, d.mountType())
		} else if d.mountType() != volumeMount {
			continue
		}
		vol, err := c.allocateMount(cmp.Or(c.text("storage"), "local"), v.id, d.size())
		if err != nil {
			return err
		}
		made, options[d.key] = append(made, vol), d.pointedAt(vol, 0).String()
		if saved := archive.backup.disks[d.key]; saved != nil {
			if err := c.copyContent(vol, saved.data); err != nil {
				return err
			}
		}
	}
	if err := c.work(c.timing.FullClone); err != nil {
		return err
	}
	v.config = withContainerDefaults(v.id, options)
	v.tidy()
	if v.isTemplate() {
		c.makeBases(v, "")
	}
	return nil
}

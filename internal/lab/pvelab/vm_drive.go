package pvelab

import (
	"strconv"

	"firstboot/internal/lab/pvelab/schema"
)

// cloudInitDrive returns the key of the built-in drive, or "".
func (o config) cloudInitDrive() string {
	for _, d := range o.drives() {
		if d.isCloudInit() {
			return d.key
		}
	}
	return ""
}

func (d drive) onBus() bool { return d.key != "efidisk0" && d.key != "tpmstate0" }

func (d drive) hotPluggable() bool {
	return schema.Family(d.key) == "scsi" || schema.Family(d.key) == "virtio"
}

// asksForCloudInit is true of STORAGE:cloudinit.
func (d drive) asksForCloudInit() bool { return d.file() == d.storageName()+":cloudinit" }

// consistent applies the rules between a drive's keys, which the schema cannot state.
func (d drive) consistent() bool {
	set := func(key string) bool {
		n, _ := strconv.ParseFloat(d.props[key], 64)
		return n != 0
	}
	for _, way := range []string{"", "_rd", "_wr"} {
		if set("mbps"+way+"_max") && !set("mbps"+way) ||
			set("bps"+way+"_max_length") && !set("mbps"+way+"_max") ||
			set("iops"+way+"_max_length") && !set("iops"+way+"_max") ||
			set("bps"+way) && set("mbps"+way) ||
			way != "" && (set("mbps"+way) && set("mbps") || set("iops"+way) && set("iops")) {
			return false
		}
	}
	return !d.isCDROM() || !set("snapshot") && d.props["format"] == "" && schema.Family(d.key) != "virtio"
}

// detach deals with the volume of a drive that leaves the configuration.
func (c *call) detach(v *instance, d drive) {
	switch {
	case d.isCloudInit():
		if err := c.free(d.file()); err != nil {
			c.logf("%v", err)
		}
		clear(v.inDrive)
	case !d.isCDROM() && c.ownedBy(v, d):
		v.addUnused(d.file())
	}
}

// pruneUnused drops the unused entries whose volumes are attached again.
func (v *instance) pruneUnused() {
	for _, key := range v.config.family("unused") {
		if v.config.uses(v.config[key]) || v.pending.uses(v.config[key]) {
			delete(v.config, key)
		}
	}
}

// destroyDisk frees a drive's volume, if it is the VM's own.
func (c *call) destroyDisk(v *instance, d drive) error {
	if d.isMedium() || !c.ownedBy(v, d) {
		return nil
	}
	if err := c.require("/storage/"+d.storageName(), "Datastore.AllocateSpace"); err != nil {
		return err
	}
	if v.usesElsewhere(d) {
		return refuse("unable to delete '%s' - volume is still in use (snapshot?)", d.file())
	}
	return c.free(d.file())
}

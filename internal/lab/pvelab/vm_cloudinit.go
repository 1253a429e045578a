package pvelab

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"time"

	"firstboot/internal/lab/guest"
	"firstboot/internal/lab/pvelab/schema"
)

const snippetLimit = 1 << 20

// dumpCloudInit ignores cicustom, as Proxmox's does.
func (c *call) dumpCloudInit(v *instance) (any, error) {
	s := seed{v.config, v.id}
	user, network := s.userData(), s.networkData()
	meta := s.metaData(user, network)
	if s.has("cipassword") && c.since(schema.V84) && !c.may(vmPath(v.id), "VM.Config.Cloudinit") {
		user = strings.Replace(user, "\npassword: "+v.config["cipassword"], "\npassword: "+hiddenPassword, 1)
	}
	return map[string]string{"user": user, "network": network, "meta": meta}[c.text("type")], nil
}

func (c *call) getCloudInit(v *instance) (any, error) {
	list := []object{}
	for _, key := range sortedSet(append(sortedKeys(v.config), sortedKeys(v.inDrive)...)) {
		value, old := v.config[key], v.inDrive[key]
		if key == "cipassword" && value != "" {
			value = hiddenPassword
		}
		switch listed := schema.IsCloudInit(key) && schema.Family(key) != "ipconfig"; {
		case v.inDrive.has(key) && old == "":
			list = append(list, object{"key": key, "pending": value})
		case old != "" && value == "":
			list = append(list, object{"key": key, "delete": 1})
		case !listed || value == "0":
		case old != "":
			list = append(list, object{"key": key, "value": old, "pending": value})
		default:
			list = append(list, object{"key": key, "value": qemu.typed(key, value)})
		}
	}
	return list, nil
}

func (c *call) regenerateCloudInit() (any, error) {
	return nil, c.withInstance(func(v *instance) error {
		if err := c.checkLock(v); err != nil {
			return err
		}
		return c.writeCloudInit(v)
	})
}

// writeCloudInit regenerates the built-in drive, if there is one. A running guest
// gets the new medium. Like Proxmox, it overwrites any volume that is named like that drive.
func (c *call) writeCloudInit(v *instance) error {
	for _, d := range v.config.drives() {
		if !strings.Contains(d.file(), fmt.Sprintf("vm-%d-cloudinit", v.id)) {
			continue
		}
		if err := c.fillCloudInit(v, d); err != nil {
			return err
		}
		clear(v.inDrive)
		if v.running() {
			return c.plug(v, d)
		}
	}
	return nil
}

func (c *call) fillCloudInit(v *instance, d drive) error {
	label, files, err := c.seedFiles(seed{v.config, v.id})
	if err != nil {
		return err
	}
	name, err := c.parseVolume(d.file())
	if err != nil {
		return err
	}
	c.logf("generating cloud-init ISO")
	vol := name.on(c.node)
	if vol == nil { // Proxmox makes a missing one anew
		vol = &volume{volumeName: name, size: cloudInitSize, created: time.Now()}
		vol.putOn(c.node)
	}
	return c.fill(vol, func() (guest.Volume, error) {
		return c.runtime.Import(bytes.NewReader(writeISO(label, files)), "raw")
	})
}

func (c *call) seedFiles(s seed) (label string, files map[string]string, err error) {
	if s.config["citype"] == "opennebula" {
		return "", nil, notModelled("citype opennebula")
	}
	documents := config{"user": s.userData(), "network": s.networkData()}
	custom := s.props("cicustom")
	for _, kind := range sortedKeys(custom) {
		documents[kind], err = c.readSnippet(custom[kind])
		if err != nil {
			return "", nil, err
		}
	}
	if !documents.has("meta") {
		documents["meta"] = s.metaData(documents["user"], documents["network"])
	}
	user, network, meta, vendor := documents["user"], documents["network"], documents["meta"], documents["vendor"]
	if len(user)+len(network)+len(meta)+len(vendor) > 3*snippetLimit {
		return "", nil, refuse("Cloud-Init sum of snippets too big (> 3 MiB)")
	}
	if s.isConfigDrive() {
		return "config-2", map[string]string{
			"openstack/latest/user_data": user, "openstack/content/0000": network,
			"openstack/latest/meta_data.json": meta, "openstack/latest/vendor_data.json": vendor,
		}, nil
	}
	return "cidata", map[string]string{"user-data": user, "network-config": network, "meta-data": meta, "vendor-data": vendor}, nil
}

func (c *call) readSnippet(volid string) (string, error) {
	if name, err := c.parseVolume(volid); err == nil && name.content != "snippets" {
		return "", refuse("%s is not in the snippets directory", volid)
	}
	vol, err := c.existing(volid)
	if err != nil {
		return "", err
	}
	if vol.fileSize > snippetLimit {
		return "", refuse("file '%s' too long - aborting", vol.path())
	}
	content, err := vol.open()
	if err != nil {
		return "", err
	}
	defer content.Close()
	text, err := io.ReadAll(content)
	return string(text), err
}

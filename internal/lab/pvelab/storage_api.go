package pvelab

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"firstboot/internal/lab/pvelab/schema"
)

func storageEndpoints() []*endpoint {
	const at = " /nodes/{node}/storage/{storage}"
	var (
		reader  = onStorage("Datastore.Audit", "Datastore.AllocateSpace")
		filer   = onStorage("Datastore.AllocateTemplate")
		fetcher = oneOf(allOf(on("/", "Sys.Audit"), on("/", "Sys.Modify")), on("/nodes/{node}", "Sys.AccessNetwork"))
		link    = schema.Object{"url": schema.Matching(`https?://.*`).Required(), "verify-certificates": schema.Boolean}
		content = schema.Formatted("pve-storage-content")
		volume  = schema.Object{"storage": storageField}
		file    = schema.Object{
			"checksum":           schema.String.Needs("checksum-algorithm"),
			"checksum-algorithm": schema.Enum("md5 sha1 sha224 sha256 sha384 sha512").Needs("checksum"),
			"content":            schema.Enum("iso vztmpl import").As(content.Format).Required(),
			"filename":           schema.String.Length(255).Required(),
		}
	)
	return []*endpoint{
		api("GET /storage", anyone, (*call).listStorageConfigs, schema.Object{
			"type": schema.Enum("btrfs cephfs cifs dir esxi iscsi iscsidirect lvm lvmthin nfs pbs rbd zfs zfspool"),
		}),
		api("GET /storage/{storage}", onStorage("Datastore.Allocate"), (*call).getStorageConfig),
		api("PUT /storage/{storage}", on("/storage", "Datastore.Allocate"), (*call).updateStorage, schema.Object{
			"content": schema.Formatted("pve-storage-content-list"), "digest": schema.String.Length(64),
			"disable": schema.Boolean, "nodes": schema.Formatted("pve-node-list"),
		}).lacking(`blocksize bwlimit comstar_hg comstar_tg content-dirs create-base-path create-subdirs data-pool delete domain
			encryption-key fingerprint format fs-name fuse is_mountpoint keyring krbd lio_tpg master-pubkey max-protected-backups
			mkdir monhost mountpoint namespace nocow nowritecache options password pool port preallocation prune-backups saferemove
			saferemove-stepsize saferemove_throughput server shared skip-cert-verification smbversion snapshot-as-volume-chain
			sparse subdir tagged_only username zfs-base-path`),
		api("GET /nodes/{node}/storage", anyone, (*call).listStorages, schema.Object{
			"content": schema.Formatted("pve-storage-content-list"), "enabled": schema.Boolean,
			"format": schema.Boolean, "storage": storageField, "target": nodeField,
		}).inWorker(),
		api("GET"+at+"/status", reader, (*call).storageStatus).inWorker(),
		api("GET"+at+"/content", reader, (*call).listContent, schema.Object{"content": content, "vmid": vmidField}).inWorker(),
		api("POST"+at+"/content", onStorage("Datastore.AllocateSpace"), (*call).createVolume, schema.Object{
			"filename": schema.String.Required(), "format": schema.Enum("raw qcow2 subvol vmdk").Needs("size"),
			"size": schema.Matching(`\d+[MG]?`).Required(), "vmid": vmidField.Required(),
		}),
		api("GET"+at+"/content/{volume}", anyone, (*call).volumeInfo, volume).inWorker(),
		api("DELETE"+at+"/content/{volume}", anyone, (*call).deleteVolume, volume, schema.Object{"delay": schema.Integer.Between(1, 30)}),
		api("POST"+at+"/upload", filer, (*call).uploadFile, file).lacking("tmpfilename").unproxied(),
		api("POST"+at+"/download-url", allOf(filer, fetcher), (*call).downloadFile, file, link,
			schema.Object{"compression": schema.String}),
		api("GET /nodes/{node}/query-url-metadata", fetcher, (*call).queryURL, link),
	}
}

func (c *call) seesStorage(st *storage) bool {
	return c.may("/storage/"+st.Name, "Datastore.Audit", "Datastore.AllocateSpace")
}

func (s *Server) storageDigest() string {
	var specs []string
	for _, st := range s.storages {
		specs = append(specs, fmt.Sprint(st.Storage))
	}
	return digest(specs)
}

func (s *Server) storageConfig(st *storage) object {
	o := object{"storage": st.Name, "type": st.Type, "content": strings.Join(st.Content, ","), "digest": s.storageDigest()}
	switch st.Type {
	case "rbd":
		o["pool"], o["krbd"] = st.Path, 0
	case "zfspool":
		o["pool"] = st.Path
	case "lvmthin":
		o["vgname"], o["thinpool"] = st.Path, "data"
	case "lvm":
		o["vgname"] = st.Path
	case "nfs":
		o["path"], o["server"], o["export"] = st.Path, "192.0.2.2", "/export/"+st.Name
	default:
		o["path"] = st.Path
	}
	setIf(o, "shared", digit(st.Shared))
	setIf(o, "disable", digit(st.Disabled))
	setIf(o, "snapshot-as-volume-chain", digit(st.volumeChain))
	setIf(o, "nodes", strings.Join(st.Nodes, ","))
	return o
}

func (c *call) listStorageConfigs() (any, error) {
	list := []object{}
	for _, st := range c.storages {
		if c.seesStorage(st) && (!c.has("type") || c.text("type") == st.Type) {
			list = append(list, c.storageConfig(st))
		}
	}
	return list, nil
}

func (c *call) getStorageConfig() (any, error) {
	st, err := c.storage(c.text("storage"))
	if err != nil {
		return nil, err
	}
	return c.storageConfig(st), nil
}

func (c *call) updateStorage() (any, error) {
	st, err := c.storage(c.text("storage"))
	if err := cmp.Or(err, c.checkDigest(c.storageDigest())); err != nil {
		return nil, within("update storage failed: ", err)
	}
	for _, content := range c.list("content") {
		if !slices.Contains(st.content, content) || content == "import" && !c.since(schema.V84) {
			return nil, refuse("update storage failed: storage does not support content type '%s'", content)
		}
	}
	if c.has("content") {
		st.Content = sortedSet(c.list("content"))
	}
	if c.has("nodes") {
		st.Nodes = c.list("nodes")
	}
	if c.has("disable") {
		st.Disabled = c.flag("disable")
	}
	return object{"storage": st.Name, "type": st.Type}, nil
}

func (st *storage) used(n *node) int64 {
	var used int64
	for at, v := range st.volumes {
		if st.Shared || at.node == n.Name {
			used += v.size
		}
	}
	return min(used, storageSize)
}

func (st *storage) status(n *node) object {
	usable := digit(st.usableOn(n) == nil)
	used, total := st.used(n), int64(usable)*storageSize
	return object{
		"type": st.Type, "content": strings.Join(st.Content, ","), "shared": digit(st.Shared),
		"enabled": usable, "active": usable, "total": total, "used": min(used, total), "avail": max(total-used, 0),
	}
}

func (c *call) listStorages() (any, error) {
	list := []object{}
	if _, err := c.storage(c.text("storage")); err != nil && c.has("storage") {
		return nil, badParameter("storage", "No such storage.")
	}
	target := c.findNode(c.text("target"))
	for _, st := range c.storages {
		usable := st.usableOn(c.node) == nil
		switch {
		case !c.seesStorage(st),
			c.has("storage") && c.text("storage") != st.Name,
			c.flag("enabled") && !usable,
			c.has("content") && !slices.ContainsFunc(c.list("content"), st.holds),
			target != nil && target != c.node && (!st.Shared || !st.reaches(target)):
			continue
		}
		o := st.status(c.node)
		o["storage"] = st.Name
		if usable {
			o["used_fraction"] = float64(st.used(c.node)) / storageSize
		}
		if c.flag("format") {
			supported := object{}
			for _, format := range st.formats() {
				supported[format] = 1
			}
			o["format"] = []any{supported, "raw"}
			o["formats"] = object{"default": "raw", "supported": st.formats()}
		}
		list = append(list, o)
	}
	return list, nil
}

func (c *call) storageStatus() (any, error) {
	st, err := c.storage(c.text("storage"))
	if err != nil {
		return nil, badParameter("storage", "No such storage.")
	}
	return st.status(c.node), nil
}

func (c *call) listContent() (any, error) {
	st, err := c.storageOn(c.node, c.text("storage"))
	if err != nil {
		return nil, err
	}
	list := []object{}
	for _, v := range st.volumesOn(c.node) {
		// A VM's id filters neither snippets nor import files.
		ofVM := !c.has("vmid") || c.vmid() == v.owner || v.content == "snippets" || v.content == "import"
		content := c.contentOf(v)
		wanted := ofVM && st.holds(content) && cmp.Or(c.text("content"), content) == content
		if wanted && c.checkVolumeAccess(v.volid(), 0) == nil {
			list = append(list, v.describe(content))
		}
	}
	return list, nil
}

func (v *volume) describe(content string) object {
	o := object{"volid": v.volid(), "content": content, "format": v.format, "size": v.size}
	st := v.storage
	if st.files {
		o["ctime"] = v.created.Unix()
	} else if st.noun == "lvm" {
		o["ctime"] = fmt.Sprint(v.created.Unix())
	}
	if v.content != "images" {
		o["size"] = v.fileSize
		o["format"] = v.listedFormat()
		return o
	}
	o["vmid"] = v.owner
	if st.namesBase {
		o["parent"] = nil
	}
	switch {
	case st.files:
		o["used"] = v.size
		if v.base != nil {
			o["parent"] = "../" + v.base.name
		}
	case st.namesBase:
		o["name"] = v.name
		if v.base != nil {
			o["parent"] = v.base.name + "@__base__"
		}
	}
	return o
}

func (v *volume) listedFormat() string {
	if packing := path.Ext(v.name); v.content == "vztmpl" && packing != ".tar" {
		return "t" + packing[1:]
	}
	return cmp.Or(map[string]string{"backup": "vma.zst", "iso": "iso", "snippets": "snippet", "vztmpl": "tar"}[v.content], v.format)
}

func (c *call) createVolume() (any, error) {
	st, err := c.storage(c.text("storage"))
	if err != nil {
		return nil, err
	}
	text := c.text("size")
	if !strings.ContainsAny(text, "MG") {
		text += "K"
	}
	size := schema.ParseSize(text)
	a := allocation{storage: st, owner: c.vmid(), name: c.text("filename"), format: c.text("format"), size: size}
	if format := strings.TrimPrefix(path.Ext(a.name), "."); slices.Contains([]string{"raw", "qcow2", "vmdk"}, format) {
		if a.format != "" && a.format != format {
			return nil, badParameter("format", "different storage formats (%s != %s)", a.format, format)
		}
		a.format = format
	}
	v, err := c.allocateBlank(a)
	if err != nil {
		return nil, err
	}
	return v.volid(), nil
}

// namedVolume reads the path's volume, which may leave out its storage.
func (c *call) namedVolume() (string, volumeName, error) {
	volid := c.text("volume")
	if storage, _, complete := strings.Cut(volid, ":"); !complete {
		volid = c.text("storage") + ":" + volid
	} else if storage != c.text("storage") {
		return "", volumeName{}, badParameter("volume", "storage ID mismatch (%s != %s)\n", storage, c.text("storage"))
	}
	name, err := c.parseVolume(volid)
	return volid, name, err
}

func (c *call) volumeInfo() (any, error) {
	volid, name, err := c.namedVolume()
	if err := cmp.Or(err, c.checkVolumeAccess(volid, 0)); err != nil {
		return nil, err
	}
	v := name.on(c.node)
	if v == nil {
		return nil, cmp.Or(name.errMissing(), refuse("volume_size_info on '%s' failed - no format", volid))
	}
	return object{"path": v.path(), "format": v.format, "size": v.size, "used": v.fileSize},
		refuseIf(v.size == 0 && v.backup == nil, "volume '%s' has size zero", volid)
}

func (c *call) deleteVolume() (any, error) {
	volid, name, err := c.namedVolume()
	if err := cmp.Or(err, c.require("/storage/"+c.text("storage"), "Datastore.Allocate")); err != nil {
		return nil, err
	}
	id := name.storage.Name
	if name.owner != 0 {
		id = fmt.Sprintf("%d@%s", name.owner, id)
	}
	upid, err := c.fork("imgdel", id, func(c *call) error {
		if err := cmp.Or(name.storage.usableOn(c.node), c.work(c.timing.OtherTasks)); err != nil {
			return err
		}
		existed := name.on(c.node) != nil
		if err := c.free(volid); err != nil {
			return err
		}
		if existed {
			c.removeIfEmpty(name.directoryOn(c.node))
		}
		c.logf("Removed volume '%s'", volid)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return c.awaitBriefly(upid, c.number("delay"), "")
}

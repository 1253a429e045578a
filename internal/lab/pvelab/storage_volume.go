package pvelab

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"firstboot/internal/lab/guest"
)

// volume is a disk or a file on a storage.
type volume struct {
	volumeName
	at        place
	base      *volume // of a linked clone whose id names it
	size      int64   // as a guest sees it
	created   time.Time
	data      guest.Volume // nil when there are no bytes for a guest
	snapshots map[string]guest.Volume
	// snapshotSizes also has the snapshots of a disk without data.
	snapshotSizes map[string]int64

	// A file also keeps its bytes as they were given.
	fileSize int64
	open     func() (io.ReadCloser, error)
	backup   *backup // an archive has this instead
}

func (v *volume) volid() string {
	if v.base != nil {
		return v.storage.Name + ":" + v.base.name + "/" + v.name
	}
	return v.storage.Name + ":" + v.name
}

func (v *volume) isBase() bool { return strings.HasPrefix(path.Base(v.name), "base") }

func (v *volume) hasClones() bool {
	if v.isBase() {
		for _, other := range v.storage.volumes {
			if other.base == v {
				return true
			}
		}
	}
	return false
}

func (v *volume) canSnapshot() bool {
	return v.format == "qcow2" || v.storage.templates && !v.storage.linksAsQcow2()
}

func (v *volume) putOn(n *node) {
	v.at = v.storage.place(n, v.name)
	v.storage.volumes[v.at] = v
}

// discard removes the volume without asking anybody.
func (v *volume) discard() {
	if v.storage.volumes[v.at] == v {
		delete(v.storage.volumes, v.at)
	}
	v.replaceData(nil)
	if v.backup != nil {
		discardAll(slices.Collect(maps.Values(v.backup.disks)))
	}
	for name := range v.snapshots {
		v.dropSnapshot(name)
	}
}

// replaceData ignores a failure to remove: the runtime clears up whatever is left when it closes.
func (v *volume) replaceData(data guest.Volume) {
	if v.data != nil {
		_ = v.data.Remove()
	}
	v.data = data
}

func (v *volume) dropSnapshot(name string) {
	if data := v.snapshots[name]; data != nil {
		_ = data.Remove()
		delete(v.snapshots, name)
	}
}

// makeBase renames a template's disk, where the storage can.
func (v *volume) makeBase(n *node) {
	if v.storage.templates && !v.isBase() {
		delete(v.storage.volumes, v.at)
		names := strings.NewReplacer("vm-", "base-", "subvol-", "base-")
		if v.storage.Type == "zfspool" {
			names = strings.NewReplacer("vm-", "base-", "subvol-", "basevol-")
		}
		v.name, v.base = names.Replace(v.name), nil
		v.putOn(n)
	}
}

// giveTo renames a volume for a new owner, whoever owned it before.
func (v *volume) giveTo(n *node, owner int) {
	st := v.storage
	name, _ := st.parse(st.inDirectory(owner, st.freeDiskName(n, owner, v.format))) // the name is our own, and well formed
	delete(st.volumes, v.at)
	v.volumeName = name
	v.putOn(n)
}

func roundUp(size, granule int64) int64 { return (size + granule - 1) / granule * granule }

// fill gives a volume its content, padded to its size. A system that is larger
// than the disk it was declared on keeps its own size.
func (c *call) fill(v *volume, content func() (guest.Volume, error)) error {
	var data guest.Volume
	size := v.size
	err := c.unlocked(func() (err error) {
		data, err = content()
		if err == nil && data.Size() < size {
			err = data.Grow(size)
		}
		return err
	})
	if err == nil {
		v.replaceData(data)
	}
	return err
}

// allocation asks for a new disk.
type allocation struct {
	storage *storage
	owner   int
	name    string // default: the owner's next vm-ID-disk-N
	format  string
	size    int64
}

// allocate reserves a disk, whose content is the caller's to fill.
func (c *call) allocate(a allocation) (*volume, error) {
	st := a.storage
	format := cmp.Or(a.format, st.defaultFormat())
	prefix := fmt.Sprintf("%s-%d-", namePrefix(format), a.owner)
	if err := cmp.Or(st.usableOn(c.node),
		refuseIf(!slices.Contains(st.formats(), format) && st.Type != "rbd", "unsupported format '%s'", format),
		refuseIf(a.name != "" && !st.files && !strings.HasPrefix(a.name, prefix), "illegal name '%s' - should be '%s*'", a.name, prefix),
	); err != nil {
		return nil, err
	}
	v := &volume{size: roundUp(a.size, st.granule), created: time.Now()}
	return v, c.withStorageLock(st, func() (err error) {
		if err := c.sleep(c.timing.Allocate); err != nil {
			return err
		}
		name := a.name
		if name == "" {
			name = st.freeDiskName(c.node, a.owner, format)
		}
		v.volumeName, err = st.parse(st.inDirectory(a.owner, name))
		if err != nil {
			return err
		}
		if v.on(c.node) != nil {
			return v.errExists()
		}
		if v.size == 0 && st.noun == "lvm" {
			return refuse("lvcreate '%s/%s' error:   Run `lvcreate --help' for more information.", st.Path, name)
		}
		v.putOn(c.node)
		if st.linksAsQcow2() && v.format != subvol {
			c.logf("Formatting '%s', fmt=%s "+formatting[v.format], v.path(), v.format, v.size)
		}
		return nil
	})
}

// formatting is what qemu-img says of a new file.
var formatting = map[string]string{
	"raw":   "size=%d preallocation=off",
	"vmdk":  "size=%d compat6=off hwversion=undefined",
	"qcow2": "cluster_size=65536 extended_l2=off preallocation=metadata compression_type=zlib size=%d lazy_refcounts=off refcount_bits=16",
}

func (c *call) allocateBlank(a allocation) (*volume, error) {
	v, err := c.allocate(a)
	if err == nil && v.format == subvol {
		v.replaceData(newFileSystem(v.size))
		return v, nil
	}
	if err != nil || v.size == 0 {
		return v, err
	}
	if err := c.fill(v, func() (guest.Volume, error) { return c.runtime.Blank(v.size) }); err != nil {
		v.discard()
		return nil, err
	}
	return v, nil
}

// inDirectory puts a disk's name where a storage with files keeps its owner's.
func (st *storage) inDirectory(owner int, name string) string {
	if st.files {
		return fmt.Sprintf("%d/%s", owner, name)
	}
	return name
}

func namePrefix(format string) string {
	if format == subvol {
		return subvol
	}
	return "vm"
}

func (st *storage) freeDiskName(n *node, owner int, format string) string {
	suffixes, suffix := []string{""}, ""
	if st.files {
		suffixes, suffix = []string{".raw", ".qcow2", ".vmdk", ".subvol"}, "."+format
	} else if st.volumeChain {
		suffixes = append(suffixes, ".qcow2")
		suffix = map[string]string{"qcow2": ".qcow2"}[format]
	}
	taken := func(ending string) bool {
		return slices.ContainsFunc([]string{"vm", "base", "subvol", "basevol"}, func(prefix string) bool {
			return st.volumes[st.place(n, st.inDirectory(owner, prefix+ending))] != nil
		})
	}
	for i := 0; ; i++ {
		stem := fmt.Sprintf("-%d-disk-%d", owner, i)
		if !slices.ContainsFunc(suffixes, func(suffix string) bool { return taken(stem + suffix) }) {
			return namePrefix(format) + stem + suffix
		}
	}
}

func (v volumeName) errExists() error {
	switch st := v.storage; st.noun {
	case "rbd":
		return refuse("rbd create '%s' error: %s 7f0000000640 -1 librbd: rbd image %[1]s already exists",
			v.name, time.Now().UTC().Format("2006-01-02T15:04:05.000-0700"))
	case "lvm":
		return refuse(`lvcreate '%s/%s' error:   Logical Volume "%[2]s" already exists in volume group "%[1]s"`, st.Path, v.name)
	case "zfs":
		return refuse("zfs error: cannot create '%s/%s': dataset already exists", st.Path, v.name)
	}
	return refuse("disk image '%s' already exists", v.path())
}

// errMissing is how a block storage's tools report an absent volume. It is nil for files.
func (v volumeName) errMissing() error {
	switch st := v.storage; st.noun {
	case "rbd":
		return refuse("rbd error: rbd: error opening image %s: (2) No such file or directory", v.name)
	case "lvm":
		return refuse("no such logical volume %s/%s", st.Path, v.name)
	case "zfs":
		return refuse("zfs error: cannot open '%s/%s': dataset does not exist", st.Path, v.name)
	}
	return nil
}

// existing finds a volume that the call's node can use.
func (c *call) existing(volid string) (*volume, error) {
	name, err := c.parseVolume(volid)
	if err != nil {
		return nil, err
	}
	if err := name.storage.usableOn(c.node); err != nil {
		return nil, err
	}
	if v := name.on(c.node); v != nil {
		return v, nil
	}
	return nil, cmp.Or(name.errMissing(), refuse("volume '%s' does not exist", volid))
}

func (c *call) free(volid string) error {
	name, err := c.parseVolume(volid)
	if err != nil {
		return err
	}
	return c.withStorageLock(name.storage, func() error {
		v := name.on(c.node)
		switch {
		case v == nil && name.storage.Type == "lvmthin":
			return nil
		case v == nil:
			if name.storage.files {
				c.logf("disk image '%s' does not exist", name.path())
			}
			return name.errMissing()
		case v.hasClones():
			return refuse("base volume '%s' is still in use by linked clones", v.name)
		case c.checkWatchers(v) != nil:
			return c.checkWatchers(v)
		}
		v.discard()
		return nil
	})
}

// canLink tells whether a linked clone can be made of the volume, or of one of its snapshots.
func (v *volume) canLink(snapshot string) bool {
	if snapshot != "" {
		return v.storage.Type == "rbd" || v.storage.Type == "lvmthin" || v.storage.copyOnWrite
	}
	return v.isBase()
}

// linkedClone makes a disk that shares a template's, or a snapshot.
func (c *call) linkedClone(base *volume, snapshot string, owner int) (*volume, error) {
	a := allocation{storage: base.storage, owner: owner, size: base.size, format: base.format}
	if base.storage.linksAsQcow2() {
		a.format = "qcow2"
	}
	v, err := c.allocate(a)
	if err != nil {
		return nil, err
	}
	data := base.data
	if snapshot != "" {
		data = base.snapshots[snapshot]
	} else if base.storage.namesBase {
		v.base = base
	}
	if err := c.copyContent(v, data); err != nil {
		v.discard()
		return nil, err
	}
	return v, nil
}

func (c *call) copyContent(v *volume, from guest.Volume) error {
	if from == nil {
		return nil
	}
	return c.fill(v, from.Clone)
}

// fullCopy copies a disk, or one of its snapshots, to a new volume in the given time.
func (c *call) fullCopy(source *volume, snapshot string, a allocation, takes time.Duration) (*volume, error) {
	asked := a.format
	a.format = cmp.Or(asked, source.format)
	if !slices.Contains(a.storage.formats(), a.format) {
		a.format = "raw"
		if asked != "" {
			c.logf("format '%s' is not supported by the target storage '%s' - using 'raw' instead", asked, a.storage.Name)
		}
	}
	a.size = source.size
	v, err := c.allocate(a)
	if err != nil {
		return nil, err
	}
	c.logf("allocated target volume '%s'", v.volid())
	data := source.data
	if snapshot != "" {
		data = source.snapshots[snapshot]
	}
	switch {
	case source.size < 1<<10: // Proxmox allocates whole KiB, and rounds down
		c.logf("qemu-img: output file is smaller than input file")
		err = c.errCopy(source, v, "exit code 1")
	case c.work(takes) != nil:
		err = c.errCopy(source, v, "interrupted by signal")
	default:
		c.logProgress(source.size)
		err = c.copyContent(v, data)
	}
	if err != nil {
		v.discard()
		return nil, err
	}
	return v, nil
}

// logProgress makes a large copy's log longer than the page that a client gets by default.
func (c *call) logProgress(size int64) {
	const mib = 1 << 20
	steps := min(size/(10*mib)+1, 72)
	for step := range steps + 1 {
		part := float64(step) / float64(steps)
		c.logf("transferred %.1f MiB of %.1f MiB (%.2f%%)", part*float64(size)/mib, float64(size)/mib, 100*part)
	}
}

func (c *call) errCopy(from, to *volume, outcome string) error {
	quoted := func(word string) string {
		if strings.Contains(word, "=") {
			return "'" + word + "'"
		}
		return word
	}
	rate := ""
	if c.number("bwlimit") > 0 {
		rate = " -r " + c.text("bwlimit") + "K"
	}
	return refuse("copy failed: command '/usr/bin/qemu-img convert -p -n%s -f %s -O %s %s %s' failed: %s",
		rate, from.format, to.format, quoted(from.path()), quoted("zeroinit:"+to.path()), outcome)
}

func discardAll(volumes []*volume) {
	for _, v := range volumes {
		v.discard()
	}
}

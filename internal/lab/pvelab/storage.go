package pvelab

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"firstboot/internal/lab/pvelab/schema"
)

// plugin is what a type of storage can do.
type plugin struct {
	content     []string
	files       bool   // it has a path, and so takes uploads and qcow2
	shared      bool   // whatever its configuration says
	granule     int64  // volumes are a multiple of this
	templates   bool   // it makes base volumes, linked clones and (in some format) snapshots
	namesBase   bool   // a linked clone's id names its base, which cannot go before it
	copyOnWrite bool   // its files have snapshots and linked clones without qcow2
	defaultPath string // with %s for the storage's name
	noun        string // in the error for a bad volume name
}

var (
	blockContent = []string{"images", "rootdir"}

	plugins = map[string]plugin{
		"dir": {
			content: schema.ContentTypes, files: true, granule: 1 << 10, templates: true, namesBase: true,
			defaultPath: "/srv/%s", noun: "directory",
		},
		"btrfs": {
			content: schema.ContentTypes, files: true, granule: 1 << 10, templates: true, copyOnWrite: true,
			defaultPath: "/srv/%s", noun: "directory",
		},
		"nfs": {
			content: schema.ContentTypes, files: true, shared: true, granule: 1 << 10, templates: true, namesBase: true,
			defaultPath: "/mnt/pve/%s", noun: "directory",
		},
		"cephfs": {
			content: []string{"backup", "import", "iso", "snippets", "vztmpl"}, files: true, shared: true, granule: 1 << 10,
			defaultPath: "/mnt/pve/%s", noun: "directory",
		},
		"lvm":     {content: blockContent, granule: 4 << 20, defaultPath: "%s", noun: "lvm"},
		"lvmthin": {content: blockContent, granule: 4 << 20, templates: true, defaultPath: "%s", noun: "lvm"},
		"zfspool": {content: blockContent, granule: 1 << 20, templates: true, namesBase: true, defaultPath: "%s", noun: "zfs"},
		"rbd": {
			content: blockContent, shared: true, granule: 1 << 20, templates: true, namesBase: true,
			defaultPath: "%s", noun: "rbd",
		},
	}
)

// storageSize is what every storage reports as its total. Nothing is refused for lack of space.
const storageSize = 16 << 40

type storage struct {
	Storage
	plugin
	volumes map[place]*volume
	// volumeChain is Proxmox VE 9's snapshot-as-volume-chain, with which thick LVM holds qcow2.
	volumeChain bool
}

// ChainSnapshots sets snapshot-as-volume-chain on a storage of type lvm.
func (s *Server) ChainSnapshots(name string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	st, err := s.storage(name)
	if err != nil {
		return err
	}
	st.volumeChain = st.Type == "lvm" && s.since(schema.V92)
	return refuseIf(!st.volumeChain, "unexpected property 'snapshot-as-volume-chain'")
}

// place is where a volume lies. The node is empty on shared storage.
type place struct{ node, name string }

func newStorage(spec Storage, r schema.Release) *storage {
	st := &storage{Storage: spec, plugin: plugins[spec.Type], volumes: map[place]*volume{}}
	st.Shared = spec.Shared || st.shared
	st.Content = slices.DeleteFunc(sortedSet(spec.Content), func(content string) bool { return content == "import" && r < schema.V84 })
	if st.Path == "" && spec.Name == "local" && spec.Type == "dir" {
		st.Path = "/var/lib/vz"
	}
	st.Path = cmp.Or(st.Path, fmt.Sprintf(st.defaultPath, spec.Name))
	return st
}

func (st *storage) holds(content string) bool { return slices.Contains(st.Content, content) }

func (st *storage) reaches(n *node) bool {
	return len(st.Nodes) == 0 || slices.Contains(st.Nodes, n.Name)
}

func (st *storage) usableOn(n *node) error {
	return cmp.Or(
		refuseIf(st.Disabled, "storage '%s' is disabled", st.Name),
		refuseIf(!st.reaches(n), "storage '%s' is not available on node '%s'", st.Name, n.Name),
	)
}

func (st *storage) requireImages() error {
	if st.holds("images") {
		return nil
	}
	return badParameter("storage", "storage '%s' does not support vm images", st.Name)
}

// subvol is the format of a container's volume that is a directory, and no image.
const subvol = "subvol"

func (st *storage) linksAsQcow2() bool { return st.files && !st.copyOnWrite }

func (st *storage) formats() []string {
	if st.copyOnWrite || st.Type == "zfspool" {
		return []string{"raw", subvol}
	}
	if st.files {
		return []string{"qcow2", "raw", subvol, "vmdk"}
	}
	if st.volumeChain {
		return []string{"qcow2", "raw"}
	}
	return []string{"raw"}
}

func (st *storage) defaultFormat() string {
	if st.volumeChain {
		return "qcow2"
	}
	return "raw"
}

func (st *storage) place(n *node, name string) place {
	if st.Shared {
		return place{name: name}
	}
	return place{n.Name, name}
}

func (st *storage) volumesOn(n *node) []*volume {
	var found []*volume
	for at, vol := range st.volumes {
		if st.Shared || at.node == n.Name {
			found = append(found, vol)
		}
	}
	slices.SortFunc(found, func(a, b *volume) int { return strings.Compare(a.volid(), b.volid()) })
	return found
}

func (s *Server) storage(name string) (*storage, error) {
	for _, st := range s.storages {
		if st.Name == name {
			return st, nil
		}
	}
	return nil, refuse("storage '%s' does not exist", name)
}

func (s *Server) storageOn(n *node, name string) (*storage, error) {
	st, err := s.storage(name)
	if err != nil {
		return nil, err
	}
	return st, st.usableOn(n)
}

// volumeName is what a volume's id says, whether or not the volume exists.
type volumeName struct {
	storage *storage
	name    string // without the base of a linked clone
	content string
	format  string
	owner   int // 0 for a file
}

var (
	blockVolume = regexp.MustCompile(`^(?:base-\d+-[^\s/]+/)?((?:vm|base)-(\d+)-\S+)$`)
	zfsSubvol   = regexp.MustCompile(`^(?:basevol-\d+-[^\s/]+/)?((?:subvol|basevol)-(\d+)-\S+)$`)
	lvmName     = regexp.MustCompile(`(?i)^[a-z0-9][a-z0-9_.-]*[a-z0-9]$`)
	imageFile   = regexp.MustCompile(`^(?:\d+/[^\s/]+/)?((\d+)/[^\s/]+\.(raw|qcow2|vmdk|subvol))$`)

	// fileNames are the names that each kind of content may have.
	fileNames = map[string]*regexp.Regexp{
		"backup":   regexp.MustCompile(`^[^/]+\.(tgz|(tar|vma)(\.(gz|lzo|zst|bz2))?)$`),
		"import":   regexp.MustCompile(`^[\w .+=-]+\.(ova|ovf|qcow2|raw|vmdk)$`),
		"iso":      regexp.MustCompile(`(?i)^[^/]+\.(iso|img)$`),
		"snippets": regexp.MustCompile(`^[^/]+$`),
		"vztmpl":   regexp.MustCompile(`(?i)^[^/]+\.tar(\.(gz|xz|zst|bz2))?$`),
	}
)

func (s *Server) parseVolume(volid string) (volumeName, error) {
	storageName, name, ok := strings.Cut(volid, ":")
	if !ok || strings.HasPrefix(volid, "/") {
		return volumeName{}, refuse("unable to parse volume ID '%s'", volid)
	}
	st, err := s.storage(storageName)
	if err != nil {
		return volumeName{}, err
	}
	parsed, err := st.parse(name)
	if parsed.content == "import" && !s.since(schema.V84) {
		return volumeName{}, refuse("unable to parse directory volume name '%s'", name)
	}
	return parsed, err
}

func (st *storage) parse(name string) (volumeName, error) {
	if st.noun == "lvm" && !lvmName.MatchString(name) {
		return volumeName{}, refuse("lvm name '%s' contains illegal characters", name)
	}
	if m := blockVolume.FindStringSubmatch(name); m != nil && !st.files {
		if st.Type == "lvm" && strings.HasSuffix(name, ".qcow2") {
			return volumeName{st, m[1], "images", "qcow2", atoi(m[2])}, nil
		}
		return volumeName{st, m[1], "images", "raw", atoi(m[2])}, nil
	}
	if m := zfsSubvol.FindStringSubmatch(name); m != nil && st.Type == "zfspool" {
		return volumeName{st, m[1], "images", subvol, atoi(m[2])}, nil
	}
	if m := imageFile.FindStringSubmatch(name); m != nil && st.files {
		return volumeName{st, m[1], "images", m[3], atoi(m[2])}, nil
	}
	content, file, _ := strings.Cut(name, "/")
	if form := fileNames[content]; st.files && form != nil && form.MatchString(file) {
		format := "raw"
		if content == "import" {
			format = form.FindStringSubmatch(file)[1]
		}
		return volumeName{storage: st, name: name, content: content, format: format}, nil
	}
	return volumeName{}, refuse("unable to parse %s volume name '%s'", st.noun, name)
}

func (v volumeName) on(n *node) *volume { return v.storage.volumes[v.storage.place(n, v.name)] }

// path is where a node finds the volume.
func (v volumeName) path() string {
	st := v.storage
	switch {
	case st.Type == "rbd":
		return fmt.Sprintf("rbd:%s/%s:conf=/etc/pve/ceph.conf:id=admin:keyring=/etc/pve/priv/ceph/%s.keyring", st.Path, v.name, st.Name)
	case st.Type == "zfspool" && v.format == subvol:
		return "/" + st.Path + "/" + v.name
	case st.Type == "zfspool":
		return "/dev/zvol/" + st.Path + "/" + v.name
	case !st.files:
		return "/dev/" + st.Path + "/" + v.name
	case v.content == "images":
		return st.Path + "/images/" + v.name
	case v.content == "iso":
		return st.Path + "/template/" + v.name
	}
	return st.Path + "/" + strings.NewReplacer("vztmpl/", "template/cache/", "backup/", "dump/").Replace(v.name)
}

// checkVolumeAccess is the test for using a volume, perhaps on behalf of a VM.
func (c *call) checkVolumeAccess(volid string, vmid int) error {
	if strings.HasPrefix(volid, "/") {
		return c.checkPathAccess()
	}
	v, err := c.parseVolume(volid)
	if err != nil {
		return err
	}
	at := "/storage/" + v.storage.Name
	switch {
	case c.may(at, "Datastore.Allocate"), v.owner != 0 && v.owner == vmid:
		return nil
	case v.owner != 0:
		return cmp.Or(c.require(at, "Datastore.Audit"), c.require(vmPath(v.owner), "VM.Config.Disk"))
	case v.content == "iso", v.content == "vztmpl", v.content == "import":
		return c.require(at, "Datastore.AllocateSpace", "Datastore.Audit")
	}
	return refuse("missing privileges to access %s", volid)
}

func (c *call) checkPathAccess() error {
	return refuseIf(!c.isRoot(), "Only root can pass arbitrary filesystem paths. at /usr/share/perl5/PVE/Storage.pm line 651.")
}

// contentOf is what a listing calls a volume. An image is a container's when a container has the id in its name.
func (s *Server) contentOf(v *volume) string {
	if s.find(lxc, v.owner) != nil {
		return lxc.content
	}
	return v.content
}

package pvelab

import (
	"archive/tar"
	"cmp"
	"compress/gzip"
	"errors"
	"io"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"firstboot/internal/lab/guest"
	"firstboot/internal/lab/pvelab/schema"
)

// fileSystem is the content of a container's volume. As a guest.Volume it is copied,
// grown and snapshotted like a VM's disk, with either kind of guest.
type fileSystem struct {
	origin origin // of a root file system; set once, before any copy

	mu    sync.Mutex
	size  int64
	files map[string]string // by their path from the volume's top, such as /etc/hostname
}

// origin is what a container's creation put into its root, and the API never tells.
type origin struct {
	template, password string
	keys               []string
}

func newFileSystem(size int64) *fileSystem {
	return &fileSystem{size: size, files: map[string]string{}}
}

func (f *fileSystem) Size() int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.size
}

func (f *fileSystem) Clone() (guest.Volume, error) {
	return &fileSystem{origin: f.origin, size: f.Size(), files: f.list()}, nil
}

func (f *fileSystem) Grow(size int64) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.size = max(f.size, size)
	return nil
}

func (f *fileSystem) Open() (io.ReadCloser, error) {
	return nil, errors.New("a container's volume holds files, and no bytes of its own")
}

// Remove has nothing to free but memory.
func (f *fileSystem) Remove() error { return nil }

func (f *fileSystem) list() map[string]string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return maps.Clone(f.files)
}

func (f *fileSystem) write(name, content string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.files[name] = content
}

// fileSystemOf is nil for a mount of the host's, a missing volume and one that was never formatted.
func (c *call) fileSystemOf(d drive) *fileSystem {
	vol, err := c.existing(d.file())
	if err != nil {
		return nil
	}
	f, _ := vol.data.(*fileSystem)
	return f
}

// writeHostname is one of the things that Proxmox rewrites at every start.
func (c *call) writeHostname(v *instance) {
	if root := c.fileSystemOf(v.config.drive("rootfs")); root != nil && v.config["ostype"] != unmanaged {
		short, _, _ := strings.Cut(v.hostname(), ".")
		root.write("/etc/hostname", short+"\n")
	}
}

// unmanaged is the ostype of a system that Proxmox does not set up.
const unmanaged = "unmanaged"

var (
	osReleaseID = regexp.MustCompile(`(?m)^ID=["']?([\w.-]+)`)
	leadingWord = regexp.MustCompile(`^[a-z]*`)
	osAliases   = map[string]string{
		"almalinux": "centos", "rocky": "centos", "rockylinux": "centos", "arch": "archlinux", "opensuse-leap": "opensuse",
	}
)

// osType is "" for a distribution that Proxmox does not know.
func osType(distribution string) string {
	if slices.Contains(schema.ContainerOptions["ostype"].Values, distribution) {
		return distribution
	}
	return osAliases[distribution]
}

// detectSystem reads a template that is packed with gzip. Any other is taken
// for the distribution that its name starts with, or else for Debian.
func detectSystem(template *volume) (string, error) {
	content, err := template.open()
	if err != nil {
		return "", err
	}
	defer content.Close()
	unpacked, notGzip := gzip.NewReader(content)
	if notGzip == nil {
		return readOSRelease(tar.NewReader(unpacked))
	}
	return cmp.Or(osType(leadingWord.FindString(path.Base(template.name))), "debian"), nil
}

func readOSRelease(archive *tar.Reader) (string, error) {
	for {
		entry, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return unmanaged, nil
		} else if err != nil {
			return "", refuse("command 'tar xpf -' failed: exit code 2")
		}
		name := path.Clean("/" + entry.Name)
		if entry.Typeflag != tar.TypeReg || name != "/etc/os-release" && name != "/usr/lib/os-release" {
			continue
		}
		text, err := io.ReadAll(io.LimitReader(archive, 64<<10))
		if id := osReleaseID.FindSubmatch(text); id != nil && osType(string(id[1])) != "" {
			return osType(string(id[1])), err
		}
		return "", refuse("unable to detect OS distribution")
	}
}

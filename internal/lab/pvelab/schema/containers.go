package schema

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

// MountKeys are a container's volume options, in Proxmox's order.
var MountKeys = slices.Concat([]string{"rootfs"}, numbered("mp", 256))

// IsMount tells whether an option is a container's root volume or a mount point.
func IsMount(option string) bool { return option == "rootfs" || Family(option) == "mp" }

const (
	mountOption = `(discard|lazytime|noatime|nodev|noexec|nosuid)`
	idRange     = `[ug]:[0-9]+:[0-9]+:[1-9][0-9]*`
	printable   = `[^\x00-\x08\x0a-\x1F\x7F]`
	deviceName  = `[-_.\w\d]+`
	timeZones   = `host|UTC|(Africa|America|Antarctica|Arctic|Asia|Atlantic|Australia|Europe|Indian|Pacific)(/[A-Z][\w-]+){1,2}`
)

var (
	rootKeys = Each(Boolean, "acl quota replicate ro shared").With(Object{
		"idmap":        Matching(`^(?:passthrough|` + idRange + `(?:;` + idRange + `)*)$`).Since(V92),
		"mountoptions": Matching(mountOption + `(;` + mountOption + `)*`),
		"size":         Formatted("disk-size"),
		"volume":       Formatted("pve-lxc-mp-string").Required().Default(),
	})
	mountKeys = rootKeys.With(Object{"backup": Boolean, "keepattrs": Boolean.Since(V92), "mp": Formatted("pve-lxc-mp-string").Required()})

	vethKeys = Each(Boolean, "firewall link_down").With(NamedObjects["pve-qm-ipconfig"], Object{
		"bridge":       Matching(deviceName),
		"gw":           Formatted("ipv4"),
		"gw6":          Formatted("ipv6"),
		"host-managed": Boolean.Since(V92),
		"hwaddr":       Formatted("mac-addr"),
		"mtu":          Integer.Between(64, 65535),
		"name":         Matching(deviceName).Required(),
		"rate":         Number,
		"tag":          Integer.Between(1, 4094),
		"trunks":       Matching(`\d+(?:;\d+)*`),
		"type":         Enum("veth"),
	})
)

// ContainerOptions are the keys of a container's configuration.
var ContainerOptions = Each(Boolean, "console debug onboot protection template unprivileged").With(
	Object{
		"arch":        Enum("amd64 i386 arm64 armhf riscv32 riscv64"),
		"cmode":       Enum("shell console tty"),
		"cores":       Integer.Between(1, 8192),
		"cpulimit":    Number.Between(0, 8192),
		"cpuunits":    Integer.Between(0, 500000),
		"description": String.Length(8192),
		"entrypoint":  Matching(printable + `+`).Since(V92),
		"env":         Matching(`(?:\w+=` + printable + `*)(?:\0\w+=` + printable + `*)*`).Since(V92),
		"features": Properties(Each(Boolean, "force_rw_sys fuse keyctl mknod nesting").With(Object{
			"mount": Matching(`[a-zA-Z0-9_; ]+`),
		})),
		"hookscript":   Formatted("pve-volume-id"),
		"hostname":     Formatted("dns-name").Length(255),
		"lock":         Enum("backup create destroyed disk fstrim migrate mounted rollback snapshot snapshot-delete"),
		"memory":       Integer.Min(16),
		"nameserver":   Formatted("lxc-ip-with-ll-iface-list"),
		"ostype":       Enum("debian devuan ubuntu centos fedora opensuse archlinux alpine gentoo nixos unmanaged"),
		"rootfs":       Properties(rootKeys),
		"searchdomain": Formatted("dns-name-list"),
		"startup":      Formatted("pve-startup-order"),
		"swap":         Integer.Min(0),
		"tags":         Formatted("pve-tag-list"),
		"timezone":     Formatted("pve-ct-timezone"),
		"tty":          Integer.Between(0, 6),
	},
	slots("dev", 256, Properties(Each(Integer.Min(0), "gid uid").With(Object{
		"deny-write": Boolean.Since(V84),
		"mode":       Matching(`0[0-7]{3}`),
		"path":       Formatted("pve-lxc-dev-string").Default(),
	})).Since(V82)),
	slots("mp", 256, Properties(mountKeys)),
	slots("net", 32, Properties(vethKeys)),
	slots("unused", 256, Properties(Object{"volume": Formatted("pve-volume-id").Required().Default()})),
)

var dotSegment = regexp.MustCompile(`/\.\.?(/|$)|^\.\./`)

func isMountPath(text string) bool { return !dotSegment.MatchString(text) }

func isDevicePath(text string) bool { return isMountPath(text) && strings.HasPrefix(text, "/dev/") }

// isNameserver lets a link-local address name its interface.
func isNameserver(text string) bool {
	address, err := netip.ParseAddr(text)
	return err == nil && (address.Zone() == "" || strings.HasPrefix(text, "fe80:"))
}

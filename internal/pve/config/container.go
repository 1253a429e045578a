package config

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"firstboot/internal/pve/pveapi"
)

// RootOnly stands for the privilege of a key that root@pam alone may change, and none of its tokens.
const RootOnly = "root@pam"

// Container has the keys of a container. A change that is neither AtOnce nor hotplugged stays pending until a restart.
var Container = Table{
	"hostname":    {Privilege: Network, AtOnce: true, Essential: true, check: nameProblem},
	"description": {Privilege: Options, AtOnce: true, clean: cleanDescription, check: descriptionProblem},
	"tags":        {Privilege: Options, AtOnce: true, clean: cleanTags, check: tagsProblem},
	"onboot":      {Privilege: Options, AtOnce: true, Default: "0", clean: cleanBool},
	"protection":  {Privilege: Options, AtOnce: true, Default: "0", clean: cleanBool},
	"startup":     {Privilege: Options, AtOnce: true, Format: &Format{bare: "order", named: true}},
	"hookscript":  {Privilege: RootOnly, AtOnce: true},

	"cores":    {Privilege: CPU, AtOnce: true, clean: zeroIsUnset, check: between(0, 8192)},
	"cpulimit": {Privilege: CPU, AtOnce: true, Default: "0", clean: cleanNumber, check: between(0, 8192)},
	"cpuunits": {Privilege: CPU, AtOnce: true, clean: cleanCPUUnits, check: between(0, 500000)},
	"memory":   {Privilege: Memory, AtOnce: true, Essential: true, Default: "512", check: between(16, 1<<31)},
	// A creation gives it 512, but a container without the key has no swap.
	"swap": {Privilege: Memory, AtOnce: true, Default: "0", check: between(0, 1<<31)},

	"arch":         {Privilege: Options, Essential: true, check: oneOf("amd64 i386 arm64 armhf riscv32 riscv64")},
	"ostype":       {Privilege: Options, Essential: true, check: oneOf(containerSystems)},
	"cmode":        {Privilege: Options, Default: "tty", check: oneOf("tty console shell")},
	"console":      {Privilege: Options, Default: "1", clean: cleanBool},
	"tty":          {Privilege: Options, Default: "2", check: between(0, 6)},
	"debug":        {Privilege: Options, Default: "0", clean: cleanBool},
	"timezone":     {Privilege: Options},
	"entrypoint":   {Privilege: Options, Essential: true, Default: "/sbin/init"},
	"env":          {Privilege: Options},
	"nameserver":   {Privilege: Network, clean: spaced, check: serversProblem},
	"searchdomain": {Privilege: Network, clean: spaced},
	// That privilege covers nesting alone: see NeedsRoot.
	"features": {Privilege: "VM.Allocate", Format: featuresFormat, check: featuresProblem},

	"netN":    {Privilege: Network, Slots: 32, Hardware: true, Format: vethFormat, hotplug: always, check: vethProblem},
	"devN":    {Privilege: RootOnly, Slots: 256, Format: bare("path", "deny-write=0,uid=0,gid=0,mode=0660"), hotplug: whenAdded},
	"rootfs":  {Privilege: Disk, Format: MountFormat},
	"mpN":     {Privilege: Disk, Slots: 256, Format: MountFormat, hotplug: whenAdded},
	"unusedN": {Privilege: Options, Slots: 256},

	// These are the keys of IsCreationKey.
	"ostemplate":      {check: templateProblem},
	"password":        {clean: func(text string) string { return text }, check: passwordProblem},
	"ssh-public-keys": {clean: cleanKeys, check: keysProblem},
	"unprivileged":    {Default: "0", clean: cleanBool},
}

const containerSystems = "debian devuan ubuntu centos fedora opensuse archlinux alpine gentoo nixos unmanaged"

// MountFormat is that of a container's root and mount points. An absent acl means what the file system does, and not 0.
var MountFormat = bare("file", "backup=0,quota=0,replicate=1,ro=0,shared=0,keepattrs=0").identifiedBy("file", "size", "mp")

var (
	// Proxmox itself sets host-managed, for an OCI image.
	vethFormat     = named("", "firewall=0,link_down=0,host-managed=0,type=veth").identifiedBy("hwaddr", "name", "host-managed")
	featuresFormat = named("", "nesting=0,keyctl=0,fuse=0,mknod=0,force_rw_sys=0")
)

// CreationKeys are those that Proxmox takes only when it makes a container. Of them, unprivileged alone reads back.
var CreationKeys = []string{"ostemplate", "password", "ssh-public-keys", "unprivileged"}

// IsCreationKey reports one of those.
func IsCreationKey(key string) bool { return slices.Contains(CreationKeys, key) }

// IsMountKey reports the slot of a container's root or of a mount point.
func IsMountKey(key string) bool { return key == "rootfs" || Family(key) == "mpN" }

// IsHostPath tells a bind mount or a device from a volume.
func IsHostPath(volume string) bool { return strings.HasPrefix(volume, "/") }

// NeedsRoot names what root@pam alone may do in a change of a container's key, or returns "".
func NeedsRoot(key, from, to string, unprivileged bool) string {
	switch {
	case Container.Row(key).Privilege == RootOnly:
		return "change " + key
	case IsMountKey(key) && IsHostPath(MountFormat.Parse(to)["file"]):
		return "mount a path of the host"
	case key != "features":
		return ""
	case !unprivileged:
		return "change the features of a privileged container"
	}
	// Proxmox compares the spelling here, so that 0 differs from absent.
	before, after := pveapi.ParseProps(from, ""), pveapi.ParseProps(to, "")
	for _, feature := range SortedKeys(before, after) {
		if feature != "nesting" && before[feature] != after[feature] {
			return "change the feature " + feature
		}
	}
	return ""
}

func always(Change) bool { return true }

func whenAdded(c Change) bool { return c.From == "" }

func between(least, most float64) func(string) string {
	return func(text string) string {
		if number, err := strconv.ParseFloat(strings.TrimSpace(text), 64); err != nil || number < least || number > most {
			return fmt.Sprintf("%q is not a number between %.0f and %.0f.", text, least, most)
		}
		return ""
	}
}

func oneOf(words string) func(string) string {
	return func(text string) string {
		if !slices.Contains(strings.Fields(words), strings.TrimSpace(text)) {
			return fmt.Sprintf("%q is not one of %s.", text, strings.ReplaceAll(words, " ", ", "))
		}
		return ""
	}
}

func templateProblem(volume string) string {
	volume = strings.TrimSpace(volume)
	if !VolumeID.MatchString(volume) && !IsHostPath(volume) {
		return fmt.Sprintf(`%q is not a volume id. Write it like "local:vztmpl/debian-13.tar.zst".`, volume)
	}
	return ""
}

func passwordProblem(password string) string {
	if len([]rune(password)) < 5 {
		return "Proxmox wants a password of 5 characters or more."
	}
	return ""
}

func featuresProblem(text string) string {
	for _, feature := range SortedKeys(featuresFormat.Parse(text)) {
		if _, known := featuresFormat.defaults[feature]; !known && feature != "mount" {
			return `write it like "nesting=1", with any of nesting, keyctl, fuse, mknod, mount and force_rw_sys.`
		}
	}
	return ""
}

func vethProblem(text string) string {
	fields := vethFormat.Parse(text)
	for _, field := range SortedKeys(fields) {
		if value := fields[field]; value != "" {
			if problem := vethFieldProblem(field, value); problem != "" {
				return fmt.Sprintf("%s=%s: %s", field, value, problem)
			}
		}
	}
	return ""
}

func vethFieldProblem(field, value string) string {
	wantsIPv6 := strings.HasSuffix(field, "6")
	switch field {
	case "":
		return `each part needs a name, as in "name=eth0,bridge=vmbr0,ip=dhcp".`
	case "ip", "ip6":
		prefix, err := netip.ParsePrefix(value)
		isWord := value == "dhcp" || value == "manual" || wantsIPv6 && value == "auto"
		if !isWord && (err != nil || prefix.Addr().Is6() != wantsIPv6) {
			return "that is not dhcp, manual, or an address with a prefix length, such as 192.0.2.10/24 for ip."
		}
	case "gw", "gw6":
		if gateway, err := netip.ParseAddr(value); err != nil || gateway.Is6() != wantsIPv6 {
			return "that is not an address of its family."
		}
	case "hwaddr":
		if mac, err := net.ParseMAC(value); err != nil || len(mac) != 6 || mac[0]&1 == 1 || !strings.Contains(value, ":") {
			return "that is not a unicast MAC address, such as BC:24:11:00:00:01."
		}
	case "tag":
		return between(1, 4094)(value)
	case "mtu":
		return between(64, 65535)(value)
	}
	return ""
}

package schema

import (
	"cmp"
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

const (
	dnsLabel  = `[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?`
	storageID = `(?i:[a-z][a-z0-9_.-]*[a-z0-9])`
	realm     = `[A-Za-z][A-Za-z0-9\.\-_]+`
	userID    = `[^\s:/]+\@` + realm
)

// AuthID is a user or a token, and TokenName the part of a token after the "!".
var (
	AuthID    = Matching(`^` + userID + `(?:!` + realm + `)?$`)
	TokenName = Matching(realm)
)

// ContentTypes are what a storage can hold.
var ContentTypes = []string{"backup", "images", "import", "iso", "rootdir", "snippets", "vztmpl"}

var (
	dnsName  = matches(`(`+dnsLabel+`\.)*`+dnsLabel, "value does not look like a valid DNS name")
	volumeID = matches(storageID+`:.+`, "unable to parse volume ID '%s'")
	userName = matches(userID, "value '%s' does not look like a valid user name")

	unicastMAC = matches(`(?i)[0-9a-f][02468ace](:[0-9a-f]{2}){5}`, "value does not look like a valid unicast MAC address")
	ipv4Config = holds(isConfig(netip.Addr.Is4, "dhcp", "manual"), "value does not look like a valid ipv4 network configuration")
	ipv6Config = holds(isConfig(netip.Addr.Is6, "auto", "dhcp", "manual"), "value does not look like a valid ipv6 network configuration")
	poolID     = both(
		matches(`[^/]*(/[^/]*){0,2}/*`, "pool name '%s' nested too deeply (max levels = 3)"),
		matches(`[\w.-]+(/[\w.-]+)*`, "pool name '%s' contains invalid characters"),
	)
	storageName = both(
		matches(`(?s).{2,}`, "storage ID '%s' cannot be shorter than 2 characters"),
		matches(storageID, "storage ID '%s' contains illegal characters"),
	)
)

// formats are the named formats that Proxmox checks in code.
var formats = map[string]func(string) error{
	"CIDR":                           holds(isNetwork, "value does not look like a valid CIDR network"),
	"address":                        holds(isHost, "value does not look like a valid address: %s"),
	"disk-size":                      holds(diskSize.MatchString, "value does not look like a valid disk size: %s"),
	"dns-name":                       dnsName,
	"ipv4":                           holds(isAddress(netip.Addr.Is4), "value does not look like a valid IPv4 address"),
	"ipv6":                           holds(isAddress(netip.Addr.Is6), "value does not look like a valid IPv6 address"),
	"lxc-ip-with-ll-iface":           holds(isNameserver, "value does not look like a valid IP address"),
	"mac-addr":                       unicastMAC,
	"pve-bridge-id":                  matches(`[-_.\w]+`, "invalid bridge id '%s'"),
	"pve-configid":                   matches(`(?i)[a-z][a-z0-9_-]+`, "invalid configuration ID '%s'"),
	"pve-cpuset":                     matches(`\d+(-\d+)?(,\d+(-\d+)?)*`, "invalid range: %s"),
	"pve-ct-timezone":                matches(timeZones, "invalid time zone '%s'"),
	"pve-ha-node":                    matches(dnsLabel+`(:\d+)?`, "value does not look like a valid HA node"),
	"pve-ha-resource-id":             matches(`[a-z]+:\S+`, "value does not look like a valid ha resource id"),
	"pve-ha-resource-or-vm-id":       matches(`[a-z]+:\S+|\d+`, "value does not look like a valid ha resource id"),
	"pve-hotplug-features":           checkHotplug,
	"pve-ipv4-config":                ipv4Config,
	"pve-ipv6-config":                ipv6Config,
	"pve-lxc-dev-string":             holds(isDevicePath, "%s is not a valid device path"),
	"pve-lxc-mp-string":              holds(isMountPath, "%s contains illegal character sequences"),
	"pve-node":                       matches(dnsLabel, "value does not look like a valid node name"),
	"pve-phys-bits":                  matches(`host|[89]|[1-5]\d|6[0-4]`, "value must be an integer between 8 and 64 or 'host'"),
	"pve-poolid":                     poolID,
	"pve-priv":                       matches(`\w+(\.\w+)+`, "invalid privilege '%s'"),
	"pve-qm-bootdev":                 holds(isBootDevice, "invalid boot device '%s'"),
	"pve-qm-bootdisk":                holds(IsDrive, "invalid boot disk '%s'"),
	"pve-realm":                      matches(realm, "value does not look like a valid realm"),
	"pve-roleid":                     matches(`[\w.-]+`, "role name '%s' contains invalid characters"),
	"pve-startup-order":              holds(isStartupOrder, "unable to parse startup options"),
	"pve-storage-content":            matches(`none|`+strings.Join(ContentTypes, "|"), "invalid content type '%s'"),
	"pve-storage-id":                 storageName,
	"pve-tag":                        matches(`(?i)[a-z0-9_][a-z0-9_+.-]*`, "invalid characters in tag"),
	"pve-task-status-type":           matches(`(?i)ok|error|warning|unknown`, "invalid status '%s'"),
	"pve-tokenid":                    matches(userID+`!`+realm, "value '%s' does not look like a valid token ID"),
	"pve-userid":                     userName,
	"pve-vmid":                       matches(`[1-9]\d{2,8}`, "value does not look like a valid VM ID"),
	"pve-volume-id":                  volumeID,
	"pve-volume-id-or-absolute-path": matches(`/.*|`+storageID+`:.+`, "unable to parse volume ID '%s'"),
	"pve-volume-id-or-qm-path":       matches(`none|cdrom|/.*|`+storageID+`:.+`, "unable to parse volume ID '%s'"),
	"storage-pair":                   matches(`1|`+storageID+`(:`+storageID+`)?`, "value does not look like a valid storage pair"),
	"urlencoded":                     matches(`[-%a-zA-Z0-9_.!~*'()]*`, "invalid urlencoded string: %s"),
}

// objectRules are the checks that follow those of a property string's keys.
var objectRules = map[string]func(Props) error{"pve-vm-cpu-conf": checkCPU}

func holds(test func(string) bool, message string) func(string) error {
	return func(value string) error {
		if test(value) {
			return nil
		}
		return complaint(strings.Replace(message, "%s", value, 1))
	}
}

func matches(pattern, message string) func(string) error {
	return holds(regexp.MustCompile(`^(?:`+pattern+`)$`).MatchString, message)
}

func both(first, second func(string) error) func(string) error {
	return func(value string) error { return cmp.Or(first(value), second(value)) }
}

var startupOrder = regexp.MustCompile(`^(\s*|(order=|up=|down=)?\d+)(,(\s*|(order=|up=|down=)?\d+))*$`)

// isStartupOrder refuses the two values that are false to Perl.
func isStartupOrder(text string) bool {
	return text != "" && text != "0" && startupOrder.MatchString(text)
}

func isAddress(family func(netip.Addr) bool) func(string) bool {
	return func(text string) bool {
		address, err := netip.ParseAddr(text)
		return err == nil && family(address) && address.Zone() == ""
	}
}

func isHost(text string) bool { return isAddress(netip.Addr.IsValid)(text) || dnsName(text) == nil }

func isNetwork(text string) bool { return isConfig(netip.Addr.IsValid)(text) }

func isConfig(family func(netip.Addr) bool, words ...string) func(string) bool {
	return func(text string) bool {
		prefix, err := netip.ParsePrefix(text)
		return slices.Contains(words, text) || err == nil && family(prefix.Addr()) && prefix.Bits() > 7
	}
}

func isBootDevice(key string) bool {
	_, known := VMOptions[key]
	return known && slices.Contains([]string{"ide", "sata", "scsi", "virtio", "net", "usb", "hostpci"}, Family(key))
}

// Hotplug lists the kinds of device that a VM's hotplug option lets change while it runs.
func Hotplug(option string) []string {
	switch option {
	case "0":
		return nil
	case "", "1":
		return []string{"network", "disk", "usb"}
	}
	return SplitList(option)
}

func checkHotplug(option string) error {
	for _, feature := range Hotplug(option) {
		if !slices.Contains([]string{"network", "disk", "cpu", "memory", "usb", "cloudinit"}, feature) {
			return complain("invalid hotplug feature '%s'", feature)
		}
	}
	return nil
}

var (
	levelModels = strings.Fields("x86-64-v2 x86-64-v2-AES x86-64-v3 x86-64-v4")
	cpuFlags    = strings.Fields(`nested-virt md-clear pcid spec-ctrl ssbd ibpb virt-ssbd amd-ssbd amd-no-ssb
		pdpe1gb hv-tlbflush hv-evmcs aes`)
)

func checkCPU(cpu Props) error {
	model := cpu["cputype"]
	switch {
	case model == "":
		return complain("CPU is missing cputype")
	case strings.HasPrefix(model, "custom-"):
		return complain("Custom cputype '%s' not found", strings.TrimPrefix(model, "custom-"))
	case !slices.Contains(cpuModels.Values, model) && !slices.Contains(levelModels, model):
		return complain("Built-in cputype '%s' is not defined (missing 'custom-' prefix?)", model)
	case cpu["reported-model"] != "":
		return complain("Property 'reported-model' not allowed in VM-specific CPU config.")
	}
	for _, flag := range SplitList(cpu["flags"]) {
		if !slices.Contains(cpuFlags, flag[1:]) {
			return complain("VM-specific CPU flags must be a subset of: %s", strings.Join(cpuFlags, ", "))
		}
	}
	return nil
}

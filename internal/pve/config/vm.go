package config

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"firstboot/internal/pve/pveapi"
)

// The privileges that keys need.
const (
	CPU       = "VM.Config.CPU"
	Memory    = "VM.Config.Memory"
	Hardware  = "VM.Config.HWType"
	Options   = "VM.Config.Options"
	Network   = "VM.Config.Network"
	Disk      = "VM.Config.Disk"
	CDROM     = "VM.Config.CDROM"
	CloudInit = "VM.Config.Cloudinit"
)

// MaskedPassword is how cipassword reads back.
const MaskedPassword = "**********"

// VM has the keys of a virtual machine.
var VM = Table{
	"name":             {Privilege: Options, AtOnce: true, Essential: true, check: nameProblem},
	"description":      {Privilege: Options, AtOnce: true, clean: cleanDescription, check: descriptionProblem},
	"tags":             {Privilege: Options, AtOnce: true, clean: cleanTags, check: tagsProblem},
	"onboot":           {Privilege: Options, AtOnce: true, Default: "0", clean: cleanBool},
	"protection":       {Privilege: Options, AtOnce: true, Default: "0", clean: cleanBool},
	"startup":          {Privilege: Options, AtOnce: true, Format: &Format{bare: "order", named: true}},
	"migrate_downtime": {Privilege: Options, AtOnce: true, Default: "0.1", clean: cleanNumber},
	"migrate_speed":    {Privilege: Options, AtOnce: true, Default: "0"},
	"hookscript":       {AtOnce: true},
	"vmstatestorage":   {AtOnce: true},

	"autostart": {Privilege: Options, Default: "0", clean: cleanBool},
	"reboot":    {Privilege: Options, Default: "1", clean: cleanBool},
	"localtime": {Privilege: Options, clean: cleanBool},
	"tdf":       {Privilege: Options, Default: "0", clean: cleanBool},
	"freeze":    {Privilege: "VM.PowerMgmt", Default: "0", clean: cleanBool},
	"keyboard":  {Privilege: Options},
	"startdate": {Privilege: Options, Default: "now"},
	"bios":      {Privilege: Options, Essential: true, Default: "seabios"},
	"ostype":    {Privilege: Options, Essential: true, Default: "other"},
	"agent":     {Privilege: Options, Essential: true, Format: agentFormat, hotplug: agentHotplugs},

	"cores":    {Privilege: CPU, Default: "1"},
	"sockets":  {Privilege: CPU, Default: "1"},
	"vcpus":    {Privilege: CPU, clean: zeroIsUnset, hotplug: withFeature("cpu")},
	"cpuunits": {Privilege: CPU, AtOnce: true, clean: cleanCPUUnits},
	"cpulimit": {Privilege: CPU, AtOnce: true, Default: "0", clean: cleanNumber},
	"numa":     {Privilege: CPU, Default: "0", clean: cleanBool},
	"numaN":    {Privilege: CPU, Slots: 8, Format: &Format{named: true}},
	"cpu":      {Privilege: CPU, Format: bare("cputype", "cputype=kvm64,hidden=0")},

	"memory":        {Privilege: Memory, Format: bare("current", "current=512"), hotplug: withFeature("memory")},
	"balloon":       {Privilege: Memory, hotplug: func(c Change) bool { return (c.From == "0") == (c.To == "0") }},
	"shares":        {Privilege: Memory, AtOnce: true, Default: "1000"},
	"ivshmem":       {Format: named("", "")},
	"keephugepages": {Default: "0", clean: cleanBool},
	"allow-ksm":     {Privilege: Memory, Default: "1", clean: cleanBool},

	"acpi":      {Privilege: Hardware, Default: "1", clean: cleanBool},
	"kvm":       {Privilege: Hardware, Default: "1", clean: cleanBool},
	"tablet":    {Privilege: Hardware, Default: "1", clean: cleanBool, hotplug: withFeature("usb")},
	"hotplug":   {Privilege: Hardware, Default: defaultHotplug, clean: cleanHotplug, hotplug: featuresHotplug},
	"scsihw":    {Privilege: Hardware, Essential: true, Default: "lsi"},
	"machine":   {Privilege: Hardware, Essential: true, Format: bare("type", "type=pc")},
	"smbios1":   {Privilege: Hardware, Essential: true, Format: named("", "base64=0").identifiedBy("uuid")},
	"vga":       {Privilege: Hardware, Format: bare("type", "type=std")},
	"watchdog":  {Privilege: Hardware, Format: bare("model", "")},
	"audioN":    {Privilege: Hardware, Slots: 1, Format: named("", "driver=spice")},
	"serialN":   {Privilege: Hardware, Slots: 4},
	"rngN":      {Privilege: Hardware, Slots: 1, Hardware: true, Format: named("source", "max_bytes=1024,period=1000")},
	"usbN":      {Privilege: Hardware, Slots: 14, Hardware: true, Format: named("host", "usb3=0"), hotplug: usbHotplugs},
	"hostpciN":  {Privilege: Hardware, Slots: 16, Hardware: true, Format: bare("host", "pcie=0,rombar=1,x-vga=0")},
	"virtiofsN": {Privilege: Disk, Slots: 10, Format: bare("dirid", "direct-io=0,expose-acl=0,expose-xattr=0")},
	"netN":      {Privilege: Network, Slots: 32, Hardware: true, Format: NICFormat, hotplug: nicHotplugs},

	"args":               {},
	"hugepages":          {},
	"amd-sev":            {Format: named("type", "allow-smt=1,kernel-hashes=0,no-debug=0,no-key-sharing=0")},
	"spice_enhancements": {Format: named("", "foldersharing=0,videostreaming=off")},

	"boot":      {Privilege: Disk, Essential: true, clean: cleanBoot, check: bootProblem},
	"bootdisk":  {Privilege: Disk, check: bootDiskProblem},
	"ideN":      {Slots: 4, Hardware: true, Format: DriveFormat},
	"sataN":     {Slots: 6, Hardware: true, Format: DriveFormat},
	"scsiN":     {Slots: 31, Hardware: true, Format: DriveFormat},
	"virtioN":   {Slots: 16, Hardware: true, Format: DriveFormat},
	"efidiskN":  {Slots: 1, Hardware: true, Format: DriveFormat},
	"tpmstateN": {Slots: 1, Hardware: true, Format: DriveFormat},

	"ciuser":       {Privilege: CloudInit, AtOnce: true},
	"cipassword":   {Privilege: CloudInit, AtOnce: true, clean: func(text string) string { return text }},
	"citype":       {Privilege: CloudInit, AtOnce: true},
	"ciupgrade":    {Privilege: CloudInit, AtOnce: true, Default: "1", clean: cleanBool},
	"cicustom":     {Privilege: CloudInit, AtOnce: true, Format: snippetsFormat, check: snippetsProblem},
	"sshkeys":      {Privilege: CloudInit, AtOnce: true, clean: cleanKeys, check: keysProblem},
	"nameserver":   {Privilege: CloudInit, AtOnce: true, clean: spaced, check: serversProblem},
	"searchdomain": {Privilege: CloudInit, AtOnce: true, clean: spaced},
	"ipconfigN":    {Privilege: CloudInit, AtOnce: true, Slots: 32, Format: addressFormat, check: addressProblem},
}

// The property strings of a VM that rules look into.
var (
	NICFormat   = bare("model", "firewall=0,link_down=0").identifiedBy("macaddr")
	DriveFormat = bare("file", "backup=1,replicate=1,iothread=0,ro=0,ssd=0,shared=0,snapshot=0,cache=none,discard=ignore,media=disk,"+
		"efitype=2m,pre-enrolled-keys=0,version=v1.2").
		identifiedBy("file", "size", "media", "efitype", "pre-enrolled-keys", "ms-cert", "version")

	agentFormat    = bare("enabled", "enabled=0,fstrim_cloned_disks=0,freeze-fs-on-backup=1,freeze-fs=1,type=virtio")
	snippetsFormat = &Format{named: true, whole: true}
	addressFormat  = &Format{bare: "ip", named: true, whole: true}
)

var driveKey = regexp.MustCompile(`^(ide|sata|scsi|virtio|efidisk|tpmstate)\d+$`)

// IsDriveKey reports whether a key is the slot of a VM's drive.
func IsDriveKey(key string) bool { return driveKey.MatchString(key) }

// NamesHostDevice reports a value that passes a device of the node through without a resource mapping.
func NamesHostDevice(key, value string) bool {
	switch host := VM.Fields(key, value)["host"]; Family(key) {
	case "hostpciN", "usbN":
		return host != "" && !strings.EqualFold(host, "spice")
	case "serialN":
		return value != "" && value != "socket"
	}
	return false
}

// IsNIC reports the key of a network device.
func IsNIC(key string) bool { return Family(key) == "netN" }

// IsFirmwareState reports the slots whose size Proxmox chooses.
func IsFirmwareState(slot string) bool { return slot == "efidisk0" || slot == "tpmstate0" }

// IsCloudInitOption reports a key that goes into Proxmox's cloud-init drive.
func IsCloudInitOption(key string) bool { return VM.Row(key).Privilege == CloudInit }

// IsCloudInitSetting reports one of those that gives the guest something to apply.
func IsCloudInitSetting(key string) bool {
	return IsCloudInitOption(key) && key != "citype" && key != "ciupgrade"
}

// BusOf is a slot without its number.
func BusOf(slot string) string { return slot[:len(Family(slot))-1] }

var pinnedMachine = regexp.MustCompile(`^pc(?:-(q35)|-i440fx)?-\d`)

// unpinned names the machine type without the version that Proxmox pins for Windows.
func unpinned(machine string) string {
	if match := pinnedMachine.FindStringSubmatch(machine); match != nil {
		return cmp.Or(match[1], "pc")
	}
	return machine
}

// BootOrder lists the devices in a value of boot.
func BootOrder(boot string) []string { return SplitList(pveapi.ParseProps(boot, "legacy")["order"]) }

// FormatBootOrder undoes BootOrder.
func FormatBootOrder(devices []string) string {
	if len(devices) == 0 {
		return ""
	}
	return "order=" + strings.Join(devices, ";")
}

// BootOrderWithout takes the devices that pass the test out of a value of boot. One in the older syntax stays as it is.
func BootOrderWithout(boot string, test func(device string) bool) string {
	if order := BootOrder(boot); len(order) > 0 {
		return FormatBootOrder(slices.DeleteFunc(order, test))
	}
	return boot
}

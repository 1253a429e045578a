package proxmox

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"firstboot/internal/provider/tfresource"
	"firstboot/internal/pve"
	"firstboot/internal/pve/pveapi"
)

// Settings that are not keys of a VM's configuration.
const (
	keyPool     = "@pool"
	keyHAState  = "@hastate"
	keyHAGroup  = "@hagroup"
	keyPower    = "@power"
	keyTemplate = "@template"
	keyNative   = "@native"
)

// vmSection describes proxmox_vm_qemu.
func vmSection() *section {
	return &section{
		description: "A QEMU virtual machine, or a template.",
		args:        slices.Concat(originArgs(), optionArgs(), cpuSpellings(), lifeArgs(), cloudInitArgs(), addressArgs(), inertArgs(), outputs()),
		flattened:   []*section{topLevelISO(), topLevelDisk(), topLevelNIC()},
		children: []*section{
			cloudInitSection(), firstBootSection(), cpuSection(), diskSection(), disksSection(), efiSection(), tpmSection(),
			networkSection(), serialSection(), vgaSection(), rngSection(), smbiosSection(), startupSection(),
			pciSection(), pcisSection(), hostPCISection(), usbSection(), usbsSection(), timeoutsSection(),
		},
	}
}

func originArgs() []*arg {
	return []*arg{
		number("vmid", "The VM's id. Unset or 0 takes a free one. A change replaces the VM.").checked(isBetween(0, 999_999_999)),
		text("target_node", "The node that the VM is on. A change migrates it."),
		attribute(tftypes.Set{ElementType: tftypes.String}, "target_nodes", "Nodes that the VM may be on. It is migrated only when it is on none of them."),
		text("clone", "The name of the template or VM to clone. A change replaces the VM."),
		number("clone_id", "The id of the template or VM to clone. A change replaces the VM."),
		flag("full_clone", "Copy the disks, rather than link them. A change replaces a clone.").or("true"),
		text("storage", "Older way to place the disks of a new full clone, and the one that `disk_gb` describes."),
		flag("pxe", "The VM boots from the network: checks that `boot`, if set, names a NIC."),
		flag("force_create", "Take over a VM that already has `vmid`, instead of failing.").or("false"),
		text("force_recreate_on_change_of", "Any text. A change replaces the VM."),
	}
}

func optionArgs() []*arg {
	return []*arg{
		text("name", "The VM's name, and the guest's host name.").sets("name").kept(),
		text("description", "The notes that Proxmox shows.").sets("description").as(trimmed).or("Managed by Terraform."),
		text("desc", "Older name of `description`.").sets("description").as(trimmed).showingDefault(),
		text("tags", "Tags, separated by `;` or `,`.").sets("tags").as(tagList).notInherited(),
		text("pool", "The VM's pool.").sets(keyPool),
		number("memory", "Memory in MiB.").setsField("memory", "current").as(assuming("512")).checked(isBetween(16, math.MaxInt32)).or("512"),
		number("balloon", "The least memory in MiB that ballooning leaves; 0 turns it off.").sets("balloon").unsentZero().or("0"),
		number("agent", "1 if the guest runs the QEMU agent. Unset keeps the template's.").setsField("agent", "enabled").as(numeric(offKey)).checked(isBetween(0, 1)).kept(),
		text("bios", "`seabios` or `ovmf`. Unset keeps the template's.").sets("bios").as(assuming("seabios")).checked(isOneOf("seabios", "ovmf")).kept(),
		text("scsihw", "The SCSI controller. Unset keeps the template's, or else is `lsi`.").sets("scsihw").as(assuming("lsi")).kept().
			checked(isOneOf("lsi", "lsi53c810", "virtio-scsi-pci", "virtio-scsi-single", "megasas", "pvscsi")),
		text("machine", "The machine type, such as `q35`. Unset keeps the template's.").sets("machine").kept(),
		text("qemu_os", "The guest's kind of system, such as `l26`. Unset keeps the template's.").sets("ostype").as(trimmed).kept().
			checked(isLike(`other|solaris|l2\d|w\w+`, "write l26 for Linux, win10 or win11 for Windows, or other")),
		text("boot", "The boot order, such as `order=scsi0;net0`. Unset keeps the template's. A device that the VM lacks is left out.").sets("boot").kept(),
		text("bootdisk", "The disk that an old-style `boot = \"c\"` means. Proxmox ignores it beside `order=`.").sets("bootdisk").claiming(claimBootDisk).kept(),
		text("hotplug", "What can be added to a running VM.").sets("hotplug").as(assuming("network,disk,usb")).or("network,disk,usb").
			checked(isLike(`[01]|((network|disk|cpu|memory|usb|cloudinit)[,; ]*)+`, "write 0, or some of network, disk, cpu, memory, usb and cloudinit, with commas between")),
		text("args", "Arguments for QEMU. Only root@pam may set them.").sets("args").as(trimmed),
		flag("kvm", "Use hardware virtualisation.").sets("kvm").as(onKey).or("true"),
		flag("tablet", "Give the VM a tablet pointer.").sets("tablet").as(onKey).or("true"),
		flag("protection", "Refuse to delete the VM or its disks. Unset keeps what the template or an administrator set.").sets("protection").as(offKey).keptUnlessOnceSet("false"),
		flag("start_at_node_boot", "Start the VM when its node boots.").sets("onboot").as(offKey).or("false"),
		flag("onboot", "Older name of `start_at_node_boot`.").sets("onboot").as(offKey).showingDefault(),
		text("startup", "Older form of `startup_shutdown`, such as `order=1,up=30`.").sets("startup").claiming(claimStartup).notInherited(),
	}
}

func lifeArgs() []*arg {
	return []*arg{
		flag("template", "Make the VM a template. Changing true to false replaces it.").sets(keyTemplate).as(offKey).kept(),
		text("hastate", "The state that the HA manager keeps the VM in.").sets(keyHAState).checked(isOneOf("started", "stopped", "enabled", "disabled", "ignored")),
		text("hagroup", "The HA group, or the node affinity rule on Proxmox 9. Needs `hastate`.").sets(keyHAGroup).claiming(claimHAGroup).enforced(),
		text("power_state", "`running` or `stopped`. Default: `running`, except for a template or where `hastate` stops the VM.").
			sets(keyPower).claiming(claimUnlessEmpty).checked(isOneOf("running", "stopped")).orElse(defaultPower),
		text("vm_state", "Older name of `power_state`. `started` starts a new VM, and then leaves it alone.").
			sets(keyPower).claiming(claimVMState).checked(isOneOf("running", "stopped", "started")).showingDefault(),
		flag("oncreate", "Start a new VM, or not, and then leave it alone.").sets(keyPower).
			claiming(func(binding, string) pveapi.Props { return nil }).reading(func(binding, pveapi.Props) string { return "" }),
		flag("automatic_reboot", "Restart the VM when a change needs it. The plan says when.").or("true"),
		text("automatic_reboot_severity", "Whether a restart that `automatic_reboot` forbids is an `error` or a `warning`.").checked(isOneOf("error", "warning")).or("error"),
	}
}

func cloudInitArgs() []*arg {
	args := []*arg{
		text("ciuser", "The user that cloud-init sets up.").sets("ciuser"),
		text("cipassword", "That user's password, or its hash.").sets("cipassword").secret().reading(unreadable),
		text("cipassword_wo", "`cipassword`, kept out of plan and state. Needs `cipassword_wo_version`.").mode(tfresource.WriteOnly).secret(),
		number("cipassword_wo_version", "Change it to send `cipassword_wo` again."),
		text("sshkeys", "That user's public keys, one on each line.").sets("sshkeys").as(keyLines),
		text("nameserver", "DNS servers, separated by spaces or commas.").sets("nameserver").as(wordList),
		text("searchdomain", "DNS search domains.").sets("searchdomain").as(wordList),
		text("cicustom", "Snippets that replace the generated documents, such as `user=local:snippets/web.yaml`.").
			sets("cicustom").claiming(whole("user", "vendor", "meta", "network")),
		flag("ciupgrade", "Upgrade packages at first boot. Default: `false`.").sets("ciupgrade").as(onKey).orElse(defaultUpgrade),
		text("cloudinit_cdrom_storage", "Older way to ask for a cloud-init drive on this storage: on `ide2` beside 2.x `disk` blocks, or else on `ide3`.").
			sets(keyNative).claiming(claimUnlessEmpty),
	}
	for i := range 16 {
		key := fmt.Sprint("ipconfig", i)
		args = append(args, text(key, "Addresses of the NIC with this id, such as `ip=192.0.2.10/24,gw=192.0.2.1` or `ip=dhcp`.").
			sets(key).claiming(whole("ip", "gw", "ip6", "gw6")))
	}
	return args
}

func addressArgs() []*arg {
	return []*arg{
		flag("define_connection_info", "Look up the guest's addresses.").or("true"),
		flag("skip_ipv4", "Do not wait for an IPv4 address.").or("false"),
		flag("skip_ipv6", "Do not wait for an IPv6 address.").or("false"),
		number("agent_timeout", "Seconds that a guest which has come up may show nothing of cloud-init, and to wait for its addresses. Default: `90`.").
			checked(isBetween(1, math.MaxInt32)).orElse(defaultAgentTimeout),
		number("guest_agent_ready_timeout", "Older name of `agent_timeout`."),
	}
}

func inertArgs() []*arg {
	const (
		noSleeps = "The provider waits for events, not for fixed times."
		forSelf  = "A provisioner can read it through `self`."
		noSSH    = "The provider never logs in to a guest."
	)
	return []*arg{
		number("clone_wait", noSleeps).inert().or("10"),
		number("additional_wait", noSleeps).inert().or("5"),
		number("ci_wait", noSleeps).inert(),
		text("os_type", "For Proxmox's OS type, see `qemu_os`.").inert(),
		text("os_network_config", noSSH).inert(),
		flag("preprovision", noSSH).inert(),
		text("ssh_forward_ip", forSelf).inert(),
		text("ssh_user", forSelf).inert(),
		text("ssh_private_key", forSelf).inert().secret(),
		text("storage_type", "Proxmox knows the type of each storage.").inert(),
	}
}

func outputs() []*arg {
	unusedDisk := tftypes.Object{AttributeTypes: map[string]tftypes.Type{"slot": tftypes.Number, "storage": tftypes.String, "file": tftypes.String}}
	volume := tftypes.Object{AttributeTypes: map[string]tftypes.Type{"slot": tftypes.String, "id": tftypes.String, "size": tftypes.String}}
	return []*arg{
		text("id", "`NODE/qemu/VMID`.").computed(),
		text("uuid", "The SMBIOS UUID, by which the VM is told from another with the same id.").computed(),
		text("current_node", "The node that the VM is on.").computed(),
		number("linked_vmid", "The template of a linked clone, or 0.").computed(),
		text("default_ipv4_address", "The guest's first usable IPv4 address.").computed(),
		text("default_ipv6_address", "The guest's first usable IPv6 address.").computed(),
		text("ssh_host", "The IPv4 address, or else the IPv6 address.").computed(),
		text("ssh_port", "`22`.").computed(),
		flag("reboot_required", "Changes are waiting for a restart.").computed(),
		attribute(tftypes.List{ElementType: unusedDisk}, "unused_disk", "Detached disks, each with `slot`, `storage` and `file`.").computed(),
		attribute(tftypes.List{ElementType: volume}, "volumes", "The disks that a destroy or a replacement deletes, each with `slot`, `id` and `size`.").computed(),
		text("first_boot_status", "`done`, `degraded`, `pending`, `failed` or `unverified`.").computed(),
		text("first_boot_detail", "The reason for `first_boot_status`.").computed(),
		text(memoryCopy, "The provider's notes on the VM, for the run after a crash. They are not for use in a configuration.").computed().secret(),
	}
}

func cloudInitSection() *section {
	return &section{
		name: "cloud_init", max: 1,
		description: "Documents for cloud-init, delivered on a disk of the VM's own. They are merged with `name`, `ciuser`, `sshkeys`, `ipconfigN` and the like, and win over them.",
		args: []*arg{
			text("user_data", "User-data: cloud-config, a script, or whatever `cloudinit_config` renders."),
			text("user_data_wo", "`user_data`, kept out of plan and state. Needs `user_data_wo_version`.").mode(tfresource.WriteOnly).secret(),
			number("user_data_wo_version", "Change it to send `user_data_wo` again."),
			text("vendor_data", "Vendor-data."),
			text("meta_data", "Meta-data."),
			text("network_config", "Network configuration, version 1 or 2."),
			text("storage", "Where the seed is kept. Default: with the boot disk."),
			text("on_change", "What editing a document does: `rerun` cloud-init, `replace` the VM, or `ignore`.").checked(isOneOf("rerun", "replace", "ignore")).or("rerun"),
			flag("check", "Check the documents at plan.").or("true"),
		},
	}
}

func firstBootSection() *section {
	return &section{
		name: "first_boot", max: 1,
		description: "How the guest's first boot is judged.",
		args: []*arg{
			text("verify", "`auto`, `require`, `warn` or `off`.").checked(isOneOf("auto", "require", "warn", "off")).or("auto"),
			text("timeout", "How long cloud-init may take.").checked(isDuration).or("15m"),
		},
	}
}

func timeoutsSection() *section {
	s := &section{name: "timeouts", nesting: tfresource.AsSingle, description: "Limits such as `30m`. Each is `default`, or else 20 minutes, or longer to make room for `first_boot.timeout`."}
	for _, name := range timeoutNames {
		s.args = append(s.args, text(name, "A length of time.").mode(tfresource.Optional).checked(isDuration))
	}
	return s
}

// whole claims a property string in full: the fields that it leaves out are absent.
// The first field is the one whose name may be left out.
func whole(fields ...string) func(binding, string) pveapi.Props {
	return func(_ binding, value string) pveapi.Props {
		claim := pveapi.ParseProps(value, fields[0])
		for _, field := range fields {
			claim[field] = strings.TrimSpace(claim[field])
		}
		return claim
	}
}

// unreadable reads a setting that Proxmox hides: state stands, as long as the setting is there.
func unreadable(b binding, fields pveapi.Props) string {
	if fields[b.field] == "" {
		return ""
	}
	return b.text()
}

// claimUnlessEmpty is for a setting that the VM may have, whether or not the arg asks for it.
func claimUnlessEmpty(b binding, value string) pveapi.Props {
	if value == "" {
		return nil
	}
	return pveapi.Props{b.field: value}
}

// claimBootDisk yields to a boot order, because writing one makes Proxmox delete bootdisk.
func claimBootDisk(b binding, value string) pveapi.Props {
	if strings.Contains(b.root.Text("boot"), "order=") {
		return nil
	}
	return pveapi.Props{"": value}
}

func claimHAGroup(b binding, value string) pveapi.Props {
	if b.root.Text("hastate") == "" {
		return nil
	}
	return pveapi.Props{"": value}
}

func claimVMState(b binding, value string) pveapi.Props {
	if value == "started" {
		return nil
	}
	return claimUnlessEmpty(b, value)
}

// claimStartup yields to the block when it is empty.
func claimStartup(b binding, value string) pveapi.Props {
	if value == "" && b.root.Block("startup_shutdown") != nil {
		return nil
	}
	return whole("order", "up", "down")(b, value)
}

func defaultPower(d *device) any {
	switch hastate := d.root.Text("hastate"); {
	case d.root.IsUnknown("hastate") || d.given.IsUnknown("template"):
		return tfresource.Unknown
	case d.root.Bool("template") || hastate == "stopped" || hastate == "disabled":
		return fromVM
	}
	return string(pve.Running)
}

// defaultUpgrade claims nothing of a VM without cloud-init, which any cloud-init option would give a drive.
func defaultUpgrade(d *device) any {
	fallback := fromVM
	for name, value := range d.given {
		isCloudInit := strings.HasPrefix(name, "ipconfig") ||
			slices.Contains([]string{"ciuser", "cipassword", "cipassword_wo_version", "sshkeys", "nameserver", "searchdomain", "cicustom", "cloud_init"}, name)
		switch {
		case !isCloudInit:
		case value == tfresource.Unknown:
			fallback = value
		case d.given.Text(name) != "" || d.given.Block(name) != nil:
			return "false"
		}
	}
	return fallback
}

func defaultAgentTimeout(d *device) any {
	if older := d.given["guest_agent_ready_timeout"]; older != nil && older != "0" {
		return older
	}
	return "90"
}

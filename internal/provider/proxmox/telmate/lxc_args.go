package telmate

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"firstboot/internal/provider/binding"
	"firstboot/internal/provider/proxmox/connection"
	"firstboot/internal/provider/proxmox/ctkit"
	"firstboot/internal/provider/proxmox/lifecycle"
	"firstboot/internal/provider/tfresource"
	"firstboot/internal/pve/pveapi"
)

// lxcSection describes proxmox_lxc.
func lxcSection() *section {
	return &section{
		Description: "A container, or a template of one. Import it as `NODE/lxc/VMID`.",
		Args:        slices.Concat(lxcOriginArgs(), lxcOptionArgs(), lxcLifeArgs(), lxcOutputs()),
		Children:    []*section{lxcFeaturesSection(), lxcRootSection(), lxcMountSection(), lxcNetworkSection(), lxcTimeoutsSection()},
	}
}

func lxcOriginArgs() []*arg {
	const warns = " Proxmox takes it only at creation, so a change draws a warning and replaces nothing."
	return []*arg{
		number("vmid", "The container's id. Unset or 0 takes a free one. A change replaces the container.").Between(0, 999_999_999),
		text("target_node", "The node that the container is on. A change migrates it, with a restart."),
		text("ostemplate", "The template's file, such as `local:vztmpl/debian-13.tar.zst`. A change replaces the container."),
		text("clone", "The name or the id of the container to clone. A change replaces the container."),
		flag("full", "Copy the volumes of a new clone, rather than link them."),
		text("clone_storage", "Where the volumes of a new full clone go."),
		flag("restore", "`ostemplate` is a backup, from which a new container is restored."),
		flag("unique", "Give a restored container new MAC addresses."),
		flag("ignore_unpack_errors", "Go on when the template cannot be unpacked whole."),
		number("bwlimit", "A limit on the creation, in KiB a second."),
		text("password", "The password of root."+warns).Secret(),
		text("ssh_public_keys", "The public keys of root, one on each line."+warns),
		flag("unprivileged", "Map the container's root to a user without rights."+warns+" Default: `false`, and for a clone its source's.").
			SetsKey("unprivileged").AsSwitch().ReadBy(ctkit.UnlessGiven).DefaultFrom(ctkit.UnlessCloned("clone", "false")),
		flag("force", "A container that has the id is never overwritten. Import it.").DoesNothing(),
		text("lock", "Proxmox locks a container while it works on it. To guard one, see `protection`.").DoesNothing(),
	}
}

func lxcOptionArgs() []*arg {
	return []*arg{
		text("hostname", "The container's name and host name.").SetsKey("hostname").KeptIfUnset(),
		text("description", "The notes that Proxmox shows.").SetsKey("description").WrittenAs(binding.Trimmed),
		text("tags", "Tags, separated by `;` or `,`.").SetsKey("tags").WrittenAs(binding.Tags).NotInherited(),
		text("pool", "The container's pool.").SetsExtra(lifecycle.Pool),
		text("arch", "The architecture.").SetsKey("arch").Default("amd64"),
		text("ostype", "The distribution, whose files Proxmox sets up. Unset takes what Proxmox detects.").SetsKey("ostype").KeptIfUnset(),
		number("cores", "The number of cores. Unset or 0 allows all.").SetsKey("cores").WrittenAs(binding.Positive),
		fraction("cpulimit", "A limit on processor time, in cores; 0 is none.").SetsKey("cpulimit").AbsentIsDefault().Default("0"),
		number("cpuunits", "The container's weight against other guests.").SetsKey("cpuunits").WrittenAs(binding.Positive).Default("1024"),
		number("memory", "Memory in MiB.").SetsKey("memory").AbsentIsDefault().Between(16, math.MaxInt32).Default("512"),
		number("swap", "Swap in MiB.").SetsKey("swap").AbsentIsDefault().Between(0, math.MaxInt32).Default("0"),
		text("cmode", "What the console shows: `tty`, `console` or `shell`.").SetsKey("cmode").AbsentIsDefault().Default("tty"),
		flag("console", "Give the container `/dev/console`.").SetsKey("console").AsSwitch().Default("true"),
		number("tty", "The number of terminals.").SetsKey("tty").AbsentIsDefault().Between(0, 6).Default("2"),
		text("nameserver", "DNS servers, separated by spaces or commas. Unset takes the node's.").
			SetsKey("nameserver").WrittenAs(binding.Words),
		text("searchdomain", "DNS search domains. Unset takes the node's.").SetsKey("searchdomain").WrittenAs(binding.Words),
		text("hookscript", "A snippet that the node runs at each start and stop. Only root@pam may set it.").SetsKey("hookscript"),
		flag("protection", "Refuse to delete the container or its volumes. Unset keeps what the template or an administrator set.").
			SetsKey("protection").AsSwitch().KeptIfNeverSet("false"),
		flag("onboot", "Start the container when its node boots.").SetsKey("onboot").AsSwitch().Default("false"),
		text("startup", "Its place in the node's boot, such as `order=1,up=30`.").
			SetsKey("startup").ClaimedBy(binding.Whole("order", "up", "down")),
	}
}

func lxcLifeArgs() []*arg {
	return []*arg{
		flag("start", "Keep the container running. A change to `false` shuts it down; beyond that, `false` leaves it as it is.").
			SetsExtra(lifecycle.Power).WrittenAs(ctkit.Power).ClaimsNothingIf(leavesContainerAlone).Default("false"),
		flag("template", "Make the container a template. Changing true to false replaces it.").
			SetsExtra(lifecycle.Template).AsSwitch().KeptIfUnset(),
		text("hastate", "The state that the HA manager keeps the container in.").
			SetsExtra(lifecycle.HAState).OneOf("started", "stopped", "enabled", "disabled", "ignored"),
		text("hagroup", "The HA group, or the node affinity rule on Proxmox 9. Needs `hastate`.").
			SetsExtra(lifecycle.HAGroup).ClaimsNothingIf(lacksHAState).RemovedIfUnset(),
		lxcRestartArg(),
		number("address_timeout", "Seconds to wait for a lease after a start; 0 does not wait.").Between(0, math.MaxInt32).Default("60"),
	}
}

func lxcRestartArg() *arg {
	return flag("automatic_reboot", "Restart the container when a change needs it. The plan says when.").Default("true")
}

func leavesContainerAlone(b binding.Bound, start string) bool {
	hastate := b.Root.Text("hastate")
	return start != "true" || b.Root.Bool("template") || hastate == "stopped" || hastate == "disabled"
}

func lxcOutputs() []*arg {
	return []*arg{
		text("id", "`NODE/lxc/VMID`.").Computed(),
		text("current_node", "The node that the container is on.").Computed(),
		text("default_ipv4_address", "The first usable IPv4 address, static or leased.").Computed(),
		text("default_ipv6_address", "The first usable IPv6 address, static or leased.").Computed(),
		binding.Typed(tftypes.List{ElementType: tftypes.String}, "unused", "The ids of its detached volumes.").Computed(),
	}
}

func lxcFeaturesSection() *section {
	return &section{
		Name: "features", Nesting: tfresource.AsSet, Max: 1, Key: "features", Description: ctkit.FeaturesDescription,
		Args: append(ctkit.FeatureArgs(),
			text("mount", "File systems that it may mount, such as `nfs;cifs`.").SetsField("mount").WrittenAs(binding.Tags)),
	}
}

func lxcNetworkSection() *section {
	address := func(name, description string) *arg {
		return text(name, description).SetsField(name).WrittenAs(binding.Trimmed)
	}
	return ctkit.ByPosition("network", "net", "A network interface. The first block is `net0`.",
		number("id", "The block's position.").Computed().DefaultFrom(func(d *binding.Device) any { return strconv.Itoa(d.Index) }),
		text("name", "Its name in the container, such as `eth0`.").SetsField("name").Required(),
		text("bridge", "The bridge or VNet.").SetsField("bridge"),
		text("hwaddr", "The MAC address. Unset keeps what the NIC has.").SetsField("hwaddr").WrittenAs(ctkit.MAC).KeptIfUnset(),
		address("ip", "`dhcp`, `manual`, or an address such as `192.0.2.10/24`."),
		address("gw", "The IPv4 gateway."),
		address("ip6", "`auto`, `dhcp`, `manual`, or an address with its prefix length."),
		address("gw6", "The IPv6 gateway."),
		number("tag", "The VLAN; 0 or -1 is none.").SetsField("tag").WrittenAs(binding.Positive),
		text("trunks", "The VLANs that pass, such as `10;20`.").SetsField("trunks"),
		flag("firewall", "Apply Proxmox's firewall.").SetsField("firewall").AsSwitch().Default("false"),
		number("mtu", "The MTU; 0 takes the bridge's.").SetsField("mtu").WrittenAs(binding.Positive),
		fraction("rate", "A limit in MB a second.").SetsField("rate").WrittenAs(binding.Positive),
		text("type", "The kind of interface.").SetsField("type").AbsentIsDefault().OneOf("veth").Default("veth"),
	)
}

func lxcRootSection() *section {
	return &section{
		Name: "rootfs", Max: 1, Key: "rootfs", IsHardware: true, Locate: func(d *binding.Device) { d.Kind = ctkit.Mounted },
		Description: "The root volume. Without the block a new container gets 4 GiB on `local`, and a clone keeps its source's.",
		Args: append(lxcVolumeOptions(), lxcStorageArg().Required(), lxcSizeArg().Required(),
			flag("ro", "Refuse writes.").SetsField("ro").AsSwitch().Default("false"),
			ctkit.VolumeOutput("volume")),
	}
}

func lxcMountSection() *section {
	return &section{
		Name: "mountpoint", KeyLike: "mp0", IsHardware: true,
		Description: "A mount point. Its volume goes with its path, and is detached, never deleted, when the block is removed.",
		Locate: func(d *binding.Device) {
			d.IsUndecided = d.Values.IsUnknown("slot")
			if !d.IsUndecided {
				d.Key, d.Kind = "mp"+d.Values.Text("slot"), ctkit.Mounted
			}
		},
		Args: append(lxcMountArgs(), lxcStorageArg().KeptIfUnset(), lxcSizeArg().KeptIfUnset(),
			text("key", "A label of your own, which Proxmox does not see.").Required(),
			text("file", "The volume's name on its storage.").Reports(func(_ binding.Bound, fields pveapi.Props) string {
				_, file, _ := strings.Cut(lifecycle.Volume.In(fields), ":")
				return file
			})),
	}
}

// lxcDiskSection describes proxmox_lxc_disk.
func lxcDiskSection() *section {
	sameContainer := func(a, b string) bool {
		first, errFirst := ctkit.ParseID(a)
		second, errSecond := ctkit.ParseID(b)
		return errFirst == nil && errSecond == nil && first.VMID == second.VMID
	}
	container := text("container", "The container's `id`. A change to another container detaches the volume, and makes a new one there.").
		Required().Check(func(id string) error { _, err := ctkit.ParseID(id); return err })
	container.Same = sameContainer
	option := func(kind func(name, description string) *arg, name, description string) *arg {
		return kind(name, description).SetsField(ctkit.MountOption + name).WrittenAs(binding.Truth(false, "1", "")).TrueOrFalse()
	}
	return &section{
		Description: "A mount point that its `proxmox_lxc` does not declare. A destroy detaches its volume, " +
			"which then goes with the container. Import it as `NODE/lxc/VMID/mpN`.",
		Key: ctkit.AnySlot,
		Args: append(lxcMountArgs(), container, lxcStorageArg().Required(), lxcSizeArg().Required(), lxcRestartArg(),
			text("id", "The volume's id.").Computed()),
		Children: []*section{lxcTimeoutsSection(), {
			Name: "mountoptions", Max: 1, Description: "Options of the mount.",
			Args: []*arg{
				option(flag, "noatime", "Record no times of access."), option(flag, "nodev", "Allow no device files."),
				option(text, "noexec", "Run no programs from it."), option(flag, "nosuid", "Ignore set-user-id bits."),
			},
		}},
	}
}

// lxcMountArgs are those that a mountpoint block and proxmox_lxc_disk share.
func lxcMountArgs() []*arg {
	return append(lxcVolumeOptions(),
		number("slot", "The N of `mpN`.").Between(0, 255).Required(),
		text("mp", "The path in the container.").SetsField("mp").Required(),
		flag("backup", "Include the volume in backups.").SetsField("backup").AsSwitch().Default("false"),
		text("volume", "The volume's id. Set it to mount one that exists, or a path of the node, which only root@pam may.").
			SetsExtraField(lifecycle.Volume).KeptIfUnset())
}

func lxcVolumeOptions() []*arg {
	return append(ctkit.VolumeOptions(), ctkit.ReplicateArg().FormerlyIgnored("false"),
		flag("shared", "A path of the node is there on every node.").SetsField("shared").AsSwitch().Default("false"))
}

func lxcStorageArg() *arg {
	return text("storage", "The storage. A change moves the volume, with a restart.").SetsExtraField(lifecycle.Storage)
}

func lxcSizeArg() *arg {
	return text("size", "The size, such as `8G`; a bare number is GiB. A volume grows in place and never shrinks.").
		SetsExtraField(lifecycle.Size).AsSize()
}

func lxcTimeoutsSection() *section {
	s := timeoutsSection()
	s.Description = fmt.Sprintf("Limits such as `30m`. Each is `default`, or else %.0f minutes.", connection.DefaultTimeout.Minutes())
	return s
}

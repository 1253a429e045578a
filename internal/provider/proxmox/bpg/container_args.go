package bpg

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"firstboot/internal/provider/binding"
	"firstboot/internal/provider/proxmox/ctkit"
	"firstboot/internal/provider/proxmox/lifecycle"
	"firstboot/internal/provider/tfresource"
	"firstboot/internal/pve/config"
	"firstboot/internal/pve/ct"
	"firstboot/internal/pve/pveapi"
	"firstboot/internal/pve/storage"
)

const containerEnvironment = "environment_variables"

var variableName = regexp.MustCompile(`^\w+$`)

// containerSection describes proxmox_virtual_environment_container.
func containerSection() *section {
	return &section{
		Description: "A container, or a template of one. Import it as `NODE/VMID`.",
		Args:        slices.Concat(containerArgs(), containerLimits(), containerOutputs()),
		Children: slices.Concat(containerOriginSections(), containerResourceSections(), []*section{
			containerInitSection(), containerDiskSection(), containerMountSection(), containerNICSection(), containerDeviceSection(),
		}),
	}
}

// emptyIfUnset gives an unset text, or list, the value that bpg's state has for it.
func emptyIfUnset(a *arg) *arg { return a.DefaultFrom(func(*binding.Device) any { return "" }) }

// cloneInherits is emptyIfUnset for a setting that a clone then keeps from its source.
func cloneInherits(a *arg) *arg {
	return emptyIfUnset(a).ClaimsNothingIf(func(b binding.Bound, value string) bool { return value == "" && isContainerClone(b.Root) })
}

// keptIfEmpty is emptyIfUnset for a setting that others may give the container.
func keptIfEmpty(a *arg) *arg {
	return emptyIfUnset(a).ClaimsNothingIf(binding.IsEmpty)
}

// setOfWords is a list whose order means nothing, which Proxmox writes between semicolons.
func setOfWords(name, description string) *arg {
	return binding.Texts(name, description).ListedAs(binding.Tags.Write, func(setting string) []string {
		return strings.FieldsFunc(binding.Tags.Write(setting), func(r rune) bool { return r == ';' })
	})
}

func containerArgs() []*arg {
	notes := binding.Codec{Write: func(text string) string { return config.Container.Clean("description", text) }, Parse: binding.Same}
	return []*arg{
		number("vm_id", "The container's id. Unset takes a free one. A change replaces the container.").Between(-1, 999_999_999),
		text("node_name", "The node that the container is on. It must be set. A change migrates it, with a restart."),
		cloneInherits(text("description", "The notes that Proxmox shows.").SetsKey("description").WrittenAs(notes)),
		cloneInherits(setOfWords("tags", "Tags, in any order.").SetsKey("tags")),
		keptIfEmpty(text("hook_script_file_id", "A snippet that the node runs at each start and stop. Only root@pam may set it.").
			SetsKey("hookscript")),
		keptIfEmpty(text("pool_id", "The container's pool. Unset leaves that to others.").SetsExtra(lifecycle.Pool)),
		flag("unprivileged", "Map the container's root to a user without rights. A change replaces the container. "+
			"Default: `false`. A clone has its source's.").
			SetsKey("unprivileged").AsSwitch().ReadBy(ctkit.UnlessGiven).DefaultFrom(ctkit.UnlessCloned("clone", "false")),
		flag("protection", "Refuse to delete the container or its volumes. Unset keeps what the template or an administrator set.").
			SetsKey("protection").AsSwitch().KeptIfNeverSet("false"),
		flag("template", "Make the container a template. Changing true to false replaces it.").
			SetsExtra(lifecycle.Template).AsSwitch().Default("false"),
		flag("started", "Whether the container runs. A template never does.").SetsExtra(lifecycle.Power).WrittenAs(ctkit.Power).
			ClaimsNothingIf(func(b binding.Bound, _ string) bool { return b.Root.Bool("template") }).Default("true"),
		flag("start_on_boot", "Start the container when its node boots.").SetsKey("onboot").AsSwitch().Default("true"),
		flag("reboot_after_update", "Restart the container when a change needs it. The plan says when.").Default("true"),
		binding.Typed(tftypes.Map{ElementType: tftypes.String}, containerEnvironment, "The environment of its first process.").
			DefaultFrom(func(*binding.Device) any { return tfresource.Object{} }),
	}
}

func containerLimits() []*arg {
	limit := func(name, what, seconds string) *arg {
		return number("timeout_"+name, "Seconds that "+what+" may take.").Between(0, math.MaxInt32).Default(seconds)
	}
	return []*arg{
		limit("create", "a creation", "1800"), limit("clone", "the creation of a clone", "1800"),
		limit("update", "an update", "1800"), limit("delete", "the shutdown before a deletion", "60"),
		number("timeout_start", "A start counts towards the limit of its creation or update.").DoesNothing().Default("300"),
	}
}

func containerOutputs() []*arg {
	byName := tftypes.Map{ElementType: tftypes.String}
	return []*arg{
		text("id", "The VMID.").Computed(),
		binding.Typed(byName, "ipv4", "The first usable IPv4 address of each NIC, static or leased, by the NIC's name.").Computed(),
		binding.Typed(byName, "ipv6", "The same for IPv6.").Computed(),
	}
}

func containerOriginSections() []*section {
	return []*section{
		{Name: "clone", Max: 1, Description: "The container to clone. Whatever a block does not describe, the clone keeps.", Args: []*arg{
			number("vm_id", "Its id. A change replaces the container.").Between(100, 999_999_999).Required(),
			flag("full", "Copy the volumes of a new clone, rather than link them.").Default("true"),
			emptyIfUnset(text("datastore_id", "Where the volumes of a new full clone go.")),
			emptyIfUnset(text("node_name", "Its node. The provider finds it wherever it is.")),
		}},
		{Name: "operating_system", Max: 1, Description: "What a container that is no clone is made from.", Args: []*arg{
			text("template_file_id", "The template's file, such as `local:vztmpl/debian-13.tar.zst`. A change replaces the container.").
				Required(),
			text("type", "The distribution, whose files Proxmox sets up. `unmanaged` gets no network settings, password or keys.").
				SetsKey("ostype").Default("unmanaged"),
		}},
		{Name: "idmap", Description: "A mapping of user or group ids, as bpg wrote it. A new or changed one is refused.", Args: []*arg{
			text("type", "`uid` or `gid`.").OneOf("uid", "gid").Required(),
			number("container_id", "The first id in the container.").Required(),
			number("host_id", "The first id on the node.").Required(),
			number("size", "The number of ids.").Required(),
		}},
		{Name: "wait_for_ip", Max: 1, Description: "Waits two minutes for a lease after a start, rather than ten seconds.", Args: []*arg{
			flag("ipv4", "Wait for an IPv4 address.").Default("false"),
			flag("ipv6", "Wait for an IPv6 address.").Default("false"),
		}},
	}
}

func containerResourceSections() []*section {
	delay := func(name, field, description string) *arg {
		return number(name, description).SetsField(field).WrittenAs(binding.Ordinal).Default("-1")
	}
	return []*section{
		{Name: "console", Max: 1, Description: "The console.", Args: []*arg{
			flag("enabled", "Give the container `/dev/console`.").SetsKey("console").AsSwitch().Default("true"),
			text("type", "What it shows: `tty`, `console` or `shell`.").SetsKey("cmode").AbsentIsDefault().Default("tty"),
			number("tty_count", "The number of terminals.").SetsKey("tty").AbsentIsDefault().Between(0, 6).Default("2"),
		}},
		{Name: "cpu", Max: 1, Description: "Processors. Without the block a container that is no clone has one core.", Args: []*arg{
			text("architecture", "The architecture.").SetsKey("arch").Default("amd64"),
			number("cores", "The number of cores.").SetsKey("cores").Between(1, 8192).Default("1"),
			fraction("limit", "A limit on processor time, in cores; 0 is none.").SetsKey("cpulimit").AbsentIsDefault().Default("0"),
			number("units", "The container's weight against other guests. Unset keeps what it has.").SetsKey("cpuunits").
				ClaimsNothingIf(func(_ binding.Bound, units string) bool { return binding.Positive.Write(units) == "" }),
		}},
		{Name: "memory", Max: 1, Description: "Memory.", Args: []*arg{
			number("dedicated", "Memory in MiB.").SetsKey("memory").AbsentIsDefault().Between(16, math.MaxInt32).Default("512"),
			number("swap", "Swap in MiB.").SetsKey("swap").AbsentIsDefault().Between(0, math.MaxInt32).Default("0"),
		}},
		{
			Name: "features", Max: 1, Key: "features", Description: ctkit.FeaturesDescription,
			Args: append(ctkit.FeatureArgs(),
				emptyIfUnset(setOfWords("mount", "File systems that it may mount, such as `nfs`.").SetsField("mount"))),
		},
		{Name: "startup", Max: 1, Key: "startup", Description: "The container's place in its node's boot and shutdown.", Args: []*arg{
			delay("order", "order", "Lower numbers start first."),
			delay("up_delay", "up", "Seconds until the next guest starts."),
			delay("down_delay", "down", "Seconds that its shutdown may take."),
		}},
	}
}

func containerInitSection() *section {
	const warns = " Proxmox takes it only at creation, so a change draws a warning and replaces nothing."
	servers := binding.Texts("servers", "DNS servers. Unset takes the node's.").SetsKey("nameserver").
		ListedAs(binding.Words.Write, strings.Fields)
	return &section{
		Name: "initialization", Max: 1, Description: "What Proxmox sets up inside the container.",
		Args: []*arg{
			text("hostname", "The container's name and host name.").SetsKey("hostname").KeptIfUnset(),
			keptIfEmpty(text("entrypoint", "The command of its first process. Unset keeps that of an OCI image.").SetsKey("entrypoint")),
		},
		Children: []*section{
			{Name: "dns", Max: 1, Description: "Name resolution.", Args: []*arg{
				emptyIfUnset(text("domain", "The search domain.").SetsKey("searchdomain").WrittenAs(binding.Words)), emptyIfUnset(servers),
				text("server", "Older form of `servers`.").SetsKey("nameserver").WrittenAs(binding.Words),
			}},
			{
				Name: "ip_config", Max: config.Container.Row("net0").Slots, KeyLike: "net0", Locate: locateContainerAddresses,
				Description: "The addresses of the `network_interface` in the same position, or of a clone's NIC of that number.",
				Children:    []*section{containerAddressSection("ipv4", "", ""), containerAddressSection("ipv6", "6", "`auto`, ")},
			},
			{Name: "user_account", Max: 1, Description: "How root signs in.", Args: []*arg{
				emptyIfUnset(binding.Texts("keys", "Public keys."+warns)), emptyIfUnset(text("password", "The password."+warns).Secret()),
			}},
		},
	}
}

// locateContainerAddresses gives no key to addresses that have no NIC, rather than make one without a bridge.
func locateContainerAddresses(d *binding.Device) {
	nics := d.Root.Blocks("network_interface")
	d.IsUndecided = d.Root.IsUnknown("network_interface", "clone")
	if !d.IsUndecided && (d.Index < len(nics) || len(nics) == 0 && isContainerClone(d.Root)) {
		d.Key = "net" + strconv.Itoa(d.Index)
	}
}

func containerAddressSection(name, suffix, words string) *section {
	return &section{Name: name, Max: 1, Description: "The address of this family.", Args: []*arg{
		emptyIfUnset(text("address", words+"`dhcp`, `manual`, or an address with its prefix length.").
			SetsField("ip" + suffix).WrittenAs(binding.Trimmed)),
		emptyIfUnset(text("gateway", "The gateway.").SetsField("gw" + suffix).WrittenAs(binding.Trimmed)),
	}}
}

func containerVolumeArgs() []*arg {
	return append(ctkit.VolumeOptions(), ctkit.ReplicateArg(), ctkit.VolumeOutput("path_in_datastore"),
		emptyIfUnset(setOfWords("mount_options", "Options such as `noatime`.").SetsField("mountoptions")))
}

func containerDiskSection() *section {
	inGiB := binding.Codec{Write: binding.WriteSize, Parse: func(size string) string {
		bytes, _ := pveapi.ParseSize(size) // 0 without a limit
		return strconv.FormatFloat(float64(bytes)/(1<<30), 'f', -1, 64)
	}}
	return &section{
		Name: "disk", Max: 1, Key: "rootfs", IsHardware: true, Locate: func(d *binding.Device) { d.Kind = ctkit.Mounted },
		Description: "The root volume.",
		Args: append(containerVolumeArgs(),
			text("datastore_id", "The storage. A change moves the volume, with a restart. Default: `local`, and for a clone what it has.").
				SetsExtraField(lifecycle.Storage).DefaultFrom(ctkit.UnlessCloned("clone", "local")),
			fraction("size", "The size in GiB. It grows in place and never shrinks. Default: `4`, and for a clone what it has.").
				SetsExtraField(lifecycle.Size).WrittenAs(inGiB).DefaultFrom(ctkit.UnlessCloned("clone", "4"))),
	}
}

func containerMountSection() *section {
	return ctkit.ByPosition("mount_point", "mp",
		"A mount point. The first block is `mp0`. Its volume goes with its path. A block that is removed detaches it.",
		append(containerVolumeArgs(),
			text("path", "The path in the container.").SetsField("mp").Required(),
			text("volume", "A storage for a new volume, the id of one that exists, or a path of the node, which only root@pam may mount.").
				SetsExtraField(lifecycle.Volume).ReadBy(readContainerVolume).Required(),
			text("size", "The size, such as `8G`. A volume grows in place and never shrinks.").
				SetsExtraField(lifecycle.Size).AsSize().KeptIfUnset(),
			flag("backup", "Include the volume in backups.").SetsField("backup").AsSwitch().Default("false"),
			flag("read_only", "Refuse writes.").SetsField("ro").AsSwitch().Default("false"),
			flag("shared", "A path of the node is there on every node.").SetsField("shared").AsSwitch().Default("false"))...)
}

// readContainerVolume names a volume of the container's own by its storage, unless state names it by its id.
func readContainerVolume(b binding.Bound, fields pveapi.Props) string {
	vmid := b.Root.Int("id")
	have, written := ct.ParseMount(lifecycle.Volume.In(fields), vmid), ct.ParseMount(b.Text(), vmid)
	switch namesVolume := strings.ContainsAny(written.Volume, ":/"); {
	case have.Kind != storage.Disk || namesVolume:
		return have.Volume
	case written.Volume == "" && written.Storage == have.Storage:
		return b.Text() // STORAGE:GIB
	}
	return have.Storage
}

func containerNICSection() *section {
	isConnected := binding.Codec{
		Write: binding.Truth(true, "", "1").Write, Parse: func(down string) string { return strconv.FormatBool(down != "1") },
	}
	limit := func(a *arg, field string) *arg {
		return a.SetsField(field).WrittenAs(binding.Codec{Write: binding.Positive.Write, Parse: binding.Omitting("0").Parse}).Default("0")
	}
	return ctkit.ByPosition("network_interface", "net",
		"A network interface. The first block is `net0`. A clone without any keeps its source's.",
		text("name", "Its name in the container, such as `eth0`.").SetsField("name").Required(),
		text("bridge", "The bridge or VNet.").SetsField("bridge").Default("vmbr0"),
		flag("enabled", "`false` unplugs the cable.").SetsField("link_down").WrittenAs(isConnected).Default("true"),
		flag("firewall", "Apply Proxmox's firewall.").SetsField("firewall").AsSwitch().Default("false"),
		flag("host_managed", "The node sets up its addresses. Unset keeps what Proxmox chose, which is `true` for an OCI image.").
			SetsField("host-managed").AsSwitch().KeptIfUnset(),
		text("mac_address", "The MAC address. Unset keeps what the NIC has.").SetsField("hwaddr").WrittenAs(ctkit.MAC).KeptIfUnset(),
		limit(number("vlan_id", "The VLAN; 0 is none."), "tag"),
		limit(number("mtu", "The MTU; 0 takes the bridge's."), "mtu"),
		limit(fraction("rate_limit", "A limit in MB a second; 0 is none."), "rate"),
	)
}

func containerDeviceSection() *section {
	return ctkit.ByPosition("device_passthrough", "dev", "A device of the node. The first block is `dev0`. Only root@pam may change one.",
		text("path", "The device's path.").SetsField("path").Required(),
		number("uid", "Its owner in the container.").SetsField("uid").WrittenAs(binding.Omitting("0")).Default("0"),
		number("gid", "Its group in the container.").SetsField("gid").WrittenAs(binding.Omitting("0")).Default("0"),
		text("mode", "Its access mode.").SetsField("mode").WrittenAs(binding.Omitting("0660")).
			Matching(`0[0-7]{3}`, "write four octal digits, such as 0660").Default("0660"),
		flag("deny_write", "Refuse writes.").SetsField("deny-write").AsSwitch().Default("false"),
	)
}

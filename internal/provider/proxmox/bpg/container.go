package bpg

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"firstboot/internal/diag"
	"firstboot/internal/provider/binding"
	"firstboot/internal/provider/proxmox/connection"
	"firstboot/internal/provider/proxmox/ctkit"
	"firstboot/internal/provider/proxmox/lifecycle"
	"firstboot/internal/provider/tfkit"
	"firstboot/internal/provider/tfresource"
	"firstboot/internal/pve/ct"
	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/storage"
)

// Container is proxmox_virtual_environment_container.
func Container(cluster *connection.Cluster) tfresource.Type {
	account := tfresource.Path{"initialization", 0, "user_account", 0}
	spelling := maps.Clone(cluster.Spelling)
	spelling[diag.AllowRestart] = "reboot_after_update = true"
	return ctkit.Container(cluster, containerSection(), ctkit.Names{
		Type: "proxmox_virtual_environment_container", Spelling: spelling,
		VMID: "vm_id", Node: "node_name", Restart: "reboot_after_update",
		Hostname: tfresource.Path{"initialization", 0, "hostname"}, Unprivileged: tfresource.Path{"unprivileged"},
		OSTemplate: tfresource.Path{"operating_system", 0, "template_file_id"}, Clone: tfresource.Path{"clone", 0, "vm_id"},
		Password: account.To("password"), Keys: account.To("keys"),
	}, containerDialect{})
}

// containerDialect is what the table of the container cannot say.
type containerDialect struct{}

func isContainerClone(root tfresource.Object) bool { return !binding.IsBlank(root["clone"]) }

func (containerDialect) Limit(root tfresource.Object, operation tfkit.Operation) lifecycle.Limit {
	name := "timeout_" + string(operation)
	switch {
	case operation == tfkit.Read:
		name = "timeout_update"
	case operation == tfkit.Create && isContainerClone(root):
		name = "timeout_clone"
	}
	limit := cmp.Or(time.Duration(root.Int(name))*time.Second, connection.DefaultTimeout)
	if operation == tfkit.Delete {
		limit += time.Minute // the shutdown may use up timeout_delete
	}
	return lifecycle.Limit{Duration: limit, SetBy: name}
}

func (containerDialect) Grace(root tfresource.Object) time.Duration {
	return time.Duration(max(1, cmp.Or(root.Int("timeout_delete"), 60)-5)) * time.Second
}

func (containerDialect) Validate(l *binding.Layout) (diags tfresource.Diagnostics) {
	variables, _ := l.Root[containerEnvironment].(tfresource.Object)
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		if !variableName.MatchString(name) || strings.ContainsAny(variables.Text(name), "\x00\r\n") {
			diags.Error(nil, "Invalid "+containerEnvironment,
				strconv.Quote(name)+" must be a name of letters, digits and underscores, and have a value of one line.")
		}
	}
	return diags
}

func (containerDialect) Review(req lifecycle.Request) tfresource.Diagnostics {
	diags := req.WarnOfIdle(req.Prior.Root)
	const noAPI = "Proxmox's API cannot write the lxc.idmap lines of a container, and the provider uses no SSH. "
	switch now, was := req.Root.Blocks("idmap"), req.Prior.Root.Blocks("idmap"); {
	case req.Root.IsUnknown("idmap"), reflect.DeepEqual(now, was):
	case len(now) > 0:
		diags.Error(tfresource.Path{"idmap"}, "An idmap cannot be set", noAPI+
			"Remove the blocks, and write the lines into /etc/pve/lxc/VMID.conf on the node, where they are left alone.")
	default:
		diags.Warn(nil, "The idmap stays", noAPI+"The container keeps those that it has.")
	}
	return diags
}

// How long a new lease is waited for, and how long with a wait_for_ip block.
const containerLeaseWait, containerLongLeaseWait = 10 * time.Second, 2 * time.Minute

func (containerDialect) Finish(req lifecycle.Request, spec *ct.Spec) {
	root := req.Root
	spec.AddressPatience = containerLeaseWait
	if wait := root.Block("wait_for_ip"); wait.Bool("ipv4") || wait.Bool("ipv6") {
		spec.AddressPatience, spec.InsistsOnIPv6 = containerLongLeaseWait, wait.Bool("ipv6")
	}
	variables, _ := root[containerEnvironment].(tfresource.Object)
	if root.IsUnknown(containerEnvironment) || variables.IsUnknown(slices.Collect(maps.Keys(variables))...) {
		spec.Undecided.Keys = append(spec.Undecided.Keys, "env")
	} else if len(variables) > 0 {
		spec.Options["env"] = writeEnvironment(variables)
	}
	if clone := root.Block("clone"); clone != nil && req.IsCreation() {
		spec.Source = guest.Source{VMID: clone.Int("vm_id"), Linked: clone.Text("full") == "false"}
		if !spec.Source.Linked {
			spec.Source.Storage = clone.Text("datastore_id")
		}
	}
}

func writeEnvironment(variables tfresource.Object) string {
	var entries []string
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		entries = append(entries, name+"="+variables.Text(name))
	}
	return strings.Join(entries, "\x00")
}

func readEnvironment(c *ct.Container) tfresource.Object {
	variables := tfresource.Object{}
	for entry := range strings.SplitSeq(c.Option("env"), "\x00") {
		if name, value, isEntry := strings.Cut(entry, "="); isEntry {
			variables[name] = value
		}
	}
	return variables
}

// Defaults are those of the blocks that are left out, where Proxmox's own differ.
func (containerDialect) Defaults(root tfresource.Object) map[string]string {
	if isContainerClone(root) {
		return nil
	}
	return map[string]string{"cores": "1", "swap": "0", "arch": "amd64"}
}

func (containerDialect) ID(ref guest.Ref) string { return strconv.Itoa(ref.VMID) }

// Refresh reads no variables that are not declared, since Proxmox takes those of an OCI image by itself.
func (containerDialect) Refresh(values tfresource.Object, c *ct.Container) {
	variables, _ := values[containerEnvironment].(tfresource.Object)
	switch {
	case len(variables) == 0:
		values[containerEnvironment] = tfresource.Object{}
	case writeEnvironment(variables) != c.Option("env"):
		values[containerEnvironment] = readEnvironment(c)
	}
}

// Adopt turns the values that bpg read back into those that its configuration has.
func (containerDialect) Adopt(values tfresource.Object, c *ct.Container, left binding.Left) {
	for _, mount := range values.Blocks("mount_point") {
		if volume := ct.ParseMount(mount.Text("volume"), c.VMID); volume.Kind == storage.Disk {
			mount["volume"] = volume.Storage
		}
	}
	if values.Block("disk").Text("replicate") == "false" && c.Fields("rootfs")["replicate"] == "" {
		left["rootfs.replicate"] = binding.Unsent
	}
}

func (containerDialect) Addresses(nics []ct.Interface) tfresource.Object {
	ipv4, ipv6 := tfresource.Object{}, tfresource.Object{}
	for _, nic := range nics {
		if nic.IPv4 != "" {
			ipv4[nic.Name] = nic.IPv4
		}
		if nic.IPv6 != "" {
			ipv6[nic.Name] = nic.IPv6
		}
	}
	return tfresource.Object{"ipv4": ipv4, "ipv6": ipv6}
}

func (containerDialect) Outline(values tfresource.Object, c *ct.Container) {
	// blockIf is one empty block if any of the settings is there, and else none.
	blockIf := func(settings ...string) tfresource.List {
		if cmp.Or(settings...) == "" {
			return nil
		}
		return tfresource.List{tfresource.Object{}}
	}
	nics, addresses := ctkit.BlocksByPosition(c, "net"), tfresource.List{}
	for i := range nics {
		nic := c.Fields("net" + strconv.Itoa(i))
		addresses = append(addresses, tfresource.Object{"ipv4": blockIf(nic["ip"], nic["gw"]), "ipv6": blockIf(nic["ip6"], nic["gw6"])})
	}
	maps.Copy(values, tfresource.Object{
		"network_interface": nics, "mount_point": ctkit.BlocksByPosition(c, "mp"), "device_passthrough": ctkit.BlocksByPosition(c, "dev"),
		"cpu": blockIf(c.Option("cores"), c.Option("cpulimit"), c.Option("cpuunits")), "memory": blockIf(c.Option("memory")),
		"console": blockIf(c.Option("console"), c.Option("cmode"), c.Option("tty")), "disk": blockIf(c.Option("rootfs")),
		"features": blockIf(c.Option("features")), "startup": blockIf(c.Option("startup")), "operating_system": blockIf(c.Option("ostype")),
		"initialization": tfresource.List{tfresource.Object{
			"dns": blockIf(c.Option("nameserver"), c.Option("searchdomain")), "ip_config": addresses,
		}},
	})
}

package telmate

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	"firstboot/internal/provider/binding"
	"firstboot/internal/provider/proxmox/connection"
	"firstboot/internal/provider/proxmox/ctkit"
	"firstboot/internal/provider/proxmox/lifecycle"
	"firstboot/internal/provider/tfkit"
	"firstboot/internal/provider/tfresource"
	"firstboot/internal/pve/config"
	"firstboot/internal/pve/ct"
	"firstboot/internal/pve/guest"
)

// LXC is proxmox_lxc.
func LXC(cluster *connection.Cluster) tfresource.Type {
	return ctkit.Container(cluster, lxcSection(), ctkit.Names{
		Type: "proxmox_lxc", Spelling: Spelling,
		VMID: "vmid", Node: "target_node", Restart: "automatic_reboot", CurrentNode: "current_node", Unused: "unused",
		Hostname: tfresource.Path{"hostname"}, OSTemplate: tfresource.Path{"ostemplate"}, Clone: tfresource.Path{"clone"},
		Password: tfresource.Path{"password"}, Keys: tfresource.Path{"ssh_public_keys"},
	}, lxcDialect{})
}

// LXCDisk is proxmox_lxc_disk.
func LXCDisk(cluster *connection.Cluster) tfresource.Type {
	names := ctkit.Names{Type: "proxmox_lxc_disk", Spelling: Spelling, Restart: "automatic_reboot"}
	return ctkit.MountPoint(cluster, lxcDiskSection(), names)
}

// lxcDialect is what the table of proxmox_lxc cannot say.
type lxcDialect struct{}

func (lxcDialect) Limit(root tfresource.Object, operation tfkit.Operation) lifecycle.Limit {
	return lifecycle.LimitIn(root, operation, connection.DefaultTimeout)
}

// Grace leaves half of a short limit for the deletion.
func (d lxcDialect) Grace(root tfresource.Object) time.Duration {
	return min(time.Minute, d.Limit(root, tfkit.Delete).Duration/2)
}

func (lxcDialect) Validate(l *binding.Layout) (diags tfresource.Diagnostics) {
	if root := l.Root; root.Bool("restore") && root.Text("clone") != "" {
		diags.Error(tfresource.Path{"restore"}, "Conflicting arguments", "Set restore or clone, not both.")
	}
	return diags
}

func (lxcDialect) Review(req lifecycle.Request) tfresource.Diagnostics {
	var idle []binding.Bound
	if hagroup := req.ByName[lifecycle.HAGroup.Name()].First(); hagroup.Text() != "" && binding.IsBlank(req.Root["hastate"]) {
		idle = append(idle, hagroup)
	}
	return append(req.WarnOfIdle(req.Prior.Root, idle...), ctkit.WarnOfUnsent(req, "Telmate's")...)
}

func (lxcDialect) Finish(req lifecycle.Request, spec *ct.Spec) {
	root := req.Root
	spec.AddressPatience = time.Duration(root.Int("address_timeout")) * time.Second
	// start = false leaves a container alone, however it came to run. Only the change from true stops it.
	if req.Prior.Root.Bool("start") && root.Text("start") == "false" && root.Text("hastate") == "" {
		spec.Power = guest.Stopped
	}
	archive := spec.Options["ostemplate"]
	if root.Bool("restore") {
		delete(spec.Options, "ostemplate")
	}
	if !req.IsCreation() {
		return
	}
	spec.BandwidthLimit, spec.Unique, spec.IgnoreUnpackErrors = root.Int("bwlimit"), root.Bool("unique"), root.Bool("ignore_unpack_errors")
	switch clone := root.Text("clone"); {
	case root.Bool("restore"):
		spec.Source.Archive, spec.Undecided.Source = archive, root.IsUnknown("ostemplate")
	case clone != "":
		spec.Source = guest.Source{VMID: root.Int("clone"), Linked: !root.Bool("full")}
		if spec.Source.VMID == 0 {
			spec.Source.Name = clone
		}
		if !spec.Source.Linked {
			spec.Source.Storage = root.Text("clone_storage")
		}
	}
}

func (lxcDialect) Defaults(tfresource.Object) map[string]string { return nil }

func (lxcDialect) ID(ref guest.Ref) string { return fmt.Sprintf("%s/lxc/%d", ref.Node, ref.VMID) }

func (lxcDialect) Refresh(tfresource.Object, *ct.Container) {}

func (lxcDialect) Addresses(nics []ct.Interface) tfresource.Object {
	var ipv4, ipv6 string
	for _, nic := range nics {
		ipv4, ipv6 = cmp.Or(ipv4, nic.IPv4), cmp.Or(ipv6, nic.IPv6)
	}
	return tfresource.Object{"default_ipv4_address": ipv4, "default_ipv6_address": ipv6}
}

func (lxcDialect) Outline(values tfresource.Object, c *ct.Container) {
	values["rootfs"], values["network"] = tfresource.List{tfresource.Object{}}, ctkit.BlocksByPosition(c, "net")
	if c.Option("features") != "" {
		values["features"] = tfresource.List{tfresource.Object{}}
	}
	var mounts tfresource.List
	for number, slot := range config.Container.Slots("mp") {
		if c.Option(slot) != "" {
			mounts = append(mounts, tfresource.Object{"slot": strconv.Itoa(number), "key": strconv.Itoa(number)})
		}
	}
	values["mountpoint"] = mounts
}

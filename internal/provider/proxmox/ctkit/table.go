package ctkit

import (
	"strconv"
	"strings"

	"firstboot/internal/provider/binding"
	"firstboot/internal/provider/proxmox/lifecycle"
	"firstboot/internal/provider/tfresource"
	"firstboot/internal/pve/config"
	"firstboot/internal/pve/ct"
	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/pveapi"
)

// The codecs that both dialects' tables need.
var (
	// Power is for a flag that says whether the container runs.
	Power = binding.Codec{
		Write: binding.Truth(false, string(guest.Running), string(guest.Stopped)).Write,
		Parse: func(power string) string { return strconv.FormatBool(power == string(guest.Running)) },
	}
	// MAC reads an address as Proxmox shows it.
	MAC = binding.Codec{Write: strings.ToUpper, Parse: binding.Same}
)

// ByPosition describes blocks of which the first is the key STEM0.
func ByPosition(name, stem, description string, args ...*binding.Arg) *binding.Section {
	return &binding.Section{
		Name: name, Description: description, Args: args, IsHardware: true, KeyLike: stem + "0",
		Max: config.Container.Row(stem + "0").Slots,
		Locate: func(d *binding.Device) {
			d.Key = stem + strconv.Itoa(d.Index)
			if config.IsMountKey(d.Key) {
				d.Kind = Mounted
			}
		},
	}
}

// BlocksByPosition gives an empty block for each of those keys. No block can reach one that follows a gap, so that is left alone.
func BlocksByPosition(c *ct.Container, stem string) (blocks tfresource.List) {
	for c.Option(stem+strconv.Itoa(len(blocks))) != "" {
		blocks = append(blocks, tfresource.Object{})
	}
	return blocks
}

// UnlessCloned is a default that a clone does not take. The name is that of the argument or the block that asks for one.
func UnlessCloned(name, value string) func(*binding.Device) any {
	return func(d *binding.Device) any {
		switch clone := d.Root[name]; {
		case clone == tfresource.Unknown:
			return tfresource.Unknown
		case binding.IsBlank(clone):
			return value
		}
		return binding.FromGuest
	}
}

// FeaturesDescription is that of a block with FeatureArgs.
const FeaturesDescription = "What the container may do. A token can set `nesting`, on an unprivileged container; all else needs root@pam."

// FeatureArgs are the flags of a block whose key is "features".
func FeatureArgs() []*binding.Arg {
	feature := func(name, description string) *binding.Arg {
		return binding.Flag(name, description).SetsField(name).AsSwitch().Default("false")
	}
	return []*binding.Arg{
		feature("nesting", "Allow containers inside it. Recent versions of systemd need this."),
		feature("keyctl", "Allow the system call `keyctl`."),
		feature("fuse", "Allow FUSE mounts."),
		feature("mknod", "Allow it to make device files."),
	}
}

// VolumeOptions are those that the root and a mount point have in both dialects.
func VolumeOptions() []*binding.Arg {
	return []*binding.Arg{
		binding.Flag("acl", "Turn on access control lists. `false` leaves that to the file system.").
			SetsField("acl").WrittenAs(binding.Truth(false, "1", "")).Default("false"),
		binding.Flag("quota", "Turn on quotas, in a privileged container.").SetsField("quota").AsSwitch().Default("false"),
	}
}

// ReplicateArg has Proxmox's default, which is what the peers' volumes get whatever their state says.
func ReplicateArg() *binding.Arg {
	return binding.Flag("replicate", "Include the volume in storage replication.").SetsField("replicate").AsSwitch().Default("true")
}

// VolumeOutput gives the id of a block's volume.
func VolumeOutput(name string) *binding.Arg {
	return binding.Text(name, "The volume's id.").Computed().
		Reports(func(_ binding.Bound, fields pveapi.Props) string { return lifecycle.Volume.In(fields) })
}

// WarnOfUnsent tells, in the first plan after a switch, of the values that go on doing nothing.
func WarnOfUnsent(req lifecycle.Request, whose string) (diags tfresource.Diagnostics) {
	for _, s := range req.Settings {
		if b := s.Holder(nil); !req.Private.Applied && req.Private.Left[s.Name] == binding.Unsent {
			diags.Warn(b.Path(), b.Name+" = "+b.Text()+" does nothing on this container", whose+" provider never sent that value, and "+
				b.Key()+" stays as it is. To make it take effect, apply another value and then this one.")
		}
	}
	return diags
}

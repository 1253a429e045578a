package bpg

import (
	"cmp"
	"errors"
	"math"
	"strconv"
	"strings"

	"firstboot/internal/provider/binding"
	"firstboot/internal/provider/proxmox/lifecycle"
	"firstboot/internal/provider/proxmox/vmkit"
	"firstboot/internal/pve/pveapi"
	"firstboot/internal/pve/storage"
)

// importFrom is an image whose edit, unlike that of vmkit.Image, leaves the disk as it is.
const importFrom binding.Extra = "import"

const defaultDiskSize = 8 << 30

func driveSections() []*section {
	return []*section{
		vmDiskSection(), cdromSection(),
		firmwareSection("efi_disk", "efidisk0", "The disk for the variables of OVMF.", formatArg(),
			text("type", "`2m` or `4m`. A change replaces the VM.").SetsField("efitype").AbsentIsDefault().
				Matching(`(?i)[24]m`, "write 2m or 4m").ClaimedBy(lowerCase).Default("2m"),
			option("pre_enrolled_keys", "pre-enrolled-keys", "Enroll the keys for Secure Boot. A change makes a new EFI disk.", false)),
		firmwareSection("tpm_state", "tpmstate0", "The state of a TPM.",
			text("version", "`v2.0` or `v1.2`. A change replaces the VM.").SetsField("version").AbsentIsDefault().
				OneOf("v2.0", "v1.2").Default("v2.0")),
	}
}

func lowerCase(b binding.Bound, value string) pveapi.Props {
	return pveapi.Props{b.Field: strings.ToLower(value)}
}

func firmwareSection(name, key, description string, args ...*arg) *section {
	return &section{
		Name: name, Description: description, Max: 1, IsHardware: true, Key: key, Args: append([]*arg{datastoreArg()}, args...),
		Locate: func(d *binding.Device) { d.Kind = vmkit.Disk },
	}
}

func datastoreArg() *arg {
	return text("datastore_id", "The storage. A change moves the disk.").SetsExtraField(lifecycle.Storage).
		ClaimsNothingIf(binding.IsEmpty).Default(defaultDatastore)
}

func formatArg() *arg {
	return text("file_format", "`raw`, `qcow2` or `vmdk`. A change converts the disk. Unset keeps what it has.").
		SetsExtraField(vmkit.Format).OneOf("raw", "qcow2", "vmdk").KeptIfUnset().ClaimsNothingIf(binding.IsEmpty)
}

func checkSlot(slot string) error {
	if slot != "" && !vmkit.IsSlot(slot) {
		return errors.New("write one of " + vmkit.SlotRanges())
	}
	return nil
}

func vmDiskSection() *section {
	args := []*arg{
		text("interface", "The slot, such as `scsi0`.").Required().
			Check(func(slot string) error { return checkSlot(cmp.Or(slot, "none")) }),
		datastoreArg(), formatArg(),
		number("size", "The size in GiB. A disk grows in place and never shrinks. Unset keeps a disk's, and is at least 8 for a new one.").
			SetsExtraField(lifecycle.Size).WrittenAs(binding.Codec{Write: binding.WriteSize, Parse: wholeGibibytes}).
			Between(0, math.MaxInt32).KeptIfUnset(),
		text("path_in_datastore", "The volume's name. Set it to attach an existing volume, or with `datastore_id = \"\"` a host device.").
			SetsExtraField(lifecycle.Volume).KeptIfUnset().ClaimedBy(claimVolume).ReadBy(readPath),
		orElse(text("file_id", "An image that fills a new disk, by its id. Changing it to another replaces the VM."), "").
			SetsExtraField(vmkit.Image).ReadBy(vmkit.AsInState),
		orElse(text("import_from", "An image that fills a new disk, by its id. A change leaves the disk as it is."), "").
			SetsExtraField(importFrom).ReadBy(vmkit.AsInState),
		text("aio", "`io_uring`, `native` or `threads`.").SetsField("aio").OneOf("io_uring", "native", "threads").Default("io_uring"),
		text("cache", "The cache mode.").SetsField("cache").AbsentIsDefault().
			OneOf("none", "directsync", "writethrough", "writeback", "unsafe").Default("none"),
		text("discard", "`on` passes trims to the storage.").SetsField("discard").AbsentIsDefault().OneOf("on", "ignore").Default("ignore"),
		orElse(text("serial", "The serial number that the guest sees."), "").SetsField("serial"),
		option("backup", "backup", "Include the disk in backups.", true),
		option("replicate", "replicate", "Include the disk in replication.", true),
		option("iothread", "iothread", "Give a SCSI or virtio disk a thread of its own.", false).ClaimsNothingIf(busLacks),
		option("ssd", "ssd", "Show the disk as an SSD, on any bus but virtio.", false).ClaimsNothingIf(busLacks),
		amount(number, "queues", "queues", "The queues of a SCSI disk.").ClaimsNothingIf(busLacks),
	}
	return &section{
		Name: "disk", IsHardware: true, KeyLike: "scsi0", Locate: locateDisk, Args: args, Children: []*section{speedSection()},
		Description: "One disk; on a clone, the template's in that slot. A disk whose block is removed is detached, never deleted.",
	}
}

func speedSection() *section {
	s := &section{Name: "speed", Max: 1, Description: "Limits; 0 is none.", Locate: func(d *binding.Device) { d.Kind = d.Parent.Kind }}
	for _, way := range [][2]string{{"read", "rd"}, {"write", "wr"}} {
		name, field := way[0], way[1]
		s.Args = append(s.Args,
			amount(number, name, "mbps_"+field, "MB a second."),
			amount(number, name+"_burstable", "mbps_"+field+"_max", "MB a second, in a burst."),
			amount(number, "iops_"+name, "iops_"+field, "Operations a second."),
			amount(number, "iops_"+name+"_burstable", "iops_"+field+"_max", "Operations a second, in a burst."))
	}
	return s
}

func busLacks(b binding.Bound, _ string) bool {
	bus := vmkit.BusOf(b.Key())
	return !vmkit.BusHas(bus, b.Field) || b.Field == "queues" && bus != "scsi"
}

func wholeGibibytes(size string) string {
	bytes, _ := binding.ParseSize(size) // Proxmox wrote it
	return strconv.FormatInt(bytes>>30, 10)
}

// locateDisk takes a volume that is not named after the VM for another's, which is never moved, resized or deleted.
func locateDisk(d *binding.Device) {
	d.Key, d.Kind, d.IsUndecided = d.Values.Text("interface"), vmkit.Disk, d.Given.IsUnknown("interface", "path_in_datastore")
	if volume := volumeOf(d); volume != "" && storage.ParseDrive(volume, d.Root.Int("vm_id")).Kind != storage.Disk {
		d.Kind = vmkit.Passthrough
	}
}

// volumeOf is "" for a block that names none.
func volumeOf(d *binding.Device) string {
	path, datastore := d.Values.Text("path_in_datastore"), d.Values.Text("datastore_id")
	if path == "" || strings.HasPrefix(path, "/") || d.Values["datastore_id"] == "" {
		return path
	}
	return cmp.Or(datastore, defaultDatastore) + ":" + path
}

func claimVolume(b binding.Bound, path string) pveapi.Props {
	if b.Kind != vmkit.Passthrough {
		return nil
	}
	return pveapi.Props{b.Field: strings.TrimSuffix(volumeOf(b.Device), b.Text()) + path}
}

func readPath(_ binding.Bound, fields pveapi.Props) string {
	volume := lifecycle.Volume.In(fields)
	return strings.TrimPrefix(volume, storage.Of(volume)+":")
}

func cdromSection() *section {
	const defaultSlot = "ide3"
	medium := binding.Codec{Write: func(id string) string { return cmp.Or(id, vmkit.HostDrive) }, Parse: binding.Same}
	return &section{
		Name: "cdrom", Max: 1, IsHardware: true, KeyLike: defaultSlot, Description: "A CD drive.",
		Locate: func(d *binding.Device) {
			d.Key, d.Kind, d.IsUndecided = cmp.Or(d.Values.Text("interface"), defaultSlot), vmkit.CDROM, d.Values.IsUnknown("interface")
		},
		Args: []*arg{
			text("interface", "The slot.").Check(checkSlot).Default(defaultSlot),
			orElse(text("file_id", "An ISO, such as `local:iso/debian.iso`, or `none`. Unset or `cdrom` is the node's own drive."), "").
				SetsExtraField(lifecycle.Volume).WrittenAs(medium),
			flag("enabled", "For an empty drive, write `file_id = \"none\"`.").DoesNothing().Default("false"),
		},
	}
}

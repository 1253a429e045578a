package storage

import (
	"cmp"
	"maps"
	"regexp"
	"strconv"

	"firstboot/internal/pve/config"
	"firstboot/internal/pve/pveapi"
)

// DriveKind says what is in a slot.
type DriveKind string

// The kinds of drive.
const (
	Disk        DriveKind = "disk"        // a volume that the guest owns
	CDROM       DriveKind = "cdrom"       // Volume is an ISO, a seed disk's id, "none", or "cdrom" for the host's
	Native      DriveKind = "cloudinit"   // Proxmox's own cloud-init drive
	Passthrough DriveKind = "passthrough" // Volume is an existing volume or a host device
	Ignored     DriveKind = "ignored"     // whatever is there stays
)

// Drive is the content of one slot.
type Drive struct {
	Kind    DriveKind `json:"kind"`
	Storage string    `json:"storage,omitempty"` // "" keeps an existing disk where it is
	Size    int64     `json:"size,omitempty"`    // bytes; 0 keeps an existing disk's
	Format  string    `json:"format,omitempty"`  // "" keeps an existing disk's
	Volume  string    `json:"volume,omitempty"`
	// Image fills a new disk: a URL, the id of a volume, or LocalImage and a path.
	Image string `json:"image,omitempty"`
	// ImageChecksum is "algorithm:hex".
	ImageChecksum string `json:"image_checksum,omitempty"`
	// Fields are the drive's other options (cache, discard, efitype...), claimed as in Spec.Options.
	Fields pveapi.Props `json:"fields,omitempty"`
}

var (
	nativeVolume = regexp.MustCompile(`[:/](vm-\d+-)?cloudinit(\.\w+)?$`)
	newVolume    = regexp.MustCompile(`^([^:/]+):(\d+(?:\.\d+)?)$`)
	// ownedVolume has the owner's id in one of its groups: LINSTOR puts it last.
	ownedVolume = regexp.MustCompile(`[:/](?:vm|base|subvol|basevol)-(\d+)-[^/]+$|:pm-[0-9a-f]{8}_(\d+)$`)
)

// ParseDrive reads a drive in Proxmox's syntax, such as "local-lvm:32,ssd=1" or
// "rbd:cloudinit". A volume counts as a Disk when it belongs to the VM vmid.
func ParseDrive(text string, vmid int) Drive {
	fields := config.DriveFormat.Parse(text)
	drive := Drive{Kind: Passthrough, Volume: fields["file"], Format: fields["format"], Image: fields["import-from"]}
	drive.Size, _ = pveapi.ParseSize(fields["size"]) // absent on CD-ROMs and new disks
	drive.Storage = Of(drive.Volume)

	owner, allocation := ownedVolume.FindStringSubmatch(drive.Volume), newVolume.FindStringSubmatch(drive.Volume)
	switch {
	case nativeVolume.MatchString(drive.Volume):
		drive.Kind = Native
	case fields["media"] == "cdrom", drive.Volume == "none", drive.Volume == "cdrom":
		drive.Kind = CDROM
	case allocation != nil:
		gibibytes, _ := strconv.ParseFloat(allocation[2], 64) // the pattern admits numbers alone
		drive.Kind, drive.Volume, drive.Size = Disk, "", int64(gibibytes*(1<<30))
	case owner != nil && owner[1]+owner[2] == strconv.Itoa(vmid):
		drive.Kind, drive.Format = Disk, cmp.Or(FormatOf(drive.Volume), "raw")
	}
	for _, field := range []string{"file", "format", "import-from", "media", "size"} {
		delete(fields, field)
	}
	drive.Fields = fields
	return drive
}

// IsNative reports Proxmox's own cloud-init drive.
func (d Drive) IsNative() bool { return d.Kind == Native }

// IsSeedDisk reports a CD-ROM that holds a seed disk.
func (d Drive) IsSeedDisk() bool {
	_, ok := d.SeedID()
	return ok
}

// IsSeed reports a seed of any kind.
func (d Drive) IsSeed() bool { return d.IsNative() || d.IsSeedDisk() || d.IsOwnSeed() }

// IsCDROM reports a CD-ROM drive, other than Proxmox's own cloud-init drive.
func (d Drive) IsCDROM() bool { return d.Kind == CDROM }

// HoldsData reports a disk of the guest's own, other than a seed.
func (d Drive) HoldsData() bool { return d.Kind == Disk && !d.IsOwnSeed() }

// Bootable reports a drive that may hold a system.
func (d Drive) Bootable() bool {
	return d.Kind != "" && !d.IsSeed() && d.Volume != "none"
}

// SourceFile is the stored file that the drive attaches or imports, if any.
func (d Drive) SourceFile() string {
	if id, ok := d.SeedID(); ok {
		return id.File
	}
	if d.Kind == CDROM {
		return d.Volume
	}
	return d.Image
}

// Holds reports whether the attached drive is the one that is wanted, whatever
// its options, size and place.
func (d Drive) Holds(want Drive) bool {
	if want.Kind == Passthrough {
		return d.Volume == want.Volume && d.Kind != CDROM
	}
	return d.Kind == want.Kind
}

// NeedsMove reports a drive on another storage or in another format than is wanted.
func (d Drive) NeedsMove(want Drive) bool {
	otherFormat := want.Kind == Disk && want.Format != "" && FormatOf(d.Volume) != "" && want.Format != d.Format
	return otherFormat || (want.Storage != "" && want.Storage != d.Storage)
}

// CompareSize is negative when the disk must grow, and positive when it is too large.
func (d Drive) CompareSize(slot string, want Drive) int {
	if excess := d.Size - want.Size; want.Size == 0 || config.IsFirmwareState(slot) || (excess >= 0 && excess < AllocationUnit) {
		return 0
	}
	return cmp.Compare(d.Size, want.Size)
}

// Claim gives the fields that the drive's property string must have.
func (d Drive) Claim() pveapi.Props {
	claim := config.DriveFormat.Parse(d.Fields.String())
	if d.Kind == CDROM {
		// A seed disk's id carries a serial number after the volume.
		maps.Copy(claim, config.DriveFormat.Parse(cmp.Or(d.Volume, "none")))
		claim["media"] = "cdrom"
	}
	return claim
}

// ApplyDriveClaim is config.Table.Apply for a drive that stays in its slot. It also names the fields that change.
func ApplyDriveClaim(have string, want Drive, whole bool) (value string, changed []string) {
	present, claim := config.DriveFormat.Parse(have), want.Claim()
	if file, named := claim["file"]; named && file != present["file"] {
		claim["size"] = ""
		if claim["serial"] == "" && Stamp(present["serial"]).isValid() {
			claim["serial"] = ""
		}
	}
	merged := config.DriveFormat.Merge(present, claim, whole)
	return config.DriveFormat.Text(merged), config.DriveFormat.Changed(present, merged)
}

// FindSlot returns the first slot whose drive passes the test, or "".
func FindSlot(drives map[string]Drive, test func(Drive) bool) string {
	for _, slot := range config.SortedKeys(drives) {
		if test(drives[slot]) {
			return slot
		}
	}
	return ""
}

// FindSlots returns, in order, the slots whose drives pass the test.
func FindSlots(drives map[string]Drive, test func(Drive) bool) []string {
	return config.KeysWhere(drives, func(slot string) bool { return test(drives[slot]) })
}

// WithVolume is the test for the drive that has a volume.
func WithVolume(volume string) func(Drive) bool {
	return func(d Drive) bool { return d.Volume == volume }
}

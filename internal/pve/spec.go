// Package pve is the Proxmox VE engine. A front door describes a VM as a Spec;
// the engine observes the cluster, plans the steps that close the gap, applies
// them, and judges the guest's first boot.
package pve

import (
	"slices"
	"time"

	"firstboot/internal/cloudinit/verdict"
	"firstboot/internal/pve/pveapi"
)

// Spec is what one VM should be. Whatever it does not claim is left as it is.
type Spec struct {
	// VMID is the id of a new VM; 0 takes any free one.
	VMID int
	// Nodes are the nodes that the VM may be on. It is moved only when it is on none of them.
	Nodes  []string
	Source Source
	// Pool is the VM's pool: "" for none, nil for no claim.
	Pool *string

	// Options are configuration keys other than drives, in Proxmox's own syntax,
	// with sshkeys as plain text. An empty value removes the key. In a property
	// string, "field=" removes that field, and fields that are not named are kept.
	Options map[string]string
	// WholeValues removes the fields that a property string or a drive does not
	// name. What identifies a device (MAC, UUID, volume) is still kept.
	WholeValues bool
	// PasswordVersion, when set, stands in for cipassword in every comparison,
	// so that nothing derived from the password is recorded.
	PasswordVersion string

	// Drives are keyed by slot: scsi0, ide2, efidisk0, tpmstate0...
	Drives map[string]Drive
	// NativeDrive asks for Proxmox's cloud-init drive without fixing its slot.
	NativeDrive *NativeDrive
	// Exclusive makes the Spec the whole truth: hardware that it does not declare
	// leaves a new clone, and what it once declared and no longer does is removed.
	// Disks, firmware state and whatever the guest needs to boot are spared.
	Exclusive bool

	Power Power
	// NoRestart forbids restarting a running guest; changes then stay pending.
	NoRestart bool
	Shutdown  Shutdown
	// NoLiveDiskCopy refuses to migrate a running VM whose disks are local.
	NoLiveDiskCopy bool
	// SkipLock writes to a locked VM instead of waiting. Proxmox allows that to root@pam alone.
	SkipLock bool
	// Template converts the VM to a template, which cannot be undone.
	Template bool
	// HA is the VM's high availability; nil makes no claim.
	HA *HA

	CloudInit *CloudInit
	FirstBoot FirstBoot
	Addresses AddressWait

	// Undecided lists what is not known yet, in a preview: keys of Options and
	// Drives, and the Undecided constants. Each counts as declared and as changing.
	Undecided []string
	// Stateless is for a front door that keeps no Record. The seed is then noted
	// in the VM's description, and a creation that fails stays in the journal.
	Stateless bool
}

// Parts of a Spec, other than keys, that can be undecided.
const (
	UndecidedNodes     = "@nodes"
	UndecidedSource    = "@source"
	UndecidedPower     = "@power"
	UndecidedCloudInit = "@cloud_init"
	// UndecidedHardware means that not even the slots of drives and devices are known.
	UndecidedHardware = "@hardware"
)

// Source is what a new VM is made from. The zero Source makes an empty VM.
type Source struct {
	Name string // of the VM or template to clone
	VMID int    // instead of Name
	// Linked shares the template's disks rather than copying them.
	Linked bool
	// Storage and Format place the copied disks that Spec.Drives does not.
	Storage, Format string
	Snapshot        string
	// Archive is a backup to restore, instead of a VM to clone.
	Archive string
	// TakeOver reconfigures a VM that already has Spec.VMID, instead of refusing.
	TakeOver bool
}

func (s Source) clones() bool { return s.Name != "" || s.VMID != 0 }

// DriveKind says what is in a slot.
type DriveKind string

// The kinds of drive.
const (
	Disk        DriveKind = "disk"        // a volume that the VM owns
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
	// Image fills a new disk: a URL, or the id of a volume to import.
	Image string `json:"image,omitempty"`
	// ImageChecksum is "algorithm:hex".
	ImageChecksum string `json:"image_checksum,omitempty"`
	// Fields are the drive's other options (cache, discard, efitype...), claimed as in Spec.Options.
	Fields pveapi.Props `json:"fields,omitempty"`
}

// NativeDrive is Proxmox's cloud-init drive. It takes Slot on a VM that is new
// or has no such drive, and otherwise stays in the slot that it has.
type NativeDrive struct{ Storage, Slot string }

// Power is a VM's power state. The zero Power makes no claim.
type Power string

// The power states.
const (
	Running Power = "running"
	Stopped Power = "stopped"
)

// Shutdown says how a running guest is taken down.
type Shutdown struct {
	// Timeout is how long the guest may take; 0 means the VM's own setting, or two minutes.
	Timeout time.Duration
	// NeverForce fails after the timeout, rather than cutting the power.
	NeverForce bool
}

// HA is a VM's entry in the HA manager. An empty State means no entry.
type HA struct {
	State string
	// Group is an HA group, or the node affinity rule that took its place.
	Group string
}

// FirstBoot says how the guest's first boot is judged. Its Patience also bounds the wait for addresses.
type FirstBoot struct {
	verdict.Policy
	When Occasion
	// AnyBoot judges a guest that this run boots, even if firstboot had no part in its cloud-init data.
	AnyBoot bool
	// NoSerialPort adds none to a VM that lacks it, although a verdict could use it.
	NoSerialPort bool
	// Confidential says that the documents are write-only, or are not to be logged.
	Confidential bool
}

// Occasion says when a run turns to a verdict that is pending or rejected.
type Occasion int

// The occasions.
const (
	Always    Occasion = iota
	AfterBoot          // if it has made or booted the VM
	Never
)

// AddressWait says which of a running guest's addresses are wanted.
type AddressWait struct{ IPv4, IPv6 bool }

func (s Spec) undecided(part string) bool { return slices.Contains(s.Undecided, part) }

// declares reports whether the Spec says anything about a key or a slot.
func (s Spec) declares(key string) bool {
	_, option := s.Options[key]
	_, drive := s.Drives[key]
	return option || drive || s.undecided(key)
}

// nativeDriveKey stands for Spec.NativeDrive among the declared keys.
const nativeDriveKey = "@cloudinit"

// declared lists what the Spec puts on the VM.
func (s Spec) declared() []string {
	keys := slices.DeleteFunc(sortedKeys(s.Options), func(key string) bool {
		// Protection that is declared off leaves nothing to take off later.
		return s.Options[key] == "" || key == "protection" && cleanBool(s.Options[key]) == "0"
	})
	for _, slot := range sortedKeys(s.Drives) {
		if s.Drives[slot].Kind != Ignored {
			keys = append(keys, slot)
		}
	}
	if s.NativeDrive != nil {
		keys = append(keys, nativeDriveKey)
	}
	return keys
}

// wantedPower is the claim on the power state, with what templates and HA imply.
func (s Spec) wantedPower() Power {
	switch {
	case s.Template:
		return Stopped
	case s.Power != "" || s.HA == nil:
		return s.Power
	}
	return s.HA.power()
}

// power is the state that the HA manager enforces, if any.
func (ha HA) power() Power {
	switch ha.State {
	case "started", "enabled":
		return Running
	case "stopped", "disabled":
		return Stopped
	}
	return ""
}

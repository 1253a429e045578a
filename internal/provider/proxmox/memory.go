package proxmox

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"firstboot/internal/cloudinit/verdict"
	"firstboot/internal/provider/tfresource"
	"firstboot/internal/pve"
)

const memoryVersion = 1

// memory is a VM's private state. Telmate's, and that of an import, read as the zero memory.
type memory struct {
	Version int             `json:"firstboot"`
	Record  json.RawMessage `json:"record,omitempty"`
	// Applied says that state follows from a configuration that this provider applied.
	Applied bool `json:"applied,omitempty"`
	// Left names the settings that have a value in state, but that the configuration does not claim.
	Left map[string]reason `json:"left,omitempty"`
	// NeedsRepair asks for an update that no attribute shows the need for.
	NeedsRepair bool `json:"needs_repair,omitempty"`
	// AwaitsVerdict asks for one too: the guest has booted, and no run has judged that.
	AwaitsVerdict bool `json:"awaits_verdict,omitempty"`

	// Placement is placementOf the last Spec that was applied, or tried.
	Placement        string `json:"placement,omitempty"`
	isPlacedAsBefore bool
	// Replaces is the id in the prior state, for the plan of a creation that follows.
	Replaces string `json:"replaces,omitempty"`
	// Successor is in the plan of a creation, which Terraform also gives to the deletion of a VM that it replaces.
	Successor *successor `json:"successor,omitempty"`
}

type successor struct {
	// Tainted says that the creation was planned with no prior state.
	Tainted bool `json:"tainted,omitempty"`
	// VMID is the id that the creation needs to be free, if any.
	VMID int `json:"vmid,omitempty"`
	// Obstacle says why the creation cannot succeed.
	Obstacle string `json:"obstacle,omitempty"`
}

// reason says why a setting is left as the VM has it.
type reason string

const (
	// unspecified is a setting without a default, such as bios.
	unspecified reason = "unspecified"
	// inherited is a setting that the VM had before it was managed here. No default applies until the configuration sets it.
	inherited reason = "inherited"
	// unsent is a 0 in the configuration that never reached a VM of Telmate 2.x. State keeps the 0, and the VM what it has.
	unsent reason = "unsent"
)

func (m memory) leaves(setting string) bool { return m.Left[setting] != "" }

// memoryCopy is the attribute that holds the memory as of the last apply. When
// a provider dies during an apply, the CLI keeps the attributes and drops the private state.
const memoryCopy = "recovery_data"

func recall(private []byte, vm tfresource.Object) (m memory, err error) {
	if len(private) == 0 {
		private = []byte(vm.Text(memoryCopy))
	}
	if len(private) > 0 {
		err = json.Unmarshal(private, &m)
	}
	if m.Version > memoryVersion {
		err = fmt.Errorf("a newer release wrote its private state (version %d): upgrade the provider", m.Version)
	}
	return m, err
}

func (m memory) bytes() []byte {
	if m.Version = memoryVersion; m.Applied {
		m.Successor = nil
	}
	encoded, err := json.Marshal(m)
	if err != nil {
		panic(err) // Record came from json.Unmarshal or pve.Record.Bytes
	}
	return encoded
}

// markerPrefix marks, in the attribute uuid, what identifies a clone until it has a UUID.
const markerPrefix = "marker:"

func identityOf(record pve.Record) string {
	if record.UUID == "" && record.Marker != "" {
		return markerPrefix + record.Marker
	}
	return record.UUID
}

// ref identifies the VM in state. The attributes back up the record, which
// Terraform withholds when it replaces a tainted VM.
func (m memory) ref(vm tfresource.Object) (pve.Ref, error) {
	ref, err := parseID(vm.Text("id"))
	if err != nil {
		return ref, err
	}
	if len(m.Record) == 0 {
		if m, err = recall(nil, vm); err != nil {
			return ref, err
		}
	}
	ref.Record, err = pve.ParseRecord(m.Record)
	if ref.Record.Disks == nil && ref.Record.Managed {
		upgradeRecord(&ref.Record, vm)
	}
	// A record of version 1 left the verdict to the attributes, and knew only whether another was due.
	if record, status := &ref.Record.Verdict, verdict.Status(vm.Text("first_boot_status")); record.Seed == "" && (record.Status == "" || status == verdict.Failed) {
		record.Status, record.Detail = status, vm.Text("first_boot_detail")
	}
	switch marker, isMarker := strings.CutPrefix(vm.Text("uuid"), markerPrefix); {
	case identityOf(ref.Record) != "":
	case isMarker:
		ref.Record.Marker = marker
	default:
		ref.Record.UUID = vm.Text("uuid")
	}
	return ref, err
}

// upgradeRecord adds from state what a record of version 1 left unsaid.
func upgradeRecord(record *pve.Record, vm tfresource.Object) {
	record.TakenOver = vm.Bool("force_create")
	if !vm.Bool("protection") {
		record.Declared = slices.DeleteFunc(record.Declared, func(key string) bool { return key == "protection" })
	}
}

// declared reports whether the last applied configuration gave a key.
func (m memory) declared(key string) bool {
	record, _ := pve.ParseRecord(m.Record) // ref reports the error
	return slices.Contains(record.Declared, key)
}

func formatID(ref pve.Ref) string { return fmt.Sprintf("%s/qemu/%d", ref.Node, ref.VMID) }

// parseID reads NODE/qemu/VMID, or a bare VMID.
func parseID(id string) (pve.Ref, error) {
	node, number, hasNode := strings.Cut(strings.TrimSpace(id), "/qemu/")
	if !hasNode {
		node, number = "", node
	}
	vmid, err := strconv.Atoi(number)
	if err != nil || vmid <= 0 {
		return pve.Ref{}, fmt.Errorf("%q is not the id of a VM: write NODE/qemu/VMID, such as pve1/qemu/100, or just VMID", id)
	}
	return pve.Ref{VMID: vmid, Node: node}, nil
}

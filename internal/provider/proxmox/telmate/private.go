package telmate

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"firstboot/internal/cloudinit/verdict"
	"firstboot/internal/provider/binding"
	"firstboot/internal/provider/tfresource"
	"firstboot/internal/pve"
)

const privateVersion = 1

// privateState is a VM's. Telmate's, and that of an import, read as the zero value.
type privateState struct {
	Version int             `json:"firstboot"`
	Record  json.RawMessage `json:"record,omitempty"`
	// Applied says that state follows from a configuration that this provider applied.
	Applied bool `json:"applied,omitempty"`
	// Left names the settings that have a value in state, but that the configuration does not claim.
	Left binding.Left `json:"left,omitempty"`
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

// privateCopy is the attribute that holds the private state as of the last apply. When
// a provider dies during an apply, the CLI keeps the attributes and drops the private state.
const privateCopy = "recovery_data"

func parsePrivate(stored []byte, vm tfresource.Object) (p privateState, err error) {
	if len(stored) == 0 {
		stored = []byte(vm.Text(privateCopy))
	}
	if len(stored) > 0 {
		err = json.Unmarshal(stored, &p)
	}
	if p.Version > privateVersion {
		err = fmt.Errorf("a newer release wrote its private state (version %d): upgrade the provider", p.Version)
	}
	return p, err
}

func (p privateState) bytes() []byte {
	p.Version = privateVersion
	if p.Applied {
		p.Successor = nil
	}
	encoded, err := json.Marshal(p)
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
func (p privateState) ref(vm tfresource.Object) (pve.Ref, error) {
	ref, err := parseID(vm.Text("id"))
	if err != nil {
		return ref, err
	}
	if len(p.Record) == 0 {
		p, err = parsePrivate(nil, vm)
		if err != nil {
			return ref, err
		}
	}
	ref.Record, err = pve.ParseRecord(p.Record)
	if ref.Record.Disks == nil && ref.Record.Managed {
		upgradeRecord(&ref.Record, vm)
	}
	// A record of version 1 left the verdict to the attributes, and knew only whether another was due.
	record, status := &ref.Record.Verdict, verdict.Status(vm.Text("first_boot_status"))
	if record.Seed == "" && (record.Status == "" || status == verdict.Failed) {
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

// clusterOf falls back on the copy of the private state, since the replacement of a tainted VM has an empty one.
func clusterOf(ref pve.Ref, vm tfresource.Object) string {
	if ref.Record.Cluster != "" {
		return ref.Record.Cluster
	}
	copied, _ := parsePrivate(nil, vm)
	record, _ := pve.ParseRecord(copied.Record) // a damaged copy vouches for nothing
	return record.Cluster
}

// upgradeRecord adds from state what a record of version 1 left unsaid.
func upgradeRecord(record *pve.Record, vm tfresource.Object) {
	record.TakenOver = vm.Bool("force_create")
	if !vm.Bool("protection") {
		record.Declared = slices.DeleteFunc(record.Declared, func(key string) bool { return key == "protection" })
	}
}

func (p privateState) history() binding.History {
	return binding.History{Applied: p.Applied, Left: p.Left, Declared: func(key string) bool {
		record, _ := pve.ParseRecord(p.Record) // ref reports the error
		return slices.Contains(record.Declared, key)
	}}
}

// parseState reads the private state, and the VM that it points at.
func parseState(stored []byte, vm tfresource.Object) (privateState, pve.Ref, error) {
	p, err := parsePrivate(stored, vm)
	if err != nil || vm == nil {
		return p, pve.Ref{}, err
	}
	ref, err := p.ref(vm)
	return p, ref, err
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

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
	"firstboot/internal/pve/guest"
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

func parsePrivate(stored []byte, root tfresource.Object) (p privateState, err error) {
	if len(stored) == 0 {
		stored = []byte(root.Text(privateCopy))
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
		panic(err) // Record came from json.Unmarshal or guest.Record.Bytes
	}
	return encoded
}

// markerPrefix marks, in the attribute uuid, what identifies a clone until it has a UUID.
const markerPrefix = "marker:"

func identityOf(record guest.Record) string {
	if record.UUID == "" && record.Marker != "" {
		return markerPrefix + record.Marker
	}
	return record.UUID
}

// ref identifies the VM in state. The attributes back up the record, which
// Terraform withholds when it replaces a tainted VM.
func (p privateState) ref(root tfresource.Object) (guest.Ref, error) {
	ref, err := parseID(root.Text("id"))
	if err != nil {
		return ref, err
	}
	if len(p.Record) == 0 {
		p, err = parsePrivate(nil, root)
		if err != nil {
			return ref, err
		}
	}
	ref.Record, err = guest.ParseRecord(p.Record)
	if ref.Record.Disks == nil && ref.Record.Managed {
		upgradeRecord(&ref.Record, root)
	}
	// A record of version 1 left the verdict to the attributes, and knew only whether another was due.
	record, status := &ref.Record.Verdict, verdict.Status(root.Text("first_boot_status"))
	if record.Seed == "" && (record.Status == "" || status == verdict.Failed) {
		record.Status, record.Detail = status, root.Text("first_boot_detail")
	}
	switch marker, isMarker := strings.CutPrefix(root.Text("uuid"), markerPrefix); {
	case identityOf(ref.Record) != "":
	case isMarker:
		ref.Record.Marker = marker
	default:
		ref.Record.UUID = root.Text("uuid")
	}
	return ref, err
}

// clusterOf falls back on the copy of the private state, since the replacement of a tainted VM has an empty one.
func clusterOf(ref guest.Ref, root tfresource.Object) string {
	if ref.Record.Cluster != "" {
		return ref.Record.Cluster
	}
	copied, _ := parsePrivate(nil, root)
	record, _ := guest.ParseRecord(copied.Record) // a damaged copy vouches for nothing
	return record.Cluster
}

// upgradeRecord adds from state what a record of version 1 left unsaid.
func upgradeRecord(record *guest.Record, root tfresource.Object) {
	record.TakenOver = root.Bool("force_create")
	if !root.Bool("protection") {
		record.Declared = slices.DeleteFunc(record.Declared, func(key string) bool { return key == "protection" })
	}
}

func (p privateState) history() binding.History {
	return binding.History{Applied: p.Applied, Left: p.Left, Declared: func(key string) bool {
		record, _ := guest.ParseRecord(p.Record) // ref reports the error
		return slices.Contains(record.Declared, key)
	}}
}

// parseState reads the private state, and the VM that it points at.
func parseState(stored []byte, root tfresource.Object) (privateState, guest.Ref, error) {
	p, err := parsePrivate(stored, root)
	if err != nil || root == nil {
		return p, guest.Ref{}, err
	}
	ref, err := p.ref(root)
	return p, ref, err
}

func formatID(ref guest.Ref) string { return fmt.Sprintf("%s/qemu/%d", ref.Node, ref.VMID) }

// parseID reads NODE/qemu/VMID, or a bare VMID.
func parseID(id string) (guest.Ref, error) {
	node, number, hasNode := strings.Cut(strings.TrimSpace(id), "/qemu/")
	if !hasNode {
		node, number = "", node
	}
	vmid, err := strconv.Atoi(number)
	if err != nil || vmid <= 0 {
		return guest.Ref{}, fmt.Errorf("%q is not the id of a VM: write NODE/qemu/VMID, such as pve1/qemu/100, or just VMID", id)
	}
	return guest.Ref{VMID: vmid, Node: node}, nil
}

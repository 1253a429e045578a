package telmate

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"firstboot/internal/provider/proxmox/vmkit"
	"firstboot/internal/provider/tfresource"
	"firstboot/internal/pve/guest"
)

// markerPrefix marks, in the attribute uuid, what identifies a clone until it has a UUID.
const markerPrefix = "marker:"

func identityOf(record guest.Record) string {
	if record.UUID == "" && record.Marker != "" {
		return markerPrefix + record.Marker
	}
	return record.UUID
}

// Ref implements vmkit.Dialect.
func (*vmResource) Ref(root tfresource.Object, record guest.Record) (guest.Ref, error) {
	ref, err := parseID(root.Text("id"))
	if record.Disks == nil && record.Managed {
		upgradeRecord(&record, root)
	}
	record.Verdict = vmkit.WithVerdict(record.Verdict, root)
	switch marker, isMarker := strings.CutPrefix(root.Text("uuid"), markerPrefix); {
	case identityOf(record) != "":
	case isMarker:
		record.Marker = marker
	default:
		record.UUID = root.Text("uuid")
	}
	ref.Record = record
	return ref, err
}

// upgradeRecord adds from state what a record of version 1 left unsaid.
func upgradeRecord(record *guest.Record, root tfresource.Object) {
	record.TakenOver = root.Bool("force_create")
	if !root.Bool("protection") {
		record.Declared = slices.DeleteFunc(record.Declared, func(key string) bool { return key == "protection" })
	}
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

package guest

import (
	"slices"

	"firstboot/internal/pve/config"
	"firstboot/internal/pve/storage"
)

// Label is the line in a container's notes that says what its configuration cannot. It is never changed in place.
type Label struct {
	// VMID binds it to one guest: in a clone, which copies the notes, it counts for nothing.
	VMID int `json:"vmid"`
	// Token is a random part of the identity.
	Token string `json:"token,omitempty"`
	// Origin stays there during the creation, and for good where the Record's store is InNotes. It says nothing of the password.
	Origin *Origin `json:"origin,omitempty"`
	// Mounts are those that are managed singly or were detached, as Proxmox last showed them. They are the guest's own.
	Mounts []string `json:"mounts,omitempty"`
}

// Origin has salted fingerprints of what a container was given at its creation, and does not show.
type Origin struct {
	Salt string `json:"salt"`
	// Given leaves out the keys that had no value.
	Given map[string]string `json:"given,omitempty"`
}

// Label is empty for a guest that has none.
func (g *Guest) Label() Label {
	if g.Notes.Label == nil {
		return Label{VMID: g.VMID}
	}
	return *g.Notes.Label
}

// Lists compares the path of an attached volume too, since another may have got the name of one that was deleted.
func (l Label) Lists(drive storage.Drive) bool {
	return slices.ContainsFunc(l.Mounts, func(value string) bool {
		listed := config.MountFormat.Parse(value)
		return listed["file"] == drive.Volume && slices.Contains([]string{"", listed["mp"]}, drive.Fields["mp"])
	})
}

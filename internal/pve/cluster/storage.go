package cluster

import "slices"

// Storage is a storage's definition.
type Storage struct {
	Name, Type string
	Content    []string
	// Nodes is empty for a storage that is on every node.
	Nodes            []string
	Shared, Disabled bool
	// VolumeChain is snapshot-as-volume-chain, with which thick LVM holds qcow2.
	VolumeChain bool
	// Inactive and Rights are read only when a route for a file must be chosen.
	Inactive bool
	Rights   map[string]bool
}

// On reports a storage that a node can use.
func (s Storage) On(node string) bool {
	return !s.Disabled && (len(s.Nodes) == 0 || node == "" || slices.Contains(s.Nodes, node))
}

// Holds reports a content type that the storage takes.
func (s Storage) Holds(content string) bool { return slices.Contains(s.Content, content) }

// TakesFiles tells file storage from block storage.
func (s Storage) TakesFiles() bool {
	return slices.Contains([]string{"dir", "nfs", "cifs", "cephfs", "btrfs", "glusterfs"}, s.Type)
}

// OffersFormats reports whether a disk can be other than raw.
func (s Storage) OffersFormats() bool {
	return s.TakesFiles() && s.Type != "btrfs" || s.Type == "lvm" && s.VolumeChain
}

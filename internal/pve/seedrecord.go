package pve

import "cmp"

// SeedRecord describes the seed that the engine attached.
type SeedRecord struct {
	// Stamp is the serial number of the seed's drive. Without one, that is plainStamp.
	Stamp stamp `json:"stamp,omitempty"`
	// Source is the id of the seed disk that was imported. The other fields
	// describe a seed built from Spec.CloudInit.
	Source string `json:"source,omitempty"`
	// Content and Labels are the seedFingerprints of a seed whose stamp does not hold them.
	Content    string `json:"content,omitempty"`
	Labels     string `json:"labels,omitempty"`
	InstanceID string `json:"instance_id,omitempty"`
	// Addresses is set when the seed's network comes from ipconfigN, and not from a document.
	Addresses bool `json:"addresses,omitempty"`
	// Generation counts the VM's seeds.
	Generation int `json:"generation,omitempty"`
	// Edited is set, for a front door without state, when the seed brought a running guest new content.
	Edited bool `json:"edited,omitempty"`
}

func (s SeedRecord) stamp() stamp { return cmp.Or(s.Stamp, plainStamp) }

// differs compares the seed with the seedFingerprints of another.
func (s SeedRecord) differs(content, labels string) (inContent, atAll bool) {
	if s.Stamp.isBuilt() {
		return s.Stamp.differs(content, labels)
	}
	return s.Content != content, s.Content != content || s.Labels != labels
}

// seed describes the VM's own seed. Of one that is not the recorded one, as after a rollback, only the stamp is known.
func (vm *VM) seed() SeedRecord {
	attached, recorded := vm.drives[vm.findDrive(Drive.isOwnSeed)].stamp(), vm.Record.Seed
	if recorded != nil && (attached == "" || attached == recorded.stamp()) {
		return *recorded
	}
	return SeedRecord{Stamp: attached}
}

// SeedDrifted reports that the seed which the engine attached has been removed, or exchanged for another.
func (vm *VM) SeedDrifted() bool {
	recorded := vm.Record.Seed
	if vm.findDrive(Drive.isOwnSeed) == "" {
		return recorded != nil && recorded.Source == ""
	}
	return recorded != nil && vm.seed() != *recorded
}

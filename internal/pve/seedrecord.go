package pve

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// SeedRecord describes the seed that the engine attached.
type SeedRecord struct {
	// Stamp is the serial number of the seed's drive. Without one, that is plainStamp.
	Stamp stamp `json:"stamp,omitempty"`
	// Source is the id of the seed disk that was imported. The other fields
	// describe a seed built from Spec.CloudInit.
	Source     string `json:"source,omitempty"`
	InstanceID string `json:"instance_id,omitempty"`
	// Hashes stand in for those that a plainStamp lacks. InstanceID is their salt.
	Hashes string `json:"hashes,omitempty"`
	// Content and Labels are a seedDigest's, as version 1 stored them. A plan turns them into Hashes.
	Content string `json:"content,omitempty"`
	Labels  string `json:"labels,omitempty"`
	// Addresses is set when the seed's network comes from ipconfigN, and not from a document.
	Addresses bool `json:"addresses,omitempty"`
	// FirstNIC is the ipconfig0 that the seed holds, which a withheld edit does not change.
	FirstNIC string `json:"first_nic,omitempty"`
	// Generation counts the VM's seeds.
	Generation int `json:"generation,omitempty"`
	// Freed are the names that the seeds before had on ZFS, as "volume@time" between spaces.
	Freed string `json:"freed,omitempty"`
	// Edited is set, for a front door without state, when the seed is worth a restart of the running guest.
	Edited bool `json:"edited,omitempty"`

	// Amends is set when an earlier seed had the same instance id, and other settings.
	Amends bool `json:"amends,omitempty"`
	// RetiredKeys are the ids of SSH keys that earlier seeds delivered, and that the guest may still have.
	RetiredKeys string `json:"retired_keys,omitempty"`
	// Unbooted is set when no run had seen the VM boot by the time of this seed.
	Unbooted bool `json:"unbooted,omitempty"`
	// UserDataVersion is that of write-only user-data. With UserDataOf, the seed
	// lacks that document, and the guest takes it from the instance with this id.
	UserDataVersion string `json:"user_data_version,omitempty"`
	UserDataOf      string `json:"user_data_of,omitempty"`
}

func (s SeedRecord) stamp() stamp { return cmp.Or(s.Stamp, plainStamp) }

// A replica keeps a deleted volume until its next run, so the latest names rest for a while.
const (
	restingNames = 8
	nameRest     = 24 * time.Hour
)

// freeing returns what Freed is once a volume has gone too.
func (s SeedRecord) freeing(volume string, now time.Time) string {
	freed := slices.DeleteFunc(strings.Fields(s.Freed), func(entry string) bool {
		_, at, _ := strings.Cut(entry, "@")
		seconds, _ := strconv.ParseInt(at, 10, 64) // what cannot be read is long ago
		return now.Sub(time.Unix(seconds, 0)) > nameRest
	})
	freed = append(freed, fmt.Sprintf("%s@%d", volume, now.Unix()))
	return strings.Join(freed[max(0, len(freed)-restingNames):], " ")
}

// differs compares the seed with another. A record of version 1 cannot tell its documents from its settings.
func (s SeedRecord) differs(d seedDigest) (atAll, inDocuments bool) {
	have, want := s.Hashes, d.hashes(s.InstanceID)
	switch {
	case s.Stamp.isBuilt():
		have, want = s.Stamp.hashes(), d.hashes(s.Stamp.seal())
	case have == "":
		return s.Content != d.content || s.Labels != d.labels, s.Content != d.content
	}
	return have != want, have[:len(have)/2] != want[:len(want)/2]
}

// holding returns the record of a seed that is known to be made of d.
func (s SeedRecord) holding(d seedDigest) SeedRecord {
	if !s.Stamp.isBuilt() {
		s.Hashes, s.Content, s.Labels = d.hashes(s.InstanceID), "", ""
	}
	return s
}

// seed describes the VM's own seed. Of one that is not the recorded one, as after a rollback, only the stamp is known.
func (vm *VM) seed() SeedRecord {
	attached, recorded := vm.drives[vm.findDrive(Drive.isOwnSeed)].stamp(), vm.Record.Seed
	if recorded != nil && (attached == "" || attached == recorded.stamp()) {
		return *recorded
	}
	return SeedRecord{Stamp: attached, Amends: attached.isBuilt()}
}

// SeedDrifted reports that the seed which the engine attached has been removed, or exchanged for another,
// or that an exchange was cut short.
func (vm *VM) SeedDrifted() bool {
	if vm.hasChores() {
		return true
	}
	recorded := vm.Record.Seed
	if vm.findDrive(Drive.isOwnSeed) == "" {
		return recorded != nil && recorded.Source == ""
	}
	return recorded != nil && vm.seed() != *recorded
}

package storage

import (
	"crypto/rand"
	"fmt"
	"regexp"
	"strings"
)

// SeedID is the id of a seed disk. On file storage it is a value that Proxmox
// accepts for a drive, "local:iso/tf-ci-NAME.iso,serial=STAMP"; Telmate's ids
// lack the stamp. On block storage it is "rbd:seed/NODE/local:import/tf-ci-NAME-STAMP.raw".
// NAME ends in a tag, drawn by chance, which keeps the files of two states apart. Older ids have none.
type SeedID struct {
	// File is the ISO, or the staged image.
	File  string
	Stamp Stamp
	// Target and Node are set for a staged image, which each VM imports.
	Target, Node string
}

var (
	isoSeedID    = regexp.MustCompile(`^([^:/]+:iso/tf-ci-[^,]*\.iso)(?:,serial=(` + diskStamps + `))?$`)
	stagedSeedID = regexp.MustCompile(`^([^:/]+):seed/([^/]+)/([^:/]+:import/tf-ci-.*-(` + diskStamps + `)\.raw)$`)
	tagInName    = regexp.MustCompile(`(-own[0-9a-f]{10})(?:\.iso|-(?:` + diskStamps + `)\.raw)$`)
	unsafeInName = regexp.MustCompile(`[^A-Za-z0-9_.-]`)
	// Proxmox overwrites, at every start, a volume whose name holds this.
	nativeInName = regexp.MustCompile(`(vm-\d+-)cloudinit`)
)

// ParseSeedID reports false for what is no id of a seed disk.
func ParseSeedID(id string) (SeedID, bool) {
	if match := isoSeedID.FindStringSubmatch(id); match != nil {
		return SeedID{File: match[1], Stamp: Stamp(match[2])}, true
	}
	if match := stagedSeedID.FindStringSubmatch(id); match != nil {
		return SeedID{Target: match[1], Node: match[2], File: match[3], Stamp: Stamp(match[4])}, true
	}
	return SeedID{}, false
}

func newTag() string {
	var random [5]byte
	rand.Read(random[:])
	return fmt.Sprintf("-own%x", random)
}

func (id SeedID) tag() string {
	if match := tagInName.FindStringSubmatch(id.File); match != nil {
		return match[1]
	}
	return ""
}

// SharesSeedFile reports the id of a seed disk whose file another state may use too.
func SharesSeedFile(id string) bool {
	parsed, ok := ParseSeedID(id)
	return ok && parsed.tag() == ""
}

// Staged tells an image that each VM imports from an ISO.
func (id SeedID) Staged() bool { return id.Target != "" }

func (id SeedID) String() string {
	switch {
	case id.Staged():
		return fmt.Sprintf("%s:seed/%s/%s", id.Target, id.Node, id.File)
	case id.Stamp != "":
		return id.File + ",serial=" + string(id.Stamp)
	}
	return id.File
}

// safeFileName changes a name as Proxmox would on upload, so that the file can be found again.
func safeFileName(name string) string {
	name = strings.ReplaceAll(unsafeInName.ReplaceAllString(name, "_"), "..", "__")
	return nativeInName.ReplaceAllString(name, "${1}cloud-init")
}

// SeedID recognises a CD-ROM, wanted or attached, that holds a seed disk.
func (d Drive) SeedID() (SeedID, bool) {
	id, ok := ParseSeedID(d.Volume)
	if d.Stamp().IsDisk() {
		id.Stamp = d.Stamp()
	}
	return id, ok && d.Kind == CDROM
}

var seedIDShape = regexp.MustCompile(`^[^:/]+:(seed/|iso/tf-ci-.*,serial=fb)`)

// isNewerSeedID reports what is meant as a seed disk's id, and cannot be read as one.
func isNewerSeedID(id string) bool {
	_, ok := ParseSeedID(id)
	return !ok && seedIDShape.MatchString(id)
}

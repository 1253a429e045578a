package pve

import (
	"crypto/rand"
	"fmt"
	"regexp"
	"strings"
)

// seedID is the id of a seed disk. On file storage it is a value that Proxmox
// accepts for a drive, "local:iso/tf-ci-NAME.iso,serial=STAMP"; Telmate's ids
// lack the stamp. On block storage it is "rbd:seed/NODE/local:import/tf-ci-NAME-STAMP.raw".
// NAME ends in a tag, drawn by chance, which keeps the files of two states apart. Older ids have none.
type seedID struct {
	// file is the ISO, or the staged image.
	file  string
	stamp stamp
	// target and node are set for a staged image, which each VM imports.
	target, node string
}

var (
	isoSeedID    = regexp.MustCompile(`^([^:/]+:iso/tf-ci-[^,]*\.iso)(?:,serial=(` + diskStamps + `))?$`)
	stagedSeedID = regexp.MustCompile(`^([^:/]+):seed/([^/]+)/([^:/]+:import/tf-ci-.*-(` + diskStamps + `)\.raw)$`)
	tagInName    = regexp.MustCompile(`(-own[0-9a-f]{10})(?:\.iso|-(?:` + diskStamps + `)\.raw)$`)
	unsafeInName = regexp.MustCompile(`[^A-Za-z0-9_.-]`)
	// Proxmox overwrites, at every start, a volume whose name holds this.
	nativeInName = regexp.MustCompile(`(vm-\d+-)cloudinit`)
)

func parseSeedID(id string) (seedID, bool) {
	if match := isoSeedID.FindStringSubmatch(id); match != nil {
		return seedID{file: match[1], stamp: stamp(match[2])}, true
	}
	if match := stagedSeedID.FindStringSubmatch(id); match != nil {
		return seedID{target: match[1], node: match[2], file: match[3], stamp: stamp(match[4])}, true
	}
	return seedID{}, false
}

func newTag() string {
	var random [5]byte
	rand.Read(random[:])
	return fmt.Sprintf("-own%x", random)
}

func (id seedID) tag() string {
	if match := tagInName.FindStringSubmatch(id.file); match != nil {
		return match[1]
	}
	return ""
}

// SharesSeedFile reports the id of a seed disk whose file another state may use too.
func SharesSeedFile(id string) bool {
	parsed, ok := parseSeedID(id)
	return ok && parsed.tag() == ""
}

func (id seedID) staged() bool { return id.target != "" }

func (id seedID) String() string {
	switch {
	case id.staged():
		return fmt.Sprintf("%s:seed/%s/%s", id.target, id.node, id.file)
	case id.stamp != "":
		return id.file + ",serial=" + string(id.stamp)
	}
	return id.file
}

// safeFileName changes a name as Proxmox would on upload, so that the file can be found again.
func safeFileName(name string) string {
	name = strings.ReplaceAll(unsafeInName.ReplaceAllString(name, "_"), "..", "__")
	return nativeInName.ReplaceAllString(name, "${1}cloud-init")
}

// seedID recognises a CD-ROM, wanted or attached, that holds a seed disk.
func (d Drive) seedID() (seedID, bool) {
	id, ok := parseSeedID(d.Volume)
	if d.stamp().isDisk() {
		id.stamp = d.stamp()
	}
	return id, ok && d.Kind == CDROM
}

var seedIDShape = regexp.MustCompile(`^[^:/]+:(seed/|iso/tf-ci-.*,serial=fb)`)

// isNewerSeedID reports what is meant as a seed disk's id, and cannot be read as one.
func isNewerSeedID(id string) bool {
	_, ok := parseSeedID(id)
	return !ok && seedIDShape.MatchString(id)
}

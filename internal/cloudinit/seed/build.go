package seed

import (
	"encoding/binary"
	"slices"
	"strings"
)

// An image holds two trees over the same file contents: ISO9660's own, with
// Rock Ridge names, and Joliet's. Each is one directory of one sector.
type tree struct {
	descriptorType   byte
	descriptorSector int
	pathTableSector  int // little-endian; the big-endian one follows
	rootSector       int
	escape           string
	encode           func(string) []byte
}

var (
	primary = tree{primaryDescriptor, firstDescriptor, 19, 23, "", ascii}
	joliet  = tree{supplementaryDescriptor, firstDescriptor + 1, 21, 24, jolietEscape, ucs2}
)

const (
	lastDescriptorSector = firstDescriptor + 2
	firstFileSector      = 25
	// Images grow in steps that are whole blocks on any storage.
	sizeStep = 64 << 10

	// Documents hold secrets, so a mounted seed is for root alone.
	directoryMode = 0o040500
	fileMode      = 0o100400
)

// placed is a file with its place in an image.
type placed struct {
	file
	extent
}

// Build returns the image of a seed. Equal documents give equal bytes.
// Only network-config is left out when it is empty.
func Build(documents Documents) []byte {
	var files []placed
	next := firstFileSector
	for _, f := range documents.files() {
		if length := len(*f.content); length > 0 || f.need != byNobody {
			files = append(files, placed{f, extent{next, length}})
			// An empty file takes a sector too: readers tell files apart by extent.
			next += max(1, roundUp(length, sectorSize)/sectorSize)
		}
	}

	image := make([]byte, roundUp(next*sectorSize, sizeStep))
	put := func(sector int, content []byte) { copy(image[sector*sectorSize:], content) }
	for _, t := range []tree{primary, joliet} {
		put(t.descriptorSector, t.descriptor(len(image)/sectorSize))
		put(t.pathTableSector, pathTable(binary.LittleEndian, t.rootSector))
		put(t.pathTableSector+1, pathTable(binary.BigEndian, t.rootSector))
	}
	put(lastDescriptorSector, descriptorHeader(lastDescriptor))
	put(primary.rootSector, primaryDirectory(files))
	put(joliet.rootSector, jolietDirectory(files))
	for _, f := range files {
		put(f.sector, *f.content)
	}
	return image
}

func roundUp(n, step int) int { return (n + step - 1) / step * step }

func descriptorHeader(descriptorType byte) []byte {
	return slices.Concat([]byte{descriptorType}, []byte(standardID), []byte{1})
}

func (t tree) descriptor(sectors int) []byte {
	d := make([]byte, sectorSize)
	text := func(from, to int, value string) {
		copy(d[from:to], t.encode(value+strings.Repeat(" ", to-from)))
	}
	copy(d, descriptorHeader(t.descriptorType))
	text(atSystemID, atVolumeID, "")
	text(atVolumeID, atVolumeIDEnd, label)
	copy(d[atVolumeSize:], both32(sectors))
	copy(d[atEscape:], t.escape)
	copy(d[atSetSize:], slices.Concat(
		both16(1), both16(1), // the first volume of a set of one
		both16(sectorSize),
		both32(len(pathTable(binary.BigEndian, t.rootSector))),
		binary.LittleEndian.AppendUint32(nil, uint32(t.pathTableSector)), make([]byte, 4),
		binary.BigEndian.AppendUint32(nil, uint32(t.pathTableSector+1))))
	copy(d[atRootRecord:], t.rootRecord(self, nil))
	text(atOtherIDs, atDates, "")
	copy(d[atDates:], slices.Concat(volumeDate, volumeDate, unsetDate, unsetDate))
	d[atStructureLevel] = 1
	return d
}

// The names of "." and "..".
const (
	self   = 0
	parent = 1
)

func (t tree) rootRecord(name byte, systemUse []byte) []byte {
	return record([]byte{name}, extent{t.rootSector, sectorSize}, directoryFlag, systemUse)
}

func primaryDirectory(files []placed) []byte {
	const extension = "RRIP_1991A"
	root := posixAttributes(directoryMode, 2)
	announcement := slices.Concat(
		rockRidge("SP", []byte{0xbe, 0xef, 0}),
		root,
		rockRidge("ER", []byte{byte(len(extension)), 0, 0, 1}, []byte(extension)))
	directory := slices.Concat(primary.rootRecord(self, announcement), primary.rootRecord(parent, root))
	for _, f := range files {
		systemUse := slices.Concat(posixAttributes(fileMode, 1), rockRidge("NM", []byte{0}, []byte(f.name)))
		directory = append(directory, record(ascii(f.shortName), f.extent, 0, systemUse)...)
	}
	return directory
}

func jolietDirectory(files []placed) []byte {
	directory := slices.Concat(joliet.rootRecord(self, nil), joliet.rootRecord(parent, nil))
	for _, f := range files {
		directory = append(directory, record(ucs2(f.name), f.extent, 0, nil)...)
	}
	return directory
}

package xo

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf16"

	"firstboot/internal/cloudinit/seed"
	"firstboot/internal/cloudinit/userdata"
)

var (
	errBlankDrive   = errors.New("the drive is blank")
	errDamagedDrive = errors.New("its FAT file system is damaged or cut short")
)

// readConfigDrive returns the documents on one of our ISO9660 seeds, or on the
// FAT16 drive that Xen Orchestra builds. It fails where cloud-init would find none.
func readConfigDrive(image []byte) (seed.Documents, error) {
	if bytes.Count(image, []byte{0}) == len(image) {
		return seed.Documents{}, errBlankDrive
	}
	const sector, atSystemType = 512, 54
	// A Viridian VM's drive has a partition table in front.
	for _, start := range []int{0, sector} {
		if len(image) >= start+sector && bytes.HasPrefix(image[start+atSystemType:], []byte("FAT16")) {
			return fat16(image[start:]).documents()
		}
	}
	return seed.Read(image)
}

// fat16 is a volume of at least one sector. A guest can write to it, so no offset is trusted.
type fat16 []byte

const directoryEntrySize = 32

func (v fat16) documents() (seed.Documents, error) {
	if label := strings.TrimRight(string(v[43:54]), " \x00"); !strings.EqualFold(label, "cidata") {
		return seed.Documents{}, fmt.Errorf("it is labelled %q, and cloud-init looks for \"cidata\"", label)
	}
	var d seed.Documents
	entries := v.root()
	for _, kind := range userdata.Kinds {
		if entry, found := entries[kind.String()]; found {
			*kind.In(&d) = v.content(entry)
			if *kind.In(&d) == nil {
				return seed.Documents{}, errDamagedDrive
			}
		}
	}
	if d.UserData == nil || d.MetaData == nil {
		return seed.Documents{}, errors.New("it lacks user-data or meta-data")
	}
	return d, nil
}

func (v fat16) word(at int) int { return int(binary.LittleEndian.Uint16(v[at:])) }

// span is nil outside the volume.
func (v fat16) span(at, length int) []byte {
	if at < 0 || at+length > len(v) {
		return nil
	}
	return v[at : at+length]
}

// layout gives, in bytes, where the table, the root directory and the clusters start, and a cluster's size.
func (v fat16) layout() (table, root, clusters, clusterSize int) {
	sector := v.word(11)
	table = v.word(14) * sector
	root = table + int(v[16])*v.word(22)*sector
	return table, root, root + v.word(17)*directoryEntrySize, int(v[13]) * sector
}

// root maps long names to their entries. No document's name fits the short form.
func (v fat16) root() map[string][]byte {
	const deleted, longName = 0xe5, 0x0f
	_, start, end, _ := v.layout()
	entries := map[string][]byte{}
	var name []uint16
	for entry := range slices.Chunk(v.span(start, end-start), directoryEntrySize) {
		switch {
		case entry[0] == 0:
			return entries
		case entry[0] == deleted:
			name = nil
		case entry[11] == longName:
			// The pieces of a name come last first.
			var piece []uint16
			for unit := range slices.Chunk(slices.Concat(entry[1:11], entry[14:26], entry[28:]), 2) {
				piece = append(piece, binary.LittleEndian.Uint16(unit))
			}
			name = append(piece, name...)
		default:
			text, _, _ := strings.Cut(string(utf16.Decode(name)), "\x00")
			entries[strings.ToLower(text)], name = entry, nil
		}
	}
	return entries
}

// content follows a file's chain of clusters, and is nil if the chain breaks.
func (v fat16) content(entry []byte) []byte {
	table, _, clusters, clusterSize := v.layout()
	size := int(binary.LittleEndian.Uint32(entry[28:]))
	content := []byte{}
	for cluster := fat16(entry).word(26); len(content) < size; cluster = v.word(table + 2*cluster) {
		data := v.span(clusters+(cluster-2)*clusterSize, clusterSize)
		if cluster < 2 || len(data) == 0 || size > len(v) || v.span(table+2*cluster, 2) == nil {
			return nil
		}
		content = append(content, data...)
	}
	return content[:size]
}

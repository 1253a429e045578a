package seed

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
)

var errDamaged = errors.New("the image is damaged or cut short")

// Read returns the documents in a seed, whichever program wrote it. It fails
// on an image that cloud-init would not take for a seed.
func Read(image []byte) (Documents, error) {
	entries, err := rootEntries(image)
	if err != nil {
		return Documents{}, err
	}
	var documents Documents
	for _, f := range documents.files() {
		entry, found := entries[f.name]
		if !found {
			if f.need == byCloudInit {
				return Documents{}, fmt.Errorf("the image has no file named %s, so cloud-init would ignore it", f.name)
			}
			continue
		}
		content, err := contentOf(image, entry)
		if err != nil {
			return Documents{}, fmt.Errorf("reading %s: %w", f.name, err)
		}
		*f.content = append([]byte(nil), content...)
	}
	return documents, nil
}

// rootEntries maps the names in the root directories of both trees to their records.
func rootEntries(image []byte) (map[string][]byte, error) {
	primaryVolume, jolietVolume := descriptors(image)
	if primaryVolume == nil {
		return nil, errors.New("not an ISO9660 image")
	}
	volumeID := strings.TrimRight(string(primaryVolume[atVolumeID:atVolumeIDEnd]), " \x00")
	if !strings.EqualFold(volumeID, label) {
		return nil, fmt.Errorf("the image is labelled %q, and cloud-init looks for %q", volumeID, label)
	}
	entries := map[string][]byte{}
	if jolietVolume != nil {
		if err := listRoot(image, jolietVolume, jolietName, entries); err != nil {
			return nil, err
		}
	}
	return entries, listRoot(image, primaryVolume, primaryName, entries)
}

func descriptors(image []byte) (primaryVolume, jolietVolume []byte) {
	for at := firstDescriptor * sectorSize; at+sectorSize <= len(image); at += sectorSize {
		d := image[at : at+sectorSize]
		switch {
		case !bytes.HasPrefix(d[1:], []byte(standardID)), d[0] == lastDescriptor:
			return primaryVolume, jolietVolume
		case d[0] == primaryDescriptor:
			primaryVolume = d
		case d[0] == supplementaryDescriptor && bytes.HasPrefix(d[atEscape:], []byte(jolietEscape[:2])):
			jolietVolume = d
		}
	}
	return primaryVolume, jolietVolume
}

// listRoot adds the files of a volume's root directory to entries.
func listRoot(image, volume []byte, nameOf func(name, systemUse []byte) string, entries map[string][]byte) error {
	directory, err := contentOf(image, volume[atRootRecord:])
	if err != nil {
		return err
	}
	for len(directory) > 0 {
		length := int(directory[0])
		if length == 0 { // padding at the end of a sector
			directory = directory[1:]
			continue
		}
		if length <= atName || length > len(directory) {
			return errDamaged
		}
		entry := directory[:length]
		directory = directory[length:]
		nameEnd := atName + int(entry[atNameLength])
		if nameEnd > length {
			return errDamaged
		}
		if entry[atFlags]&directoryFlag == 0 {
			entries[nameOf(entry[atName:nameEnd], entry[min(nameEnd+nameEnd%2, length):])] = entry
		}
	}
	return nil
}

func contentOf(image, entry []byte) ([]byte, error) {
	start := uint64(binary.LittleEndian.Uint32(entry[atExtent:])) * sectorSize
	length := uint64(binary.LittleEndian.Uint32(entry[atLength:]))
	if length == 0 {
		return nil, nil
	}
	if start+length > uint64(len(image)) {
		return nil, errDamaged
	}
	return image[start : start+length], nil
}

func jolietName(name, _ []byte) string { return withoutVersion(fromUCS2(name)) }

// primaryName is the Rock Ridge name, or else the plain one as Linux shows it.
func primaryName(name, systemUse []byte) string {
	const headerLength = 4
	for len(systemUse) > headerLength {
		length := int(systemUse[2])
		if length < headerLength || length > len(systemUse) {
			break
		}
		if string(systemUse[:2]) == "NM" && length > headerLength {
			return string(systemUse[headerLength+1 : length])
		}
		systemUse = systemUse[length:]
	}
	return strings.ToLower(withoutVersion(string(name)))
}

func withoutVersion(name string) string {
	return strings.TrimSuffix(strings.TrimSuffix(name, ";1"), ".")
}

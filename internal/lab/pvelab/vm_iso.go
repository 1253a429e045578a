package pvelab

import (
	"encoding/binary"
	"fmt"
	"path"
	"slices"
)

const sectorSize = 2048

// isoWriter lays out an ISO 9660 image whose Rock Ridge entries carry the true
// names, as `genisoimage -R` does for Proxmox. Each directory takes one sector.
type isoWriter struct {
	files       map[string]string
	directories []string       // in the order of the path table; the root is "."
	sector      map[string]int // where each file and directory starts
}

func writeISO(label string, files map[string]string) []byte {
	w := isoWriter{files: files, directories: []string{"."}, sector: map[string]int{}}
	for i := 0; i < len(w.directories); i++ {
		for _, child := range w.children(w.directories[i]) {
			if _, isFile := files[child]; !isFile {
				w.directories = append(w.directories, child)
			}
		}
	}
	const descriptors, pathTables = 16, 18
	next := pathTables + 2
	for _, name := range append(slices.Clone(w.directories), sortedKeys(files)...) {
		w.sector[name] = next
		next += max(1, (w.size(name)+sectorSize-1)/sectorSize)
	}
	image := make([]byte, next*sectorSize)
	little, big := w.pathTable(binary.LittleEndian), w.pathTable(binary.BigEndian)
	copy(image[pathTables*sectorSize:], little)
	copy(image[(pathTables+1)*sectorSize:], big)
	for _, directory := range w.directories {
		copy(image[w.sector[directory]*sectorSize:], w.directory(directory))
	}
	for name, content := range files {
		copy(image[w.sector[name]*sectorSize:], content)
	}

	primary := image[descriptors*sectorSize:]
	copy(primary, fmt.Sprintf("\x01CD001\x01\x00%-32s%-32s", "LINUX", label))
	copy(primary[80:], bothEndian32(next))
	copy(primary[120:], slices.Concat(bothEndian16(1), bothEndian16(1), bothEndian16(sectorSize), bothEndian32(len(little))))
	binary.LittleEndian.PutUint32(primary[140:], pathTables)
	binary.BigEndian.PutUint32(primary[148:], pathTables+1)
	copy(primary[156:], w.record(".", "\x00", nil))
	const date = "2000010100000000\x00"
	copy(primary[190:], fmt.Sprintf("%623s%s%[2]s%[2]s%[2]s\x01", "", date))
	copy(image[(descriptors+1)*sectorSize:], "\xffCD001\x01")
	return image
}

func (w isoWriter) children(directory string) []string {
	var children []string
	for name := range w.files {
		for ; name != "."; name = path.Dir(name) {
			if path.Dir(name) == directory {
				children = append(children, name)
			}
		}
	}
	return sortedSet(children)
}

func (w isoWriter) size(name string) int {
	if content, isFile := w.files[name]; isFile {
		return len(content)
	}
	return sectorSize
}

// shortName is unique within ISO 9660's alphabet, and sorts as the true names do.
func (w isoWriter) shortName(name string) string {
	short := fmt.Sprintf("N%02d", slices.Index(w.children(path.Dir(name)), name))
	if _, isFile := w.files[name]; isFile {
		short += ".;1"
	}
	return short
}

func (w isoWriter) pathTable(order binary.AppendByteOrder) []byte {
	var table []byte
	for _, directory := range w.directories {
		id := "\x00"
		if directory != "." {
			id = w.shortName(directory)
		}
		table = order.AppendUint32(append(table, byte(len(id)), 0), uint32(w.sector[directory]))
		table = order.AppendUint16(table, uint16(1+slices.Index(w.directories, path.Dir(directory))))
		table = padToEven(append(table, id...))
	}
	return table
}

func (w isoWriter) directory(name string) []byte {
	own := w.attributes(name)
	if name == "." {
		const standard = "RRIP_1991A"
		reference := extension("ER", []byte{byte(len(standard)), 0, 0, 1}, []byte(standard))
		own = slices.Concat(extension("SP", []byte{0xbe, 0xef, 0}), own, reference)
	}
	records := append(w.record(name, "\x00", own), w.record(path.Dir(name), "\x01", w.attributes(name))...)
	for _, child := range w.children(name) {
		trueName := extension("NM", []byte{0}, []byte(path.Base(child)))
		records = append(records, w.record(child, w.shortName(child), append(w.attributes(child), trueName...))...)
	}
	return records
}

func (w isoWriter) attributes(name string) []byte {
	mode := 0o040555
	if _, isFile := w.files[name]; isFile {
		mode = 0o100444
	}
	return extension("PX", bothEndian32(mode), bothEndian32(1), bothEndian32(0), bothEndian32(0))
}

func (w isoWriter) record(name, id string, extensions []byte) []byte {
	flags := byte(2)
	if _, isFile := w.files[name]; isFile {
		flags = 0
	}
	record := slices.Concat([]byte{0, 0}, bothEndian32(w.sector[name]), bothEndian32(w.size(name)),
		[]byte{100, 1, 1, 0, 0, 0, 0, flags, 0, 0}, bothEndian16(1), []byte{byte(len(id))}, []byte(id))
	record = padToEven(append(padToEven(record), extensions...))
	record[0] = byte(len(record))
	return record
}

func extension(signature string, fields ...[]byte) []byte {
	body := slices.Concat(fields...)
	return slices.Concat([]byte(signature), []byte{byte(4 + len(body)), 1}, body)
}

func padToEven(b []byte) []byte { return append(b, make([]byte, len(b)%2)...) }

func bothEndian16(n int) []byte {
	return binary.BigEndian.AppendUint16(binary.LittleEndian.AppendUint16(nil, uint16(n)), uint16(n))
}

func bothEndian32(n int) []byte {
	return binary.BigEndian.AppendUint32(binary.LittleEndian.AppendUint32(nil, uint32(n)), uint32(n))
}

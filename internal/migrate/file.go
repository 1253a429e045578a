package migrate

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclwrite"
)

const (
	maxFileSize   = 16 << 20
	byteOrderMark = "\uFEFF"
)

var errTooLarge = fmt.Errorf("the file is larger than %d MiB: move it out of the directory for now", maxFileSize>>20)

// A file is a text, and the edits that it is to get.
type file struct {
	path, realPath string
	original       []byte // nil for a new file
	text           string // without a byte order mark; offsets refer to this
	edits          []edit
}

type edit struct {
	from, to int
	text     string
}

// read returns the same file for every path that leads to it.
func (m *migration) read(path string) (*file, error) {
	f := &file{path: path, realPath: realPath(path)}
	if i := slices.IndexFunc(m.files, func(other *file) bool { return other.realPath == f.realPath }); i >= 0 {
		return m.files[i], nil
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if info.Size() > maxFileSize {
		return nil, fmt.Errorf("%s: %w", path, errTooLarge)
	}
	f.original, err = os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	f.text = strings.TrimPrefix(string(f.original), byteOrderMark)
	m.files = append(m.files, f)
	return f, nil
}

func (f *file) isJSON() bool { return strings.HasSuffix(f.path, ".json") }

func (f *file) slice(r hcl.Range) string { return f.text[r.Start.Byte:r.End.Byte] }

func (f *file) remark(offset int, text string) Remark {
	return Remark{f.path, 1 + strings.Count(f.text[:offset], "\n"), text}
}

// lineEnd matches what a YAML parser counts as one.
var lineEnd = regexp.MustCompile(`\r\n|[\n\r\x{85}\x{2028}\x{2029}]`)

// offsetOf takes a line and a column of characters, both from 1.
func (f *file) offsetOf(line, column int) (offset int) {
	if ends := lineEnd.FindAllStringIndex(f.text, max(line-1, 0)); ends != nil {
		offset = ends[len(ends)-1][1]
	}
	for range column - 1 {
		_, size := utf8.DecodeRuneInString(f.text[offset:])
		offset += size
	}
	return offset
}

// indentAt returns the indentation of the line that an offset is in.
func (f *file) indentAt(offset int) string {
	line := f.text[strings.LastIndexByte(f.text[:offset], '\n')+1:]
	return line[:len(line)-len(strings.TrimLeft(line, " \t"))]
}

var restOfLine = regexp.MustCompile(`^([ \t]*(?:(?:#|//)[^\r\n]*)?)(?:\r?\n|$)`)

// endOfLine returns where a line ends if no more than a comment follows an offset in it, or else 0.
func (f *file) endOfLine(offset int) int {
	if match := restOfLine.FindStringSubmatch(f.text[offset:]); match != nil {
		return offset + len(match[1])
	}
	return 0
}

// edit replaces a span with text, which gets the file's kind of line end.
func (f *file) edit(from, to int, text string) {
	if strings.Contains(f.text, "\r\n") {
		text = strings.NewReplacer("\r\n", "\r\n", "\n", "\r\n").Replace(text)
	}
	if e := (edit{from, to, text}); f.text[from:to] != text && !slices.Contains(f.edits, e) {
		f.edits = append(f.edits, e)
	}
}

func (f *file) insert(at int, text string) { f.edit(at, at, text) }

func (f *file) replace(r hcl.Range, text string) { f.edit(r.Start.Byte, r.End.Byte, text) }

// edited returns a span as the edits inside it leave it.
func (f *file) edited(from, to int) (after []byte) {
	slices.SortStableFunc(f.edits, func(a, b edit) int { return cmp.Compare(a.from, b.from) })
	done := from
	for _, e := range f.edits {
		if from <= e.from && e.to <= to {
			after = append(append(after, f.text[done:e.from]...), e.text...)
			done = e.to
		}
	}
	return append(after, f.text[done:to]...)
}

func (f *file) change() Change {
	after := f.edited(0, len(f.text))

	// What passed `tofu fmt -check` still should.
	if isConfiguration(f.path) && !f.isJSON() && string(hclwrite.Format([]byte(f.text))) == f.text {
		after = hclwrite.Format(after)
	}
	if bytes.HasPrefix(f.original, []byte(byteOrderMark)) {
		after = append([]byte(byteOrderMark), after...)
	}
	return Change{f.path, f.original, after}
}

// Package redact keeps what a seed holds out of the lines that are quoted from
// a guest. It does not guess what a secret looks like: it hides whatever is not
// known to be harmless.
package redact

import (
	"slices"
	"strings"
	"sync"

	"firstboot/internal/cloudinit/seed"
	"firstboot/internal/cloudinit/userdata"
)

const redacted = "[redacted]"

// A Mask hides what lines repeat of one seed's documents. A nil Mask does not
// know the documents, and so shows only what is safe whatever they hold.
type Mask struct {
	secrets []string
	read    func() *source
}

// A source is all that a line may repeat, and which of it is harmless.
type source struct {
	texts, secrets []string
	names          names
}

// New returns the mask for d, which it reads only when there are lines to
// clean. The secrets are hidden even where they look harmless.
func New(d seed.Documents, secrets ...string) *Mask {
	secrets = slices.DeleteFunc(slices.Clone(secrets), func(s string) bool { return strings.TrimSpace(s) == "" })
	return &Mask{secrets: secrets, read: sync.OnceValue(func() *source {
		contents, ok := userdata.ContentsOf(d)
		if !ok {
			return nil
		}
		texts, ok := decodeAll(append(contents.Texts, secrets...))
		if !ok {
			return nil
		}
		found, ok := userdata.Secrets(d)
		if !ok {
			return nil
		}
		return &source{texts: texts, secrets: append(found, secrets...), names: harmlessNames(contents)}
	})}
}

// Lines returns printable lines with `[redacted]` for what must not be shown.
// Without the documents, it drops a line of which nothing is left.
func (m *Mask) Lines(lines []string) []string {
	if m == nil || len(lines) == 0 {
		return blindLines(lines)
	}
	if s := m.read(); s != nil {
		return s.hideRepeats(lines)
	}
	return blindLines((&source{secrets: m.secrets}).hideRepeats(lines))
}

// A span is the bytes of a text from start up to end.
type span struct{ start, end int }

// A cover tells of each byte of a text whether it is marked.
type cover []bool

func (c cover) mark(s span) {
	for i := s.start; i < s.end; i++ {
		c[i] = true
	}
}

func (c cover) has(s span) bool { return !slices.Contains(c[s.start:s.end], false) }

// replace writes one `[redacted]` for marked bytes that only spaces separate.
func (c cover) replace(line string) string {
	var clean strings.Builder
	for from := 0; from < len(line); {
		if !c[from] {
			clean.WriteByte(line[from])
			from++
			continue
		}
		clean.WriteString(redacted)
		for i := from; i < len(line) && (c[i] || line[i] == ' '); i++ {
			if c[i] {
				from = i + 1
			}
		}
	}
	return strings.ToValidUTF8(clean.String(), "")
}

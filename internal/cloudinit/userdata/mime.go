package userdata

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"mime/quotedprintable"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// cloud-init reads MIME with Python's forgiving parser, and hand-written
// documents lean on it: no blank line after a header, no closing boundary,
// mixed line ends. mime/multipart refuses those, hence this reader.

const (
	maxParts          = 1000
	maxMultipartDepth = 8
)

// A field is one line of a MIME header.
type field struct{ name, value string }

func lookup(fields []field, name string) string {
	for _, f := range fields {
		if strings.EqualFold(f.name, name) {
			return f.value
		}
	}
	return ""
}

var (
	fieldStart    = regexp.MustCompile(`^[!-9;-~]*:`)
	boundaryParam = regexp.MustCompile(`(?i);\s*boundary\s*=\s*(?:"([^"]*)"|([^;\s]+))`)
	filenameParam = regexp.MustCompile(`(?i);\s*filename\s*=\s*"?([\w.-]{1,64})`)
)

// cutHeader splits a message at the first line that is not part of its header.
func cutHeader(message string) (fields []field, body string) {
	for body = message; body != ""; {
		line, rest, _ := strings.Cut(body, "\n")
		switch line := strings.TrimSuffix(line, "\r"); {
		case line == "":
			return fields, rest
		case line[0] == ' ' || line[0] == '\t':
			if n := len(fields); n > 0 && len(fields[n-1].value) < 4096 {
				fields[n-1].value += line
			}
		case strings.HasPrefix(line, "From "):
		case fieldStart.MatchString(line):
			name, value, _ := strings.Cut(line, ":")
			fields = append(fields, field{name, strings.TrimSpace(value)})
		default:
			return fields, body
		}
		body = rest
	}
	return fields, ""
}

// cutParts returns the messages between the boundaries of a multipart body.
func cutParts(body, boundary string) (messages []string) {
	from, offset := -1, 0
	delimiter, closing := "--"+boundary, "--"+boundary+"--"
	for line := range strings.Lines(body) {
		if mark := strings.TrimRight(line, " \t\r\n"); mark == delimiter || mark == closing {
			if from >= 0 && from < offset {
				messages = append(messages, strings.TrimSuffix(strings.TrimSuffix(body[from:offset], "\n"), "\r"))
			}
			if mark == closing {
				return messages
			}
			from = offset + len(line)
		}
		offset += len(line)
	}
	if from >= 0 {
		messages = append(messages, body[from:])
	}
	return messages
}

// A splitter collects the leaves of a MIME message.
type splitter struct {
	budget *budget
	parts  []part
	room   int // how many more bytes may be unpacked
}

func (s *splitter) read(message string, depth int) *Finding {
	if depth > maxMultipartDepth || len(s.parts) == maxParts {
		return nowhere.errorf("Join some of them",
			"the document has more than %d parts, or more than %d levels of them", maxParts, maxMultipartDepth)
	}
	fields, body := cutHeader(message)
	contentType := lookup(fields, "Content-Type")
	if depth == 0 && contentType == "" && body == "" {
		// YAML without a header, which happens to mention MIME, reads as fields alone.
		fields, body = nil, message
	}
	mediaType, _, _ := strings.Cut(strings.ToLower(contentType), ";")
	mediaType = strings.TrimSpace(mediaType)
	if strings.Count(mediaType, "/") != 1 {
		mediaType = typePlain
	}
	if !strings.HasPrefix(mediaType, "multipart/") {
		return s.addLeaf(part{mediaType: mediaType, fields: fields, content: body}, len(body) == len(message) && depth == 0)
	}

	var messages []string
	if match := boundaryParam.FindStringSubmatch(contentType); match != nil {
		messages = cutParts(body, match[1]+match[2])
	}
	if messages == nil {
		return start.errorf("Start each part with a line of two hyphens and the `boundary` of the Content-Type header",
			"the multipart document has no part, so cloud-init ignores it")
	}
	for _, inner := range messages {
		if fault := s.read(inner, depth+1); fault != nil {
			return fault
		}
	}
	return nil
}

var gzipType = regexp.MustCompile(`^application/(x-)?(gzip|gunzip|compress)`)

// addLeaf decodes a part, and settles its type.
func (s *splitter) addLeaf(p part, whole bool) *Finding {
	if !whole {
		p.label = fmt.Sprintf("part %d", len(s.parts)+1)
	}
	if match := filenameParam.FindStringSubmatch(lookup(p.fields, "Content-Disposition")); match != nil {
		p.label += " (" + match[1] + ")"
	}

	fault := p.decode()
	if fault == nil && gzipType.MatchString(p.mediaType) {
		p.content, fault = gunzip(p.content, s.room)
		p.mediaType, p.unencoded = typePlain, false
		s.room -= len(p.content)
	}
	if fault != nil {
		fault.Part = p.label
		return fault
	}
	if !p.unencoded && !s.budget.spend(textCost(p.content)) {
		return overBudget()
	}
	if p.mediaType == typePlain || p.mediaType == typeUnknown || p.mediaType == typeScript {
		p.mediaType = typeByHeader(p.content, p.mediaType)
	}
	s.parts = append(s.parts, p)
	return nil
}

func (p *part) decode() *Finding {
	var decoded []byte
	var err error
	switch strings.ToLower(lookup(p.fields, "Content-Transfer-Encoding")) {
	case "base64":
		decoded, err = base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.Join(strings.Fields(p.content), ""), "="))
	case "quoted-printable":
		decoded, err = io.ReadAll(quotedprintable.NewReader(strings.NewReader(p.content)))
	default:
		p.unencoded = true
		return nil
	}
	if err != nil {
		return nowhere.errorf("Encode it, or remove that header",
			"the part is not in the encoding that its Content-Transfer-Encoding names")
	}
	p.content = string(decoded)
	return nil
}

// joinParts writes parts as one MIME document. They stay readable, except those
// that cloud-init would garble as plain text.
func joinParts(parts []part) string {
	digest := sha256.New()
	for _, p := range parts {
		digest.Write([]byte(p.content))
	}
	boundary := fmt.Sprintf("firstboot-%.12x", digest.Sum(nil))

	var b strings.Builder
	fmt.Fprintf(&b, "Content-Type: multipart/mixed; boundary=\"%s\"\nMIME-Version: 1.0\n\n", boundary)
	for _, p := range parts {
		fmt.Fprintf(&b, "--%s\nContent-Type: %s\n", boundary, p.mediaType)
		for _, f := range p.fields {
			if !slices.Contains([]string{"content-type", "content-transfer-encoding", "mime-version"}, strings.ToLower(f.name)) {
				fmt.Fprintf(&b, "%s: %s\n", f.name, f.value)
			}
		}
		if !strings.ContainsFunc(p.content, func(r rune) bool { return r > unicode.MaxASCII || r == '\r' || r == 0 }) {
			fmt.Fprintf(&b, "\n%s\n", p.content)
			continue
		}
		b.WriteString("Content-Transfer-Encoding: base64\n\n")
		for line := range slices.Chunk([]byte(p.content), 57) {
			b.WriteString(base64.StdEncoding.EncodeToString(line) + "\n")
		}
	}
	fmt.Fprintf(&b, "--%s--\n", boundary)
	return b.String()
}

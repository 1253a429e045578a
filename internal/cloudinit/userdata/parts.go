package userdata

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"
)

// The media types by which cloud-init sorts the parts of a document.
const (
	typeCloudConfig = "text/cloud-config"
	typeArchive     = "text/cloud-config-archive"
	typeJSONPatch   = "text/cloud-config-jsonp"
	typeScript      = "text/x-shellscript"
	typeBoothook    = "text/cloud-boothook"
	typeInclude     = "text/x-include-url"
	typeIncludeOnce = "text/x-include-once-url"
	typePartHandler = "text/part-handler"
	typeJinja       = "text/jinja2"
	typePlain       = "text/plain"
	typeUnknown     = "text/x-not-multipart"
)

const jinjaHeader = "## template: jinja"

// headers lists each header before any that is a prefix of it.
var headers = []struct{ prefix, mediaType string }{
	{"#cloud-config-archive", typeArchive},
	{"#cloud-config-jsonp", typeJSONPatch},
	{"#cloud-config", typeCloudConfig},
	{"#cloud-boothook", typeBoothook},
	{"#include-once", typeIncludeOnce},
	{"#include", typeInclude},
	{"#part-handler", typePartHandler},
	{"#!", typeScript},
	{jinjaHeader, typeJinja},
}

// typeByHeader returns the type that a text's first line declares, or fallback.
func typeByHeader(text, fallback string) string {
	text = strings.TrimLeftFunc(text, unicode.IsSpace)
	for _, h := range headers {
		if len(text) >= len(h.prefix) && strings.EqualFold(text[:len(h.prefix)], h.prefix) {
			return h.mediaType
		}
	}
	return fallback
}

// A part is what cloud-init hands to one handler: a whole plain document, or a
// leaf of a multipart one.
type part struct {
	label     string // for findings; empty for a whole document
	mediaType string
	content   string
	fields    []field // its MIME header
	unencoded bool    // it went through the MIME parser as plain text
	parsed
}

const (
	byteOrderMark = "\uFEFF"
	gzipMagic     = "\x1f\x8b"
)

// unwrap returns a document as the guest must get it. cloud-init takes a byte
// order mark for a wrong header, warns of a blank document, and does not
// decode base64 in a seed.
func unwrap(document []byte) (string, *Finding) {
	if len(document) > MaxSize {
		return "", tooLarge()
	}
	document = bytes.TrimPrefix(document, []byte(byteOrderMark))
	text := string(document)
	decoded, err := base64.StdEncoding.DecodeString(strings.TrimSpace(text))
	if err == nil && (utf8.Valid(decoded) || bytes.HasPrefix(decoded, []byte(gzipMagic))) {
		plain, fault := gunzip(string(decoded), MaxSize)
		if fault != nil {
			return "", fault
		}
		text = strings.TrimPrefix(plain, byteOrderMark)
	}
	if strings.TrimSpace(text) == "" {
		return "", nil
	}
	return text, nil
}

// gunzip unpacks data if it is gzip, to at most limit bytes.
func gunzip(data string, limit int) (string, *Finding) {
	if !strings.HasPrefix(data, gzipMagic) {
		return data, nil
	}
	var text strings.Builder
	r, err := gzip.NewReader(strings.NewReader(data))
	if err == nil {
		_, err = io.Copy(&text, io.LimitReader(r, int64(limit)+1))
	}
	if err != nil {
		return "", nowhere.errorf("Compress it again, and pass it as bytes or as base64", "the gzip data is damaged or cut short")
	}
	if text.Len() > limit {
		return "", tooLarge()
	}
	return text.String(), nil
}

func tooLarge() *Finding {
	return nowhere.errorf("Let the guest download large files instead",
		"the document is larger than %d MiB, packed or unpacked", MaxSize>>20)
}

// split returns the parts of unwrapped user-data or vendor-data, parsed.
func split(document string) ([]part, *Finding) { return new(budget).split(document) }

func (b *budget) split(document string) ([]part, *Finding) {
	parts, fault := b.cut(document)
	for i := range parts {
		parts[i].parse(b)
	}
	if b.exhausted() {
		return nil, overBudget()
	}
	return parts, fault
}

// isMIME looks as far as cloud-init does.
func isMIME(text string) bool {
	return strings.Contains(strings.ToLower(text[:min(len(text), 4096)]), "mime-version:")
}

// cut returns the parts without parsing them.
func (b *budget) cut(document string) ([]part, *Finding) {
	text, fault := gunzip(document, MaxSize)
	if fault != nil || text == "" {
		return nil, fault
	}
	if !b.spend(textCost(text)) {
		return nil, overBudget()
	}
	if !isMIME(text) {
		return []part{{mediaType: typeByHeader(text, typeUnknown), content: text}}, nil
	}
	s := splitter{budget: b, room: MaxSize}
	if fault := s.read(text, 0); fault != nil {
		return nil, fault
	}
	return s.parts, nil
}

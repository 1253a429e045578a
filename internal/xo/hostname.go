package xo

import (
	"cmp"
	"encoding/json"
	"io"
	"mime"
	"mime/multipart"
	"net/mail"
	"regexp"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"firstboot/internal/cloudinit/seed"
	"firstboot/internal/cloudinit/userdata"
)

// ExpandHostname does for the settings hostname and fqdn what Xen Orchestra's
// web page does for a whole document, and its API not at all: {name} becomes
// the label, made fit for a host name, and {index}, or a % right after {name},
// becomes 0. All other text stays as written.
func ExpandHostname(userData []byte, label string) []byte {
	// Composing takes off a byte order mark, base64 and gzip.
	plain, err := userdata.Compose(seed.Documents{UserData: userData}, userdata.Settings{})
	if err != nil {
		return userData
	}
	document := string(plain.UserData)
	if expanded := expandDocument(document, "", hostLabel(label)); expanded != document {
		return []byte(expanded)
	}
	return userData
}

var cloudConfigHeader = regexp.MustCompile(`(?i)\A\s*(## template: *jinja\s+)?#cloud-config\s`)

func expandDocument(document, mediaType, name string) string {
	if mediaType == "text/cloud-config" || cloudConfigHeader.MatchString(document) {
		return expandCloudConfig(document, name)
	}
	message, err := mail.ReadMessage(strings.NewReader(document))
	if err != nil {
		return document
	}
	_, params, _ := mime.ParseMediaType(message.Header.Get("Content-Type"))
	var done strings.Builder
	for parts := multipart.NewReader(message.Body, params["boundary"]); ; {
		part, err := parts.NextRawPart()
		if err != nil {
			return done.String() + document
		}
		content, _ := io.ReadAll(part) // a part that is cut short is for the checks to report
		before, after, _ := strings.Cut(document, string(content))
		partType, _, _ := mime.ParseMediaType(part.Header.Get("Content-Type"))
		done.WriteString(before + expandDocument(string(content), partType, name))
		document = after
	}
}

// hostSetting matches a line, as: indentation, key, what lies between, value, and the rest.
var hostSetting = regexp.MustCompile(`\A( *)(hostname|fqdn|"hostname"|"fqdn"|'hostname'|'fqdn')([ \t]*:[ \t]+)(\S+)(\s*|\s+#.*\s*)\z`)

// expandCloudConfig works on lines, since the placeholders are not valid YAML.
func expandCloudConfig(document, name string) string {
	var done strings.Builder
	indentation := -1
	for line := range strings.Lines(document) {
		if text := strings.TrimSpace(line); indentation < 0 && text != "" && text != "---" && text[0] != '#' {
			if text[0] == '{' {
				return done.String() + expandJSON(document[done.Len():], name)
			}
			indentation = len(line) - len(strings.TrimLeft(line, " "))
		}
		if m := hostSetting.FindStringSubmatch(line); m != nil && len(m[1]) == indentation {
			line = m[1] + m[2] + m[3] + expandValue(m[4], name) + m[5]
		}
		done.WriteString(line)
	}
	return done.String()
}

// expandJSON is for the output of jsonencode.
func expandJSON(document, name string) string {
	decoder := json.NewDecoder(strings.NewReader(document))
	var done strings.Builder
	copied := 0
	_, _ = decoder.Token() // the opening brace, which the caller has seen
	for decoder.More() {
		var value json.RawMessage
		key, err := decoder.Token()
		if err != nil || decoder.Decode(&value) != nil {
			break
		}
		if key == "hostname" || key == "fqdn" {
			end := int(decoder.InputOffset())
			done.WriteString(document[copied:end-len(value)] + expandValue(string(value), name))
			copied = end
		}
	}
	return done.String() + document[copied:]
}

// expandValue returns a quoted value, so that a name such as 007 or no stays text.
func expandValue(value, name string) string {
	template := strings.Trim(value, `"'`)
	hasPlaceholder := strings.Contains(template, "{name}") || strings.Contains(template, "{index}")
	if !hasPlaceholder || strings.ContainsAny(template, `"\`) || strings.Contains(template, "{{") {
		return value
	}
	// The name gives way until the host's own label fits.
	const longestLabel = 63
	for name = name[:min(len(name), longestLabel)]; ; name = name[:len(name)-1] {
		short := strings.TrimRight(name, "-.")
		expanded := strings.NewReplacer("{name}%", short+"0", "{name}", short, "{index}", "0").Replace(template)
		if host, _, _ := strings.Cut(expanded, "."); len(host) <= longestLabel || len(name) == 1 {
			return `"` + expanded + `"`
		}
	}
}

var (
	notInHostName = regexp.MustCompile(`[^a-z0-9.]+`)
	aroundDots    = regexp.MustCompile(`[-.]*\.[-.]*`)
)

// hostLabel turns "Krolda - novější2" into "krolda-novejsi2".
func hostLabel(label string) string {
	plain := strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Mn, r) {
			return -1
		}
		return unicode.ToLower(r)
	}, norm.NFKD.String(label))
	plain = aroundDots.ReplaceAllString(notInHostName.ReplaceAllString(plain, "-"), ".")
	return cmp.Or(strings.Trim(plain, "-."), "vm")
}

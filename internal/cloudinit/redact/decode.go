package redact

import (
	"compress/gzip"
	"encoding/base64"
	"encoding/hex"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"

	"firstboot/internal/cloudinit/userdata"
)

const (
	gzipMagic  = "\x1f\x8b"
	textCost   = 64 // of keeping a text, beside its bytes
	gunzipCost = 4 << 10
	minBase64  = 6  // characters, which make four bytes
	minWrapped = 60 // a line of base64 this long may go on in the next
)

// decodeAll returns texts, and all that a guest may decode or unquote them to.
// It reports false if that is too much to read.
func decodeAll(texts []string) ([]string, bool) {
	d := decoder{seen: map[string]bool{}, room: userdata.MaxExpanded}
	for _, text := range texts {
		d.add(text)
	}
	return d.texts, d.room > 0
}

type decoder struct {
	texts []string
	seen  map[string]bool
	room  int64
}

func (d *decoder) add(text string) {
	if d.seen[text] || d.room <= 0 {
		return
	}
	d.seen[text] = true
	d.keep(text)
	if strings.HasPrefix(text, gzipMagic) {
		d.add(d.gunzip(text))
		return
	}
	for line := range strings.Lines(text) {
		if d.room <= 0 {
			return
		}
		if strings.ContainsAny(line, `"'\`) {
			d.keep(unquote.Replace(line))
		}
		if plain := unescape(line, func(int) {}); plain != line {
			d.keep(plain)
		}
	}
	d.addBase64(text)
}

func (d *decoder) keep(text string) {
	d.texts = append(d.texts, text)
	d.room -= int64(len(text)) + textCost
}

// unquote does what a shell does to a word, but also works on text that no shell would parse.
var unquote = strings.NewReplacer(`"`, "", `'`, "", `\`, "")

// gunzip returns as much as can be unpacked, as the guest's would print.
func (d *decoder) gunzip(data string) string {
	var text strings.Builder
	if r, err := gzip.NewReader(strings.NewReader(data)); err == nil {
		n, _ := io.Copy(&text, io.LimitReader(r, d.room))
		d.room -= n + gunzipCost
	}
	return text.String()
}

func inBase64(b byte) bool { return isAlphanumeric(b) || b == '+' || b == '/' }

func (d *decoder) addBase64(text string) {
	var wrapped []string
	flush := func() {
		if len(wrapped) > 1 {
			d.addDecoded(strings.Join(wrapped, ""))
		}
		wrapped = wrapped[:0]
	}
	end := 0
	for s := range spansOf(text, inBase64) {
		if d.room <= 0 {
			return
		}
		if len(wrapped) > 0 && (len(wrapped[len(wrapped)-1]) < minWrapped || strings.Trim(text[end:s.start], " \t\r\n\\") != "") {
			flush()
		}
		wrapped, end = append(wrapped, s.of(text)), s.end
		d.addDecoded(s.of(text))
	}
	flush()
}

func (d *decoder) addDecoded(token string) {
	if plain := fromBase64(token); plain != "" {
		d.add(plain)
	}
}

// fromBase64 returns the text or gzip that token stands for, if it does.
func fromBase64(token string) string {
	if len(token) < minBase64 {
		return ""
	}
	decoded, _ := base64.RawStdEncoding.DecodeString(token)
	plain := string(decoded)
	if strings.HasPrefix(plain, gzipMagic) {
		return plain
	}
	// One byte in eight may be of another encoding, or of a word that follows.
	odd := 0
	for _, r := range plain {
		if r == utf8.RuneError || unicode.IsControl(r) && !unicode.IsSpace(r) {
			odd++
		}
	}
	if odd > len(plain)/8 {
		return ""
	}
	return plain
}

// unescape decodes `%41` and `\x41`. If there are any, it tells origin the
// offset in text of each byte of the result, and of its end.
func unescape(text string, origin func(offset int)) string {
	if !strings.Contains(text, "%") && !strings.Contains(text, `\x`) {
		return text
	}
	var decoded []byte
	for i := 0; i < len(text); {
		origin(i)
		digits, escaped := strings.CutPrefix(text[i:], "%")
		if !escaped {
			digits, escaped = strings.CutPrefix(text[i:], `\x`)
		}
		if escaped && len(digits) >= 2 {
			if b, err := hex.DecodeString(digits[:2]); err == nil {
				decoded, i = append(decoded, max(b[0], ' ')), len(text)-len(digits)+2
				continue
			}
		}
		decoded, i = append(decoded, text[i]), i+1
	}
	origin(len(text))
	return string(decoded)
}

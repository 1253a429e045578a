package verdict

import (
	"regexp"
	"strings"
	"unicode"

	"firstboot/internal/cloudinit/redact"
)

const (
	maxQuotes      = 24
	maxQuoteLength = 240 // characters
	// maxLineLength bounds the work on a line, well past what is shown of it.
	maxLineLength = 4096
)

var (
	terminalEscape = regexp.MustCompile(`\x1b(\[[0-?]*[ -/]*[@-~]|\][^\a\x1b]*\a?)`)
	// cloud-init quotes the first bytes of a document that it ignores.
	documentStart = regexp.MustCompile(`^(Unhandled .*? userdata): .*`)
)

// mask is nil, which hides all that is not known to be safe, unless the documents may be compared with.
func (w *Watch) mask() *redact.Mask {
	if w.Documents == nil || w.Confidential {
		return nil
	}
	return redact.New(*w.Documents, w.Secrets...)
}

// cleanQuotes makes a guest's lines safe to print.
func cleanQuotes(lines []string, mask *redact.Mask) []string {
	var plain []string
	for _, line := range lines {
		if line := printable(documentStart.ReplaceAllString(line[:min(len(line), maxLineLength)], "$1")); line != "" {
			plain = addOnce(plain, line, maxQuotes)
		}
	}
	masked := mask.Lines(plain)
	for i, line := range masked {
		masked[i] = shorten(line)
	}
	return masked
}

func printable(line string) string {
	return strings.TrimSpace(strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case !unicode.IsPrint(r):
			return -1
		}
		return r
	}, terminalEscape.ReplaceAllString(line, "")))
}

func shorten(line string) string {
	if characters := []rune(line); len(characters) > maxQuoteLength {
		return string(characters[:maxQuoteLength-3]) + "..."
	}
	return line
}

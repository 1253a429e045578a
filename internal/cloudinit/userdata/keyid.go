package userdata

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"
)

// keyBlob finds the field after a key's type. hook.py has the same rule.
var keyBlob = regexp.MustCompile(`(?:^|\s)(?:ssh|ecdsa|sk)-\S+\s+([^\s"]+)(?:\s|$)`)

// KeyID names the key in a line of authorized_keys, whatever its options and its comment.
func KeyID(line string) string {
	blob := strings.TrimSpace(line)
	if match := keyBlob.FindStringSubmatch(quotedOption.ReplaceAllString(line, "")); match != nil {
		blob = match[1]
	}
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(blob)))
}

var quotedOption = regexp.MustCompile(`="(?:\\"|[^"])*"`)

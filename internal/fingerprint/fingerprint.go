// Package fingerprint hashes lists of texts. Its results are stored, so they must never change.
package fingerprint

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
)

// Of hashes its parts so that no two lists of parts collide.
func Of(parts ...string) string {
	hash := sha256.New()
	for _, part := range parts {
		fmt.Fprintf(hash, "%d:%s", len(part), part)
	}
	return hex.EncodeToString(hash.Sum(nil)[:16])
}

package storage

import (
	"crypto"
	_ "crypto/md5" // each of these registers its crypto.Hash
	_ "crypto/sha1"
	_ "crypto/sha256"
	_ "crypto/sha512"
	"encoding/hex"
	"fmt"
	"strings"

	"firstboot/internal/pve/config"
)

// checksumHashes are the algorithms that Proxmox knows.
var checksumHashes = map[string]crypto.Hash{
	"md5": crypto.MD5, "sha1": crypto.SHA1,
	"sha224": crypto.SHA224, "sha256": crypto.SHA256, "sha384": crypto.SHA384, "sha512": crypto.SHA512,
}

// Checksum is a file's digest, in lower case. The zero value is none.
type Checksum struct{ Algorithm, Hex string }

// NewChecksum checks a digest in hex. Without an algorithm, its length tells which.
func NewChecksum(algorithm, sum string) (Checksum, error) {
	sum = strings.ToLower(strings.TrimSpace(sum))
	if sum == "" && algorithm == "" {
		return Checksum{}, nil
	} else if sum == "" {
		return Checksum{}, fmt.Errorf("there is a checksum algorithm, %s, but no checksum: set both, or neither", algorithm)
	}
	digest, err := hex.DecodeString(sum)
	for name, hash := range checksumHashes {
		if err == nil && len(digest) == hash.Size() && (algorithm == "" || strings.EqualFold(algorithm, name)) {
			return Checksum{name, sum}, nil
		}
	}
	return Checksum{}, fmt.Errorf("the checksum does not fit its algorithm: give only its hex digits, and one of %s", algorithmNames())
}

// ParseChecksum reads "ALGORITHM:HEX", or "" for none.
func ParseChecksum(text string) (Checksum, error) {
	algorithm, sum, _ := strings.Cut(text, ":")
	checksum, err := NewChecksum(algorithm, sum)
	if err != nil {
		return checksum, fmt.Errorf("write the checksum as ALGORITHM:HEX, whole, with one of: %s", algorithmNames())
	}
	return checksum, nil
}

func algorithmNames() string { return strings.Join(config.SortedKeys(checksumHashes), ", ") }

func (c Checksum) String() string {
	if c.Hex == "" {
		return ""
	}
	return c.Algorithm + ":" + c.Hex
}

package verdict

import (
	"crypto/pbkdf2"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"
)

// A login prompt echoes, so anyone at the console can make a report appear there.
// The reporter therefore holds a secret for each kind of news, and shows the one
// that fits. A hash over them all, the seal, is public: any run can check a report
// against it, and nobody can show a secret that the guest has kept to itself.

// Proofs are the words with which a reporter vouches for each kind of report.
// The zero value suits a guest whose console is not read.
type Proofs struct{ Running, Done, Failed, Other string }

// news is a kind of report, in the order of Proofs.
type news int

const (
	newsOfWork news = iota
	goodNews
	badNews
	otherNews
	kindsOfNews
)

const (
	// SealLength is what a drive's serial number has room for.
	SealLength = 7
	// sealRounds makes up for that: a forgery takes about 2^58 hashes.
	sealRounds = 1 << 15
	secretSize = 12
)

// NewProofs derives the proofs from a secret, and returns their seal.
func NewProofs(secret string) (proofs Proofs, seal string) {
	var secrets, hashes [kindsOfNews][]byte
	for kind := range kindsOfNews {
		secrets[kind] = digest("secret", kind, []byte(secret))
		hashes[kind] = digest("hash", kind, secrets[kind])
	}
	// A proof is the hashes, with one of them replaced by its secret.
	proof := func(kind news) string {
		parts := hashes
		parts[kind] = secrets[kind]
		return base64.RawURLEncoding.EncodeToString(slices.Concat(parts[:]...))
	}
	return Proofs{proof(newsOfWork), proof(goodNews), proof(badNews), proof(otherNews)}, sealOf(slices.Concat(hashes[:]...))
}

func digest(purpose string, kind news, data []byte) []byte {
	sum := sha256.Sum256(fmt.Appendf(nil, "firstboot %s %d %s", purpose, kind, data))
	return sum[:secretSize]
}

func sealOf(hashes []byte) string {
	key, _ := pbkdf2.Key(sha256.New, string(hashes), []byte("firstboot report seal"), sealRounds, sha256.Size) // these sizes are valid
	return base64.RawURLEncoding.EncodeToString(key)[:SealLength]
}

// proves reports whether a proof is the one for this kind of news under the seal.
func proves(proof string, kind news, seal string) bool {
	parts, err := base64.RawURLEncoding.DecodeString(proof)
	if err != nil || len(parts) != int(kindsOfNews)*secretSize {
		return false
	}
	secret := parts[int(kind)*secretSize:][:secretSize]
	copy(secret, digest("hash", kind, secret))
	return sealOf(parts) == seal
}

// newsOf sorts a report as the reporter does.
func newsOf(e evidence) news {
	if e.state == running {
		return newsOfWork
	}
	switch new(Watch).rule(e).Status {
	case Done:
		return goodNews
	case Failed:
		return badNews
	}
	return otherNews
}

// proofCache remembers the last proof of each kind that held, since checking one is slow.
type proofCache [kindsOfNews]string

// holds reports whether a report comes from the reporter with this seal. One of format 1 has none.
func (c *proofCache) holds(r report, seal string) bool {
	if seal == "" {
		return r.proof == ""
	}
	kind := newsOf(r.evidence)
	if r.proof != c[kind] && proves(r.proof, kind, seal) {
		c[kind] = r.proof
	}
	return r.proof != "" && r.proof == c[kind]
}

// missedSettings is for a guest that has booted, and reports on nothing but an earlier seed of the same instance.
var missedSettings = Verdict{Status: Failed, Detail: "The guest has booted without reading its new seed, so it has its former settings. " +
	"cloud-init is turned off in it, or manual_cache_clean keeps the first seed. Undo that in the guest, and restart it."}

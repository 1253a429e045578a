package ct

import (
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"strings"

	"firstboot/internal/diag"
	"firstboot/internal/pve/config"
	"firstboot/internal/pve/guest"
)

// The codes of the messages about config.CreationKeys. The message's Key says which.
const (
	// OnlyAtCreation is a warning that a container was not made with the declared value, and that no step can give it that.
	OnlyAtCreation diag.Code = "only-at-creation"
	// OriginUnknown says that nothing tells whether it was.
	OriginUnknown diag.Code = "origin-unknown"
)

// hiddenKeys are those of config.CreationKeys that do not read back.
var hiddenKeys = []string{"ostemplate", "password", "ssh-public-keys"}

const (
	// A fingerprint so short shows a change, but fits countless values.
	fingerprintBytes = 3
	hashRounds       = 4096
	// unrecorded stands in the notes for the password's, since whoever reads them could test guesses.
	unrecorded = "?"
)

func randomText() string { return strings.ToLower(rand.Text()[:tokenLength]) }

// fingerprint is "" for a key without a value.
func (s Spec) fingerprint(key, salt string) string {
	value := config.Container.Clean(key, s.Options[key])
	if key == "password" && s.PasswordVersion != "" {
		value = s.PasswordVersion
	}
	if value == "" {
		return ""
	}
	hash, _ := pbkdf2.Key(sha256.New, value, []byte(salt+key), hashRounds, sha256.Size) // only a length can be bad
	return hex.EncodeToString(hash[:fingerprintBytes])
}

// OriginOf is the record of a container that was made from the Spec.
func OriginOf(spec Spec) *guest.Origin {
	origin := &guest.Origin{Salt: randomText(), Given: map[string]string{}}
	for _, key := range hiddenKeys {
		if mark := spec.fingerprint(key, origin.Salt); mark != "" {
			origin.Given[key] = mark
		}
	}
	return origin
}

// forNotes leaves out all that is derived from the password.
func forNotes(origin *guest.Origin) *guest.Origin {
	given := maps.Collect(maps.All(origin.Given))
	given["password"] = unrecorded
	return &guest.Origin{Salt: origin.Salt, Given: given}
}

// KnowsOrigin reports whether a record says what the container was made with, for a key that does not read back.
func (c *Container) KnowsOrigin(key string) bool {
	return c.Record.Origin != nil && c.Record.Origin.Given[key] != unrecorded
}

// Unmet lists those of config.CreationKeys that the Spec claims, and that the container is known not to have been made with.
// Only a replacement can meet them.
func (c *Container) Unmet(spec Spec) []string {
	return slices.DeleteFunc(slices.Clone(config.CreationKeys), func(key string) bool {
		want, claimed := spec.Options[key]
		switch origin := c.Record.Origin; {
		case !claimed || spec.Undecided.Has(key):
			return true
		case key == "unprivileged":
			return want == "" || c.Matches(key, want)
		default:
			return !c.KnowsOrigin(key) || origin.Given[key] == spec.fingerprint(key, origin.Salt)
		}
	})
}

// checkOrigin lets no value pass in silence that Proxmox will not take.
func (p *planner) checkOrigin() {
	for _, key := range p.container.Unmet(p.spec) {
		const detail = "%s was made with another %s, which Proxmox takes only at creation. It keeps what it has. " +
			"To get the declared one, replace the container; its data goes with it."
		p.Notes = append(p.Notes, coded(OnlyAtCreation, key, diag.Warningf("The "+key+" cannot be changed", detail, p.Guest, key)))
	}
	for _, key := range hiddenKeys {
		if !p.container.KnowsOrigin(key) && !p.Creating && p.spec.Options[key] != "" {
			const detail = "Proxmox takes it only at creation and does not show it, and no record says what %s was made with."
			p.Notes = append(p.Notes, coded(OriginUnknown, key, diag.Infof("The "+key+" cannot be compared", detail, p.Guest)))
		}
	}
}

func coded(code diag.Code, key string, note diag.Message) diag.Message {
	note.Code, note.Key = code, key
	return note
}

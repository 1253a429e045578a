package pve

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"regexp"
	"strings"

	"firstboot/internal/cloudinit/userdata"
)

// stamp is the serial number of a seed's drive, by which the VM itself says
// which seed it has. A serial number has twenty characters:
//
//	fb K IIIIIIIIII SSSSSSS
//
// K is the seedKind, in upper case for a seed disk. S is the seal of the guest's
// reports. Between them are hashes: of the instance id (2), the documents (4) and
// the documents with the settings (4); in a seed disk, of the instance id (4) and the image (6).
//
// Seeds with a reporter of format 1 have plainStamp, or as a seed disk "fb", then
// "c" for cloud-init or "x" for another agent, then 8 and 9 hexadecimal digits.
type stamp string

// plainStamp marks a VM's own seed and says no more about it.
const plainStamp = "firstboot-seed"

// seedKind says who reads a seed, and whether it reports.
type seedKind byte

const (
	reportingSeed  seedKind = 'r'
	settingsSeed   seedKind = 's' // it reports, but other agents read it too
	silentSeed     seedKind = 'n' // user-data turns the reporter off
	otherAgentSeed seedKind = 'o'
)

const (
	unsealedDiskStamps = `fb[cx][0-9a-f]{17}`
	diskStamps         = `fb[RSNO][\w-]{17}|` + unsealedDiskStamps
)

var (
	builtStamp        = regexp.MustCompile(`^fb[rsno][\w-]{17}$`)
	anyStamp          = regexp.MustCompile(`^fb[a-zA-Z][\w-]{17}$`)
	diskStamp         = regexp.MustCompile(`^(?:` + diskStamps + `)$`)
	unsealedDiskStamp = regexp.MustCompile(`^` + unsealedDiskStamps + `$`)
)

func kindOf(composed userdata.Composed) seedKind {
	switch {
	case composed.ForAnotherAgent:
		return otherAgentSeed
	case !composed.RunsBoothook:
		return silentSeed
	case !composed.NeedsCloudInit:
		return settingsSeed
	}
	return reportingSeed
}

func shortHash(text string, length int) string {
	sum, _ := hex.DecodeString(fingerprint(text))
	return base64.RawURLEncoding.EncodeToString(sum)[:length]
}

func instanceHash(id string) string { return shortHash(id, 2) }

// newBuiltStamp salts the hashes with the seal, since they cover the password.
func newBuiltStamp(composed userdata.Composed, digest seedDigest, seal string) stamp {
	return stamp("fb" + string(kindOf(composed)) + instanceHash(composed.InstanceID) + digest.hashes(seal) + seal)
}

func newDiskStamp(composed userdata.Composed, image []byte, seal string) stamp {
	sum := sha256.Sum256(image)
	return stamp("fb" + strings.ToUpper(string(kindOf(composed))) + shortHash(composed.InstanceID, 4) + shortHash(string(sum[:]), 6) + seal)
}

func (s stamp) isBuilt() bool { return builtStamp.MatchString(string(s)) }

func (s stamp) isDisk() bool { return diskStamp.MatchString(string(s)) }

func (s stamp) isUnsealedDisk() bool { return unsealedDiskStamp.MatchString(string(s)) }

func (s stamp) isValid() bool { return s == plainStamp || s.isBuilt() || s.isDisk() }

// kind is 0 for what is no stamp.
func (s stamp) kind() seedKind {
	switch {
	case !s.isValid():
		return 0
	case s == plainStamp || s[2] == 'c':
		return reportingSeed
	case s[2] == 'x':
		return otherAgentSeed
	}
	return seedKind(strings.ToLower(string(s))[2])
}

func (s stamp) seal() string {
	if !s.isBuilt() && (!s.isDisk() || s.isUnsealedDisk()) {
		return ""
	}
	return string(s[13:])
}

// instance is the start of the instance id's shortHash, or "".
func (s stamp) instance() string {
	switch {
	case s.isBuilt():
		return string(s[3:5])
	case s.isUnsealedDisk():
		sum, _ := hex.DecodeString(string(s[3:9]))
		return base64.RawURLEncoding.EncodeToString(sum)
	case s.isDisk():
		return string(s[3:7])
	}
	return ""
}

func (s stamp) isInstance(id string) bool { return shortHash(id, len(s.instance())) == s.instance() }

// sameInstance compares the stamps of two seed disks.
func (s stamp) sameInstance(other stamp) bool {
	return s.isDisk() && other.isDisk() && s.instance() == other.instance()
}

// hashes are those of a built seed's seedDigest.
func (s stamp) hashes() string { return string(s[5:13]) }

func (d Drive) stamp() stamp { return stamp(d.Fields["serial"]) }

// largestSeed keeps a disk whose serial number only looks like a stamp from being taken for a seed, and deleted.
const largestSeed = 8 * userdata.MaxSize

// isOwnSeed reports a seed that was made or imported for this VM, or for the one that it was cloned from.
func (d Drive) isOwnSeed() bool {
	s := d.stamp()
	return s == plainStamp || d.Size <= largestSeed && (s.isBuilt() || s.isDisk() && d.Kind != CDROM)
}

// isNewerSeed reports what looks like a seed of a kind that this release does not know.
func (d Drive) isNewerSeed() bool {
	return d.Size <= largestSeed && anyStamp.MatchString(string(d.stamp())) && !d.stamp().isValid()
}

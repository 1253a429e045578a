// Package ct is the engine for containers. A front door describes one as a Spec; the engine
// observes the cluster, plans the steps that close the gap, and applies them.
package ct

import (
	"time"

	"firstboot/internal/pve/guest"
)

// Spec is what one container should be. Whatever it does not claim is left as it is.
//
// Its Options are the keys of config.Container, those of config.CreationKeys among them.
// An empty value for the slot of a mount point detaches that.
//
// Its Drives are "rootfs" and "mp0" to "mp255", with the path in the field "mp". A storage.Disk is a volume that the
// container owns, and a storage.Passthrough names a path of the host or an existing volume. A Disk goes with its
// path when that is declared in another slot. A new one of size 0 is a directory without a limit.
type Spec struct {
	guest.Spec
	// PasswordVersion, when set, stands in for the password in every comparison, so that nothing derived from that is recorded.
	PasswordVersion string
	// Unique gives a restored container new MAC addresses. Any other new one gets those anyway.
	Unique bool
	// IgnoreUnpackErrors goes on when a template or a backup cannot be unpacked whole.
	IgnoreUnpackErrors bool
	// BandwidthLimit is in KiB a second, for the creation; 0 leaves it to the cluster.
	BandwidthLimit int
	// AddressPatience bounds the wait for a lease after a start or a change of a NIC. With 0 the container is asked once.
	AddressPatience time.Duration
	// InsistsOnIPv6 waits all that time for a lease of IPv6, and not just a little longer than for IPv4.
	InsistsOnIPv6 bool

	// single is set when the Spec stands for a Mount.
	single *Mount
}

func (s Spec) subject() string { return Kind.Subject(s.Spec) }

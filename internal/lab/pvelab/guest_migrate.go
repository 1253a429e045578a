package pvelab

import (
	"cmp"
	"slices"
	"strings"

	"firstboot/internal/lab/pvelab/schema"
)

// localVolume is a volume of a VM that other nodes do not see.
type localVolume struct {
	drive
	storage *storage
	volume  *volume // nil when it is missing
}

func (s *Server) localVolumes(v *instance) []localVolume {
	var local []localVolume
	for _, d := range append(v.config.drivesAndUnused(), v.pending.drives()...) {
		name, err := s.parseVolume(d.file())
		seen := slices.ContainsFunc(local, func(l localVolume) bool { return l.file() == d.file() })
		if err == nil && !name.storage.Shared && !seen {
			local = append(local, localVolume{d, name.storage, name.on(v.node)})
		}
	}
	return local
}

// targetStorage applies the targetstorage map to a local storage's name.
func (c *call) targetStorage(source string) string {
	target := source
	for _, entry := range c.list("targetstorage") {
		if from, to, isPair := strings.Cut(entry, ":"); isPair && from == source {
			return to
		} else if !isPair && entry != "1" {
			target = entry
		}
	}
	return target
}

// carryVolumes moves the local volumes. Their content stays as it is, so a guest keeps running.
func (c *call) carryVolumes(v *instance, target *node) error {
	for _, l := range c.localVolumes(v) {
		if err := c.checkCarry(v, l, target); err != nil {
			return err
		}
	}
	for _, l := range c.localVolumes(v) {
		st, err := c.storageOn(target, c.targetStorage(l.storage.Name))
		if err != nil {
			return err
		}
		vol := l.volume
		delete(vol.storage.volumes, vol.at)
		if !slices.Contains(st.formats(), vol.format) {
			vol.format = "raw"
		}
		vol.size = roundUp(vol.size, st.granule)
		if st != vol.storage || vol.on(target) != nil {
			vol.volumeName = st.nameFor(target, vol, l.isCloudInit())
		}
		vol.putOn(target)
		for _, options := range []config{v.config, v.pending} {
			if d := options.drive(l.key); d.file() == l.file() {
				options[l.key] = d.pointedAt(vol, d.size()).String()
			}
		}
	}
	return nil
}

// checkCarry follows a volume's way: QEMU mirrors what a guest has open, and the rest goes as a stream that both storages must know.
func (c *call) checkCarry(v *instance, l localVolume, target *node) error {
	to, err := c.storageOn(target, c.targetStorage(l.storage.Name))
	if err != nil {
		return err
	}
	from, vol := l.storage, l.volume
	if v.running() && schema.Family(l.key) != "unused" && !l.isCloudInit() && l.key != "tpmstate0" {
		return checkMirror(l.drive, vol.size, roundUp(vol.size, to.granule))
	}
	noStream := (from.Type == "zfspool") != (to.Type == "zfspool") || vol.format != "raw" && (!from.files || !to.files)
	return within("storage migration for '"+l.file()+"' to storage '"+to.Name+"' failed - ", cmp.Or(
		refuseIf(!slices.Contains(to.formats(), vol.format), "unsupported format '%s' for storage type %s", vol.format, to.Type),
		refuseIf(noStream, "cannot migrate from storage type '%s' to '%s'", from.Type, to.Type),
	))
}

// nameFor finds a name for a volume that comes from elsewhere.
func (st *storage) nameFor(n *node, vol *volume, isCloudInit bool) volumeName {
	a := allocation{storage: st, owner: vol.owner, format: vol.format}
	name := st.freeDiskName(n, vol.owner, vol.format)
	if isCloudInit {
		name = cloudInitAllocation(a).name
	}
	parsed, _ := st.parse(st.inDirectory(vol.owner, name)) // the name is our own, and well formed
	return parsed
}

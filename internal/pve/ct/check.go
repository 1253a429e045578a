package ct

import (
	"fmt"
	"slices"
	"strings"

	"firstboot/internal/diag"
	"firstboot/internal/pve/config"
	"firstboot/internal/pve/storage"
)

// Check finds what is wrong with a Spec whatever the cluster holds.
func Check(spec Spec) []diag.Message {
	return append(Kind.Check(spec.Spec, mountProblem), checkConflicts(spec)...)
}

// checkConflicts finds the claims that no sequence of steps could satisfy, or none safely.
func checkConflicts(spec Spec) (notes []diag.Message) {
	refuse := func(key, problem string) { notes = append(notes, Kind.Invalid(spec.Spec, key, problem)) }
	names := map[string]string{}
	for _, key := range config.SortedKeys(spec.Options) {
		value, slots := spec.Options[key], config.Container.Row(key).Slots
		name := config.Container.Fields(key, value)["name"]
		switch {
		case config.Family(key) == "unusedN":
			refuse(key, "a detached volume holds data, and is never changed or deleted here. Use `pct set` on its node.")
		case key == rootSlot, config.IsMountKey(key) && (value != "" || spec.Drives[key].Kind != ""):
			refuse(key, "it must be declared as a volume, and once.")
		case slots > 0 && config.Index(key) >= slots:
			refuse(key, fmt.Sprintf("the last one is number %d.", slots-1))
		case !config.IsNIC(key) || name == "":
		case names[name] != "":
			refuse(key, fmt.Sprintf("%s is named %s too.", names[name], name))
		default:
			names[name] = key
		}
	}
	if spec.Source.TakeOver {
		refuse("vmid", "a container that has the id cannot be taken over by a creation. Import it.")
	}
	if spec.SkipLock {
		refuse("skiplock", "Proxmox writes to no locked container. Run `pct unlock` on its node.")
	}
	return append(notes, Kind.CheckHA(spec.Spec)...)
}

var mountOptions = []string{"discard", "lazytime", "noatime", "nodev", "noexec", "nosuid"}

func mountProblem(slot string, drive storage.Drive) string {
	isVolume := config.VolumeID.MatchString(drive.Volume)
	isPath := config.IsHostPath(drive.Volume) && !strings.ContainsAny(drive.Volume, ",=")
	switch {
	case !config.IsMountKey(slot) || config.Index(slot) >= config.Container.Row("mp0").Slots:
		return "there is no such slot. The slots are rootfs and mp0-255."
	case drive.Kind == storage.Ignored:
		return ""
	case drive.Kind != storage.Disk && drive.Kind != storage.Passthrough, drive.Image != "", drive.Format != "":
		return "a container mounts a volume or a path of the host, and takes no image and no format."
	case drive.Kind == storage.Passthrough && !isVolume && !isPath:
		return fmt.Sprintf("%q is neither a volume id nor an absolute path without a comma or an equals sign.", drive.Volume)
	}
	for _, field := range config.SortedKeys(drive.Fields) {
		if problem := mountFieldProblem(slot, field, drive.Fields[field]); problem != "" {
			return problem
		}
	}
	return ""
}

func mountFieldProblem(slot, field, value string) string {
	isUnknown := func(option string) bool { return !slices.Contains(mountOptions, option) }
	isDots := func(part string) bool { return part == "." || part == ".." }
	switch {
	case value == "":
	case strings.Contains(value, ","):
		return field + " cannot hold a comma."
	case slot == rootSlot && slices.Contains([]string{"mp", "backup", "keepattrs"}, field):
		return "the root has no option " + field + "."
	case field == "mp" && slices.ContainsFunc(strings.Split(value, "/"), isDots):
		return fmt.Sprintf("the path %q cannot hold . or .. as a part.", value)
	case field == "acl" && value != "0" && value != "1":
		return "acl is 0 or 1."
	case field == "mountoptions" && slices.ContainsFunc(strings.Split(value, ";"), isUnknown):
		return "the mount options are " + strings.Join(mountOptions, ", ") + ", between semicolons."
	}
	return ""
}

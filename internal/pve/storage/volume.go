package storage

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"firstboot/internal/pve/config"
)

// AllocationUnit is the largest of the units to which storages round a volume up, which is LVM's.
const AllocationUnit = 4 << 20

// WholeUnits is a size that no storage rounds up.
func WholeUnits(size int64) int64 {
	return (size + AllocationUnit - 1) / AllocationUnit * AllocationUnit
}

// MayHoldData is false for a detached volume as small as a seed that a snapshot kept.
func MayHoldData(size int64) bool { return size == 0 || size > 2*AllocationUnit }

// Of is the storage of a volume, and "" for a host path, "none" and "cdrom".
func Of(volume string) string {
	if storage, _, ok := strings.Cut(volume, ":"); ok && !strings.HasPrefix(volume, "/") {
		return storage
	}
	return ""
}

// FormatOf returns "" for a volume on block storage, which is raw whatever was asked.
func FormatOf(volume string) string {
	if format := strings.TrimPrefix(path.Ext(volume), "."); slices.Contains([]string{"raw", "qcow2", "vmdk"}, format) {
		return format
	}
	return ""
}

// VolumeIn is the volume that a drive's property string names.
func VolumeIn(value string) string { return config.DriveFormat.Parse(value)["file"] }

var fileVolume = regexp.MustCompile(`^[^:/]+:(iso|import|vztmpl)/[^/]+$`)

// ContentOf is the content type of an ISO, an import file or a container's template, and "" for other volumes.
func ContentOf(volume string) string {
	if match := fileVolume.FindStringSubmatch(volume); match != nil {
		return match[1]
	}
	return ""
}

package storage

import (
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"firstboot/internal/pve/config"
)

const urlEncoded = `[-%a-zA-Z0-9_.!~*'()]`

// driveLabels are the texts by which a guest tells drives apart, in the forms that Proxmox takes.
var driveLabels = map[string]struct {
	form   *regexp.Regexp
	advice string
}{
	"serial":  {regexp.MustCompile(`^` + urlEncoded + `{1,60}$`), "up to 60 letters, digits and - _ . ! ~ * ' ( ), with %20 for a space"},
	"model":   {regexp.MustCompile(`^` + urlEncoded + `{1,120}$`), "up to 120 letters, digits and - _ . ! ~ * ' ( ), with %20 for a space"},
	"vendor":  {regexp.MustCompile(`^[\w\s-]{1,8}$`), "up to 8 letters, digits, spaces, - and _"},
	"product": {regexp.MustCompile(`^[\w\s-]{1,16}$`), "up to 16 letters, digits, spaces, - and _"},
	"wwn":     {regexp.MustCompile(`^0x[0-9a-fA-F]{16}$`), "0x and 16 hexadecimal digits"},
}

// DriveProblem says what is wrong with a VM's drive, or returns "".
func DriveProblem(slot string, drive Drive) string {
	bus := config.BusOf(slot)
	if !config.IsDriveKey(slot) || config.Index(slot) >= config.VM.Row(slot).Slots {
		return fmt.Sprintf("there is no such slot. The slots are %s, %s, %s and %s.",
			span("ide"), span("sata"), span("scsi"), span("virtio"))
	}
	claim := drive.Claim()
	for _, field := range config.SortedKeys(drive.Fields) {
		if strings.Contains(drive.Fields[field], ",") {
			return field + " cannot hold a comma."
		}
		if label, value := driveLabels[field], claim[field]; label.form != nil && value != "" && !label.form.MatchString(value) {
			return fmt.Sprintf("Proxmox does not take %q as a %s. Use %s.", value, field, label.advice)
		}
		if slices.Contains([]string{"bps", "bps_rd", "bps_wr"}, field) && drive.Fields[field] != "" {
			return "Proxmox keeps " + field + " as m" + field + ", in MiB a second. Give that instead."
		}
	}
	switch {
	case bus == "virtio" && (drive.Kind == CDROM || drive.Kind == Native):
		return "a virtio slot cannot hold a CD-ROM or a cloud-init drive. Use an IDE, SATA or SCSI slot."
	case drive.Kind == CDROM && !drive.IsSeedDisk():
		return isoProblem(drive.Volume)
	case drive.Kind == Passthrough && strings.ContainsAny(drive.Volume, ",="):
		return "a volume or a device path cannot hold a comma or an equals sign."
	case claim["ro"] == "1" && (bus == "ide" || bus == "sata"):
		return "only SCSI and virtio disks can be read-only."
	case drive.Image != "":
		return imageProblem(drive)
	case drive.ImageChecksum != "":
		return "a checksum needs an image."
	}
	return ""
}

func isoProblem(volume string) string {
	storage, name, _ := strings.Cut(volume, ":")
	switch {
	case slices.Contains([]string{"", "none", "cdrom"}, volume) || strings.HasPrefix(volume, "/"):
	case isNewerSeedID(volume):
		return fmt.Sprintf("%q is no id of a seed disk that this release knows. If a newer firstboot made it, upgrade this one.", volume)
	case !config.VolumeID.MatchString(volume):
		return fmt.Sprintf("%q is not a volume id. Write it like \"local:iso/%s\".", volume, path.Base(volume))
	case !strings.Contains(name, "/") && slices.Contains([]string{".iso", ".img"}, strings.ToLower(path.Ext(name))):
		return fmt.Sprintf("%q is not a volume id, for it lacks \"iso/\". Write \"%s:iso/%s\".", volume, storage, name)
	}
	return ""
}

func imageProblem(drive Drive) string {
	local, isLocal := strings.CutPrefix(drive.Image, LocalImage)
	source := Source{Path: local}
	switch {
	case isLocal:
	case IsURL(drive.Image):
		if address, err := url.Parse(drive.Image); err != nil || address.Host == "" {
			return "the image's URL is malformed."
		}
		source = Source{URL: drive.Image}
	case !config.VolumeID.MatchString(drive.Image) && !strings.HasPrefix(drive.Image, "/"):
		return "the image must be an http or https URL, or a volume id such as \"local:import/debian-13.qcow2\"."
	case drive.ImageChecksum != "":
		return "the checksum of a stored image cannot be verified through the API. Remove it, or give the image's URL."
	default:
		return ""
	}
	if archiveName.MatchString(source.Name()) {
		return "an archive is no image. Give a qcow2, raw or vmdk file, which may be packed with gz, bz2, zst or xz."
	}
	if _, err := ParseChecksum(drive.ImageChecksum); err != nil {
		return err.Error() + "."
	}
	return ""
}

var archiveName = regexp.MustCompile(`(?i)\.(zip|7z|ova|lzo|tgz|txz|tar(\.\w+)?)$`)

// span names the slots of a bus, as "ide0-3".
func span(bus string) string { return fmt.Sprintf("%s0-%d", bus, len(config.VM.Slots(bus))-1) }

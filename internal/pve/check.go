package pve

import (
	"fmt"
	"net/netip"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/crypto/ssh"

	"firstboot/internal/diag"
	"firstboot/internal/pve/pveapi"
)

// maxDescription leaves room for the engine's own lines.
const maxDescription = descriptionLimit - 400

var (
	dnsName    = regexp.MustCompile(`^(?i)([a-z0-9]([a-z0-9-]*[a-z0-9])?\.)*[a-z0-9]([a-z0-9-]*[a-z0-9])?$`)
	tagName    = regexp.MustCompile(`^(?i)[a-z0-9_][a-z0-9_+.-]*$`)
	volumeID   = regexp.MustCompile(`^[A-Za-z][\w.-]*:[^,=]+$`)
	legacyBoot = regexp.MustCompile(`^[acdn]{1,4}$`)
	hexDigits  = regexp.MustCompile(`^[0-9a-f]+$`)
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

// Check finds what is wrong with a Spec whatever the cluster holds.
func Check(spec Spec) []diag.Message {
	var notes []diag.Message
	report := func(key, problem string) {
		if problem != "" {
			notes = append(notes, diag.Errorf("Invalid "+key, "%s: %s", spec.subject(), problem).About(key))
		}
	}
	for _, key := range sortedKeys(spec.Options) {
		if value := spec.Options[key]; strings.TrimSpace(value) != "" && !spec.undecided(key) {
			report(key, optionProblem(key, value))
		}
	}
	for _, slot := range sortedKeys(spec.Drives) {
		if !spec.undecided(slot) {
			report(slot, driveProblem(slot, spec.Drives[slot]))
		}
	}
	if spec.VMID != 0 && (spec.VMID < 100 || spec.VMID > 999999999) {
		report("vmid", fmt.Sprintf("%d is not between 100 and 999999999.", spec.VMID))
	}
	memory, _ := strconv.Atoi(fieldsOf("memory", spec.Options["memory"])["current"])
	if balloon, _ := strconv.Atoi(spec.Options["balloon"]); memory > 0 && balloon > memory {
		report("balloon", fmt.Sprintf("the least memory, %d MiB, is more than the most, %d MiB.", balloon, memory))
	}
	if units, _ := strconv.Atoi(spec.Options["cpuunits"]); units > maxCPUUnits {
		notes = append(notes, diag.Warningf("The CPU weight is capped", "%s gets %d, the most that Proxmox stores, and not %d.", spec.subject(), maxCPUUnits, units).About("cpuunits"))
	}
	return append(notes, checkConflicts(spec)...)
}

func (s Spec) subject() string { return strings.TrimSpace("VM " + s.Options["name"]) }

// checkConflicts finds the claims that no sequence of steps could satisfy together.
func checkConflicts(spec Spec) []diag.Message {
	var notes []diag.Message
	var natives, seeds []string
	for _, slot := range sortedKeys(spec.Drives) {
		if spec.Drives[slot].isNative() {
			natives = append(natives, slot)
		} else if spec.Drives[slot].isSeedDisk() {
			seeds = append(seeds, slot)
		}
	}
	if spec.CloudInit != nil {
		seeds = append(seeds, "cloud_init")
	}
	if spec.Options["cicustom"] != "" && len(seeds) > 0 {
		seeds = append(seeds, "cicustom")
	}
	for _, rivals := range [][]string{natives, seeds} {
		if len(rivals) > 1 {
			notes = append(notes, diag.Errorf("Two cloud-init seeds", "%s has %s, and the guest would read one and ignore the other. Keep one.", spec.subject(), strings.Join(rivals, " and ")).About(rivals[1]))
		}
	}
	if ha := spec.HA; ha != nil && ha.power() != "" && ha.power() != spec.wantedPower() {
		notes = append(notes, diag.Errorf("HA contradicts the power state", "%s is to be %s, but the HA state %q keeps it %s. Change one of them.", spec.subject(), spec.wantedPower(), ha.State, ha.power()).About("hastate"))
	}
	return notes
}

func optionProblem(key, value string) string {
	switch family(key) {
	case "name":
		if !dnsName.MatchString(strings.TrimSpace(value)) {
			return fmt.Sprintf("%q is not a DNS name. Use letters, digits, hyphens and dots; an underscore or a space is not allowed.", value)
		}
	case "description":
		if len(value) > maxDescription {
			return fmt.Sprintf("it has %d bytes, and the limit is %d.", len(value), maxDescription)
		}
	case "tags":
		for _, tag := range splitList(value) {
			if !tagName.MatchString(tag) {
				return fmt.Sprintf("the tag %q may hold only letters, digits and _ + . -", tag)
			}
		}
	case "nameserver":
		for _, server := range splitList(value) {
			if _, err := netip.ParseAddr(server); err != nil {
				return fmt.Sprintf("%q is not an IP address.", server)
			}
		}
	case "boot":
		return bootProblem(value)
	case "cicustom":
		return snippetsProblem(value)
	case "bootdisk":
		if !IsDriveKey(strings.TrimSpace(value)) {
			return fmt.Sprintf("%q is not a disk's slot, such as scsi0.", value)
		}
	case "sshkeys":
		return keysProblem(value)
	case "ipconfigN":
		return addressProblem(key, value)
	}
	return ""
}

func bootProblem(boot string) string {
	const example = ` Write it like "order=scsi0;net0".`
	for field, value := range pveapi.ParseProps(boot, "legacy") {
		if field != "order" && (field != "legacy" || !legacyBoot.MatchString(value)) {
			return fmt.Sprintf("%q is neither an order nor some of the letters a, c, d and n.", boot) + example
		}
	}
	for _, device := range bootOrder(boot) {
		if !IsDriveKey(device) && !slices.Contains([]string{"netN", "usbN", "hostpciN"}, family(device)) {
			return fmt.Sprintf("%q is not a drive, a NIC, or a USB or PCI device.", device) + example
		}
	}
	return ""
}

func snippetsProblem(snippets string) string {
	for field, volume := range fieldsOf("cicustom", snippets) {
		if volume != "" && (!slices.Contains([]string{"user", "vendor", "meta", "network"}, field) || !volumeID.MatchString(volume)) {
			return `it names snippets on a storage, like "user=local:snippets/web.yaml", for user, vendor, meta and network. To give a document itself, use ` + diag.Documents + "."
		}
	}
	return ""
}

// keysProblem never quotes the line, which may be a private key.
func keysProblem(keys string) string {
	for i, line := range lines(keys) {
		if strings.Contains(line, "PRIVATE KEY") {
			return "this is a private key. Give the public one, from the file that ends in .pub."
		}
		if _, _, _, _, err := ssh.ParseAuthorizedKey([]byte(line)); err != nil && !strings.HasPrefix(line, "#") {
			return fmt.Sprintf("key %d is not an OpenSSH public key. Give one key a line, each like \"ssh-ed25519 AAAA... comment\".", i+1)
		}
	}
	return ""
}

func addressProblem(key, value string) string {
	const example = ` Write it like "ip=192.0.2.10/24,gw=192.0.2.1" or "ip=dhcp".`
	fields := fieldsOf(key, value)
	for _, field := range sortedKeys(fields) {
		text, wantsIPv6 := fields[field], strings.HasSuffix(field, "6")
		prefix, prefixErr := netip.ParsePrefix(text)
		gateway, gatewayErr := netip.ParseAddr(text)
		switch field {
		case "ip", "ip6":
			if dynamic := text == "dhcp" || (wantsIPv6 && text == "auto"); !dynamic && text != "" && (prefixErr != nil || prefix.Addr().Is6() != wantsIPv6) {
				return fmt.Sprintf("%s=%s is not an address with a prefix length.", field, text) + example
			}
		case "gw", "gw6":
			if text == "" {
				continue
			}
			if gatewayErr != nil || gateway.Is6() != wantsIPv6 {
				return fmt.Sprintf("%s=%s is not an address.", field, text) + example
			}
			if !strings.Contains(fields[strings.Replace(field, "gw", "ip", 1)], "/") {
				return field + " needs a static address beside it; otherwise Proxmox drops the whole setting." + example
			}
		default:
			return fmt.Sprintf("%q is not one of ip, gw, ip6 and gw6.", field) + example
		}
	}
	return ""
}

func driveProblem(slot string, drive Drive) string {
	bus := busOf(slot)
	if !IsDriveKey(slot) || index(slot) >= slotsPerBus[bus] {
		return "there is no such slot. The slots are ide0-3, sata0-5, scsi0-30 and virtio0-15."
	}
	claim := drive.claim()
	for _, field := range sortedKeys(drive.Fields) {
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
	_, isSeedDisk := drive.seedID()
	switch {
	case bus == "virtio" && (drive.Kind == CDROM || drive.Kind == Native):
		return "a virtio slot cannot hold a CD-ROM or a cloud-init drive. Use an IDE, SATA or SCSI slot."
	case drive.Kind == CDROM && !isSeedDisk:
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
	case !volumeID.MatchString(volume):
		return fmt.Sprintf("%q is not a volume id. Write it like \"local:iso/%s\".", volume, path.Base(volume))
	case !strings.Contains(name, "/") && slices.Contains([]string{".iso", ".img"}, strings.ToLower(path.Ext(name))):
		return fmt.Sprintf("%q is not a volume id, for it lacks \"iso/\". Write \"%s:iso/%s\".", volume, storage, name)
	}
	return ""
}

func imageProblem(drive Drive) string {
	if !isURL(drive.Image) {
		switch {
		case !volumeID.MatchString(drive.Image) && !strings.HasPrefix(drive.Image, "/"):
			return "the image must be an http or https URL, or a volume id such as \"local:import/debian-13.qcow2\"."
		case contentOf(drive.Image) == "iso":
			return "Proxmox imports no disk from iso content. Give the image's URL, or put the file in import content."
		case drive.ImageChecksum != "":
			return "the checksum of a stored image cannot be verified through the API. Remove it, or give the image's URL."
		}
		return ""
	}
	address, err := url.Parse(drive.Image)
	if err != nil || address.Host == "" {
		return "the image's URL is malformed."
	}
	if extension := strings.ToLower(path.Ext(address.Path)); slices.Contains([]string{".gz", ".xz", ".zst", ".bz2", ".zip", ".tar"}, extension) {
		return "Proxmox does not unpack a " + extension + " image. Give the URL of a qcow2, raw or vmdk file."
	}
	algorithm, sum, _ := strings.Cut(strings.ToLower(drive.ImageChecksum), ":")
	hash, known := checksumHashes[algorithm]
	if drive.ImageChecksum != "" && (!known || len(sum) != 2*hash.Size() || !hexDigits.MatchString(sum)) {
		return "write the checksum as ALGORITHM:HEX, whole, with one of: " + strings.Join(sortedKeys(checksumHashes), ", ") + "."
	}
	return ""
}

package config

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"firstboot/internal/diag"
	"firstboot/internal/pve/pveapi"
)

// DescriptionLimit is Proxmox's. maxDescription leaves room for the engine's own lines.
const DescriptionLimit, maxDescription = 8192, 8192 - 400

// VolumeID matches the id of a volume, such as "local:iso/debian.iso".
var VolumeID = regexp.MustCompile(`^[A-Za-z][\w.-]*:[^,=]+$`)

var (
	dnsName    = regexp.MustCompile(`^(?i)([a-z0-9]([a-z0-9-]*[a-z0-9])?\.)*[a-z0-9]([a-z0-9-]*[a-z0-9])?$`)
	tagName    = regexp.MustCompile(`^(?i)[a-z0-9_][a-z0-9_+.-]*$`)
	legacyBoot = regexp.MustCompile(`^[acdn]{1,4}$`)
)

func nameProblem(name string) string {
	if !dnsName.MatchString(strings.TrimSpace(name)) {
		return fmt.Sprintf("%q is not a DNS name. Use letters, digits, hyphens and dots; an underscore or a space is not allowed.", name)
	}
	return ""
}

func descriptionProblem(text string) string {
	if len(text) > maxDescription {
		return fmt.Sprintf("it has %d bytes, and the limit is %d.", len(text), maxDescription)
	}
	return ""
}

func tagsProblem(tags string) string {
	for _, tag := range SplitList(tags) {
		if !tagName.MatchString(tag) {
			return fmt.Sprintf("the tag %q may hold only letters, digits and _ + . -", tag)
		}
	}
	return ""
}

func serversProblem(servers string) string {
	for _, server := range SplitList(servers) {
		if _, err := netip.ParseAddr(server); err != nil {
			return fmt.Sprintf("%q is not an IP address.", server)
		}
	}
	return ""
}

func bootDiskProblem(slot string) string {
	if !IsDriveKey(strings.TrimSpace(slot)) {
		return fmt.Sprintf("%q is not a disk's slot, such as scsi0.", slot)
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
	for _, device := range BootOrder(boot) {
		if !IsDriveKey(device) && !slices.Contains([]string{"netN", "usbN", "hostpciN"}, Family(device)) {
			return fmt.Sprintf("%q is not a drive, a NIC, or a USB or PCI device.", device) + example
		}
	}
	return ""
}

func snippetsProblem(snippets string) string {
	for field, volume := range snippetsFormat.Parse(snippets) {
		if volume != "" && (!slices.Contains([]string{"user", "vendor", "meta", "network"}, field) || !VolumeID.MatchString(volume)) {
			return `it names snippets on a storage, like "user=local:snippets/web.yaml", for user, vendor, meta and network. ` +
				"To give a document itself, use " + diag.Documents + "."
		}
	}
	return ""
}

// keysProblem never quotes the line, which may be a private key.
func keysProblem(keys string) string {
	for i, line := range Lines(keys) {
		if strings.Contains(line, "PRIVATE KEY") {
			return "this is a private key. Give the public one, from the file that ends in .pub."
		}
		if _, _, _, _, err := ssh.ParseAuthorizedKey([]byte(line)); err != nil && !strings.HasPrefix(line, "#") {
			return fmt.Sprintf("key %d is not an OpenSSH public key. Give one key a line, each like \"ssh-ed25519 AAAA... comment\".", i+1)
		}
	}
	return ""
}

func addressProblem(value string) string {
	const example = ` Write it like "ip=192.0.2.10/24,gw=192.0.2.1" or "ip=dhcp".`
	fields := addressFormat.Parse(value)
	for _, field := range SortedKeys(fields) {
		text, wantsIPv6 := fields[field], strings.HasSuffix(field, "6")
		prefix, prefixErr := netip.ParsePrefix(text)
		gateway, gatewayErr := netip.ParseAddr(text)
		isAddress, isGateway := field == "ip" || field == "ip6", field == "gw" || field == "gw6"
		switch {
		case !isAddress && !isGateway:
			return fmt.Sprintf("%q is not one of ip, gw, ip6 and gw6.", field) + example
		case text == "", isAddress && (text == "dhcp" || wantsIPv6 && text == "auto"):
		case isAddress && (prefixErr != nil || prefix.Addr().Is6() != wantsIPv6):
			return fmt.Sprintf("%s=%s is not an address with a prefix length.", field, text) + example
		case isGateway && (gatewayErr != nil || gateway.Is6() != wantsIPv6):
			return fmt.Sprintf("%s=%s is not an address.", field, text) + example
		case isGateway && !strings.Contains(fields[strings.Replace(field, "gw", "ip", 1)], "/"):
			return field + " needs a static address beside it; otherwise Proxmox drops the whole setting." + example
		}
	}
	return ""
}

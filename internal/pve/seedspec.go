package pve

import (
	"cmp"
	"fmt"
	"strings"

	"firstboot/internal/cloudinit/seed"
	"firstboot/internal/cloudinit/userdata"
)

// CloudInit is a seed that firstboot builds from documents, merged with the
// VM's name and cloud-init options.
type CloudInit struct {
	seed.Documents
	// UserDataVersion, when set, stands in for UserData in every comparison.
	UserDataVersion string
	// Storage holds the seed; "" means the boot disk's.
	Storage string
	// IgnoreChanges leaves an attached seed as it is. Otherwise a change reruns cloud-init.
	IgnoreChanges bool
}

// seedSettings are the options that Proxmox's own drive would carry.
func seedSettings(spec Spec, config map[string]string) userdata.Settings {
	settings := userdata.Settings{
		Name: config["name"], User: config["ciuser"], Password: spec.Options["cipassword"],
		SSHKeys: lines(config["sshkeys"]), Nameservers: splitList(config["nameserver"]), SearchDomains: splitList(config["searchdomain"]),
		Upgrade: cleanBool(spec.Options["ciupgrade"]) == "1", Windows: isWindows(config),
	}
	for _, nic := range nicsOf(config) {
		addresses := fieldsOf("ipconfig0", config[fmt.Sprint("ipconfig", nic.index)])
		settings.Interfaces = append(settings.Interfaces, userdata.Interface{
			Index: nic.index, MAC: nic.mac, IPv4: addresses["ip"], Gateway4: addresses["gw"], IPv6: addresses["ip6"], Gateway6: addresses["gw6"],
		})
	}
	return settings
}

// seedFingerprints hashes what a built seed is made of: the content, whose change reruns
// cloud-init at once, and the name and the keys, whose change waits for the next boot.
func seedFingerprints(spec Spec, config map[string]string) (content, labels string) {
	settings := seedSettings(spec, config)
	documents := spec.CloudInit
	parts := []string{
		cmp.Or(documents.UserDataVersion, string(documents.UserData)), string(documents.VendorData), string(documents.MetaData), string(documents.NetworkConfig),
		settings.User, cmp.Or(spec.PasswordVersion, settings.Password), spaced(config["nameserver"]), spaced(config["searchdomain"]),
	}
	if settings.Upgrade {
		parts = append(parts, "upgrade")
	}
	for _, nic := range settings.Interfaces {
		if nic.IPv4+nic.IPv6 != "" {
			parts = append(parts, nic.MAC, nic.IPv4, nic.Gateway4, nic.IPv6, nic.Gateway6)
		}
	}
	return fingerprint(parts...), fingerprint(settings.Name, strings.Join(settings.SSHKeys, "\n"))
}

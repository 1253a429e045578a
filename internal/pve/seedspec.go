package pve

import (
	"cmp"
	"fmt"
	"slices"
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
	// IgnoreChanges leaves an attached seed as it is. Otherwise an edited document reruns cloud-init.
	IgnoreChanges bool
	// Former is what the last applied Spec had, where a front door knows. A record of version 1 does not say.
	Former struct{ Password, UserDataVersion string }

	// keptBy is the instance that the run's first plan found to hold write-only user-data.
	keptBy string
}

// UndecidedNetworkConfig goes with UndecidedCloudInit when it is not known whether there is such a document.
const UndecidedNetworkConfig = "@network_config"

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

// settings are all that goes into the seed which this record begins, apart from the documents and the reporter.
func (s SeedRecord) settings(spec Spec, config map[string]string) userdata.Settings {
	settings := seedSettings(spec, config)
	settings.InstanceID, settings.Amends = s.InstanceID, s.Amends
	settings.RetiredKeys, settings.KeptUserData = strings.Fields(s.RetiredKeys), s.UserDataOf
	settings.Rerun, settings.KeepHostKeys = !s.Unbooted, !s.Unbooted
	return settings
}

// seedDigest hashes what a built seed is made of. None of it is salted, so it is never stored.
type seedDigest struct {
	// documents covers whatever reruns cloud-init, and settings the rest.
	documents, settings string
	// content and labels are how version 1 divided the same: labels has only the name and the keys.
	content, labels string
}

// hashes has one half for the documents, and one for the whole.
func (d seedDigest) hashes(salt string) string {
	return shortHash(salt+d.documents, 4) + shortHash(salt+d.documents+d.settings, 4)
}

// password is cipassword, or what stands in for it.
func (s Spec) password() string { return cmp.Or(s.PasswordVersion, s.Options["cipassword"]) }

func seedFingerprints(spec Spec, config map[string]string) seedDigest {
	return digestOf(spec, config, spec.password())
}

func digestOf(spec Spec, config map[string]string, password string) seedDigest {
	given := seedSettings(spec, config)
	texts := func(d seed.Documents) []string {
		return []string{cmp.Or(spec.CloudInit.UserDataVersion, string(d.UserData)), string(d.VendorData), string(d.MetaData), string(d.NetworkConfig), given.User}
	}
	var upgrade, addresses []string
	if given.Upgrade {
		upgrade = []string{"upgrade"}
	}
	for _, nic := range given.Interfaces {
		if nic.IPv4+nic.IPv6 != "" {
			addresses = append(addresses, nic.MAC, nic.IPv4, nic.Gateway4, nic.IPv6, nic.Gateway6)
		}
	}
	others := []string{password, spaced(config["nameserver"]), spaced(config["searchdomain"])}
	labels := []string{given.Name, strings.Join(given.SSHKeys, "\n")}
	return seedDigest{
		documents: fingerprint(slices.Concat(texts(userdata.CanonicalDocuments(spec.CloudInit.Documents)), upgrade)...),
		settings:  fingerprint(slices.Concat(labels, others, addresses)...),
		content:   fingerprint(slices.Concat(texts(spec.CloudInit.Documents), others, upgrade, addresses)...),
		labels:    fingerprint(labels...),
	}
}

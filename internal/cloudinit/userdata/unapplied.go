package userdata

import (
	"fmt"
	"slices"
	"strings"
)

// How the sentences of Unapplied start.
const (
	userUnapplied     = "The user of the VM's settings is not created, "
	passwordUnapplied = "The password of the VM's settings is not applied, "
	keysUnapplied     = "The SSH keys of the VM's settings are not applied, "
	upgradeUnapplied  = "The package upgrade of the VM's settings is not done, "
	searchUnapplied   = "The search domains of the VM's settings are not applied, "
)

func (c *composer) note(sentence string) { c.result.Unapplied = append(c.result.Unapplied, sentence) }

func (c *composer) noteIf(lost bool, sentence string) {
	if lost {
		c.note(sentence)
	}
}

func (c *composer) noteLostNetwork() {
	because := "because the VM has no network interface."
	if c.networkIsTheirs {
		because = "because a network-config document is given. Put them in that document."
		c.noteIf(slices.ContainsFunc(c.Interfaces, Interface.isAddressed), "The addresses of the VM's settings are not applied, "+because)
	}
	if c.networkIsTheirs || len(c.Interfaces) == 0 {
		c.noteIf(len(c.Nameservers) > 0, "The name servers of the VM's settings are not applied, "+because)
		c.noteIf(len(c.SearchDomains) > 0, searchUnapplied+because)
		return
	}
	onlyDomains := len(c.SearchDomains) > 0 && len(c.Nameservers) == 0
	c.noteIf(c.agent == cloudInitAgent && onlyDomains && !slices.ContainsFunc(c.Interfaces, Interface.isStatic),
		"The search domains of the VM's settings do not reach a guest with netplan, such as Ubuntu or Debian, "+
			"because there is neither a static address nor a name server. Give a name server too.")
	for _, nic := range c.Interfaces {
		const lostGateway = "The %[1]s gateway of %[2]s is not applied, because it has no static %[1]s address."
		c.noteIf(nic.Gateway4 != "" && !isStatic(nic.IPv4), fmt.Sprintf(lostGateway, "IPv4", nic.name()))
		c.noteIf(nic.Gateway6 != "" && !isStatic(nic.IPv6), fmt.Sprintf(lostGateway, "IPv6", nic.name()))
	}
}

// noteVendorSettings notes the loss of each setting that only vendor-data can carry.
func (c *composer) noteVendorSettings(because string) {
	c.noteIf(c.User != "", userUnapplied+because)
	c.noteIf(c.Password != "", passwordUnapplied+because)
	c.noteIf(c.Upgrade, upgradeUnapplied+because)
}

func (c *composer) noteWhatCloudInitMisses() {
	const because = "because user-data turns vendor-data off. Remove `vendor_data` from it."
	c.noteIf(len(c.Boothook) > 0 && !c.vendorDataRuns(typeBoothook),
		"The reporter cannot run, so only the last command of `runcmd` is checked, "+because)
	off := !c.vendorDataRuns(typeCloudConfig)
	if off {
		c.noteVendorSettings(because)
		c.noteIf(c.KeepHostKeys && !c.config.get("ssh_deletekeys").isFalse(),
			"The SSH host keys are not kept when cloud-init runs again, "+because)
	} else {
		c.noteWhatTheDocumentsOverrule()
	}
	switch {
	case len(c.SSHKeys) == 0:
	case off && !c.keysInMetaData:
		c.note(keysUnapplied + because)
	case lacksDefaultUser(c.config) && (off || c.User == ""):
		c.note(keysUnapplied + noDefaultUser)
	case c.keysInMetaData:
		c.noteIf(c.config.get("allow_public_ssh_keys").isFalse(), keysUnapplied+"because the documents turn `allow_public_ssh_keys` off.")
	default:
		c.noteIf(c.config.get("ssh_authorized_keys") != nil,
			keysUnapplied+"because the documents have both `public-keys` and `ssh_authorized_keys`. Add the keys to one of them.")
	}
}

const noDefaultUser = "because `users` in the documents has no `default`. Add `- default` to it, or name a user in the settings."

func (c *composer) noteWhatTheDocumentsOverrule() {
	c.noteIf(c.Upgrade && c.config.get("package_upgrade").isFalse(), upgradeUnapplied+"because the documents turn `package_upgrade` off.")
	theirs := c.config.get("user")
	c.noteIf(c.User != "" && theirs != nil && theirs.get("name").textOr(theirs.textOr("")) != c.User,
		userUnapplied+"because the documents name another under `user`. That one gets the password and the SSH keys.")

	chpasswd := c.config.get("chpasswd")
	switch {
	case c.Password == "":
	case c.User != "" && theirs == nil:
		c.noteIf(c.account("hash").get("hashed_passwd") == nil,
			passwordUnapplied+"because the documents give that user another under `users`.")
	case lacksDefaultUser(c.config):
		c.note(passwordUnapplied + noDefaultUser)
	case chpasswd.get("users") != nil || chpasswd.get("list") != nil:
		c.note(passwordUnapplied + "because the documents set passwords under `chpasswd`. Add it there, or name a user in the settings.")
	default:
		c.noteIf(c.config.get("password") != nil, passwordUnapplied+"because the documents set `password`.")
	}
}

// noteWhatAnotherAgentMisses covers the agents that read no vendor-data.
func (c *composer) noteWhatAnotherAgentMisses() {
	because := map[agent]string{
		talos:         "because Talos takes only the name and the network from the VM's settings.",
		ignition:      "because a guest with Ignition takes only the network from the VM's settings. Use the Ignition config for that.",
		cloudbaseInit: "because the guest is Windows, and cloudbase-init never reads the vendor-data that would carry it.",
	}[c.agent]
	c.noteVendorSettings(because)
	c.noteIf(c.text[VendorData] != "", "The vendor-data is not applied, because only cloud-init reads it.")
	c.noteIf(len(c.SSHKeys) > 0 && (c.agent != cloudbaseInit || !c.keysInMetaData), keysUnapplied+because)

	ourSearch := len(c.SearchDomains) > 0 && len(c.Interfaces) > 0 && !c.networkIsTheirs
	switch c.agent {
	case talos:
		// Talos searches the domain of its host name.
		_, domain, _ := strings.Cut(c.meta.get(hostnameKey).textOr(""), ".")
		c.noteIf(ourSearch && !slices.Equal(c.SearchDomains, []string{domain}), "The search domains of the VM's settings are not all "+
			"applied, because Talos searches only the domain of its host name. List them in its machine configuration.")
	case ignition:
		c.noteIf(c.Name != "" && !strings.Contains(c.userParts[0].content, "/etc/hostname"), "The VM's name does not become the host "+
			"name, because a guest with Ignition does not read it from meta-data. Write /etc/hostname in the Ignition config.")
		c.noteIf(ourSearch, searchUnapplied+"because Afterburn, which sets up the network beside Ignition, does not read them.")
		network, _ := parseYAML(c.text[NetworkConfig])
		c.noteIf(c.networkIsTheirs && network.get("config") == nil, "The network-config is not applied, "+
			"because Afterburn, which sets up the network beside Ignition, reads only version 1, with `config` at the top level.")
	default:
		c.noteIf(c.text[UserData] != "" && !c.result.ForAnotherAgent,
			"The user-data is written for cloud-init, but the guest is Windows: cloudbase-init knows only a few keys of a #cloud-config, "+
				"has no Unix shell, and reads this seed only if its NoCloud service is turned on.")
	}
}

package userdata

import (
	"strings"
	"testing"

	"firstboot/internal/cloudinit/seed"
)

func TestEachLostSettingHasASentence(t *testing.T) {
	config := func(text string) seed.Documents { return userData("#cloud-config\n" + text) }
	with := func(d seed.Documents, meta, vendor, network string) seed.Documents {
		d.MetaData, d.VendorData, d.NetworkConfig = []byte(meta), []byte(vendor), []byte(network)
		return d
	}
	const off = "vendor_data: {enabled: false}"
	keys, nic := []string{"ssh-ed25519 AAAA"}, []Interface{{}}
	windows := everySetting()
	windows.Windows = true

	for name, c := range map[string]struct {
		documents seed.Documents
		settings  Settings
		want      []string
	}{
		"nothing is lost": {config("{}"), everySetting(), nil},
		"vendor-data is off": {config(off), everySetting(), []string{
			"only the last command of `runcmd`", "The user ", "The password", "upgrade", "host keys",
		}},
		"boothooks are off": {config("vendor_data: {disabled_handlers: text/cloud-boothook}"), everySetting(), []string{"reporter"}},
		"its cloud-config is off": {config("vendor_data: {disabled_handlers: [text/cloud-config]}"),
			Settings{User: "ops", Boothook: []byte(boothook)}, []string{"The user "}},
		"off, and keys elsewhere": {with(config(off), "public-keys: a", "", ""), Settings{SSHKeys: keys}, []string{"SSH keys"}},
		"off, with what it said":  {with(config(off), "", "#cloud-config\nusers: [a]", ""), Settings{SSHKeys: keys}, nil},
		"no default user":         {config("users: [a]"), Settings{SSHKeys: keys, Password: "x"}, []string{"The password", "SSH keys"}},
		"a user of our own":       {config("users: [a]"), Settings{User: "ops", SSHKeys: keys, Password: "x"}, nil},
		"keys in both places": {with(config("ssh_authorized_keys: [a]"), "public-keys: a", "", ""),
			Settings{SSHKeys: keys}, []string{"both"}},
		"meta-data's keys are off": {config("allow_public_ssh_keys: false"), Settings{SSHKeys: keys}, []string{"allow_public_ssh_keys"}},
		"the upgrade is off":       {config("package_upgrade: false"), Settings{Upgrade: true}, []string{"upgrade"}},
		"their network": {with(config("{}"), "", "", "version: 2"),
			everySetting(), []string{"addresses", "name servers", "search domains"}},
		"their network, bare NICs": {with(config("{}"), "", "", "version: 2"), Settings{Interfaces: nic}, nil},
		"no NIC":                   {config("{}"), Settings{Nameservers: []string{"192.0.2.53"}}, []string{"no network interface"}},
		"DHCP and a domain alone":  {config("{}"), Settings{SearchDomains: []string{"a"}, Interfaces: nic}, []string{"netplan"}},
		"gateways without an address": {
			config("{}"), Settings{Interfaces: []Interface{{Index: 1, IPv4: "dhcp", Gateway4: "192.0.2.1", Gateway6: "2001:db8::1"}}},
			[]string{"IPv4 gateway of eth1", "IPv6 gateway of eth1"},
		},
		"Talos": {userData(talosConfig), everySetting(), []string{"The user ", "The password", "upgrade", "SSH keys"}},
		"Talos and two domains": {userData(talosConfig),
			Settings{Name: "a", SearchDomains: []string{"b", "c"}, Interfaces: nic}, []string{"search domains"}},
		"Ignition": {userData(ignitionConfig), everySetting(), []string{
			"The user ", "The password", "upgrade", "SSH keys", "host name", "search domains",
		}},
		"Ignition names the host": {
			userData(`{"ignition": {}, "storage": {"files": [{"path": "/etc/hostname"}]}}`), Settings{Name: "a"}, nil,
		},
		"Ignition, other files": {with(userData(ignitionConfig), "", "#!/bin/sh", "version: 2"),
			Settings{}, []string{"vendor-data", "only version 1"}},
		"Windows and cloud-config": {config("{}"), windows, []string{"The user ", "The password", "upgrade", "written for cloud-init"}},
		"Windows and a script":     {userData("#!/bin/sh"), Settings{Windows: true}, []string{"written for cloud-init"}},
		"Windows and PowerShell": {userData("#ps1\nls"),
			Settings{Windows: true, Name: "a", SSHKeys: keys, Boothook: []byte(boothook)}, nil},
	} {
		got := mustCompose(t, c.documents, c.settings).Unapplied
		right := len(got) == len(c.want)
		for i := 0; right && i < len(got); i++ {
			right = strings.Contains(got[i], c.want[i])
		}
		if !right {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

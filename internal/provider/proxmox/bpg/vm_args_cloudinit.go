package bpg

import (
	"cmp"
	"slices"
	"strconv"

	"firstboot/internal/provider/binding"
	"firstboot/internal/provider/proxmox/vmkit"
	"firstboot/internal/provider/tfresource"
	"firstboot/internal/pve/config"
	"firstboot/internal/pve/pveapi"
)

const initialization = "initialization"

func vmInitializationSection() *section {
	// Proxmox cannot convert its drive, and on block storage it has no format.
	readFormat := func(b binding.Bound, fields pveapi.Props) string { return cmp.Or(b.Text(), fields[b.Field]) }
	args := []*arg{
		text("datastore_id", "The storage of the cloud-init drive, or of the seed. At the default, a seed is kept with the boot disk.").
			SetsField("").ClaimsNothingIf(binding.IsEmpty).Default(defaultDatastore),
		text("interface", "The slot of the cloud-init drive. Unset keeps the template's, or else is `ide2`.").
			SetsField("slot").Check(checkSlot).KeptIfUnset().ClaimsNothingIf(binding.IsEmpty),
		text("file_format", "The format of a new cloud-init drive.").SetsField("format").OneOf("raw", "qcow2", "vmdk").
			KeptIfUnset().ReadBy(readFormat),
		text("type", "`nocloud` or `configdrive2`. A change replaces the VM.").
			SetsKey("citype").OneOf("nocloud", "configdrive2").KeptIfUnset().ClaimsNothingIf(binding.IsEmpty),
		flag("upgrade", "Upgrade packages at first boot. Unset keeps the template's, or else does.").SetsKey("ciupgrade").AsSwitch().
			KeptIfUnset(),
	}
	for _, role := range snippetRoles {
		a := orElse(text(role.arg, "A snippet in place of the "+role.kind.String()+": the `document` of a file, or the id of one that is "+
			"on the node. An edit replaces the VM, unless `cloud_init.on_change` says otherwise."), "").Secret()
		a.Same = isSameDocument
		args = append(args, a)
	}
	return &section{
		Name: initialization, Max: 1, Key: vmkit.Native.Name(), Description: "Settings and snippets for cloud-init.", Args: args,
		Children: []*section{vmDNSSection(), vmAddressSection(), vmAccountSection()},
	}
}

func vmDNSSection() *section {
	return &section{Name: "dns", Max: 1, Description: "The guest's resolver. What is unset comes from the node.", Args: []*arg{
		orElse(text("domain", "The search domain."), "").SetsKey("searchdomain").WrittenAs(binding.Words),
		orElse(texts("servers", "DNS servers."), "").SetsKey("nameserver").ListedAs(binding.Words.Write, config.SplitList),
		text("server", "Older form of `servers`, with spaces between them.").SetsKey("nameserver").WrittenAs(binding.Words),
	}}
}

func vmAddressSection() *section {
	family := func(name, suffix, example string) *section {
		return &section{Name: name, Max: 1, Description: "One family of addresses.", Args: []*arg{
			orElse(text("address", "Such as "+example+"."), "").SetsField("ip" + suffix).WrittenAs(binding.Trimmed),
			orElse(text("gateway", "The gateway, beside a static address."), "").SetsField("gw" + suffix).WrittenAs(binding.Trimmed).
				ClaimsNothingIf(lacksStaticAddress),
		}}
	}
	return &section{
		Name: "ip_config", Max: len(config.VM.Slots("ipconfig")), Description: "The addresses of the NIC at the same position.",
		Locate:   func(d *binding.Device) { d.Key = "ipconfig" + strconv.Itoa(d.Index) },
		Children: []*section{family("ipv4", "", "`192.0.2.10/24` or `dhcp`"), family("ipv6", "6", "`2001:db8::10/64`, `dhcp` or `auto`")},
	}
}

// lacksStaticAddress keeps back a gateway for which Proxmox would drop all the addresses of the NIC.
func lacksStaticAddress(b binding.Bound, gateway string) bool {
	return gateway != "" && slices.Contains([]any{nil, "", "dhcp", "auto"}, b.Values["address"])
}

func vmAccountSection() *section {
	return &section{Name: "user_account", Max: 1, Description: "The account. A user-data snippet takes its place.", Args: []*arg{
		orElse(text("username", "The user that cloud-init sets up."), "").SetsKey("ciuser"),
		orElse(text("password", "That user's password, or its hash."), "").SetsKey("cipassword").Secret().ReadBy(vmkit.Unreadable),
		orElse(texts("keys", "That user's public keys."), "").SetsKey("sshkeys").ListedAs(binding.Lines.Write, config.Lines),
	}}
}

func vmCloudInitSection() *section {
	onChange := vmkit.OnChange().DefaultFrom(func(d *binding.Device) any {
		if hasOwnDocuments(d.Given) {
			return "rerun"
		}
		return "replace"
	})
	onChange.Description += " It covers snippets too. Default: `rerun` for the documents of this block, and `replace` for snippets."
	return vmkit.CloudInitSection("`name` and `initialization`", onChange)
}

// hasOwnDocuments reports a cloud_init block that does more than say how snippets are treated.
func hasOwnDocuments(block tfresource.Object) bool {
	return slices.ContainsFunc(vmkit.DocumentNames, func(name string) bool { return block.Has(name) && block[name] != "" })
}

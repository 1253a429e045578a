package vmkit

import (
	"encoding/base64"
	"strings"

	"firstboot/internal/provider/binding"
	"firstboot/internal/pve/pveapi"
)

// Unreadable reads a setting that Proxmox hides: state stands, as long as the setting is there.
func Unreadable(b binding.Bound, fields pveapi.Props) string {
	if fields[b.Field] == "" {
		return ""
	}
	return b.Text()
}

// AsInState reads a setting that cannot be read back.
func AsInState(b binding.Bound, _ pveapi.Props) string { return b.Text() }

// NICModel is the row of a NIC's model.
func NICModel(name, description string) *binding.Arg {
	return binding.Text(name, description).SetsField("model").
		Matching(`virtio|vmxnet3|rtl8139|pcnet|(e1000|i825|ne2k_)[\w-]*`,
			"write a model in lower case, such as virtio, e1000, rtl8139 or vmxnet3")
}

// SMBIOSTexts are the fields of smbios1 that hold any text.
var SMBIOSTexts = []string{"family", "manufacturer", "product", "serial", "sku", "version"}

// SMBIOSSection describes the block smbios.
func SMBIOSSection() *binding.Section {
	s := &binding.Section{Name: "smbios", Description: "What the firmware says about the machine.", Max: 1, Key: "smbios1"}
	s.Args = append(s.Args, binding.Text("uuid", "The machine's UUID. Unset keeps what the VM has.").
		SetsField("uuid").WrittenAs(binding.Codec{Write: strings.ToLower, Parse: binding.Same}).KeptIfUnset())
	for _, name := range SMBIOSTexts {
		s.Args = append(s.Args, binding.Text(name, "Any text.").SetsField(name).ClaimedBy(claimSMBIOS).ReadBy(readSMBIOS))
	}
	return s
}

func claimSMBIOS(b binding.Bound, value string) pveapi.Props {
	if value == "" {
		return pveapi.Props{b.Field: ""}
	}
	return pveapi.Props{b.Field: base64.StdEncoding.EncodeToString([]byte(value)), "base64": "1"}
}

func readSMBIOS(b binding.Bound, fields pveapi.Props) string {
	if decoded, err := base64.StdEncoding.DecodeString(fields[b.Field]); err == nil && fields["base64"] == "1" {
		return strings.ToValidUTF8(string(decoded), "?")
	}
	return fields[b.Field]
}

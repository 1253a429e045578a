package xenorchestra

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"firstboot/internal/cloudinit/seed"
	"firstboot/internal/cloudinit/userdata"
	"firstboot/internal/provider/tfkit"
	"firstboot/internal/xo"
)

// What an edit of a document does: the values of on_change.
const (
	rerun   = "rerun"
	replace = "replace"
	ignore  = "ignore"
)

// document is one of cloud-init's four, and the argument that holds it.
type document struct {
	argument string
	text     types.String
}

// canonical is the text by which edits are told.
func (d document) canonical() string { return userdata.Canonical(d.text.ValueString()) }

// documents is indexed by userdata.Kind.
func (m *vmModel) documents() []document {
	block := only(m.CloudInit)
	documents := []document{
		userdata.UserData:      {"user_data", block.UserData},
		userdata.VendorData:    {"vendor_data", block.VendorData},
		userdata.MetaData:      {"meta_data", block.MetaData},
		userdata.NetworkConfig: {"network_config", block.NetworkConfig},
	}
	if isGiven(m.CloudConfig) {
		documents[userdata.UserData] = document{"cloud_config", m.CloudConfig}
	}
	if isGiven(m.CloudNetworkConfig) {
		documents[userdata.NetworkConfig] = document{"cloud_network_config", m.CloudNetworkConfig}
	}
	return documents
}

// isGiven counts an unknown as given, and an empty string as not.
func isGiven(text types.String) bool { return text.IsUnknown() || text.ValueString() != "" }

func (m *vmModel) hasDocuments() bool {
	return slices.ContainsFunc(m.documents(), func(d document) bool { return isGiven(d.text) })
}

func (m *vmModel) delivered(kind userdata.Kind) []byte {
	d := m.documents()[kind]
	if d.argument == "cloud_config" {
		return xo.ExpandHostname([]byte(d.text.ValueString()), m.Name.ValueString())
	}
	return []byte(d.text.ValueString())
}

func (m *vmModel) deliveredDocuments() seed.Documents {
	return seed.Documents{
		UserData: m.delivered(userdata.UserData), VendorData: m.delivered(userdata.VendorData),
		MetaData: m.delivered(userdata.MetaData), NetworkConfig: m.delivered(userdata.NetworkConfig),
	}
}

// editedDocuments returns the kinds whose text differs from state's, or may.
func (c *change) editedDocuments() (edited []userdata.Kind) {
	prior := c.prior.documents()
	for kind, d := range c.plan.documents() {
		if d.text.IsUnknown() || d.canonical() != prior[kind].canonical() {
			edited = append(edited, userdata.Kind(kind))
		}
	}
	return edited
}

func (m *vmModel) hasUnknownDocuments() bool {
	return slices.ContainsFunc(m.documents(), func(d document) bool { return d.text.IsUnknown() })
}

// documentEdit says what this change does about documents that differ from those
// in the VM's seed, and is empty if it does nothing new about them.
func (c *change) documentEdit() string {
	if c.creating || !c.plan.hasUnknownDocuments() && c.plan.fingerprint() == c.private.Delivered {
		return ""
	}
	block, fallback := only(c.plan.CloudInit), ignore
	if slices.ContainsFunc([]types.String{block.UserData, block.VendorData, block.MetaData, block.NetworkConfig}, isGiven) {
		fallback = rerun
	}
	onChange := cmp.Or(block.OnChange.ValueString(), fallback)
	if c.private.Imported || onChange == rerun && !c.plan.hasDocuments() {
		onChange = ignore
	}
	isNew := len(c.editedDocuments()) > 0 || onChange == replace && !block.OnChange.Equal(only(c.prior.CloudInit).OnChange)
	if onChange != rerun && !isNew {
		return ""
	}
	return onChange
}

func (c *change) checkDocuments(diags *diag.Diagnostics) {
	if check := only(c.plan.CloudInit).Check; check.IsUnknown() || check.Equal(types.BoolValue(false)) || c.private.Imported {
		return
	}
	for _, kind := range c.editedDocuments() {
		argument, document := c.plan.documents()[kind].argument, c.plan.delivered(kind)
		for _, m := range userdata.Review(argument+" of "+c.plan.title(), kind, document) {
			if argument == "cloud_config" && xo.BreaksOnPlaceholders(document) {
				m.Detail += "\n\nThis provider expands {name} in the top-level settings hostname and fqdn alone. " +
					"Elsewhere, use templatefile()."
			}
			tfkit.Report(diags, spelling, m)
		}
	}
}

// title names the VM in a diagnostic's summary. Terraform shows only one of several warnings with the same summary.
func (m *vmModel) title() string {
	if m.Name.ValueString() == "" {
		return "the VM"
	}
	return fmt.Sprintf("VM %q", m.Name.ValueString())
}

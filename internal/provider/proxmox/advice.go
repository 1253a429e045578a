package proxmox

import (
	"fmt"
	"slices"
	"strings"

	"firstboot/internal/cloudinit/userdata"
	"firstboot/internal/diag"
	"firstboot/internal/provider/tfresource"
)

// checkNewValues judges what the engine does not see, and only where it is new or changed.
func (r request) checkNewValues() (diags tfresource.Diagnostics) {
	isNew := func(b binding) bool { return b.given[b.Name] != nil && b.value() != r.prior.root.At(b.path()) }
	var idle []binding
	for _, b := range r.others {
		if !b.isUndecided && (b.isInert || !b.applies()) && !isBlank(b.value()) && isNew(b) {
			idle = append(idle, b)
		}
	}
	if hagroup := r.byName[keyHAGroup].first(); hagroup.text() != "" && isBlank(r.root["hastate"]) && isNew(hagroup) {
		idle = append(idle, hagroup)
	}
	if len(idle) > 0 {
		diags.Warn(idle[0].path(), "Some arguments do nothing", describeIdle(idle))
	}
	for _, s := range r.settings {
		if b := s.holder(nil); !r.memory.Applied && r.memory.Left[s.name] == unsent {
			diags.Warn(b.path(), b.Name+" = 0 does nothing on this VM", "Telmate's provider never sent that value, and "+label(r.root)+
				" stays as it is. To make it take effect, apply another value and then this one.")
		}
	}
	if r.isCreation() && r.root["vmid"] == "0" {
		diags.Warn(tfresource.Path{"vmid"}, "vmid reads as 0 until the next refresh",
			"A free id is taken, but Terraform does not let a provider change a value that the configuration gives. Write vmid = null to read the id in the same run.")
	}
	return append(diags, r.checkDocuments()...)
}

func describeIdle(idle []binding) string {
	var lines []string
	for _, b := range idle {
		why := strings.TrimPrefix(b.Description, "Does nothing. ")
		switch {
		case b.isInert:
		case b.parent == nil || b.name == "":
			why = "It needs another argument: " + why
		default:
			why = fmt.Sprintf("It does not apply to the %s in %s.", b.kind, b.device.key)
		}
		lines = append(lines, b.Name+": "+why)
	}
	return strings.Join(slices.Compact(lines), "\n")
}

func (r request) checkDocuments() tfresource.Diagnostics {
	block, was := r.root.Block("cloud_init"), r.prior.root.Block("cloud_init")
	if !block.Bool("check") {
		return nil
	}
	var messages []diag.Message
	review := func(name string, kind userdata.Kind, document string) {
		messages = append(messages, userdata.Review(name+" of "+label(r.root), kind, []byte(document))...)
	}
	for _, kind := range userdata.Kinds {
		if name := kind.Argument(); block[name] != was[name] {
			review(name, kind, block.Text(name))
		}
	}
	if block["user_data_wo_version"] != was["user_data_wo_version"] {
		review("user_data_wo", userdata.UserData, r.config.Block("cloud_init").Text("user_data_wo"))
	}
	return r.report(messages)
}

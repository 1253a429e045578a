package lifecycle

import (
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"firstboot/internal/provider/binding"
	"firstboot/internal/provider/tfresource"
	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/pveapi"
)

// Settings of any guest that are not keys of its configuration.
const (
	Pool     binding.Extra = "pool"
	HAState  binding.Extra = "hastate"
	HAGroup  binding.Extra = "hagroup"
	Power    binding.Extra = "power"
	Template binding.Extra = "template"
)

// The parts of a storage.Drive that are not among its fields.
const (
	Storage binding.Extra = "storage"
	Size    binding.Extra = "size"
	Volume  binding.Extra = "volume"
)

// SettingOf is binding.Guest.FieldsOf for those keys.
func SettingOf(g *guest.Guest, key string) pveapi.Props {
	value, isKnown := "", false
	switch binding.ExtraOf(key) {
	case Pool:
		value, isKnown = g.Pool, g.PoolKnown
	case HAState:
		value, isKnown = g.HA.State, g.HAKnown
	case HAGroup:
		value, isKnown = g.HA.Group, g.HAKnown
	case Power:
		value, isKnown = string(g.Power), g.Power != ""
	case Template:
		value, isKnown = pveapi.FormatBool(g.Template), true
	}
	if !isKnown {
		return nil
	}
	return pveapi.Props{"": value}
}

// MeetsSetting is binding.Guest.Meets for those keys.
func MeetsSetting(b binding.Bound, fields pveapi.Props) bool {
	isStarted := func(hastate string) bool { return hastate == "started" || hastate == "enabled" }
	return b.Key() == HAState.Name() && isStarted(b.Claim()[""]) && isStarted(fields[""])
}

// Place gives a Spec the claims on those keys.
func (r Request) Place(spec *guest.Spec, claimed binding.Claims) {
	spec.Power, spec.Template = guest.Power(claimed[Power.Name()][""]), claimed[Template.Name()][""] == "1"
	if pool, ok := claimed[Pool.Name()][""]; ok {
		spec.Pool = &pool
	}
	if state, ok := claimed[HAState.Name()][""]; ok && (state != "" || !r.IsCreation()) {
		spec.HA = &guest.HA{State: state}
		if group := r.ByName[HAGroup.Name()]; group != nil {
			spec.HA.Group = group.First().Text()
		}
	}
}

// Outputs are the attributes that the life cycle adds to every guest's table.
func Outputs(kind *guest.Kind) []*binding.Arg {
	volume := tftypes.Object{AttributeTypes: map[string]tftypes.Type{"slot": tftypes.String, "id": tftypes.String, "size": tftypes.String}}
	return []*binding.Arg{
		binding.Typed(tftypes.List{ElementType: volume}, "volumes",
			"The disks that a destroy or a replacement deletes, each with `slot`, `id` and `size`.").Computed(),
		binding.Text(PrivateCopy, "The provider's notes on the "+kind.Noun+", for the run after a crash. "+
			"They are not for use in a configuration.").Computed().Secret(),
	}
}

// Volumes makes every plan that deletes the guest show its disks, even after -replace, where Terraform drops the warnings.
func Volumes(g *guest.Guest) tfresource.List {
	volumes := tfresource.List{}
	for _, v := range g.Volumes(nil) {
		if !v.Foreign {
			volumes = append(volumes, tfresource.Object{"slot": v.Key, "id": v.ID, "size": pveapi.FormatSize(v.Size)})
		}
	}
	return volumes
}

package xenorchestra

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework-validators/int64validator"
	"github.com/hashicorp/terraform-plugin-framework-validators/listvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/int64planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/listplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"firstboot/internal/provider/tfkit"
	"firstboot/internal/xo"
	"firstboot/internal/xo/xoapi"
)

// networkCommon is what the two kinds of network share.
type networkCommon struct {
	ID              types.String `tfsdk:"id"`
	Pool            types.String `tfsdk:"pool_id"`
	Name            types.String `tfsdk:"name_label"`
	Description     types.String `tfsdk:"name_description"`
	MTU             types.Int64  `tfsdk:"mtu"`
	Automatic       types.Bool   `tfsdk:"automatic"`
	DefaultIsLocked types.Bool   `tfsdk:"default_is_locked"`
}

func networkSchema(description string, own map[string]schema.Attribute) schema.Schema {
	attributes := map[string]schema.Attribute{
		"id":                idAttribute(),
		"pool_id":           replacing(requiredText("The pool.")),
		"name_label":        requiredText("The name."),
		"name_description":  textOr("Created with Xen Orchestra", "The description."),
		"mtu":               replacingNumber(numberOr(1500, "The MTU.", int64validator.AtLeast(68))),
		"automatic":         flagOr(false, "Offer the network to new VMs in Xen Orchestra's pages."),
		"default_is_locked": flagOr(false, "Drop the traffic of cards that have no locking mode of their own."),
	}
	maps.Copy(attributes, own)
	return schema.Schema{Description: description, Attributes: attributes}
}

func replacingNumber(attribute schema.Int64Attribute) schema.Int64Attribute {
	attribute.PlanModifiers = []planmodifier.Int64{int64planmodifier.RequiresReplace()}
	return attribute
}

func (m *networkCommon) common() xo.Network {
	return xo.Network{
		ID: m.ID.ValueString(), Pool: m.Pool.ValueString(), Name: m.Name.ValueString(), Description: m.Description.ValueString(),
		MTU: m.MTU.ValueInt64(), Automatic: m.Automatic.ValueBool(), DefaultIsLocked: m.DefaultIsLocked.ValueBool(),
	}
}

func (m *networkCommon) make(ctx context.Context, e *xo.Engine, n xo.Network) error {
	id, err := e.CreateNetwork(ctx, n)
	m.ID = types.StringValue(id)
	return err
}

func (m *networkCommon) observe(ctx context.Context, e *xo.Engine, members []string) (*xo.Network, error) {
	n, err := e.ObserveNetwork(ctx, m.ID.ValueString(), m.Pool.ValueString(), members)
	if n != nil {
		m.Pool, m.Name, m.Description = types.StringValue(n.Pool), types.StringValue(n.Name), types.StringValue(n.Description)
		m.MTU, m.Automatic, m.DefaultIsLocked = types.Int64Value(n.MTU), types.BoolValue(n.Automatic), types.BoolValue(n.DefaultIsLocked)
	}
	return n, err
}

func (m *networkCommon) Delete(ctx context.Context, e *xo.Engine) error {
	return xo.Delete[xoapi.Network](ctx, e, "network.delete", m.ID.ValueString(), m.Pool.ValueString())
}

type networkModel struct {
	networkCommon
	Device types.String `tfsdk:"source_pif_device"`
	VLAN   types.Int64  `tfsdk:"vlan"`
	NBD    types.Bool   `tfsdk:"nbd"`
}

func newNetwork(c *configured) resource.Resource {
	shape := networkSchema("A private network, or a VLAN on an interface of every host.", map[string]schema.Attribute{
		"source_pif_device": replacing(textOr("", "The interface, such as eth0.", stringvalidator.AlsoRequires(path.MatchRoot("vlan")))),
		"vlan": replacingNumber(numberOr(0, "The VLAN's tag.",
			int64validator.Between(-1, 4094), int64validator.AlsoRequires(path.MatchRoot("source_pif_device")))),
		"nbd": flagOr(false, "Allow NBD connections, for backups."),
	})
	r := simple[networkModel](backend{configured: c}, "network", shape)
	r.Import, r.Plan = importListed[xoapi.Network], (*networkModel).checkSuccessor
	return r
}

func (m *networkModel) network() xo.Network {
	n := m.common()
	n.Device, n.VLAN, n.NBD = m.Device.ValueString(), m.VLAN.ValueInt64(), m.NBD.ValueBool()
	return n
}

func (m *networkModel) Create(ctx context.Context, e *xo.Engine) error {
	if m.Device.ValueString() == "" && m.VLAN.ValueInt64() != 0 {
		return errors.New("a VLAN needs an interface: set source_pif_device")
	}
	return m.make(ctx, e, m.network())
}

func (m *networkModel) checkSuccessor(ctx context.Context, e *xo.Engine, prior *networkModel) error {
	if m.Pool.IsUnknown() || m.Pool.Equal(prior.Pool) && m.Device.Equal(prior.Device) {
		return nil
	}
	if device := m.Device.ValueString(); device != "" {
		_, err := e.InterfaceOfMaster(ctx, m.Pool.ValueString(), device)
		return err
	}
	return allListed[xoapi.Pool](ctx, e, m.Pool.ValueString())
}

func (m *networkModel) Read(ctx context.Context, e *xo.Engine) (bool, error) {
	n, err := m.observe(ctx, e, nil)
	if n != nil {
		m.Device, m.VLAN, m.NBD = types.StringValue(n.Device), types.Int64Value(n.VLAN), types.BoolValue(n.NBD)
	}
	return n != nil, err
}

func (m *networkModel) Update(ctx context.Context, e *xo.Engine, _ *networkModel) error {
	return e.UpdateNetwork(ctx, m.network())
}

type bondModel struct {
	networkCommon
	PIFs types.List   `tfsdk:"pif_ids"`
	Mode types.String `tfsdk:"bond_mode"`
}

func newBondedNetwork(c *configured) resource.Resource {
	otherMembers := func(_ context.Context, req planmodifier.ListRequest, resp *listplanmodifier.RequiresReplaceIfFuncResponse) {
		resp.RequiresReplace = !textSet(texts(req.PlanValue)).Equal(textSet(texts(req.StateValue)))
	}
	const why = "Other members replace the bond; another order does not."
	modifiers := []planmodifier.List{listplanmodifier.UseStateForUnknown(), listplanmodifier.RequiresReplaceIf(otherMembers, why, why)}
	shape := networkSchema("A network on a bond of interfaces, on every host.", map[string]schema.Attribute{
		"pif_ids": schema.ListAttribute{
			ElementType: types.StringType, Optional: true, Computed: true, Description: "The interfaces, as one host has them.",
			Validators: []validator.List{listvalidator.SizeAtLeast(2)}, PlanModifiers: modifiers,
		},
		"bond_mode": replacing(tfkit.KeptIfUnset(optionalText("balance-slb by default.", oneOf("balance-slb", "active-backup", "lacp")))),
	})
	r := simple[bondModel](backend{configured: c}, "bonded_network", shape)
	r.Import, r.Plan = importListed[xoapi.Network], (*bondModel).checkSuccessor
	return r
}

func (m *bondModel) network() xo.Network {
	n := m.common()
	n.Bonded, n.BondMode = texts(m.PIFs), m.Mode.ValueString()
	return n
}

func (m *bondModel) Create(ctx context.Context, e *xo.Engine) error {
	if len(m.PIFs.Elements()) == 0 {
		return errors.New("a new bond needs pif_ids")
	}
	m.Mode = types.StringValue(cmp.Or(m.Mode.ValueString(), "balance-slb"))
	return m.make(ctx, e, m.network())
}

func (m *bondModel) checkSuccessor(ctx context.Context, e *xo.Engine, prior *bondModel) error {
	if m.Pool.Equal(prior.Pool) && m.PIFs.Equal(prior.PIFs) {
		return nil
	}
	return errors.Join(allListed[xoapi.Pool](ctx, e, m.Pool.ValueString()), allListed[xoapi.PIF](ctx, e, texts(m.PIFs)...))
}

func (m *bondModel) Read(ctx context.Context, e *xo.Engine) (bool, error) {
	known := texts(m.PIFs)
	n, err := m.observe(ctx, e, known)
	if n == nil {
		return false, err
	}
	if len(n.Bonded) == 0 {
		return true, errors.New("the network is not on a bond: manage it as a xenorchestra_network")
	}
	if slices.ContainsFunc(n.Bonded, func(id string) bool { return !slices.Contains(known, id) }) {
		m.PIFs = textList(n.Bonded)
	}
	m.Mode = types.StringValue(n.BondMode)
	return true, err
}

func (m *bondModel) Update(ctx context.Context, e *xo.Engine, _ *bondModel) error {
	return e.UpdateNetwork(ctx, m.network())
}

package xenorchestra

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework-validators/setvalidator"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"firstboot/internal/xo"
	"firstboot/internal/xo/xoapi"
)

// The resources in this file are records of Xen Orchestra's own, and belong to no pool.

type cloudConfigModel struct {
	ID       types.String `tfsdk:"id"`
	Name     types.String `tfsdk:"name"`
	Template types.String `tfsdk:"template"`
}

func newCloudConfig(c *configured) resource.Resource {
	return simple[cloudConfigModel](backend{configured: c, isRecord: true}, "cloud_config", schema.Schema{
		Description: "A document stored in Xen Orchestra. It is checked where a VM uses it.",
		Attributes: map[string]schema.Attribute{
			"id":       idAttribute(),
			"name":     requiredText("The name."),
			"template": requiredText("The text."),
		},
	})
}

func (m *cloudConfigModel) Create(ctx context.Context, e *xo.Engine) error {
	name := m.Name.ValueString()
	id, err := e.Make(ctx, func() (ids []string, err error) {
		found, err := xoapi.List(ctx, e.API, func(c xoapi.CloudConfig) bool { return c.Name == name })
		for _, config := range found {
			ids = append(ids, config.ID)
		}
		return ids, err
	}, func() (string, error) {
		var created xoapi.CloudConfig
		err := e.API.Call(ctx, "cloudConfig.create", xoapi.Params{"name": name, "template": m.Template.ValueString()}, &created)
		return created.ID, err
	})
	m.ID = types.StringValue(id)
	return err
}

func (m *cloudConfigModel) Read(ctx context.Context, e *xo.Engine) (bool, error) {
	found, err := xoapi.List(ctx, e.API, func(c xoapi.CloudConfig) bool { return c.ID == m.ID.ValueString() })
	for _, config := range found {
		m.Name, m.Template = types.StringValue(config.Name), types.StringValue(config.Template)
	}
	return len(found) > 0, err
}

func (m *cloudConfigModel) Update(ctx context.Context, e *xo.Engine, _ *cloudConfigModel) error {
	return e.API.Call(ctx, "cloudConfig.update",
		xoapi.Params{"id": m.ID.ValueString(), "name": m.Name.ValueString(), "template": m.Template.ValueString()}, nil)
}

func (m *cloudConfigModel) Delete(ctx context.Context, e *xo.Engine) error {
	return e.API.Call(ctx, "cloudConfig.delete", xoapi.Params{"id": m.ID.ValueString()}, nil)
}

type aclModel struct {
	ID      types.String `tfsdk:"id"`
	Subject types.String `tfsdk:"subject"`
	Object  types.String `tfsdk:"object"`
	Action  types.String `tfsdk:"action"`
}

func newACL(c *configured) resource.Resource {
	return simple[aclModel](backend{configured: c, isRecord: true}, "acl", schema.Schema{
		Description: "A role on an object.",
		Attributes: map[string]schema.Attribute{
			"id":      idAttribute(),
			"subject": replacing(requiredText("The id of a user or a group.")),
			"object":  replacing(requiredText("The id of a pool, a host, a VM, an SR or a network.")),
			"action":  replacing(requiredText("The role.", oneOf("admin", "operator", "viewer"))),
		},
	})
}

func (m *aclModel) params() xoapi.Params {
	return xoapi.Params{"subject": m.Subject.ValueString(), "object": m.Object.ValueString(), "action": m.Action.ValueString()}
}

func (m *aclModel) Create(ctx context.Context, e *xo.Engine) error {
	if err := e.API.Call(ctx, "acl.add", m.params(), nil); err != nil && !errors.Is(err, xoapi.ErrReplyLost) {
		return err
	}
	found, err := xoapi.List(ctx, e.API, func(acl xoapi.ACL) bool {
		return acl.Subject == m.Subject.ValueString() && acl.Object == m.Object.ValueString() && acl.Action == m.Action.ValueString()
	})
	if len(found) == 0 {
		return cmp.Or(err, errors.New("it was accepted, but Xen Orchestra does not list it"))
	}
	m.ID = types.StringValue(found[0].ID)
	return nil
}

func (m *aclModel) Read(ctx context.Context, e *xo.Engine) (bool, error) {
	found, err := xoapi.List(ctx, e.API, func(acl xoapi.ACL) bool { return acl.ID == m.ID.ValueString() })
	for _, acl := range found {
		m.Subject, m.Object, m.Action = types.StringValue(acl.Subject), types.StringValue(acl.Object), types.StringValue(acl.Action)
	}
	return len(found) > 0, err
}

// Update has nothing to do: every argument replaces the ACL.
func (m *aclModel) Update(context.Context, *xo.Engine, *aclModel) error { return nil }

func (m *aclModel) Delete(ctx context.Context, e *xo.Engine) error {
	return e.API.Call(ctx, "acl.remove", m.params(), nil)
}

type resourceSetModel struct {
	ID       types.String `tfsdk:"id"`
	Name     types.String `tfsdk:"name"`
	Subjects types.Set    `tfsdk:"subjects"`
	Objects  types.Set    `tfsdk:"objects"`
	Limits   []limitModel `tfsdk:"limit"`
}

type limitModel struct {
	Type     types.String `tfsdk:"type"`
	Quantity types.Int64  `tfsdk:"quantity"`
}

var limitTypes = []string{"cpus", "disk", "memory"}

func newResourceSet(c *configured) resource.Resource {
	return simple[resourceSetModel](backend{configured: c, isRecord: true}, "resource_set", schema.Schema{
		Description: "What a group of self-service users may use.",
		Attributes: map[string]schema.Attribute{
			"id":       idAttribute(),
			"name":     requiredText("The name."),
			"subjects": setOfTexts("The ids of users and groups."),
			"objects":  setOfTexts("The ids of templates, SRs and networks."),
		},
		Blocks: map[string]schema.Block{"limit": schema.SetNestedBlock{
			Validators: []validator.Set{setvalidator.IsRequired(), setvalidator.SizeAtLeast(1), distinctLimits{}},
			NestedObject: schema.NestedBlockObject{Attributes: map[string]schema.Attribute{
				"type":     requiredText("What is limited.", oneOf(limitTypes...)),
				"quantity": requiredCount("A count, or bytes.", natural),
			}},
		}},
	})
}

type distinctLimits struct{}

func (distinctLimits) Description(context.Context) string               { return "one limit of each type" }
func (d distinctLimits) MarkdownDescription(ctx context.Context) string { return d.Description(ctx) }

func (distinctLimits) ValidateSet(_ context.Context, req validator.SetRequest, resp *validator.SetResponse) {
	seen := map[string]bool{}
	for _, block := range req.ConfigValue.Elements() {
		kind, _ := block.(types.Object).Attributes()["type"].(types.String)
		if seen[kind.ValueString()] && kind.ValueString() != "" {
			resp.Diagnostics.AddAttributeError(req.Path, "Invalid limit", fmt.Sprintf("There are two limits of type %s: remove one.", kind))
		}
		seen[kind.ValueString()] = true
	}
}

// params keeps the set's limits of other types, since a write replaces them all.
func (m *resourceSetModel) params(current xoapi.ResourceSet) xoapi.Params {
	limits := xoapi.Params{}
	for kind, limit := range current.Limits {
		if limit.Total != nil && !slices.Contains(limitTypes, kind) {
			limits[kind] = *limit.Total
		}
	}
	for _, limit := range m.Limits {
		limits[limit.Type.ValueString()] = limit.Quantity.ValueInt64()
	}
	return xoapi.Params{"name": m.Name.ValueString(), "subjects": texts(m.Subjects), "objects": texts(m.Objects), "limits": limits}
}

func (m *resourceSetModel) find(ctx context.Context, e *xo.Engine) ([]xoapi.ResourceSet, error) {
	return xoapi.List(ctx, e.API, func(set xoapi.ResourceSet) bool { return set.ID == m.ID.ValueString() })
}

func (m *resourceSetModel) Create(ctx context.Context, e *xo.Engine) error {
	id, err := e.Make(ctx, func() (ids []string, err error) {
		found, err := xoapi.List(ctx, e.API, func(set xoapi.ResourceSet) bool { return set.Name == m.Name.ValueString() })
		for _, set := range found {
			ids = append(ids, set.ID)
		}
		return ids, err
	}, func() (string, error) {
		var created xoapi.ResourceSet
		err := e.API.Call(ctx, "resourceSet.create", m.params(created), &created)
		return created.ID, err
	})
	m.ID = types.StringValue(id)
	return err
}

func (m *resourceSetModel) Read(ctx context.Context, e *xo.Engine) (bool, error) {
	found, err := m.find(ctx, e)
	if len(found) == 0 && err == nil {
		// Other users are shown only their own sets, and forbidden is not deleted.
		var admin bool
		admin, err = e.API.IsAdmin(ctx)
		if err == nil && !admin {
			err = errors.New("it is not listed for this user, and only an administrator can tell whether it exists")
		}
	}
	for _, set := range found {
		m.Name, m.Subjects, m.Objects, m.Limits = types.StringValue(set.Name), textSet(set.Subjects), textSet(set.Objects), []limitModel{}
		for _, kind := range limitTypes {
			if total := set.Limits[kind].Total; total != nil {
				m.Limits = append(m.Limits, limitModel{types.StringValue(kind), types.Int64Value(int64(*total))})
			}
		}
	}
	return len(found) > 0, err
}

func (m *resourceSetModel) Update(ctx context.Context, e *xo.Engine, _ *resourceSetModel) error {
	found, err := m.find(ctx, e)
	if err != nil {
		return err
	}
	params := m.params(only(found))
	params["id"] = m.ID.ValueString()
	return e.API.Call(ctx, "resourceSet.set", params, nil)
}

func (m *resourceSetModel) Delete(ctx context.Context, e *xo.Engine) error {
	if err := e.API.Call(ctx, "resourceSet.delete", xoapi.Params{"id": m.ID.ValueString()}, nil); !xoapi.HasCode(err, xoapi.NoSuchObject) {
		return err
	}
	return nil
}

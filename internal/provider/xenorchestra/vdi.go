package xenorchestra

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"firstboot/internal/xo"
	"firstboot/internal/xo/xoapi"
)

type vdiModel struct {
	ID   types.String `tfsdk:"id"`
	Name types.String `tfsdk:"name_label"`
	SR   types.String `tfsdk:"sr_id"`
	File types.String `tfsdk:"filepath"`
	Type types.String `tfsdk:"type"`
}

func newVDI(c *configured) resource.Resource {
	r := simple[vdiModel](backend{configured: c}, "vdi", schema.Schema{
		Description: "A local file, such as an ISO, uploaded as a disk.",
		Attributes: map[string]schema.Attribute{
			"id":         idAttribute(),
			"name_label": requiredText("The name."),
			"sr_id":      replacing(requiredText("The SR.")),
			"filepath":   replacing(requiredText("The file. It is read once, at creation.")),
			"type":       requiredText("The file's format.", oneOf("raw")),
		},
	})
	r.Plan, r.Import = (*vdiModel).checkSuccessor, func(context.Context, *xo.Engine, string) (map[string]string, error) {
		return nil, errors.New("a VDI does not know the file that it came from: use the xenorchestra_vdi data source instead")
	}
	return r
}

// size is that of the file.
func (m *vdiModel) size() (int64, error) {
	info, err := os.Stat(m.File.ValueString())
	if err != nil {
		return 0, err
	}
	if !info.Mode().IsRegular() || info.Size() == 0 {
		return 0, fmt.Errorf("filepath must name a file that is not empty, and %s is not one", m.File.ValueString())
	}
	return info.Size(), nil
}

func (m *vdiModel) checkSuccessor(ctx context.Context, e *xo.Engine, prior *vdiModel) (err error) {
	if m.File.Equal(prior.File) && m.SR.Equal(prior.SR) {
		return nil
	}
	if !m.File.IsUnknown() {
		_, err = m.size()
	}
	return errors.Join(err, allListed[xoapi.SR](ctx, e, m.SR.ValueString()))
}

func (m *vdiModel) Create(ctx context.Context, e *xo.Engine) error {
	size, err := m.size()
	if err != nil {
		return err
	}
	file, err := os.Open(m.File.ValueString())
	if err != nil {
		return err
	}
	defer file.Close()
	var upload error
	id, err := e.Make(ctx, func() ([]string, error) {
		return xo.IDs[xoapi.VDI](ctx, e, xoapi.Params{"$SR": m.SR.ValueString(), "name_label": m.Name.ValueString()})
	}, func() (id string, _ error) {
		id, upload = e.API.Import(ctx, xoapi.Image{SR: m.SR.ValueString(), Name: m.Name.ValueString(), Content: file, Size: size})
		return id, upload
	})
	m.ID = types.StringValue(id)
	if err != nil {
		return err
	} else if upload != nil {
		return fmt.Errorf("%w. The disk was made but may lack part of the file, so the next apply replaces it", upload)
	}
	_, err = xo.AwaitObject(ctx, e, id, func(*xoapi.VDI) bool { return true })
	return err
}

func (m *vdiModel) Read(ctx context.Context, e *xo.Engine) (bool, error) {
	vdi, err := xo.Lookup[xoapi.VDI](ctx, e, m.ID.ValueString(), m.SR.ValueString())
	if vdi != nil {
		m.Name, m.SR = types.StringValue(vdi.Name), types.StringValue(vdi.SR)
	}
	return vdi != nil, err
}

func (m *vdiModel) Update(ctx context.Context, e *xo.Engine, _ *vdiModel) error {
	id, name := m.ID.ValueString(), m.Name.ValueString()
	if err := e.API.Call(ctx, "vdi.set", xoapi.Params{"id": id, "name_label": name}, nil); err != nil {
		return err
	}
	_, err := xo.AwaitObject(ctx, e, id, func(vdi *xoapi.VDI) bool { return vdi.Name == name })
	return err
}

func (m *vdiModel) Delete(ctx context.Context, e *xo.Engine) error {
	return xo.Delete[xoapi.VDI](ctx, e, "vdi.delete", m.ID.ValueString(), m.SR.ValueString())
}

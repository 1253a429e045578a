package tfkit

import (
	"context"
	"errors"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/datasource/schema"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"

	message "firstboot/internal/diag"
)

// Arguments are the configuration of a provider or a data source, by name.
type Arguments map[string]attr.Value

// ArgumentsOf reads a configuration that holds no unknown.
func ArgumentsOf(ctx context.Context, config tfsdk.Config, diags *diag.Diagnostics) Arguments {
	var whole types.Object
	diags.Append(config.Get(ctx, &whole)...)
	return whole.Attributes()
}

// Text returns a string, a number or a boolean as text, and "" if it is unset.
func (a Arguments) Text(name string) string {
	if text, isText := a[name].(types.String); isText || a[name] == nil || a[name].IsNull() {
		return text.ValueString()
	}
	return a[name].String()
}

// Texts returns the elements of a set or a list that are known and not empty.
func Texts(collection interface{ Elements() []attr.Value }) []string {
	known := []string{}
	for _, element := range collection.Elements() {
		if text := element.(types.String).ValueString(); text != "" {
			known = append(known, text)
		}
	}
	return known
}

// Facts are what a data source has found, by attribute: Go values, the framework's, or []Facts for a list of objects.
type Facts map[string]any

// Lookup is a data source. An argument that Find gives no fact for stays as it was configured.
type Lookup struct {
	TypeName, Description string
	Attributes            map[string]schema.Attribute
	Blocks                map[string]schema.Block
	// Find may return a warning as its error, beside the facts.
	Find func(context.Context, Arguments) (Facts, error)
	// Explain gives the summary and the detail of a failure.
	Explain func(Arguments, error) (string, string)
}

// Metadata implements datasource.DataSource.
func (l Lookup) Metadata(_ context.Context, _ datasource.MetadataRequest, resp *datasource.MetadataResponse) {
	resp.TypeName = l.TypeName
}

// Schema implements datasource.DataSource.
func (l Lookup) Schema(_ context.Context, _ datasource.SchemaRequest, resp *datasource.SchemaResponse) {
	resp.Schema = schema.Schema{Description: l.Description, Attributes: l.Attributes, Blocks: l.Blocks}
}

// Read implements datasource.DataSource.
func (l Lookup) Read(ctx context.Context, req datasource.ReadRequest, resp *datasource.ReadResponse) {
	given := ArgumentsOf(ctx, req.Config, &resp.Diagnostics)
	facts, err := l.Find(ctx, given)
	if warning, ok := errors.AsType[message.Message](err); ok && warning.Severity == message.Warning {
		Report(&resp.Diagnostics, nil, warning)
	} else if err != nil {
		resp.Diagnostics.AddError(l.Explain(given, err))
		return
	}
	for name, fact := range facts {
		value := valueOf(ctx, l.Attributes[name].GetType(), fact, &resp.Diagnostics)
		resp.Diagnostics.Append(resp.State.SetAttribute(ctx, path.Root(name), value)...)
	}
}

func valueOf(ctx context.Context, kind attr.Type, fact any, diags *diag.Diagnostics) (value attr.Value) {
	if list, isList := fact.([]Facts); isList {
		kinds, objects := kind.(types.ListType).ElemType.(types.ObjectType).AttrTypes, []types.Object{}
		for _, facts := range list {
			attributes := map[string]attr.Value{}
			for name, kind := range kinds {
				attributes[name] = valueOf(ctx, kind, facts[name], diags)
			}
			objects = append(objects, types.ObjectValueMust(kinds, attributes))
		}
		fact = objects
	}
	diags.Append(tfsdk.ValueFrom(ctx, fact, kind, &value)...)
	return value
}

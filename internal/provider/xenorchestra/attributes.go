package xenorchestra

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework-validators/setvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/booldefault"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/int64default"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/setdefault"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringdefault"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"firstboot/internal/provider/tfkit"
)

// The old provider stores "" and [] for what is not set. Arguments have those
// as defaults here, so that its state plans no change.

var optionalText, computedText, replacing = tfkit.OptionalText, tfkit.ComputedText, tfkit.Replacing

func idAttribute() schema.StringAttribute {
	return tfkit.KeptIfUnset(computedText("Xen Orchestra's id."))
}

func requiredText(description string, checks ...validator.String) schema.StringAttribute {
	return tfkit.RequiredText(description, append(checks, stringvalidator.LengthAtLeast(1))...)
}

// textOrActual takes the object's own value while it is unset.
func textOrActual(description string, checks ...validator.String) schema.StringAttribute {
	return schema.StringAttribute{Optional: true, Computed: true, Description: description, Validators: checks}
}

func textOr(fallback, description string, checks ...validator.String) schema.StringAttribute {
	attribute := textOrActual(description, checks...)
	attribute.Default = stringdefault.StaticString(fallback)
	return attribute
}

func requiredCount(description string, checks ...validator.Int64) schema.Int64Attribute {
	return schema.Int64Attribute{Required: true, Description: description, Validators: checks}
}

func countOrActual(description string, checks ...validator.Int64) schema.Int64Attribute {
	return schema.Int64Attribute{Optional: true, Computed: true, Description: description, Validators: checks}
}

func flagOr(fallback bool, description string) schema.BoolAttribute {
	return schema.BoolAttribute{Optional: true, Computed: true, Default: booldefault.StaticBool(fallback), Description: description}
}

func numberOr(fallback int64, description string, checks ...validator.Int64) schema.Int64Attribute {
	attribute := countOrActual(description, checks...)
	attribute.Default = int64default.StaticInt64(fallback)
	return attribute
}

func setOfTexts(description string) schema.SetAttribute {
	return schema.SetAttribute{
		ElementType: types.StringType, Optional: true, Computed: true, Default: setdefault.StaticValue(textSet(nil)),
		Description: description,
		Validators:  []validator.Set{setvalidator.NoNullValues(), setvalidator.ValueStringsAre(stringvalidator.LengthAtLeast(1))},
	}
}

// parsesAs checks a string with a parser.
type parsesAs struct {
	form  string
	valid func(string) bool
}

func (p parsesAs) Description(context.Context) string             { return "must be " + p.form }
func (p parsesAs) MarkdownDescription(ctx context.Context) string { return p.Description(ctx) }

func (p parsesAs) ValidateString(_ context.Context, req validator.StringRequest, resp *validator.StringResponse) {
	if value := req.ConfigValue; !value.IsNull() && !value.IsUnknown() && !p.valid(value.ValueString()) {
		resp.Diagnostics.AddAttributeError(req.Path, "Invalid value", req.Path.String()+" must be "+p.form+", not "+value.String()+".")
	}
}

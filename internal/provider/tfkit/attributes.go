package tfkit

import (
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework-validators/int64validator"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/booldefault"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/int64default"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringdefault"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
)

// RequiredText is a string that the configuration must give.
func RequiredText(description string, checks ...validator.String) schema.StringAttribute {
	return schema.StringAttribute{Required: true, Description: description, Validators: checks}
}

// OptionalText is a string that is null while it is unset.
func OptionalText(description string, checks ...validator.String) schema.StringAttribute {
	return schema.StringAttribute{Optional: true, Description: description, Validators: checks}
}

// SecretText is an optional string that a plan hides.
func SecretText(description string) schema.StringAttribute {
	return schema.StringAttribute{Optional: true, Sensitive: true, Description: description}
}

// OptionalFlag is a boolean that is null while it is unset.
func OptionalFlag(description string) schema.BoolAttribute {
	return schema.BoolAttribute{Optional: true, Description: description}
}

// OptionalCount is a number above zero, or null.
func OptionalCount(description string) schema.Int64Attribute {
	return schema.Int64Attribute{Optional: true, Description: description, Validators: []validator.Int64{int64validator.AtLeast(1)}}
}

// DefaultText is a string with a default, which the description need not give.
func DefaultText(description, value string, checks ...validator.String) schema.StringAttribute {
	if value != "" {
		description = withDefault(description, value)
	}
	return schema.StringAttribute{
		Optional: true, Computed: true, Description: description, Default: stringdefault.StaticString(value), Validators: checks,
	}
}

// DefaultFlag is a boolean with a default.
func DefaultFlag(description string, value bool) schema.BoolAttribute {
	return schema.BoolAttribute{
		Optional: true, Computed: true, Description: withDefault(description, value), Default: booldefault.StaticBool(value),
	}
}

// DefaultCount is a number, not below zero, with a default.
func DefaultCount(description string, value int64) schema.Int64Attribute {
	return schema.Int64Attribute{
		Optional: true, Computed: true, Description: withDefault(description, value), Default: int64default.StaticInt64(value),
		Validators: []validator.Int64{int64validator.AtLeast(0)},
	}
}

func withDefault(description string, value any) string {
	return fmt.Sprintf("%s Default: `%v`.", description, value)
}

// ComputedText is a string that only the provider sets.
func ComputedText(description string) schema.StringAttribute {
	return schema.StringAttribute{Computed: true, Description: description}
}

// Replacing makes a change of the attribute replace its resource.
func Replacing(attribute schema.StringAttribute) schema.StringAttribute {
	attribute.PlanModifiers = append(attribute.PlanModifiers, stringplanmodifier.RequiresReplace())
	return attribute
}

// KeptIfUnset plans the value in state for an attribute that the configuration does not give.
func KeptIfUnset(attribute schema.StringAttribute) schema.StringAttribute {
	attribute.Computed, attribute.PlanModifiers = true, append(attribute.PlanModifiers, stringplanmodifier.UseStateForUnknown())
	return attribute
}

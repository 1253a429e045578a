package xenorchestra

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"firstboot/internal/diag"
	"firstboot/internal/provider/tfkit"
	"firstboot/internal/xo"
)

var spelling = tfkit.Spelling(diag.Spelling{diag.ChecksOff: "cloud_init { check = false }", xo.Forget: "tofu state rm ADDRESS"})

// sentence makes an error into a diagnostic's detail. One that starts with the
// name of an argument or a method keeps its case.
func sentence(err error) string {
	lines := strings.Split(spelling.Text(err.Error()), "\n")
	for i, line := range lines {
		if word, _, _ := strings.Cut(line, " "); word != "" && !strings.ContainsAny(word, "_.") {
			initial, size := utf8.DecodeRuneInString(line)
			line = string(unicode.ToUpper(initial)) + line[size:]
		}
		lines[i] = strings.TrimSuffix(line, ".") + "."
	}
	return strings.Join(lines, "\n")
}

// texts returns the elements of a set or a list that are known and not empty.
func texts(collection interface{ Elements() []attr.Value }) []string {
	known := []string{}
	for _, element := range collection.Elements() {
		if text := element.(types.String).ValueString(); text != "" {
			known = append(known, text)
		}
	}
	return known
}

func textValues(items []string) []attr.Value {
	values := make([]attr.Value, len(items))
	for i, item := range items {
		values[i] = types.StringValue(item)
	}
	return values
}

func textList(items []string) types.List {
	return types.ListValueMust(types.StringType, textValues(items))
}

func textSet(items []string) types.Set {
	return types.SetValueMust(types.StringType, textValues(slices.Compact(slices.Sorted(slices.Values(items)))))
}

// orDefault fills in an attribute that older state lacks.
func orDefault[T attr.Value](value *T, fallback T) {
	if (*value).IsNull() {
		*value = fallback
	}
}

// fillUnknown replaces each unknown in value by what source has at the same place, or else by null.
func fillUnknown(value, source tftypes.Value) tftypes.Value {
	filled, _ := tftypes.Transform(value, func(path *tftypes.AttributePath, part tftypes.Value) (tftypes.Value, error) {
		if part.IsKnown() {
			return part, nil
		}
		found, _, err := tftypes.WalkAttributePath(source, path)
		if replacement, ok := found.(tftypes.Value); ok && err == nil && replacement.IsFullyKnown() {
			return replacement, nil
		}
		return tftypes.NewValue(part.Type(), nil), nil
	})
	return filled // the callback never fails, and keeps every type
}

// isKnown reports whether the named attributes and blocks of an object hold no unknown.
func isKnown(object tftypes.Value, names ...string) bool {
	var attributes map[string]tftypes.Value
	return object.As(&attributes) == nil && !slices.ContainsFunc(names, func(name string) bool { return !attributes[name].IsFullyKnown() })
}

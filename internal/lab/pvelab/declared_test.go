package pvelab

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"firstboot/internal/lab/pvelab/schema"
	"firstboot/internal/testenv"
)

func declaredAPI(t *testing.T) map[string]map[string]object {
	var api map[string]map[string]object
	check(t, json.Unmarshal(must(os.ReadFile(testenv.Shared(t, "proxmox/api-schema.json")))(t), &api))
	var second map[string]map[string]object
	check(t, json.Unmarshal(must(os.ReadFile(testenv.Shared(t, "proxmox/two-nodes/api-schema.json")))(t), &second))
	for path, methods := range second {
		if strings.HasPrefix(path, "/nodes/{node}/lxc") {
			api[path] = methods
		}
	}
	return api
}

// undeclared are the endpoints that the lab serves and the reference schema leaves out.
var undeclared = []string{
	"GET /nodes/{node}/version", "GET /nodes/{node}/dns", "GET /nodes/{node}/certificates/info", "GET /nodes/{node}/status",
	"GET /nodes/{node}/query-url-metadata",
}

// TestTablesMatchTheDeclaredSchema compares every parameter, key and privilege check with what Proxmox declares.
func TestTablesMatchTheDeclaredSchema(t *testing.T) {
	api := declaredAPI(t)
	for _, e := range allEndpoints() {
		name := e.method + " " + e.path
		declared := api[e.path][e.method]
		if declared == nil {
			equal(t, name+" is known to be undeclared", slices.Contains(undeclared, name), true)
			continue
		}
		for variant, properties := range declaredParameters(declared["parameters"].(object)) {
			want, ours := essentials(properties), e.params.With(e.variants[variant])
			for _, lacking := range e.lacks {
				equal(t, name+" declares "+lacking, want[lacking] != nil, true)
				delete(want, lacking)
			}
			if diff := cmp.Diff(want, describeObject(ours)); diff != "" {
				t.Errorf("%s (-declared +lab):\n%s", name, diff)
			}
		}
		equal(t, name+" runs in a worker", e.privileged, declared["protected"] != nil)
		equal(t, name+" is proxied", e.proxied(), declared["proxyto"] != nil)
		if check, _ := declared["permissions"].(object)["check"].([]any); !checkedInHandler(check) {
			equal(t, name+" needs", describeRule(e.rule), describeCheck(check))
		}
	}
	for name, keys := range schema.NamedObjects {
		want := object{}
		for _, key := range sortedKeys(api["x-formats"][name]) {
			want[key] = api["x-formats"][name][key]
		}
		if diff := cmp.Diff(essentials(want), describeObject(keys)); diff != "" {
			t.Errorf("format %s (-declared +lab):\n%s", name, diff)
		}
	}
}

// declaredParameters returns an endpoint's properties, for each value of "type" where they depend on it.
func declaredParameters(parameters object) map[string]object {
	parts, composed := parameters["allOf"].([]any)
	if !composed {
		properties, _ := parameters["properties"].(object)
		return map[string]object{"": properties}
	}
	choice := parts[len(parts)-1].(object)
	variants := map[string]object{}
	for _, variant := range choice["oneOf"].([]any) {
		properties := object{"type": choice["type-property-schema"]}
		for _, part := range append(slices.Clone(parts[:len(parts)-1]), variant) {
			maps.Copy(properties, part.(object)["properties"].(object))
		}
		variants[variant.(object)["instance-type"].(string)] = properties
	}
	return variants
}

// grouping is the syntax in which Perl's and Go's patterns differ.
var grouping = regexp.MustCompile(`\((\?\^?u?:)?|\)`)

func plainPattern(pattern string) string {
	return strings.ReplaceAll(grouping.ReplaceAllString(pattern, ""), "{,", "{0,")
}

// essentials unfolds numbered options, and keeps what validation depends on, as text.
func essentials(properties object) object {
	result := object{}
	for name, declared := range properties {
		field := maps.Clone(declared.(object))
		last, _ := field["x-max-index"].(float64)
		setIf(field, "required", field["optional"] != 1.0 && field["alias"] == nil)
		for _, key := range []string{"optional", "default", "items", "x-max-index"} {
			delete(field, key)
		}
		for key, value := range field {
			switch keys, nested := value.(object); {
			case value == nil:
				delete(field, key)
			case nested:
				field[key] = essentials(keys)
			case key == "pattern":
				field[key] = plainPattern(value.(string))
			case key == "minimum", key == "maximum": // the file gives some as text
				field[key], _ = strconv.ParseFloat(fmt.Sprint(value), 64)
			default:
				field[key] = fmt.Sprint(value)
			}
		}
		for i := range int(last) + 1 {
			result[strings.Replace(name, "[n]", fmt.Sprint(i), 1)] = field
		}
	}
	return result
}

func describeObject(o schema.Object) object {
	result := object{}
	for name, f := range o {
		field := object{}
		for key, value := range (object{
			"type": f.Type, "required": f.Mandatory, "enum": f.Values, "minLength": f.MinLength, "maxLength": f.MaxLength,
			"pattern": plainPattern(f.Pattern), "format": f.Format, "default_key": digit(f.IsDefault),
			"alias": f.Alias, "keyAlias": f.KeyAlias, "requires": f.Requires,
		}) {
			if text := fmt.Sprint(value); !slices.Contains([]string{"", "false", "0", "[]"}, text) {
				field[key] = text
			}
		}
		for key, bound := range map[string]*float64{"minimum": f.Minimum, "maximum": f.Maximum} {
			if bound != nil {
				field[key] = *bound
			}
		}
		if f.Keys != nil {
			field["format"] = describeObject(f.Keys)
		}
		result[name] = field
	}
	return result
}

// checkedInHandler is true of the checks on users and ACLs, which TestAccessThroughTheAPI covers.
func checkedInHandler(check []any) bool {
	return strings.Contains(fmt.Sprint(check), "userid-") || strings.Contains(fmt.Sprint(check), "perm-modify")
}

func describeCheck(check []any) string {
	if check == nil {
		return describeRule(anyone)
	}
	var parts []string
	if check[0] != "perm" {
		for _, part := range check[1:] {
			parts = append(parts, describeCheck(part.([]any)))
		}
		return fmt.Sprint(check[0], parts)
	}
	privileges := check[2].([]any)
	if len(privileges) == 1 || slices.Contains(check[3:], "any") {
		return fmt.Sprintf("%s%v", check[1], privileges)
	}
	for _, privilege := range privileges {
		parts = append(parts, fmt.Sprintf("%s[%s]", check[1], privilege))
	}
	return fmt.Sprint("and", parts)
}

func describeRule(r rule) string {
	var parts []string
	for _, part := range slices.Concat(r.all, r.oneOf) {
		parts = append(parts, describeRule(part))
	}
	switch {
	case r.all != nil:
		return fmt.Sprint("and", parts)
	case r.oneOf != nil:
		return fmt.Sprint("or", parts)
	}
	return fmt.Sprintf("%s%v", r.path, r.privileges)
}

// Every named format has a check: a missing one would panic here.
func TestEveryFormatIsChecked(t *testing.T) {
	refused := 0
	var probe func(schema.Object)
	probe = func(o schema.Object) {
		for name, f := range o {
			probe(f.Keys)
			if f.Format != "" {
				problems := schema.Object{name: f}.Check(schema.V92, map[string]any{name: "=\x01 =/.."})
				equal(t, name+" refuses nonsense", len(problems) > 0, true)
				refused++
			}
		}
	}
	for _, e := range allEndpoints() {
		probe(e.params.With(slices.Collect(maps.Values(e.variants))...))
	}
	for _, keys := range schema.NamedObjects {
		probe(keys)
	}
	equal(t, "formats were probed", refused > 0, true)
}

// Package schema checks API parameters and property strings by Proxmox's rules,
// and declares the options of VMs and containers.
package schema

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Release orders the versions of Proxmox VE.
type Release int

// The releases that the lab models.
const (
	V82 Release = 802
	V84 Release = 804
	V92 Release = 902
)

// Field declares a parameter, or a key of a property string.
type Field struct {
	Type      string
	Mandatory bool
	Values    []string
	Minimum   *float64
	Maximum   *float64
	MinLength int
	MaxLength int
	Pattern   string
	Format    string // a name in formats or in NamedObjects, perhaps ending in -list
	Keys      Object // makes the value a property string
	IsDefault bool   // the key that a bare value belongs to
	Alias     string // the key that this one stands for
	KeyAlias  string // the key that takes this one's name as its value
	Requires  string
	First     Release // older releases lack the field

	matcher *regexp.Regexp
}

// Object declares the parameters of a call, or the keys of a property string.
type Object map[string]Field

// The plain types, from which fields are built.
var (
	String  = Field{Type: "string"}
	Boolean = Field{Type: "boolean"}
	Integer = Field{Type: "integer"}
	Number  = Field{Type: "number"}
	Strings = Field{Type: "array"}
)

// Enum is a string with one of the values, which spaces separate.
func Enum(values string) Field { return Field{Type: "string", Values: strings.Fields(values)} }

// Formatted is a string in a named format.
func Formatted(name string) Field { return String.As(name) }

// Properties is a property string.
func Properties(keys Object) Field { return Field{Type: "string", Keys: keys} }

// Matching is a string that matches a pattern. As in Proxmox, the anchors bind
// tighter than a bar in the pattern, and a final newline is let through.
func Matching(pattern string) Field {
	return Field{Type: "string", Pattern: pattern, matcher: regexp.MustCompile(`^` + pattern + `\n?$`)}
}

// Required makes the field mandatory.
func (f Field) Required() Field { f.Mandatory = true; return f }

// Default gives the field the bare value of a property string.
func (f Field) Default() Field { f.IsDefault = true; return f }

// As gives the field a named format.
func (f Field) As(format string) Field { f.Format = format; return f }

// Min sets the least value.
func (f Field) Min(n float64) Field { f.Minimum = &n; return f }

// Between sets the least and the greatest value.
func (f Field) Between(least, greatest float64) Field { f.Maximum = &greatest; return f.Min(least) }

// Length sets the greatest length, in characters.
func (f Field) Length(n int) Field { f.MaxLength = n; return f }

// Needs names a field that must be given with this one.
func (f Field) Needs(other string) Field { f.Requires = other; return f }

// Since hides the field from older releases.
func (f Field) Since(r Release) Field { f.First = r; return f }

// With returns the union of objects, in which later fields win.
func (o Object) With(others ...Object) Object {
	union := make(Object, len(o))
	for _, other := range append([]Object{o}, others...) {
		maps.Copy(union, other)
	}
	return union
}

// Each declares the names, which spaces separate, as the same field.
func Each(f Field, names string) Object {
	o := Object{}
	for name := range strings.FieldsSeq(names) {
		o[name] = f
	}
	return o
}

// Problems are Proxmox's complaints, by parameter.
type Problems map[string]string

func (p Problems) Error() string {
	var text strings.Builder
	text.WriteString("format error")
	for _, key := range slices.Sorted(maps.Keys(p)) {
		fmt.Fprintf(&text, "\n%s: %s", key, p[key])
	}
	return text.String()
}

const undeclared = "property is not defined in schema and the schema does not allow additional properties"

// Check validates values as a form or JSON gives them: a string, a bool, a list,
// an object or nil.
func (o Object) Check(r Release, values map[string]any) Problems {
	return o.check(r, "", values)
}

func (o Object) check(r Release, prefix string, values map[string]any) Problems {
	problems := Problems{}
	for key, f := range o {
		if f.Mandatory && values[key] == nil {
			problems[prefix+key] = "property is missing and it is not optional"
		}
	}
	for key, value := range values {
		f, declared := o[key]
		if !declared || f.First > r {
			problems[prefix+key] = undeclared
			continue
		}
		if problem := f.problem(r, prefix+key, value); problem != "" {
			problems[prefix+key] = problem
		}
		if f.Requires != "" && values[f.Requires] == nil {
			problems[prefix+f.Requires] = fmt.Sprintf("missing property required by '%s%s'", prefix, key)
		}
	}
	return problems
}

var (
	integer = regexp.MustCompile(`^[+-]?\d+$`)
	number  = regexp.MustCompile(`^[+-]?(\d+\.\d+|\d+\.|\.\d+|\d+)([eE][+-]?\d+)?$`)
)

func (f Field) problem(r Release, path string, value any) string {
	var got string
	switch value := value.(type) {
	case nil:
		return ""
	case string:
		if f.accepts(value) {
			return f.textProblem(r, path, value)
		}
		got = "'" + value + "'"
	case bool:
		if f.Type == "boolean" {
			return ""
		}
		got = "JSON::PP::Boolean"
	case []any:
		if f.Type == "array" {
			return ""
		}
		got = "ARRAY"
	default:
		got = "HASH"
	}
	return fmt.Sprintf("type check ('%s') failed - got %s", f.Type, got)
}

func (f Field) accepts(text string) bool {
	switch f.Type {
	case "boolean":
		return text == "0" || text == "1"
	case "integer":
		return integer.MatchString(text)
	case "number":
		return number.MatchString(text)
	}
	return true
}

func (f Field) textProblem(r Release, path, text string) string {
	if err := f.checkFormat(r, path, text); err != nil {
		return "invalid format - " + err.Error() + "\n"
	}
	length := utf8.RuneCountInString(text)
	n, _ := strconv.ParseFloat(text, 64)
	switch {
	case f.matcher != nil && !f.matcher.MatchString(text):
		return "value does not match the regex pattern"
	case f.MaxLength > 0 && length > f.MaxLength:
		return fmt.Sprintf("value may only be %d characters long", f.MaxLength)
	case length < f.MinLength:
		return fmt.Sprintf("value must be at least %d characters long", f.MinLength)
	case f.Maximum != nil && n > *f.Maximum:
		return fmt.Sprintf("value must have a maximum value of %.0f", *f.Maximum)
	case f.Minimum != nil && n < *f.Minimum:
		return fmt.Sprintf("value must have a minimum value of %.0f", *f.Minimum)
	case f.Values != nil && !slices.Contains(f.Values, text):
		return fmt.Sprintf("value '%s' does not have a value in the enumeration '%s'", text, strings.Join(f.Values, ", "))
	}
	return ""
}

// SplitList splits a value whose format ends in -list.
func SplitList(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool {
		return r == ',' || r == ';' || r == 0 || unicode.IsSpace(r)
	})
}

package userdata

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// valueType is the type that a value has under YAML 1.1.
type valueType int

const (
	nullType valueType = iota
	boolType
	intType
	floatType
	dateType
	textType
	listType
	mappingType
	// templatedType is whatever a Jinja expression turns out to be.
	templatedType
)

func (t valueType) String() string {
	return [...]string{"empty", "true or false", "a whole number", "a number", "a date", "text", "a list", "a mapping", "a template"}[t]
}

// A value is a YAML node as cloud-init sees it, with aliases, merge keys and
// repeated keys resolved. Its methods take nil for an absent value.
type value struct {
	position
	typ    valueType
	text   string // of a scalar, as written
	binary bool   // text is the base64 of a !!binary
	items  []*value
	pairs  []pair
	cost   int64 // of an alias to it
	height int   // how many levels it has, with aliases expanded
}

type pair struct{ key, value *value }

func (v *value) isScalar() bool { return v.typ != listType && v.typ != mappingType }

func (v *value) index(key string) int {
	if v == nil {
		return -1
	}
	return slices.IndexFunc(v.pairs, func(p pair) bool { return p.key.text == key })
}

func (v *value) get(key string) *value {
	if i := v.index(key); i >= 0 {
		return v.pairs[i].value
	}
	return nil
}

func (v *value) getOrEmpty(key string) *value {
	return cmp.Or(v.get(key), &value{})
}

// key returns the key itself, which is where a finding about it points.
func (v *value) key(key string) *value {
	if i := v.index(key); i >= 0 {
		return v.pairs[i].key
	}
	return nil
}

func (v *value) set(key string, to *value) {
	if i := v.index(key); i >= 0 {
		v.pairs[i].value = to
		return
	}
	v.pairs = append(v.pairs, pair{textValue(key), to})
}

// textOr returns a scalar as it is written, or fallback for anything else and
// for an empty one.
func (v *value) textOr(fallback string) string {
	if v == nil || v.typ == nullType || v.typ == templatedType || v.text == "" {
		return fallback
	}
	return v.text
}

// isFalse reports whether cloud-init reads v as a switch that is off.
func (v *value) isFalse() bool {
	return slices.Contains([]string{"false", "no", "off", "0"}, strings.ToLower(v.textOr("")))
}

func textValue(s string) *value { return &value{typ: textType, text: s} }
func boolValue(b bool) *value   { return &value{typ: boolType, text: strconv.FormatBool(b)} }
func newMapping() *value        { return &value{typ: mappingType} }

func mappingOf(key string, to *value) *value {
	return &value{typ: mappingType, pairs: []pair{{textValue(key), to}}}
}

func textList(texts []string) *value {
	list := &value{typ: listType}
	for _, s := range texts {
		list.items = append(list.items, textValue(s))
	}
	return list
}

// The forms that YAML 1.1 gives to unquoted scalars. The parser knows only
// those of 1.2, in which `no` and `12:30` are text.
var (
	intForm   = regexp.MustCompile(`^[-+]?(0b[01_]+|0x[\da-fA-F_]+|0[0-7_]*|[1-9][\d_]*(:[0-5]?\d)*)$`)
	floatForm = regexp.MustCompile(`^([-+]?\d[\d_]*(\.[\d_]*([eE][-+]\d+)?|(:[0-5]?\d)+\.[\d_]*)|` +
		`\.\d[\d_]*([eE][-+]\d+)?|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN))$`)
	dateForm = regexp.MustCompile(`^(\d{4}-\d\d-\d\d|\d{4}-\d\d?-\d\d?([Tt]| +)\d\d?:\d\d:\d\d(\.\d*)?( *(Z|[-+]\d\d?(:\d\d)?))?)$`)
)

func unquotedType(s string) valueType {
	switch s {
	case "", "~", "null", "Null", "NULL":
		return nullType
	case "true", "True", "TRUE", "yes", "Yes", "YES", "on", "On", "ON",
		"false", "False", "FALSE", "no", "No", "NO", "off", "Off", "OFF":
		return boolType
	}
	switch {
	case strings.IndexByte("+-.0123456789", s[0]) < 0:
		return textType
	case intForm.MatchString(s):
		return intType
	case floatForm.MatchString(s):
		return floatType
	case dateForm.MatchString(s):
		return dateType
	}
	return textType
}

// number returns the worth of a number, unless it is in base 60.
func (v *value) number() (float64, bool) {
	if v.typ != intType && v.typ != floatType {
		return 0, false
	}
	digits := strings.ReplaceAll(v.text, "_", "")
	if v.typ == intType {
		n, err := strconv.ParseInt(digits, 0, 64)
		return float64(n), err == nil
	}
	f, err := strconv.ParseFloat(digits, 64)
	return f, err == nil
}

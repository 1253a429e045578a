package pveapi

import (
	"maps"
	"slices"
	"strings"
)

// Props is a parsed property string, such as "local:32,ssd=1". It keeps fields
// that it does not know, because a write replaces the whole string.
type Props map[string]string

// ParseProps splits a property string. A part without "=" is the value of
// defaultField. Space around a part is dropped, although Proxmox refuses it.
func ParseProps(text, defaultField string) Props {
	props := Props{}
	for part := range strings.SplitSeq(text, ",") {
		field, value, named := strings.Cut(strings.TrimSpace(part), "=")
		switch {
		case named:
			props[field] = value
		case field != "":
			props[defaultField] = field
		}
	}
	return props
}

// Format writes defaultField first and bare, then the other fields in order.
// An empty field is written as "name=".
func (p Props) Format(defaultField string) string {
	var parts []string
	for _, field := range slices.Sorted(maps.Keys(p)) {
		if value := p[field]; field == defaultField && value != "" && !strings.Contains(value, "=") {
			parts = slices.Insert(parts, 0, value)
		} else {
			parts = append(parts, field+"="+value)
		}
	}
	return strings.Join(parts, ",")
}

// String names every field.
func (p Props) String() string { return p.Format("") }

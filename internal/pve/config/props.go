package config

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"firstboot/internal/pve/pveapi"
)

// Format describes one kind of property string.
type Format struct {
	// bare is the field that may be written without its name.
	bare string
	// named formats are written with every field named.
	named bool
	// whole formats never keep a field that the claim leaves out.
	whole bool
	// identity are the fields that survive even a whole claim.
	identity []string
	// defaults are the values of absent fields. "0" and "1" mark booleans.
	defaults pveapi.Props
}

// bare is a format with one field that is written without its name. defaults is a property string.
func bare(field, defaults string) *Format {
	return &Format{bare: field, defaults: pveapi.ParseProps(defaults, "")}
}

// named is a format that is written with every field named, although one may come without.
func named(field, defaults string) *Format {
	return &Format{bare: field, named: true, defaults: pveapi.ParseProps(defaults, "")}
}

func (f *Format) identifiedBy(fields ...string) *Format {
	f.identity = fields
	return f
}

var (
	nicModel = regexp.MustCompile(`^(e1000.*|i825\w+|ne2k_\w+|pcnet|rtl8139|virtio|vmxnet3)$`)
	// Fields that are limits, where 0 and absent both mean none.
	limitField = regexp.MustCompile(`^(m?bps|iops|rate$|queues$)`)
	// Old names of fields, which Proxmox still accepts.
	fieldAliases = map[string]string{"volume": "file"}
)

// Parse returns a property string with every field named.
func (f *Format) Parse(text string) pveapi.Props {
	props := pveapi.Props{}
	for field, value := range pveapi.ParseProps(text, f.bare) {
		switch truth, isBool := pveapi.ParseBool(value); {
		case f == NICFormat && nicModel.MatchString(field):
			props["model"], props["macaddr"] = field, value
		case fieldAliases[field] != "":
			props[fieldAliases[field]] = value
		case isBool && (f.defaults[field] == "0" || f.defaults[field] == "1"):
			props[field] = pveapi.FormatBool(truth)
		default:
			props[field] = value
		}
	}
	return props
}

// Text undoes Parse.
func (f *Format) Text(props pveapi.Props) string {
	switch {
	case f.named:
		return props.String()
	case f == NICFormat && props["macaddr"] != "":
		rest := maps.Clone(props)
		delete(rest, "model")
		delete(rest, "macaddr")
		return strings.TrimSuffix(props["model"]+"="+props["macaddr"]+","+rest.String(), ",")
	}
	return props.Format(f.bare)
}

// sameField compares two values of a field by meaning.
func (f *Format) sameField(field, a, b string) bool {
	meaning := func(value string) string {
		switch {
		case limitField.MatchString(field):
			number, _ := strconv.ParseFloat(value, 64)
			return strconv.FormatFloat(number, 'f', -1, 64)
		case value == "":
			return f.defaults[field]
		case field == "macaddr", field == "hwaddr", field == "uuid":
			return strings.ToLower(value)
		case field == "flags", field == "trunks", field == "mountoptions", field == "mount":
			return sortedSet(value)
		}
		return value
	}
	return meaning(a) == meaning(b)
}

// Merge applies a claim to the present fields. A field whose meaning stays is
// not respelt, since Proxmox would hold even that back until a restart.
func (f *Format) Merge(have, claim pveapi.Props, whole bool) pveapi.Props {
	claim = maps.Collect(maps.All(claim))
	for field := range have {
		if _, named := claim[field]; !named && (whole || f.whole) && !slices.Contains(f.identity, field) {
			claim[field] = ""
		}
	}
	merged := maps.Collect(maps.All(have))
	for field, value := range claim {
		switch {
		case f.sameField(field, have[field], value):
		case f.sameField(field, "", value) && (field != f.bare || value == ""):
			delete(merged, field)
		default:
			merged[field] = value
		}
	}
	return merged
}

// Changed lists the fields whose meaning differs.
func (f *Format) Changed(a, b pveapi.Props) []string {
	return slices.DeleteFunc(SortedKeys(a, b), func(field string) bool { return f.sameField(field, a[field], b[field]) })
}

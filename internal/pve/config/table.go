// Package config describes the keys of a guest's configuration, one row for each, and compares their values by meaning.
package config

import (
	"cmp"
	"net/url"
	"strconv"
	"strings"

	"firstboot/internal/pve/pveapi"
)

// Table has a row for each key of one kind of guest. Numbered keys share the row of their family, such as "netN".
type Table map[string]Key

// Key is all that is known about one key. One that has no row is passed on as it is given.
type Key struct {
	// Privilege, on the guest, is needed to change it.
	Privilege string
	// Default is the value of an absent key. A property string has the defaults of its fields in its Format.
	Default string
	Format  *Format
	// Slots is how many keys a numbered family has.
	Slots int
	// Hardware marks a device, which leaves a clone that does not declare it.
	Hardware bool
	// Essential keys are never removed for being left out, which could cost the boot or the guest's identity.
	Essential bool
	// AtOnce marks a key in which a running guest has no part. Any other waits for a restart, unless hotplug allows the change.
	AtOnce  bool
	hotplug func(c Change) bool
	// clean gives the form that is compared and written.
	clean func(value string) string
	// check says what is wrong with a value, or returns "".
	check func(value string) string
}

// Row returns what is known about a key.
func (t Table) Row(key string) Key { return t[Family(key)] }

// Slots lists the keys of a numbered family by its stem, such as "scsi".
func (t Table) Slots(stem string) []string {
	slots := make([]string, t[stem+"N"].Slots)
	for i := range slots {
		slots[i] = stem + strconv.Itoa(i)
	}
	return slots
}

// Default is what Proxmox assumes for an absent key, or with a field, for that field of its property string.
func (t Table) Default(key, field string) string {
	if format := t.Row(key).Format; format != nil {
		return format.defaults[cmp.Or(field, format.bare)]
	}
	return t.Row(key).Default
}

// Clean gives a value in the form that is compared and written.
func (t Table) Clean(key, value string) string {
	if clean := t.Row(key).clean; clean != nil {
		return clean(value)
	}
	return strings.TrimSpace(value)
}

// Problem says what is wrong with a value, or returns "".
func (t Table) Problem(key, value string) string {
	if check := t.Row(key).check; check != nil {
		return check(value)
	}
	return ""
}

// Fields returns a property string with every field named.
func (t Table) Fields(key, value string) pveapi.Props {
	if format := t.Row(key).Format; format != nil {
		return format.Parse(value)
	}
	return pveapi.ParseProps(value, "")
}

// Apply returns the value that key must get for the claim to hold, and
// whether that differs in meaning from have. An empty value removes the key.
func (t Table) Apply(key, have, claim string, whole bool) (value string, differs bool) {
	row := t.Row(key)
	format := row.Format
	if format == nil {
		value = t.Clean(key, claim)
		if key == "cipassword" && have == MaskedPassword && value != "" {
			return value, false
		}
		return value, cmp.Or(value, row.Default) != cmp.Or(t.Clean(key, have), row.Default)
	}
	present, claimed := format.Parse(have), format.Parse(claim)
	if len(claimed) == 0 {
		return "", len(format.Changed(present, nil)) > 0
	}
	if key == "machine" && unpinned(present["type"]) == claimed["type"] {
		claimed["type"] = present["type"]
	}
	merged := format.Merge(present, claimed, whole)
	if bare := format.bare; len(merged) > 0 && merged[bare] == "" && format.defaults[bare] != "" {
		merged[bare] = format.defaults[bare]
	}
	return format.Text(merged), len(format.Changed(present, merged)) > 0
}

// Same reports two values of a key that mean the same.
func (t Table) Same(key, a, b string) bool {
	if format := t.Row(key).Format; format != nil {
		return len(format.Changed(format.Parse(a), format.Parse(b))) == 0
	}
	_, differs := t.Apply(key, a, b, false)
	return !differs && key != "cipassword"
}

// Encode gives a value as the API wants it.
func Encode(key, value string) string {
	if key == "sshkeys" {
		return strings.ReplaceAll(url.QueryEscape(value), "+", "%20")
	}
	return value
}

// Decode undoes Encode.
func Decode(key, value string) string {
	if decoded, err := url.PathUnescape(value); key == "sshkeys" && err == nil {
		return decoded
	}
	if strings.TrimSpace(value) == "" {
		return "" // an empty list reads back as one space
	}
	return value
}

// Family is a key without its number: "netN" for net0.
func Family(key string) string {
	if stem := strings.TrimRight(key, "0123456789"); stem != key && key != "smbios1" {
		return stem + "N"
	}
	return key
}

// Index is the number of a numbered key.
func Index(key string) int {
	number, _ := strconv.Atoi(key[len(strings.TrimRight(key, "0123456789")):])
	return number
}

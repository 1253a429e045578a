package binding

import (
	"cmp"
	"strings"

	"firstboot/internal/provider/tfresource"
	"firstboot/internal/pve/pveapi"
)

// Claims are what a resource asks of each key. An empty field asks for absence, and the field "" is the key's whole value.
type Claims map[string]pveapi.Props

// Extra names what Proxmox has no key or field for, such as a guest's pool or a disk's image. The dialect gives it its meaning.
type Extra string

// Name stands for the extra among keys or fields, and in private state. It is no name of Proxmox's.
func (e Extra) Name() string { return "@" + string(e) }

// In returns the extra's value among the fields of a key.
func (e Extra) In(fields pveapi.Props) string { return fields[e.Name()] }

// ExtraOf returns the extra that a key or a field stands for, or "" if it is Proxmox's own.
func ExtraOf(name string) Extra {
	if extra, isExtra := strings.CutPrefix(name, "@"); isExtra {
		return Extra(extra)
	}
	return ""
}

// Add merges fields into a key. An absence never displaces a value, and Proxmox's list of flags gathers its items.
func (c Claims) Add(key string, fields pveapi.Props) {
	for field, value := range fields {
		if c[key] == nil {
			c[key] = pveapi.Props{}
		}
		if earlier := c[key][field]; field == "flags" && earlier != "" && value != "" {
			value = earlier + ";" + value
		}
		c[key][field] = cmp.Or(value, c[key][field])
	}
}

// Claims gathers the settings of a completed plan, and lists the keys of those that are not known yet.
// prior is empty for a new guest.
func (l *Layout) Claims(prior *Layout, h History) (claimed Claims, undecided []string) {
	claimed = Claims{}
	for _, s := range l.Settings {
		switch b := s.Holder(prior.Root); {
		case h.Left.Has(s.Name):
		case b.Value() == tfresource.Unknown:
			undecided = append(undecided, b.Key())
		case b.Value() != nil, b.claimsAbsence(), b.isNotInherited && prior.Root == nil:
			claimed.Add(b.Key(), b.Claim())
		}
	}
	// What an apply claimed, and this one does not, is withdrawn. Whole devices are the engine's to remove.
	for _, s := range prior.Settings {
		b := s.Holder(nil)
		if !h.Applied || b.Section.IsHardware || b.Section.OutlivesBlock || b.whenUnset() == FromGuest || h.Left.Has(s.Name) {
			continue
		}
		for field, value := range b.Claim() {
			if value != "" {
				claimed.Add(b.Key(), pveapi.Props{field: ""})
			}
		}
	}
	return claimed, undecided
}

// Whole claims a property string in full: the fields that it leaves out are absent.
// The first field is the one whose name may be left out.
func Whole(fields ...string) func(Bound, string) pveapi.Props {
	return func(_ Bound, value string) pveapi.Props {
		claim := pveapi.ParseProps(value, fields[0])
		for _, field := range fields {
			claim[field] = strings.TrimSpace(claim[field])
		}
		return claim
	}
}

// IsEmpty is for an arg whose "" claims nothing.
func IsEmpty(_ Bound, value string) bool { return value == "" }

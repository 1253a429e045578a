package binding

import (
	"maps"
	"slices"

	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"firstboot/internal/provider/tfresource"
	"firstboot/internal/pve/pveapi"
)

// Guest is a guest as it was observed, in the terms of a table.
type Guest interface {
	// FieldsOf returns a key's fields, with its whole value under "". It returns nil for what may not be seen.
	FieldsOf(key string) pveapi.Props
	// Meets reports whether the guest means what an arg claims, although it is written otherwise.
	Meets(b Bound, fields pveapi.Props) bool
	// Exceeds reports a guest that meets the claim with more than it asks, as a disk that has grown does.
	Exceeds(b Bound) bool
	// Has reports whether the device of a block is still there.
	Has(d *Device) bool
}

// Refresh brings state up to date. It keeps the user's spelling until the meaning drifts.
func (l *Layout) Refresh(guest Guest, h History) {
	for _, s := range l.Settings {
		first, holders := s.First(), s.holders()
		fields := guest.FieldsOf(first.Key())
		hasDrifted := func(b Bound) bool {
			claim := b.Claim()
			return len(claim) > 0 && !maps.Equal(claim, b.claimOf(b.valueFrom(fields))) && !guest.Meets(b, fields)
		}
		switch {
		case fields == nil, h.Left[s.Name] == Unsent:
		case len(holders) == 0:
			if first.whenUnset() == FromGuest ||
				(first.claimsAbsence() || first.fallback != nil) && slices.ContainsFunc(s.Spellings, hasDrifted) {
				s.take(fields)
			}
		case slices.ContainsFunc(holders, hasDrifted), h.Left.Has(s.Name) && guest.Exceeds(holders[0]):
			// Every spelling shows the drift, so that ignore_changes works whichever it names.
			for _, b := range s.Spellings {
				b.take(fields)
			}
		case h.Left[s.Name] == Unspecified && first.AsksNothing():
			first.take(fields)
		}
	}
	// Another provider may have filled in arguments that mean nothing for their block.
	for _, b := range l.Others {
		if !h.Applied && !b.applies() {
			b.Set(nil)
		}
	}
	l.dropMissing(guest)
}

// dropMissing removes the blocks whose device is gone, so that the plan adds them again.
func (l *Layout) dropMissing(guest Guest) {
	for _, d := range slices.Backward(l.Devices) {
		switch name := d.Section.Name; {
		case !d.declares() || guest.Has(d):
		case name == "":
			for _, a := range d.Section.Args {
				delete(d.Values, a.Name)
			}
		default:
			d.Parent.Values[name] = slices.Delete(d.Parent.Values[name].(tfresource.List), d.Index, d.Index+1)
		}
	}
}

// FillUnknown gives each setting that an apply left unknown the value that the guest has.
func (l *Layout) FillUnknown(guest Guest) {
	for _, s := range l.Settings {
		for _, b := range s.Spellings {
			if b.Value() == tfresource.Unknown {
				b.take(guest.FieldsOf(b.Key()))
			}
		}
	}
}

// Import fills empty blocks with what the guest has, and gives the resource's other args their defaults.
func (l *Layout) Import(guest Guest) {
	for _, s := range l.Settings {
		if fields := guest.FieldsOf(s.First().Key()); fields != nil {
			s.take(fields)
		}
	}
	for _, b := range l.Others {
		if b.Parent == nil && !b.IsInert && b.Value() == nil && b.whenUnset() != FromGuest {
			b.Set(b.whenUnset())
		}
	}
}

// Adopt lets another provider's state stand for the configuration that it was applied from, so that no update has to record that.
// It gives a value to each arg that the state lacks, and returns the settings that such a configuration does not claim.
func (l *Layout) Adopt(guest Guest) Left {
	left := Left{}
	for _, s := range l.Settings {
		b := s.Holder(nil)
		fields, fallback := guest.FieldsOf(b.Key()), b.whenUnset()
		switch {
		case fallback == FromGuest:
			left[s.Name] = Unspecified
		case b.Value() == nil:
			left[s.Name] = Inherited
		case b.Value() == fallback && fields != nil && fields[b.Field] == "" && !b.AsksNothing() && !guest.Meets(b, fields):
			// That provider read an absent setting as its own default.
			left[s.Name] = Unsent
		}
		b.fillIn()
	}
	for _, b := range l.Others {
		b.fillIn()
	}
	return left
}

// fillIn gives a null arg its default, or else the blank that Terraform's older SDK does not tell from null.
func (b Bound) fillIn() {
	switch fallback, isText := b.whenUnset().(string); {
	case b.Value() != nil || b.Mode != tfresource.Defaulted:
	case isText:
		b.Set(fallback)
	case b.isList || b.Type.Is(tftypes.String):
		b.Set("")
	}
}

// take gives the guest's value to the first spelling that can hold it.
func (s *Setting) take(fields pveapi.Props) {
	for _, b := range s.Spellings {
		b.take(fields)
		if b.Value() != nil {
			return
		}
	}
}

func (b Bound) take(fields pveapi.Props) {
	if value := b.valueFrom(fields); value != "" {
		b.Set(value)
	} else if b.Value() != "" {
		b.Set(nil)
	}
}

func (b Bound) valueFrom(fields pveapi.Props) string {
	if b.read != nil {
		return b.read(b, fields)
	}
	return b.codec.Parse(fields[b.Field])
}

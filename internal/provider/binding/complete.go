package binding

import (
	"maps"
	"slices"

	"firstboot/internal/provider/tfresource"
)

// Reason says why a setting is left as the guest has it. It is stored in private state.
type Reason string

const (
	// Unspecified is an unset setting without a default.
	Unspecified Reason = "unspecified"
	// Inherited is a setting that the guest had before it was managed here. No default applies until the configuration sets it.
	Inherited Reason = "inherited"
	// Unsent is a value that an older provider ignored. State keeps that value, and the guest what it has.
	Unsent Reason = "unsent"
)

// Left names the settings that have a value in state, but that the configuration does not claim.
type Left map[string]Reason

// Has reports whether a setting is left as the guest has it.
func (l Left) Has(setting string) bool { return l[setting] != "" }

// History is what is known of a state beyond its values.
type History struct {
	// Applied says that state follows from a configuration that this provider applied, and not from an import or another provider.
	Applied bool
	Left    Left
	// Declared reports whether that configuration gave a key.
	Declared func(key string) bool
	// IgnoredValues says that state comes from the provider that Arg.FormerlyIgnored speaks of.
	IgnoredValues bool
}

type completion struct {
	planned, prior *Layout
	before         History
	left           Left
}

// Complete gives a planned value to each argument that the configuration leaves
// unset, and returns the settings that it leaves as the guest has them.
//
// Terraform plans again just before it applies, and then forbids a change to
// any value that was known. So whatever depends on an unknown is unknown too.
func (l *Layout) Complete(prior *Layout, before History) Left {
	c := completion{l, prior, before, Left{}}
	for _, b := range l.Others {
		c.completeOther(b)
	}
	for _, s := range l.Settings {
		c.completeSetting(s, prior.Counterpart(s))
	}
	return c.left
}

func (c completion) completeOther(b Bound) {
	if b.Value() != nil || b.Mode == tfresource.Optional || b.Mode == tfresource.WriteOnly ||
		b.Mode == tfresource.Computed && b.Parent == nil {
		return
	}
	switch was := b.ValueIn(c.prior.Root); {
	case b.IsUndecided:
		b.Set(tfresource.Unknown)
	case !b.applies():
	case b.whenUnset() == FromGuest:
		b.Set(was)
	case b.whenUnset() != nil:
		b.Set(b.whenUnset())
	case IsBlank(was) && !b.isNeverBlank:
		b.Set(was)
	}
}

// completeSetting takes the setting's counterpart in state, or nil.
func (c completion) completeSetting(now, was *Setting) {
	holder := now.Holder(c.prior.Root)
	fallback := now.First().whenUnset()
	if holder.undoneBy != "" && was != nil && was.Holder(nil).Value() != holder.undoneBy && c.before.Declared(holder.Key()) {
		fallback = holder.undoneBy
	}
	switch {
	case holder.Value() == "" && fallback == FromGuest:
		c.leave(now, was, Unspecified)
	case was != nil && c.isUnsent(was, holder):
		c.left[now.Name] = Unsent
	case holder.Value() != nil:
		keepAgreeingSpellings(now, was, holder)
	case c.awaitsBlock(now):
		for _, b := range now.Spellings {
			b.Set(tfresource.Unknown)
		}
	case was != nil && c.isInherited(now, was, fallback):
		c.leave(now, was, Inherited)
	case fallback == FromGuest:
		c.leave(now, was, Unspecified)
	default:
		holder.Set(fallback)
		if old := valueIn(was, holder); old != nil && fallback != tfresource.Unknown && maps.Equal(holder.claimOf(old), holder.Claim()) {
			holder.Set(old)
		}
		keepAgreeingSpellings(now, was, holder)
		for _, b := range now.Spellings {
			if b.showsDefault && b.Value() == nil {
				b.Set(fallback)
			}
		}
	}
}

// awaitsBlock reports whether a dynamic block that is still unknown may spell the setting.
func (c completion) awaitsBlock(now *Setting) bool {
	return slices.ContainsFunc(c.planned.UnknownBlocks, func(block *Section) bool {
		return slices.ContainsFunc(block.Args, func(a *Arg) bool { return a.key == now.First().Key() })
	})
}

// isInherited reports whether an unset setting has a value that is not this
// configuration's doing. Another provider's defaults moved between releases, and an
// imported guest never had them, so they are not imposed on a guest that differs.
func (c completion) isInherited(now, was *Setting, fallback any) bool {
	old := was.Holder(nil)
	switch {
	case c.before.Left[now.Name] == Inherited, c.before.Left[now.Name] == Unsent && old.ignoredValue == "":
		return true
	case fallback == nil && !now.First().claimsAbsence():
		return old.Value() != nil && (!c.before.Applied || old.AsksNothing())
	case c.before.Applied || fallback == FromGuest || fallback == tfresource.Unknown:
		return false
	}
	return !maps.Equal(old.Claim(), now.First().claimOf(fallback))
}

// isUnsent reports a value that has always done nothing. To send it now would make
// the switch of providers restart a guest, or take a disk out of its backups.
func (c completion) isUnsent(was *Setting, holder Bound) bool {
	if c.before.Applied {
		return c.before.Left[was.Name] == Unsent && holder.Value() == was.Holder(nil).Value()
	}
	return c.before.IgnoredValues && holder.ignoredValue != "" && holder.Value() == holder.ignoredValue && was.Holder(nil).AsksNothing()
}

// keepAgreeingSpellings keeps the other spellings as state has them while they agree with the holder.
func keepAgreeingSpellings(now, was *Setting, holder Bound) {
	for _, b := range now.Spellings {
		switch old := valueIn(was, b); {
		case b == holder || b.Value() != nil:
		case holder.Value() == tfresource.Unknown:
			// The holder may turn out null, and then the default applies.
			if old != nil || b == now.First() || b.showsDefault {
				b.Set(tfresource.Unknown)
			}
		case old != nil && maps.Equal(b.claimOf(old), holder.Claim()):
			b.Set(old)
		}
	}
}

// leave plans the setting as the guest has it, and claims nothing.
func (c completion) leave(now, was *Setting, why Reason) {
	c.left[now.Name] = why
	for _, b := range now.Spellings {
		// Terraform lets state stand for a configured "" only where state has a value at the same path.
		if old := valueIn(was, b); b.Value() == nil || old != nil && old == b.ValueIn(c.prior.Root) {
			b.Set(old)
		}
	}
	switch first := now.First(); {
	case len(now.holders()) > 0:
	case was == nil:
		first.Set(tfresource.Unknown)
	case len(was.holders()) > 0:
		// The configuration has moved the setting to another kind of block.
		old := was.Holder(nil)
		first.Set(first.codec.Parse(old.codec.Write(old.Text())))
	}
}

// valueIn returns the value that a setting of state has under the same spelling as b.
func valueIn(was *Setting, b Bound) any {
	if was != nil {
		for _, old := range was.Spellings {
			if old.Arg == b.Arg {
				return old.Value()
			}
		}
	}
	return nil
}

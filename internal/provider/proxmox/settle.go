package proxmox

import (
	"maps"
	"slices"

	"firstboot/internal/provider/tfresource"
)

// settler gives a planned value to each argument that the configuration leaves unset.
//
// Terraform plans again just before it applies, and then forbids a change to
// any value that was known. So whatever depends on an unknown is unknown too.
type settler struct {
	planned, prior *layout
	before         memory
	left           map[string]reason
}

// settle completes planned, and returns the settings that it leaves as the VM has them.
func settle(planned, prior *layout, before memory) map[string]reason {
	s := settler{planned, prior, before, map[string]reason{}}
	for _, b := range planned.others {
		s.settleOther(b)
	}
	for _, setting := range planned.settings {
		s.settleSetting(setting, prior.counterpart(setting))
	}
	return s.left
}

func (s settler) settleOther(b binding) {
	if b.value() != nil || b.Mode == tfresource.Optional || b.Mode == tfresource.WriteOnly || b.Mode == tfresource.Computed && b.parent == nil {
		return
	}
	switch was := s.prior.root.At(b.path()); {
	case b.isUndecided:
		b.set(tfresource.Unknown)
	case !b.applies():
	case b.whenUnset() != nil:
		b.set(b.whenUnset())
	case isBlank(was) && b.Name != "cipassword_wo_version" && b.Name != "user_data_wo_version":
		b.set(was)
	}
}

// settleSetting completes one setting. was is its counterpart in state, or nil.
func (s settler) settleSetting(now, was *setting) {
	holder := now.holder(s.prior.root)
	fallback := now.first().whenUnset()
	if holder.undoneBy != "" && was != nil && was.holder(nil).value() != holder.undoneBy && s.before.declared(holder.key()) {
		fallback = holder.undoneBy
	}
	switch {
	case holder.value() == "" && fallback == fromVM:
		s.leave(now, was, unspecified)
	case was != nil && s.isUnsent(now, was, holder):
		s.left[now.name] = unsent
	case holder.value() != nil:
		s.follow(now, was, holder)
	case s.awaitsBlock(now):
		for _, b := range now.spellings {
			b.set(tfresource.Unknown)
		}
	case was != nil && s.isInherited(now, was, fallback):
		s.leave(now, was, inherited)
	case fallback == fromVM:
		s.leave(now, was, unspecified)
	default:
		holder.set(fallback)
		if old := valueIn(was, holder); old != nil && fallback != tfresource.Unknown && maps.Equal(holder.claims(old), holder.claims(fallback)) {
			holder.set(old)
		}
		s.follow(now, was, holder)
		for _, b := range now.spellings {
			if b.showsDefault && b.value() == nil {
				b.set(fallback)
			}
		}
	}
}

// awaitsBlock reports whether a dynamic block that is still unknown may spell the setting.
func (s settler) awaitsBlock(now *setting) bool {
	return slices.ContainsFunc(s.planned.unknown, func(block *section) bool {
		return slices.ContainsFunc(block.args, func(a *arg) bool { return a.key == now.first().key() })
	})
}

// isInherited reports whether an unset setting has a value that is not this
// configuration's doing. Telmate's defaults moved between releases, and an
// imported VM never had them, so they are not imposed on a VM that differs.
func (s settler) isInherited(now, was *setting, fallback any) bool {
	old := was.holder(nil)
	switch {
	case s.before.Left[now.name] == inherited:
		return true
	case fallback == nil && !now.first().claimsAbsence():
		return old.value() != nil && (!s.before.Applied || old.asksNothing(old.value()))
	case s.before.Applied || fallback == fromVM || fallback == tfresource.Unknown:
		return false
	}
	return !maps.Equal(old.claims(old.value()), now.first().claims(fallback))
}

// isUnsent reports a 0 that has always done nothing. To send it now would make
// the switch restart a VM, or take a disk out of its backups.
func (s settler) isUnsent(now, was *setting, holder binding) bool {
	if !holder.zeroWasUnsent || holder.value() != "0" || s.before.Applied {
		return holder.value() == "0" && s.before.Left[now.name] == unsent
	}
	old := was.holder(nil)
	isFromOldTelmate := s.prior.root.Has("preprovision")
	return isFromOldTelmate && old.asksNothing(old.value())
}

// follow keeps the other spellings as state has them while they agree with the holder.
func (s settler) follow(now, was *setting, holder binding) {
	for _, b := range now.spellings {
		switch old := valueIn(was, b); {
		case b == holder || b.value() != nil:
		case holder.value() == tfresource.Unknown:
			// The holder may turn out null, and then the default applies.
			if old != nil || b == now.first() || b.showsDefault {
				b.set(tfresource.Unknown)
			}
		case old != nil && maps.Equal(b.claims(old), holder.claims(holder.value())):
			b.set(old)
		}
	}
}

// leave plans the setting as the VM has it, and claims nothing.
func (s settler) leave(now, was *setting, why reason) {
	s.left[now.name] = why
	for _, b := range now.spellings {
		// Terraform lets state stand for a configured "" only where state has a value at the same path.
		if b.value() == nil {
			b.set(valueIn(was, b))
		} else if old := s.prior.root.At(b.path()); old != nil && old == valueIn(was, b) {
			b.set(old)
		}
	}
	switch first := now.first(); {
	case len(now.holders()) > 0:
	case was == nil:
		first.set(tfresource.Unknown)
	case len(was.holders()) > 0:
		// The configuration has changed its spelling, such as from disk to disks.
		old := was.holder(nil)
		first.set(first.parse(old.write(old.text())))
	}
}

// valueIn returns the value that a setting of state has under the same spelling as b.
func valueIn(was *setting, b binding) any {
	if was != nil {
		for _, old := range was.spellings {
			if old.arg == b.arg {
				return old.value()
			}
		}
	}
	return nil
}

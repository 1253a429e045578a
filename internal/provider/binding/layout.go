package binding

import (
	"cmp"
	"maps"
	"slices"

	"firstboot/internal/diag"
	"firstboot/internal/provider/tfresource"
	"firstboot/internal/pve/pveapi"
)

// Kind says which of several things a slot holds, such as a disk or a CD. It is "" for a key that can hold only one.
type Kind string

// Device is one block of a configuration or a state, or the resource itself.
type Device struct {
	Section *Section
	// Root is the whole resource, and Values this block. Both are edited in place. Given is Values before any edit.
	Root, Values, Given tfresource.Object
	Parent              *Device
	Index               int

	Key  string
	Kind Kind
	// IsUndecided says that the key or the kind depends on an unknown value.
	IsUndecided bool
}

// Path leads to the block, or to the nearest thing that an index can address.
func (d *Device) Path() tfresource.Path {
	switch {
	case d.Parent == nil:
		return nil
	case d.Section.Name == "":
		return d.Parent.Path()
	case d.Section.Nesting == tfresource.AsList, d.Section.Nesting == tfresource.AsAttribute:
		return d.Parent.Path().To(d.Section.Name, d.Index)
	}
	return d.Parent.Path().To(d.Section.Name)
}

// declares reports whether the block puts something in its key.
func (d *Device) declares() bool {
	isPart := d.Parent != nil && d.Parent.Key == d.Key && d.Parent.declares()
	return d.Key != "" && !isPart && !d.IsUndecided && (d.Section.IsHardware || d.Kind != "")
}

// Bound is an arg in one block.
type Bound struct {
	*Arg
	*Device
}

// Key is the key that the arg sets here.
func (b Bound) Key() string { return cmp.Or(b.key, b.Device.Key) }

// Value is nil while the arg is null.
func (b Bound) Value() any { return b.flat(b.Values[b.Name]) }

// ValueIn is the value at the same path in another configuration or state.
func (b Bound) ValueIn(root tfresource.Object) any { return b.flat(root.At(b.Path())) }

func (b Bound) flat(value any) any {
	if b.isList {
		return tfresource.Flat(value)
	}
	return value
}

// Text is "" while the arg is null or unknown.
func (b Bound) Text() string {
	text, _ := b.Value().(string)
	return text
}

// Set edits the block in place.
func (b Bound) Set(value any) {
	if text, isText := value.(string); isText && b.isList {
		value = tfresource.Unflat(text)
	}
	b.Values.Set(b.Name, value)
}

// Path leads to the arg, or to the set that it is in.
func (b Bound) Path() tfresource.Path {
	if b.Section.Nesting == tfresource.AsSet {
		return b.Device.Path()
	}
	return b.Device.Path().To(b.Name)
}

// Claim is what the arg's value asks of its key.
func (b Bound) Claim() pveapi.Props { return b.claimOf(b.Value()) }

func (b Bound) claimOf(value any) pveapi.Props {
	text, _ := value.(string)
	switch {
	case b.yields != nil && b.yields(b, text):
		return nil
	case b.claim != nil:
		return b.claim(b, text)
	}
	return pveapi.Props{b.Field: b.codec.Write(text)}
}

// AsksNothing reports whether the value asks only for absence, or for nothing at all.
func (b Bound) AsksNothing() bool { return b.Value() != tfresource.Unknown && AllEmpty(b.Claim()) }

// applies reports whether the arg means anything in this block.
func (b Bound) applies() bool {
	return (b.fits == nil || b.fits(b.Device)) && (!b.isSetting || b.Key() != "")
}

func (b Bound) whenUnset() any {
	if b.fallback == nil {
		return nil
	}
	return b.fallback(b.Device)
}

// claimsAbsence reports whether a null value means that the setting must be absent.
func (b Bound) claimsAbsence() bool { return b.isRemovedIfUnset || b.Parent != nil }

// AllEmpty reports whether a claim asks only for absence.
func AllEmpty(fields pveapi.Props) bool {
	for _, value := range fields {
		if value != "" {
			return false
		}
	}
	return true
}

// IsBlank reports the values that providers on Terraform's older SDK store for an unset argument.
func IsBlank(value any) bool {
	list, isList := value.(tfresource.List)
	return value == nil || value == "" || value == "0" || value == "-1" || value == "false" || isList && len(list) == 0
}

// Setting is one thing about the guest, with each of its spellings that the blocks offer.
type Setting struct {
	Name      string // such as "memory" or "net0.bridge"; stored in private state
	Spellings []Bound
}

// First is the spelling that takes a default.
func (s *Setting) First() Bound { return s.Spellings[0] }

// holders are the spellings that have a value.
func (s *Setting) holders() []Bound {
	return slices.DeleteFunc(slices.Clone(s.Spellings), func(b Bound) bool { return b.Value() == nil })
}

// Holder returns the spelling that gives the setting its value. Several have one
// where ignore_changes names a spelling that the configuration does not use, so
// one that differs from prior wins.
func (s *Setting) Holder(prior tfresource.Object) Bound {
	holders := s.holders()
	if len(holders) == 0 {
		return s.First()
	}
	rank := func(b Bound) (points int) {
		if b.Value() != b.ValueIn(prior) {
			points++
		}
		if !b.AsksNothing() {
			points += 2
		}
		return points
	}
	return slices.MaxFunc(holders, func(a, b Bound) int { return rank(a) - rank(b) })
}

// Layout is a resource's value, indexed by what it says about the guest.
type Layout struct {
	Root     tfresource.Object
	Devices  []*Device
	Settings []*Setting
	ByName   map[string]*Setting
	// Others are the args that are no setting, or that do not apply to their block.
	Others []Bound
	// UnknownBlocks are the kinds of block whose number is not known yet.
	UnknownBlocks []*Section
	// isFinal says that what is unknown was not given, but is the provider's to fill in.
	isFinal bool
}

// LayOut indexes a configuration or a state, which may be nil.
func (s *Section) LayOut(root tfresource.Object) *Layout { return s.layOut(root, false) }

// LayOutFinal indexes the plan that is being applied.
func (s *Section) LayOutFinal(planned tfresource.Object) *Layout { return s.layOut(planned, true) }

func (s *Section) layOut(root tfresource.Object, isFinal bool) *Layout {
	l := &Layout{Root: root, ByName: map[string]*Setting{}, isFinal: isFinal}
	if root != nil {
		l.add(&Device{Section: s, Values: root})
	}
	return l
}

// add indexes nested blocks before their parent, so that a block's spelling of a setting comes first.
func (l *Layout) add(d *Device) {
	d.Root, d.Given, d.Key = l.Root, maps.Clone(d.Values), cmp.Or(d.Section.Key, d.Key)
	if l.isFinal {
		maps.DeleteFunc(d.Given, func(_ string, value any) bool { return value == tfresource.Unknown })
	}
	if d.Section.Locate != nil {
		d.Section.Locate(d)
	}
	l.Devices = append(l.Devices, d)
	for _, child := range d.Section.Children {
		if d.Values[child.Name] == tfresource.Unknown && !l.isFinal {
			l.UnknownBlocks = append(l.UnknownBlocks, child)
		}
		for i, values := range d.Values.Blocks(child.Name) {
			l.add(&Device{Section: child, Values: values, Parent: d, Index: i, Key: d.Key, IsUndecided: d.IsUndecided})
		}
	}
	for _, flat := range d.Section.Flattened {
		l.add(&Device{Section: flat, Values: d.Values, Parent: d})
	}
	for _, a := range d.Section.Args {
		l.bind(Bound{a, d})
	}
}

func (l *Layout) bind(b Bound) {
	if !b.isSetting || b.IsUndecided || !b.applies() {
		l.Others = append(l.Others, b)
		return
	}
	name := b.Key()
	if b.Field != "" {
		name += "." + b.Field
	}
	s := l.ByName[name]
	if s == nil {
		s = &Setting{Name: name}
		l.ByName[name], l.Settings = s, append(l.Settings, s)
	}
	s.Spellings = append(s.Spellings, b)
}

// Declared yields the blocks that put something in their key.
func (l *Layout) Declared(yield func(*Device) bool) {
	for _, d := range l.Devices {
		if d.declares() && !yield(d) {
			return
		}
	}
}

// DeclaredKeys returns the keys of those blocks, in order.
func (l *Layout) DeclaredKeys() (keys []string) {
	for d := range l.Declared {
		keys = append(keys, d.Key)
	}
	slices.Sort(keys)
	return keys
}

// HasUndecidedDevices reports whether even the keys that the blocks describe depend on an unknown.
func (l *Layout) HasUndecidedDevices() bool {
	isDevice := func(s *Section) bool { return s.Locate != nil || s.Key != "" || s.IsHardware || len(s.Args) == 0 }
	return slices.ContainsFunc(l.Devices, func(d *Device) bool { return d.IsUndecided }) || slices.ContainsFunc(l.UnknownBlocks, isDevice)
}

// Counterpart returns this layout's setting for one of another layout, unless its slot holds another kind of thing.
func (l *Layout) Counterpart(other *Setting) *Setting {
	if s := l.ByName[other.Name]; s != nil && s.First().Kind == other.First().Kind {
		return s
	}
	return nil
}

// Report turns an engine's messages into diagnostics that point at the configuration.
func (l *Layout) Report(spelling diag.Spelling, messages []diag.Message) (diags tfresource.Diagnostics) {
	for _, m := range messages {
		m = spelling.Message(m)
		diags = append(diags,
			tfresource.Diagnostic{IsError: m.Severity == diag.Error, Path: l.pathTo(m.Key), Summary: m.Summary, Detail: m.Detail})
	}
	return diags
}

// pathTo returns where the configuration speaks of a key, or nil. It leads to no secret, whose source Terraform would print.
func (l *Layout) pathTo(key string) tfresource.Path {
	for d := range l.Declared {
		if d.Key == key && d.Section.Name != "" {
			return d.Path()
		}
	}
	for _, s := range l.Settings {
		if s.First().Key() != key || s.First().Sensitive {
			continue
		}
		if holders := s.holders(); len(holders) > 0 {
			return holders[0].Path()
		}
	}
	return nil
}

// Package binding ties a table of attributes to the keys of a Proxmox guest.
//
// A dialect describes a resource once, as Sections of Args, and the schema follows.
// A Layout indexes one value of that resource by the settings that it spells. From
// layouts the package validates a configuration, completes a plan, gathers the claims
// that a Spec is built from, and writes drift into state.
//
// It knows no attribute by name, and no kind of guest.
package binding

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"firstboot/internal/provider/tfresource"
	"firstboot/internal/pve/pveapi"
)

// Arg is one row of the table. Args that set the same thing are spellings of each other.
type Arg struct {
	tfresource.Attribute
	// Field is the part of the key that the arg sets; "" is its whole value.
	Field string
	// IsInert marks an arg that is accepted only for the sake of existing configurations.
	IsInert bool

	key       string // "" is that of the enclosing block
	isSetting bool
	// isList marks a list of strings, which the package handles as the text that tfresource.Flat gives.
	isList bool
	codec  Codec
	// withDefault gives the codec, once Proxmox's default for the setting is known.
	withDefault func(proxmoxDefault string) Codec
	claim       func(b Bound, value string) pveapi.Props
	yields      func(b Bound, value string) bool
	read        func(b Bound, fields pveapi.Props) string
	fallback    func(*Device) any
	fits        func(*Device) bool
	check       func(value string) error

	undoneBy, ignoredValue                                       string
	isRemovedIfUnset, isNotInherited, showsDefault, isNeverBlank bool
}

// FromGuest is the default of an arg that takes whatever the guest has, and claims nothing.
var FromGuest any = struct{}{}

// Typed begins a row of any type.
func Typed(kind tftypes.Type, name, description string) *Arg {
	return &Arg{Attribute: tfresource.Attribute{Name: name, Type: kind, Description: description}, codec: Codec{Same, Same}}
}

// Text begins the row of a string.
func Text(name, description string) *Arg { return Typed(tftypes.String, name, description) }

// Flag begins the row of a boolean.
func Flag(name, description string) *Arg { return Typed(tftypes.Bool, name, description) }

// Fraction begins the row of any number.
func Fraction(name, description string) *Arg { return Typed(tftypes.Number, name, description) }

// Texts begins the row of a list of strings. As a setting, it is written by ListedAs.
func Texts(name, description string) *Arg {
	a := Typed(tftypes.List{ElementType: tftypes.String}, name, description)
	return a.edit(func() { a.isList = true })
}

// Number begins the row of a whole number.
func Number(name, description string) *Arg {
	isWhole := func(value string) bool { _, err := strconv.Atoi(value); return err == nil }
	return Fraction(name, description).accepting(isWhole, "write a whole number")
}

func (a *Arg) edit(change func()) *Arg {
	change()
	return a
}

// SetsKey ties the arg to the whole value of a key.
func (a *Arg) SetsKey(key string) *Arg { return a.SetsFieldOf(key, "") }

// SetsField ties the arg to a field of its block's key.
func (a *Arg) SetsField(field string) *Arg { return a.SetsFieldOf("", field) }

// SetsFieldOf ties the arg to a field of a key.
func (a *Arg) SetsFieldOf(key, field string) *Arg {
	return a.edit(func() { a.key, a.Field, a.isSetting = key, field, true })
}

// SetsExtra ties the arg to something about the guest that is no key.
func (a *Arg) SetsExtra(e Extra) *Arg { return a.SetsKey(e.Name()) }

// SetsExtraField ties the arg to something about its block's device that is no field.
func (a *Arg) SetsExtraField(e Extra) *Arg { return a.SetsField(e.Name()) }

// WrittenAs says how the value is spelt in Proxmox. Values that are written alike mean the same.
func (a *Arg) WrittenAs(c Codec) *Arg {
	return a.edit(func() { a.codec, a.Same = c, func(x, y string) bool { return c.Write(x) == c.Write(y) } })
}

// ListedAs is WrittenAs for a list. write gets the elements on lines of their own, and split finds them in Proxmox's text.
func (a *Arg) ListedAs(write func(lines string) string, split func(setting string) []string) *Arg {
	return a.WrittenAs(Codec{
		Write: func(flat string) string {
			return write(strings.Join(tfresource.Object{"": tfresource.Unflat(flat)}.Texts(""), "\n"))
		},
		Parse: func(setting string) string { return tfresource.Flat(tfresource.ListOf(split(setting))).(string) },
	})
}

// AsSwitch writes a boolean as 0 or 1. A block leaves out a field that has Proxmox's default.
func (a *Arg) AsSwitch() *Arg { return a.edit(func() { a.withDefault = a.switchCodec }) }

// AbsentIsDefault reads a setting that the guest lacks as Proxmox's default for it.
func (a *Arg) AbsentIsDefault() *Arg {
	return a.edit(func() {
		a.withDefault = func(absent string) Codec { return Codec{a.codec.Write, Omitting(absent).Parse} }
	})
}

// ClaimedBy replaces the codec's Write, where an arg is more or less than one field.
func (a *Arg) ClaimedBy(claim func(Bound, string) pveapi.Props) *Arg {
	return a.edit(func() { a.claim = claim })
}

// ClaimsNothingIf leaves the setting as the guest has it for some values, or beside some other args.
func (a *Arg) ClaimsNothingIf(yields func(Bound, string) bool) *Arg {
	return a.edit(func() { a.yields = yields })
}

// ReadBy replaces the codec's Parse.
func (a *Arg) ReadBy(read func(Bound, pveapi.Props) string) *Arg {
	return a.edit(func() { a.read = read })
}

// Reports makes the arg a fact about its device, which claims nothing.
func (a *Arg) Reports(read func(Bound, pveapi.Props) string) *Arg {
	return a.SetsExtraField(Extra(a.Name)).KeptIfUnset().ClaimsNothingIf(func(Bound, string) bool { return true }).ReadBy(read)
}

// Default gives the value of an unset arg, and adds it to the description.
func (a *Arg) Default(value string) *Arg {
	a.Description += " Default: `" + value + "`."
	return a.DefaultFrom(func(*Device) any { return value })
}

// DefaultFrom works out the value of an unset arg: a text, tfresource.Unknown, FromGuest or nil.
func (a *Arg) DefaultFrom(fallback func(*Device) any) *Arg {
	return a.edit(func() { a.fallback = fallback })
}

// KeptIfUnset leaves the setting as the guest has it while the arg is unset.
func (a *Arg) KeptIfUnset() *Arg { return a.DefaultFrom(func(*Device) any { return FromGuest }) }

// KeptIfNeverSet is KeptIfUnset, but an arg that the configuration had set, and no longer does, becomes undone.
func (a *Arg) KeptIfNeverSet(undone string) *Arg {
	return a.KeptIfUnset().edit(func() { a.undoneBy = undone })
}

// RemovedIfUnset makes an unset arg claim that its setting is absent, as every arg of a block does.
func (a *Arg) RemovedIfUnset() *Arg { return a.edit(func() { a.isRemovedIfUnset = true }) }

// NotInherited makes that claim on a new clone only.
func (a *Arg) NotInherited() *Arg { return a.edit(func() { a.isNotInherited = true }) }

// FormerlyIgnored names a value that an older provider accepted, and never sent. See History.IgnoredValues.
func (a *Arg) FormerlyIgnored(value string) *Arg { return a.edit(func() { a.ignoredValue = value }) }

// ShowsDefault makes an older spelling read as the default, as it did, while no spelling is set.
func (a *Arg) ShowsDefault() *Arg { return a.edit(func() { a.showsDefault = true }) }

// NeverBlank says that 0 in state is a value like any other, and does not stand for an unset arg.
func (a *Arg) NeverBlank() *Arg { return a.edit(func() { a.isNeverBlank = true }) }

// OnlyIf limits the arg to the blocks that it means something in.
func (a *Arg) OnlyIf(fits func(*Device) bool) *Arg { return a.edit(func() { a.fits = fits }) }

// Check refuses a known value at validation. The error says what to write instead.
func (a *Arg) Check(check func(string) error) *Arg { return a.edit(func() { a.check = check }) }

// DoesNothing sets IsInert, and says so in the description.
func (a *Arg) DoesNothing() *Arg {
	return a.edit(func() { a.IsInert, a.Description = true, inertPrefix+a.Description })
}

// Required makes the configuration give the arg.
func (a *Arg) Required() *Arg { return a.edit(func() { a.Mode = tfresource.Required }) }

// Computed leaves the arg to the provider alone.
func (a *Arg) Computed() *Arg { return a.edit(func() { a.Mode = tfresource.Computed }) }

// Optional leaves an unset arg null.
func (a *Arg) Optional() *Arg { return a.edit(func() { a.Mode = tfresource.Optional }) }

// Secret hides the value in a plan, and keeps diagnostics from pointing at it.
func (a *Arg) Secret() *Arg { return a.edit(func() { a.Sensitive = true }) }

// WriteOnly keeps a secret out of plan and state.
func (a *Arg) WriteOnly() *Arg { return a.Secret().edit(func() { a.Mode = tfresource.WriteOnly }) }

// Section describes a resource, or one kind of block in it.
type Section struct {
	Name, Description string
	Nesting           tfresource.Nesting
	Max               int
	Args              []*Arg
	Children          []*Section
	// Flattened sections have no name, and describe a device with args of their parent.
	Flattened []*Section

	// Key is the key that the block describes; "" is that of its parent.
	Key string
	// Locate works out the key, and the kind, where they depend on the block.
	Locate func(*Device)
	// KeyLike is any key that Locate may give, by which Proxmox's defaults are looked up.
	KeyLike string
	// IsHardware says that a block exists exactly when its key does.
	IsHardware bool
	// OutlivesBlock says that the settings stay on the guest when the block is removed.
	OutlivesBlock bool

	block *tfresource.Block
}

// Compile finishes the table with Proxmox's defaults for a kind of guest, and returns its schema.
// It comes before any other use of the table.
func (s *Section) Compile(defaults func(key, field string) string) *tfresource.Block {
	return s.compile(defaults, "")
}

func (s *Section) compile(defaults func(key, field string) string, key string) *tfresource.Block {
	if s.block != nil { // several parents share the section
		return s.block
	}
	s.block, key = &tfresource.Block{Description: s.Description}, cmp.Or(s.Key, s.KeyLike, key)
	for _, owner := range slices.Concat([]*Section{s}, s.Flattened) {
		for _, a := range owner.Args {
			if a.withDefault != nil {
				a.WrittenAs(a.withDefault(defaults(cmp.Or(a.key, owner.KeyLike, key), a.Field)))
			}
			s.block.Attributes = append(s.block.Attributes, a.Attribute)
		}
	}
	for _, child := range s.Children {
		nested := tfresource.Nested{Name: child.Name, Nesting: child.Nesting, Max: child.Max, Block: child.compile(defaults, key)}
		s.block.Nested = append(s.block.Nested, nested)
	}
	return s.block
}

package proxmox

import (
	"slices"

	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"firstboot/internal/provider/tfresource"
	"firstboot/internal/pve/pveapi"
)

// arg describes one attribute of proxmox_vm_qemu. The schema, the plan, the
// Spec and the refresh are all derived from these descriptions.
type arg struct {
	tfresource.Attribute

	// key and field say which setting of the VM the arg spells. An empty field is
	// the key's whole value, and an empty key is that of the enclosing block. Args
	// with the same setting are spellings of each other. A name that begins with
	// "@" is not Proxmox's own.
	key, field string
	isSetting  bool
	codec
	// claim and read replace the codec, where an arg is more or less than one field.
	claim func(b binding, value string) pveapi.Props
	read  func(b binding, fields pveapi.Props) string

	// fallback gives the value of an unset arg: a text, tfresource.Unknown, fromVM or nil.
	fallback func(*device) any
	// isEnforced makes an unset arg claim that its setting is absent, as every arg of a block does.
	isEnforced bool
	// isNotInherited makes that claim on a new clone only.
	isNotInherited bool
	// undoneBy is what a kept arg becomes when the configuration had set it, and no longer does.
	undoneBy string
	// zeroWasUnsent marks an arg whose 0 Telmate 2.x accepted, and never sent to Proxmox.
	zeroWasUnsent bool
	// showsDefault marks an older spelling that reads as the default, as it did, while no spelling is set.
	showsDefault bool
	// fits says whether the arg applies to a device. Nil means that it always does.
	fits    func(*device) bool
	check   func(value string) error
	isInert bool
}

// fromVM is the fallback of an arg that takes whatever the VM has, and claims nothing.
var fromVM any = struct{}{}

func attribute(kind tftypes.Type, name, description string) *arg {
	return &arg{Attribute: tfresource.Attribute{Name: name, Type: kind, Description: description}, codec: verbatim}
}

func text(name, description string) *arg { return attribute(tftypes.String, name, description) }

func flag(name, description string) *arg { return attribute(tftypes.Bool, name, description) }

func fraction(name, description string) *arg { return attribute(tftypes.Number, name, description) }

func number(name, description string) *arg {
	return fraction(name, description).checked(isWholeNumber)
}

// sets ties the arg to a whole key.
func (a *arg) sets(key string) *arg { return a.setsField(key, "") }

func (a *arg) setsField(key, field string) *arg {
	a.key, a.field, a.isSetting = key, field, true
	return a
}

// is ties the arg to a field of its block's key.
func (a *arg) is(field string) *arg { return a.setsField("", field) }

func (a *arg) as(c codec) *arg {
	a.codec = c
	a.Same = func(x, y string) bool { return c.write(x) == c.write(y) }
	return a
}

func (a *arg) claiming(claim func(binding, string) pveapi.Props) *arg {
	a.claim = claim
	return a
}

func (a *arg) reading(read func(binding, pveapi.Props) string) *arg {
	a.read = read
	return a
}

// reports makes the arg a fact about its device, which claims nothing.
func (a *arg) reports(read func(binding, pveapi.Props) string) *arg {
	return a.is("@" + a.Name).kept().claiming(func(binding, string) pveapi.Props { return nil }).reading(read)
}

func (a *arg) or(value string) *arg {
	a.Description += " Default: `" + value + "`."
	return a.orElse(func(*device) any { return value })
}

func (a *arg) orElse(fallback func(*device) any) *arg {
	a.fallback = fallback
	return a
}

func (a *arg) kept() *arg { return a.orElse(func(*device) any { return fromVM }) }

func (a *arg) keptUnlessOnceSet(undone string) *arg {
	a.undoneBy = undone
	return a.kept()
}

func (a *arg) enforced() *arg {
	a.isEnforced = true
	return a
}

func (a *arg) notInherited() *arg {
	a.isNotInherited = true
	return a
}

func (a *arg) unsentZero() *arg {
	a.zeroWasUnsent = true
	return a
}

func (a *arg) showingDefault() *arg {
	a.showsDefault = true
	return a
}

func (a *arg) only(fits func(*device) bool) *arg {
	a.fits = fits
	return a
}

func (a *arg) checked(check func(string) error) *arg {
	a.check = check
	return a
}

// inert marks an arg that is accepted for the sake of existing configurations.
func (a *arg) inert() *arg {
	a.isInert = true
	a.Description = "Does nothing. " + a.Description
	return a
}

func (a *arg) mode(mode tfresource.Mode) *arg {
	a.Mode = mode
	return a
}

func (a *arg) required() *arg { return a.mode(tfresource.Required) }

func (a *arg) computed() *arg { return a.mode(tfresource.Computed) }

func (a *arg) secret() *arg {
	a.Sensitive = true
	return a
}

// section describes the resource, or one kind of block in it.
type section struct {
	name, description string
	nesting           tfresource.Nesting
	max               int
	args              []*arg
	children          []*section
	// flattened sections describe a device with args of their parent.
	flattened []*section
	// locate works out which key a block describes, from the block and its
	// index. Without it, or when it sets none, the block has its parent's key.
	locate func(d *device, index int)
	// isHardware says that a block exists exactly when its key does.
	isHardware bool

	block *tfresource.Block
}

// schema is built once for a section that several parents share.
func (s *section) schema() *tfresource.Block {
	if s.block != nil {
		return s.block
	}
	s.block = &tfresource.Block{Description: s.description}
	for _, owner := range slices.Concat([]*section{s}, s.flattened) {
		for _, a := range owner.args {
			s.block.Attributes = append(s.block.Attributes, a.Attribute)
		}
	}
	for _, child := range s.children {
		s.block.Nested = append(s.block.Nested, tfresource.Nested{Name: child.name, Nesting: child.nesting, Max: child.max, Block: child.schema()})
	}
	return s.block
}

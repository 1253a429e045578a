package tfresource

import (
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
)

// Mode says who gives an attribute its value.
type Mode int

// The modes.
const (
	Defaulted Mode = iota // the configuration, or else the provider
	Optional              // the configuration, or else it is null
	Required
	Computed
	WriteOnly // the configuration; it enters neither plan nor state
)

// Attribute is one row of a schema.
type Attribute struct {
	Name        string
	Type        tftypes.Type
	Description string
	Mode        Mode
	Sensitive   bool
	// Same reports whether two texts mean the same, in which case a plan keeps
	// the one in state. It is optional, and gets a list as Flat gives it.
	Same func(a, b string) bool
}

// Block is the body of a resource or of a nested block. Several nested blocks
// may share one. It must not change once it is in use.
type Block struct {
	Description string
	Attributes  []Attribute
	Nested      []Nested

	once   sync.Once
	schema *tfprotov6.SchemaBlock
	maps   map[string]mapPlaces
}

// Nesting is how a nested block repeats.
type Nesting int

// The nestings.
const (
	AsList Nesting = iota
	AsSet
	AsSingle
	// AsAttribute is a list that is written as blocks, or assigned, and that the provider may give where the configuration has none.
	// It has no blocks of its own.
	AsAttribute
)

// Nested is a block within a block.
type Nested struct {
	Name    string
	Nesting Nesting
	Max     int // 0: no limit
	*Block
}

func (b *Block) protocol() *tfprotov6.SchemaBlock {
	b.once.Do(func() {
		b.schema, b.maps = &tfprotov6.SchemaBlock{Description: b.Description}, map[string]mapPlaces{}
		for _, a := range b.Attributes {
			if _, isMap := a.Type.(tftypes.Map); isMap {
				b.maps[a.Name] = mapPlaces{isMap: true}
			}
			b.schema.Attributes = append(b.schema.Attributes, &tfprotov6.SchemaAttribute{
				Name:        a.Name,
				Type:        a.Type,
				Description: a.Description,
				Required:    a.Mode == Required,
				Optional:    a.Mode != Required && a.Mode != Computed,
				Computed:    a.Mode == Defaulted || a.Mode == Computed,
				Sensitive:   a.Sensitive,
				WriteOnly:   a.Mode == WriteOnly,
			})
		}
		for _, n := range b.Nested {
			if inner := n.mapPlaces(); len(inner.below) > 0 {
				b.maps[n.Name] = inner
			}
			if n.Nesting == AsAttribute {
				b.schema.Attributes = append(b.schema.Attributes, n.attribute())
				continue
			}
			b.schema.BlockTypes = append(b.schema.BlockTypes, &tfprotov6.SchemaNestedBlock{
				TypeName: n.Name, Block: n.protocol(), Nesting: nestingModes[n.Nesting], MaxItems: int64(n.Max),
			})
		}
	})
	return b.schema
}

func (n Nested) attribute() *tfprotov6.SchemaAttribute {
	kind := tftypes.List{ElementType: n.protocol().ValueType()}
	// The fields of an attribute have no descriptions of their own.
	lines := []string{n.Description}
	for _, a := range n.Attributes {
		lines = append(lines, "`"+a.Name+"`: "+a.Description)
	}
	return &tfprotov6.SchemaAttribute{Name: n.Name, Type: kind, Description: strings.Join(lines, "\n"), Optional: true, Computed: true}
}

// completesAttribute reports a plan that fills in the blocks of an AsAttribute list. Terraform sees a plain value there, which
// a plan must give as the configuration or as state has it, so that no field could have a default or be computed.
func (b *Block) completesAttribute(change *Change) bool {
	return slices.ContainsFunc(b.Nested, func(n Nested) bool {
		is := func(other Object) bool { return reflect.DeepEqual(change.Planned[n.Name], other[n.Name]) }
		return n.Nesting == AsAttribute && change.Config.Has(n.Name) && !is(change.Config) && !is(change.Prior)
	})
}

var nestingModes = map[Nesting]tfprotov6.SchemaNestedBlockNestingMode{
	AsList:   tfprotov6.SchemaNestedBlockNestingModeList,
	AsSet:    tfprotov6.SchemaNestedBlockNestingModeSet,
	AsSingle: tfprotov6.SchemaNestedBlockNestingModeSingle,
}

// walk visits each attribute of each block that an object has.
func (b *Block) walk(object Object, path Path, visit func(a Attribute, in Object, path Path)) {
	for _, a := range b.Attributes {
		visit(a, object, path)
	}
	for _, n := range b.Nested {
		for i, block := range object.Blocks(n.Name) {
			n.walk(block, path.To(n.Name, i), visit)
		}
	}
}

// keepSpelling gives planned the text that prior has, wherever both mean the
// same. Terraform allows that only between blocks of the same index.
func (b *Block) keepSpelling(planned, prior Object) {
	for _, a := range b.Attributes {
		if a.Same == nil {
			continue
		}
		now, isKnown := Flat(planned[a.Name]).(string)
		was, wasSet := Flat(prior[a.Name]).(string)
		if isKnown && wasSet && now != was && a.Same(now, was) {
			planned[a.Name] = prior[a.Name]
		}
	}
	for _, n := range b.Nested {
		before := prior.Blocks(n.Name)
		for i, block := range planned.Blocks(n.Name) {
			if i < len(before) {
				n.keepSpelling(block, before[i])
			}
		}
	}
}

// Path leads to an attribute or a block: names as strings, and indexes as ints.
type Path []any

// To returns the path with steps added.
func (p Path) To(steps ...any) Path { return slices.Concat(p, steps) }

func (p Path) protocol() *tftypes.AttributePath {
	if len(p) == 0 {
		return nil
	}
	path := tftypes.NewAttributePath()
	for _, step := range p {
		switch step := step.(type) {
		case string:
			path = path.WithAttributeName(step)
		case int:
			path = path.WithElementKeyInt(step)
		}
	}
	return path
}

package migrate

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/json"
	"github.com/zclconf/go-cty/cty"
)

// A module is the configuration files of one directory.
type module struct {
	dir, realDir string
	blocks       []block
	calls        map[string]*module // the local modules that it calls, by name
	called       bool
	parts        []*part
	// remote has the calls of downloaded modules that use a forerunner, with its successor.
	remote map[string]*provider
}

// A block is in native syntax or in JSON; only inserting text tells them apart.
type block struct {
	*hcl.Block
	file *file
	// inside is the span between the braces, in native syntax.
	inside hcl.Range
}

func blocksIn(f *file, body hcl.Body, schema *hcl.BodySchema) (blocks []block, diagnostics hcl.Diagnostics) {
	content, _, diagnostics := body.PartialContent(schema)
	spans := map[hcl.Body]hcl.Range{}
	if native, ok := body.(*hclsyntax.Body); ok {
		for _, b := range native.Blocks {
			spans[b.Body] = hcl.Range{Start: b.OpenBraceRange.End, End: b.CloseBraceRange.Start}
		}
	}
	for _, b := range content.Blocks {
		blocks = append(blocks, block{Block: b, file: f, inside: spans[b.Body]})
	}
	return blocks, diagnostics
}

var (
	configurationName = regexp.MustCompile(`^[^.#].*\.(tf|tofu)(\.json)?$`)
	overrideName      = regexp.MustCompile(`(^|_)override\.`)
	mentionsProvider  = regexp.MustCompile(`(?i)proxmox|xenorchestra`)
)

func isConfiguration(path string) bool { return configurationName.MatchString(filepath.Base(path)) }

var topLevel = &hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{
	{Type: "terraform"},
	{Type: "locals"},
	{Type: "import"},
	{Type: "variable", LabelNames: []string{"name"}},
	{Type: "provider", LabelNames: []string{"name"}},
	{Type: "module", LabelNames: []string{"name"}},
	{Type: "output", LabelNames: []string{"name"}},
	{Type: "check", LabelNames: []string{"name"}},
	{Type: "resource", LabelNames: []string{"type", "name"}},
	{Type: "data", LabelNames: []string{"type", "name"}},
}}

// loadModule reads a directory, once, and the local modules that it calls.
func (m *migration) loadModule(dir string) (*module, error) {
	mod := &module{dir: dir, realDir: realPath(dir), calls: map[string]*module{}, remote: map[string]*provider{}}
	if i := slices.IndexFunc(m.modules, func(other *module) bool { return other.realDir == mod.realDir }); i >= 0 {
		return m.modules[i], nil
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if entry.IsDir() || !isConfiguration(entry.Name()) {
			continue
		}
		f, err := m.read(filepath.Join(dir, entry.Name()))
		if err != nil {
			return nil, err
		}
		if blocks, diagnostics := parse(f); diagnostics.HasErrors() {
			m.reportUnparsable(f, diagnostics[0])
		} else {
			mod.blocks = append(mod.blocks, blocks...)
		}
	}
	if mod.blocks == nil {
		return mod, nil
	}
	m.modules = append(m.modules, mod)

	for _, call := range mod.blocksOf("module") {
		source := call.literal("source")
		if !isLocal(source) {
			continue
		}
		child, err := m.loadModule(filepath.Join(dir, source))
		if os.IsNotExist(err) {
			m.note(call.file, call.start(), "module %q is missing, so it is not switched.", call.Labels[0])
			continue
		}
		if err != nil {
			return nil, err
		}
		mod.calls[call.Labels[0]], child.called = child, true
	}
	return mod, nil
}

var localSource = regexp.MustCompile(`^\.\.?([/\\]|$)`)

func isLocal(source string) bool { return localSource.MatchString(source) }

func parse(f *file) ([]block, hcl.Diagnostics) {
	var parsed *hcl.File
	var diagnostics hcl.Diagnostics
	if f.isJSON() {
		parsed, diagnostics = json.Parse([]byte(f.text), f.path)
	} else {
		parsed, diagnostics = hclsyntax.ParseConfig([]byte(f.text), f.path, hcl.InitialPos)
	}
	if diagnostics.HasErrors() {
		return nil, diagnostics
	}
	return blocksIn(f, parsed.Body, topLevel)
}

// reportUnparsable stops the migration, unless the file can have no part in it.
func (m *migration) reportUnparsable(f *file, d *hcl.Diagnostic) {
	report, offset := m.note, 0
	if mentionsProvider.MatchString(f.text) {
		report = m.obstruct
	}
	if d.Subject != nil {
		offset = min(d.Subject.Start.Byte, len(f.text))
	}
	report(f, offset, "this file cannot be parsed (%s). Mend it, and run this again.", strings.ToLower(d.Summary))
}

func (mod *module) blocksOf(types ...string) []block {
	return slices.DeleteFunc(slices.Clone(mod.blocks), func(b block) bool { return !slices.Contains(types, b.Type) })
}

// reachable returns the module and those that it calls, however indirectly.
func (mod *module) reachable() []*module {
	all := []*module{mod}
	for i := 0; i < len(all); i++ {
		for _, name := range slices.Sorted(maps.Keys(all[i].calls)) {
			if child := all[i].calls[name]; !slices.Contains(all, child) {
				all = append(all, child)
			}
		}
	}
	return all
}

func (b block) start() int { return b.DefRange.Start.Byte }

// address returns the name by which expressions know a resource or a data source.
func (b block) address() string {
	if b.Type == "data" {
		return "data." + strings.Join(b.Labels, ".")
	}
	return strings.Join(b.Labels, ".")
}

func (b block) isOverride() bool { return overrideName.MatchString(filepath.Base(b.file.path)) }

func (b block) attribute(name string) *hcl.Attribute {
	content, _, _ := b.Body.PartialContent(&hcl.BodySchema{Attributes: []hcl.AttributeSchema{{Name: name}}})
	return content.Attributes[name]
}

// attributes returns a block's attributes in the order of the file.
func (b block) attributes() []*hcl.Attribute {
	byName, _ := b.Body.JustAttributes() // nested blocks are an error, but hide no attribute
	return slices.SortedFunc(maps.Values(byName), func(x, y *hcl.Attribute) int { return x.Range.Start.Byte - y.Range.Start.Byte })
}

func (b block) nested(typ string, labels ...string) []block {
	blocks, _ := blocksIn(b.file, b.Body, &hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{{Type: typ, LabelNames: labels}}})
	return blocks
}

// declares reports whether a block of that type is inside, in any of the ways to write one.
func (b block) declares(typ string) bool {
	isType := func(dynamic block) bool { return dynamic.Labels[0] == typ }
	return b.attribute(typ) != nil || b.nested(typ) != nil || slices.ContainsFunc(b.nested("dynamic", "name"), isType)
}

// literal returns an attribute's value if it is a constant string.
func (b block) literal(name string) string {
	if a := b.attribute(name); a != nil {
		return literal(a.Expr)
	}
	return ""
}

// pattern returns a string with a star for each part that is computed.
func pattern(expr hcl.Expression) (text string) {
	template, ok := expr.(*hclsyntax.TemplateExpr)
	if !ok {
		return cmp.Or(literal(expr), "*")
	}
	for _, part := range template.Parts {
		text += pattern(part)
	}
	return text
}

func literal(expr hcl.Expression) string {
	if v, _ := expr.Value(nil); v.Type() == cty.String && v.IsKnown() && !v.IsNull() {
		return v.AsString()
	}
	return ""
}

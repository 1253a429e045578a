package migrate

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"firstboot/internal/version"
)

// A requirement is an entry of required_providers.
type requirement struct {
	*hcl.Attribute
	block block
}

func (mod *module) requirementBlocks() (blocks []block) {
	for _, b := range mod.blocksOf("terraform") {
		blocks = append(blocks, b.nested("required_providers")...)
	}
	return blocks
}

func (mod *module) requirements() (all []requirement) {
	for _, b := range mod.requirementBlocks() {
		for _, a := range b.attributes() {
			all = append(all, requirement{a, b})
		}
	}
	return all
}

func (r requirement) field(name string) hcl.Expression {
	pairs, _ := hcl.ExprMap(r.Expr)
	for _, pair := range pairs {
		if literal(pair.Key) == name {
			return pair.Value
		}
	}
	return nil
}

func (r requirement) text(field string) string {
	if expr := r.field(field); expr != nil {
		return literal(expr)
	}
	return ""
}

// impliedSource is what Terraform assumes of a provider without a source.
func impliedSource(name string) string { return "hashicorp/" + name }

func (r requirement) source() string {
	return strings.ToLower(cmp.Or(r.text("source"), impliedSource(r.Name)))
}

func quotedConstraint() string { return strconv.Quote(version.Constraint()) }

func (r requirement) switchTo(p *provider) {
	f := r.block.file
	pairs, _ := hcl.ExprMap(r.Expr)
	if len(pairs) == 0 { // a bare version, from before Terraform 0.13
		f.replace(r.Expr.Range(), indented(p.entry().format(f), f.indentAt(r.Range.Start.Byte)))
		return
	}
	if expr := r.field("version"); expr != nil {
		f.replace(expr.Range(), quotedConstraint())
	}
	if expr := r.field("source"); expr != nil {
		f.replace(expr.Range(), strconv.Quote(p.source()))
		return
	}
	first := pairs[0].Key.Range().Start
	field, separator := fmt.Sprintf("source = %q", p.source()), ", "
	if f.isJSON() {
		field = fmt.Sprintf(`"source": %q`, p.source())
	} else if first.Line > r.Range.Start.Line {
		separator = "\n" + f.indentAt(first.Byte)
	}
	f.insert(first.Byte, field+separator)
}

// An entry is a requirement that is to be written.
type entry struct {
	source, version string
	aliases         []string
}

func (p *provider) entry() entry { return entry{source: p.source(), version: version.Constraint()} }

func (e entry) format(f *file) string {
	fields := [][2]string{{"source", strconv.Quote(e.source)}}
	if e.version != "" {
		fields = append(fields, [2]string{"version", strconv.Quote(e.version)})
	}
	if e.aliases != nil {
		list := strings.Join(e.aliases, ", ")
		if f.isJSON() {
			list = `"` + strings.Join(e.aliases, `", "`) + `"`
		}
		fields = append(fields, [2]string{"configuration_aliases", "[" + list + "]"})
	}
	var inJSON, native []string
	for _, field := range fields {
		inJSON = append(inJSON, fmt.Sprintf("%q: %s", field[0], field[1]))
		native = append(native, fmt.Sprintf("%-*s = %s", len(fields[len(fields)-1][0]), field[0], field[1]))
	}
	if f.isJSON() {
		return "{" + strings.Join(inJSON, ", ") + "}"
	}
	return strings.TrimSpace(nest("", native...))
}

// indented indents every line but the first.
func indented(text, indent string) string { return strings.ReplaceAll(text, "\n", "\n"+indent) }

func nest(header string, lines ...string) string {
	return header + " {\n  " + indented(strings.Join(lines, "\n"), "  ") + "\n}"
}

func entries(f *file, byName map[string]entry) (lines []string) {
	format := "%s = %s"
	if f.isJSON() {
		format = "%q: %s"
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		lines = append(lines, fmt.Sprintf(format, name, byName[name].format(f)))
	}
	return lines
}

// RequiredProviders returns the block that selects the named providers of ours.
func RequiredProviders(names ...string) string {
	byName := map[string]entry{}
	for _, name := range names {
		byName[name] = (&provider{name: name}).entry()
	}
	return terraformBlock(byName)
}

func terraformBlock(byName map[string]entry) string {
	return nest("terraform", nest("required_providers", entries(&file{}, byName)...)) + "\n"
}

// declare adds requirements to a module, which may have only one block of them.
func (m *migration) declare(mod *module, byName map[string]entry) error {
	if len(byName) == 0 {
		return nil
	}
	for _, b := range mod.requirementBlocks() {
		if !b.isOverride() {
			b.append(entries(b.file, byName))
			return nil
		}
	}
	for _, b := range mod.blocksOf("terraform") {
		if !b.isOverride() && !b.file.isJSON() {
			b.append([]string{nest("required_providers", entries(b.file, byName)...)})
			return nil
		}
	}

	path := filepath.Join(mod.dir, "versions.tf")
	f, err := m.read(path)
	if os.IsNotExist(err) {
		f, err = &file{path: path}, nil
		m.files = append(m.files, f)
	}
	if err != nil {
		return err
	}
	gap := ""
	if f.text != "" {
		gap = "\n"
	}
	f.insert(0, terraformBlock(byName)+gap)
	return nil
}

// append adds entries at the end of a block.
func (b block) append(entries []string) {
	f := b.file
	if f.isJSON() {
		end := len(strings.TrimRight(f.text[:b.Body.MissingItemRange().Start.Byte], " \t\r\n"))
		comma := ", "
		if f.text[end-1] == '{' {
			comma = ""
		}
		f.insert(end, comma+strings.Join(entries, ", "))
		return
	}

	opening, closing := b.inside.Start.Byte, b.inside.End.Byte
	outer := f.indentAt(b.start())
	inner := outer + cmp.Or(outer, "  ")
	inside := f.text[opening:closing]
	lines := "\n" + inner + indented(strings.Join(entries, "\n"), inner)
	if strings.Contains(inside, "\n") && strings.HasSuffix(strings.TrimRight(inside, " \t"), "\n") {
		f.insert(opening+len(strings.TrimRight(inside, " \t\r\n")), lines)
		return
	}
	// A block on one line can hold only one thing, so it is opened up.
	content := strings.TrimSpace(inside)
	from := opening + strings.Index(inside, content)
	if content != "" {
		f.edit(opening, from, "\n"+inner)
	}
	f.edit(from+len(content), closing, lines+"\n"+outer)
}

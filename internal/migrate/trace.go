package migrate

import (
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// A tracer follows VMs, files and the ids of files through a configuration, to
// find where they are read and where they end up. Every call of a module shares its values.
type tracer struct {
	*migration
	named map[namedValue]value
	grew  bool

	readings map[place]*reading
	// seeds are the documents that each VM is given, by argument.
	seeds map[address]map[string]value
	// machines are the VMs of bpg's dialect, in the order of the files.
	machines []*machine
	// shown are the outputs of root modules that are not marked sensitive.
	shown map[block]value
	// spelled are the strings that name a snippet on a node.
	spelled map[string]bool
}

// A namedValue is such as "var.name", "local.name", "TYPE.name", or "output" for all of those.
type namedValue struct {
	mod  *module
	name string
}

type place struct {
	file   *file
	offset int
}

func (m *migration) newTracer() *tracer {
	return &tracer{
		migration: m, named: map[namedValue]value{}, readings: map[place]*reading{},
		seeds: map[address]map[string]value{}, shown: map[block]value{}, spelled: map[string]bool{},
	}
}

// traceModules goes over every block until no value gains anything.
func (t *tracer) traceModules() {
	for t.grew = true; t.grew; {
		t.grew = false
		for _, mod := range t.modules {
			for _, b := range mod.blocks {
				scope{tracer: t, mod: mod, file: b.file, names: map[string]value{}}.traceBlock(b)
			}
		}
	}
}

func (t *tracer) assign(mod *module, name string, v value) {
	key := namedValue{mod, name}
	all := union(t.named[key], v)
	t.grew = t.grew || len(all) > len(t.named[key])
	t.named[key] = all
}

// A scope gives meaning to the names in an expression.
type scope struct {
	*tracer
	mod   *module
	file  *file
	names map[string]value // such as "self" and "each"
	item  value            // of the innermost splat
}

func (s scope) with(name string, v value) scope {
	s.names = maps.Clone(s.names)
	s.names[name] = v
	return s
}

// iterating binds a name such as "each" to the key and the value of a collection's elements.
func (s scope) iterating(name string, collection value) scope {
	return s.with(name, union(just(other{}).under("key"), collection.at("").under("value")))
}

// instances returns what the name of a resource or of a module's call stands for.
func (b block) instances(one value) value {
	switch {
	case b.attribute("count") != nil:
		return one.under(inList)
	case b.attribute("for_each") != nil:
		return one.under(inMap)
	}
	return one
}

func (s scope) traceBlock(b block) {
	if a := b.attribute("for_each"); a != nil {
		collection := s.traceAny(a.Expr)
		for _, r := range things[secret](collection.top()) {
			r.of.needsID = true // Terraform refuses a sensitive for_each
		}
		s = s.iterating("each", collection)
	}
	if b.Type == "resource" {
		s = s.with("self", s.named[namedValue{s.mod, b.address()}].instance())
	}
	switch b.Type {
	case "locals":
		for _, a := range b.attributes() {
			s.assign(s.mod, "local."+a.Name, s.traceAny(a.Expr))
		}
	case "module":
		s.traceCall(b)
	case "output":
		s.traceOutput(b)
	case "variable":
		if !s.mod.called {
			s.assign(s.mod, "var."+b.Labels[0], just(other{}))
			if a := b.attribute("default"); a != nil {
				s.assign(s.mod, "var."+b.Labels[0], s.traceAny(a.Expr).where(func(h held) bool { return h.thing == windows{} }))
			}
		}
		s.lose(s.traceBody(b.Body, "type"))
	default:
		s.consume(b, union(s.traceBody(b.Body, "for_each", "depends_on"), s.traceBareReferences(b)))
	}
}

// traceBareReferences traces replace_triggered_by in JSON, where its strings are expressions and not templates.
func (s scope) traceBareReferences(b block) (all value) {
	for _, lifecycle := range b.nested("lifecycle") {
		a := lifecycle.attribute("replace_triggered_by")
		if a == nil || !s.file.isJSON() {
			continue
		}
		items, _ := hcl.ExprList(a.Expr)
		for _, item := range items {
			text := strings.ReplaceAll(strings.Trim(s.file.slice(item.Range()), `"`), `\"`, ` "`)
			parsed, diagnostics := hclsyntax.ParseExpression([]byte(text), s.file.path, hcl.Pos{Byte: item.Range().Start.Byte + 1})
			if !diagnostics.HasErrors() {
				all = union(all, s.trace(parsed).under(a.Name))
			}
		}
	}
	return all
}

// instance undoes instances.
func (v value) instance() value {
	if len(v.top()) > 0 {
		return v
	}
	return v.at("")
}

func (s scope) traceCall(call block) {
	child := s.mod.calls[call.Labels[0]]
	if child == nil {
		s.lose(s.traceBody(call.Body, "for_each", "depends_on"))
		s.assign(s.mod, "module."+call.Labels[0], just(other{}))
		return
	}
	s.assign(s.mod, "module."+call.Labels[0], call.instances(s.named[namedValue{child, "output"}]))
	for _, variable := range child.blocksOf("variable") {
		name := variable.Labels[0]
		if a := variable.attribute("default"); a != nil && call.attribute(name) == nil {
			s.assign(child, "var."+name, scope{tracer: s.tracer, mod: child, file: variable.file}.traceAny(a.Expr))
		}
		if a := call.attribute(name); a != nil {
			s.assign(child, "var."+name, s.convert(s.traceAny(a.Expr), variable, a.Range))
		}
	}
}

// convert returns what is left of a value in a variable. An object type lists
// the attributes that it lets through, so a whole resource is lost in it.
func (s scope) convert(v value, variable block, at hcl.Range) value {
	if a := variable.attribute("type"); a == nil || !strings.Contains(variable.file.slice(a.Expr.Range()), "object") {
		return v
	}
	converted := value{}
	for h := range v {
		switch h.thing.(type) {
		case *vm, *storedFile:
			s.loseAt(just(h.thing), at)
			h.thing = other{}
		}
		converted[h] = true
	}
	return converted
}

func (s scope) traceOutput(b block) {
	body := s.traceBody(b.Body, "depends_on")
	v := body.where(func(h held) bool { return h.steps()[0] == "value" }).at("value")
	s.assign(s.mod, "output", v.under(b.Labels[0]))
	if s.mod.called {
		return
	}
	for _, r := range things[*reading](v) {
		r.needsID = true
	}
	if a := b.attribute("sensitive"); a == nil || s.file.slice(a.Expr.Range()) == "false" {
		s.shown[b] = v
	}
}

// traceBody returns a body as an object, in which a nested block is a list's element.
func (s scope) traceBody(body hcl.Body, except ...string) value {
	all := value{}
	for _, a := range (block{Block: &hcl.Block{Body: body}}).attributes() {
		if !slices.Contains(except, a.Name) {
			maps.Copy(all, s.traceAny(a.Expr).under(a.Name))
		}
	}
	if native, ok := body.(*hclsyntax.Body); ok {
		for _, b := range native.Blocks {
			maps.Copy(all, s.traceNested(b))
		}
	}
	return all
}

func (s scope) traceNested(b *hclsyntax.Block) value {
	forEach := b.Body.Attributes["for_each"]
	if b.Type != "dynamic" || len(b.Labels) != 1 || forEach == nil {
		return s.traceBody(b.Body).under(inList).under(b.Type)
	}
	iterator := b.Labels[0]
	if a := b.Body.Attributes["iterator"]; a != nil {
		iterator = hcl.ExprAsKeyword(a.Expr)
	}
	return s.iterating(iterator, s.trace(forEach.Expr)).traceBody(b.Body, "for_each", "iterator").at("content").under(b.Labels[0])
}

// lose takes note of a value that goes where it cannot be followed, and returns what may come of it.
func (s scope) lose(v value) value {
	for _, r := range things[*reading](v) {
		r.lost = true
	}
	for _, f := range things[*storedFile](v) {
		f.lost = true
	}
	return union(just(other{}), v.secrets())
}

func (s scope) loseAt(v value, at hcl.Range) value {
	for _, vm := range things[*vm](v) {
		s.passesOn(vm, at)
	}
	return s.lose(v)
}

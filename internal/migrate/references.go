package migrate

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// A holder is what an expression is known to give: a VM, or collections of
// them to some depth. Anything else is the zero holder.
type holder struct {
	vm    *vm
	depth int
}

func (h holder) element() holder {
	if h.depth == 0 {
		return holder{}
	}
	return holder{h.vm, h.depth - 1}
}

func (h holder) collection() holder {
	if h.vm == nil {
		return h
	}
	return holder{h.vm, h.depth + 1}
}

// A tracer follows VMs through expressions, to find where their `cpu`, or a block that they lack, is read.
type tracer struct {
	*migration
	vms      map[*module]map[string]*vm
	followed map[namedValue]holder
}

type namedValue struct {
	mod  *module
	name string
}

// A scope gives meaning to the names in an expression.
type scope struct {
	*tracer
	mod   *module
	file  *file
	names map[string]holder // such as "self" and "each.value"
	item  holder            // of the innermost splat
}

func (s scope) with(name string, h holder) scope {
	s.names = maps.Clone(s.names)
	s.names[name] = h
	return s
}

func (t *tracer) scopeOf(mod *module, f *file) scope {
	return scope{tracer: t, mod: mod, file: f, names: map[string]holder{}}
}

func (t *tracer) renameReferences(mod *module) {
	for _, b := range mod.blocks {
		s := t.scopeOf(mod, b.file)
		if b.Type == "resource" && b.Labels[0] == proxmox.landmark {
			s = s.with("self", holder{vm: t.vms[mod][b.Labels[1]]})
		}
		if a := b.attribute("for_each"); a != nil {
			s = s.with("each.value", s.traceAny(a.Expr).element())
		}
		for _, a := range b.attributes() {
			if h := s.traceAny(a.Expr); b.Type == "module" && a.Name != "depends_on" && a.Name != "for_each" {
				s.escapes(h, a.Range)
			}
		}
		if body, isNative := b.Body.(*hclsyntax.Body); isNative {
			s.traceBlocks(body)
		}
	}
}

func (s scope) traceBlocks(body *hclsyntax.Body) {
	for _, b := range body.Blocks {
		inner := s
		if forEach := b.Body.Attributes["for_each"]; b.Type == "dynamic" && len(b.Labels) == 1 && forEach != nil {
			iterator := b.Labels[0]
			if a := b.Body.Attributes["iterator"]; a != nil {
				iterator = hcl.ExprAsKeyword(a.Expr)
			}
			inner = s.with(iterator+".value", s.trace(forEach.Expr).element())
		}
		for _, a := range (block{Block: b.AsHCLBlock()}).attributes() {
			inner.traceAny(a.Expr)
		}
		inner.traceBlocks(b.Body)
	}
}

var jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// traceAny traces native syntax, or the templates in the strings of JSON.
func (s scope) traceAny(expr hcl.Expression) (h holder) {
	if native, ok := expr.(hclsyntax.Expression); ok {
		return s.trace(native)
	}
	text := s.file.slice(expr.Range())
	for _, span := range jsonString.FindAllStringIndex(text, -1) {
		// An escaped quote becomes a quote and a space, which keeps every offset.
		template := strings.ReplaceAll(text[span[0]+1:span[1]-1], `\"`, ` "`)
		from := hcl.Pos{Byte: expr.Range().Start.Byte + span[0] + 1}
		if parsed, diagnostics := hclsyntax.ParseTemplate([]byte(template), s.file.path, from); !diagnostics.HasErrors() {
			if traced := s.trace(parsed); span[0] == 0 {
				h = traced
			}
		}
	}
	return h
}

var (
	collectionFunctions = strings.Fields("values tolist toset tomap concat merge slice reverse distinct try coalesce coalescelist")
	elementFunctions    = strings.Fields("one element lookup")
)

// trace returns what an expression holds, and renames what it reads on the way.
func (s scope) trace(expr hclsyntax.Expression) holder {
	switch e := expr.(type) {
	case *hclsyntax.ScopeTraversalExpr:
		return s.step(s.resolve(e.Traversal))
	case *hclsyntax.RelativeTraversalExpr:
		return s.step(s.trace(e.Source), e.Traversal)
	case *hclsyntax.IndexExpr:
		s.trace(e.Key)
		return s.trace(e.Collection).element()
	case *hclsyntax.SplatExpr:
		source := s.trace(e.Source)
		s.item = cmp.Or(source.element(), source)
		return s.trace(e.Each).collection()
	case *hclsyntax.AnonSymbolExpr:
		return s.item
	case *hclsyntax.ForExpr:
		inner := s.with(e.KeyVar, holder{}).with(e.ValVar, s.trace(e.CollExpr).element())
		inner.traceAll(e.KeyExpr, e.CondExpr)
		return inner.trace(e.ValExpr).collection()
	case *hclsyntax.FunctionCallExpr:
		return s.traceCall(e)
	case *hclsyntax.TupleConsExpr:
		return s.traceAll(e.Exprs...).collection()
	case *hclsyntax.ObjectConsExpr:
		for _, item := range e.Items {
			s.escapes(s.traceAll(item.KeyExpr, item.ValueExpr), item.ValueExpr.Range())
		}
	case *hclsyntax.ObjectConsKeyExpr:
		s.trace(e.Wrapped)
	case *hclsyntax.ParenthesesExpr:
		return s.trace(e.Expression)
	case *hclsyntax.ConditionalExpr:
		return s.traceAll(e.Condition, e.TrueResult, e.FalseResult)
	case *hclsyntax.TemplateWrapExpr:
		return s.trace(e.Wrapped)
	case *hclsyntax.TemplateExpr:
		s.traceAll(e.Parts...)
	case *hclsyntax.TemplateJoinExpr:
		s.trace(e.Tuple)
	case *hclsyntax.BinaryOpExpr:
		s.traceAll(e.LHS, e.RHS)
	case *hclsyntax.UnaryOpExpr:
		s.trace(e.Val)
	}
	return holder{}
}

// traceAll returns the first holder among expressions.
func (s scope) traceAll(exprs ...hclsyntax.Expression) (first holder) {
	for _, expr := range exprs {
		first = cmp.Or(first, s.trace(expr))
	}
	return first
}

func (s scope) traceCall(call *hclsyntax.FunctionCallExpr) holder {
	switch h := s.traceAll(call.Args...); {
	case call.Name == "lookup" && h.depth == 0 && len(call.Args) > 1 && literal(call.Args[1]) == "cpu":
		s.readsCPU(h, call.Args[1].Range())
	case call.Name == "flatten" && h.vm != nil:
		return holder{h.vm, 1}
	case slices.Contains(elementFunctions, call.Name):
		return h.element()
	case slices.Contains(collectionFunctions, call.Name):
		return h
	}
	return holder{}
}

// resolve returns what the first steps of a traversal name, and the other steps.
func (s scope) resolve(steps hcl.Traversal) (holder, hcl.Traversal) {
	root := steps.RootName()
	if h, bound := s.names[root]; bound || len(steps) == 1 {
		return h, steps[1:]
	}
	name, rest := nameOf(steps[1]), steps[2:]
	switch root {
	case proxmox.landmark:
		h := holder{vm: s.vms[s.mod][name]}
		if h.vm != nil && h.vm.repeated {
			h.depth = 1
		}
		return h, rest
	case "local":
		return s.follow(s.mod, "locals", name), rest
	case "module":
		if len(rest) > 0 {
			if _, indexed := rest[0].(hcl.TraverseIndex); indexed {
				rest = rest[1:]
			}
		}
		if child := s.mod.calls[name]; child != nil && len(rest) > 0 {
			return s.follow(child, "output", nameOf(rest[0])), rest[1:]
		}
	}
	return s.names[root+"."+name], rest
}

// follow returns what a module's local or output holds.
func (t *tracer) follow(mod *module, blockType, name string) holder {
	key := namedValue{mod, blockType + "." + name}
	if h, seen := t.followed[key]; seen {
		return h
	}
	t.followed[key] = holder{} // ends a cycle
	for _, b := range mod.blocksOf(blockType) {
		a := b.attribute(name)
		if blockType == "output" {
			a = b.attribute("value")
		}
		if a != nil && (blockType != "output" || b.Labels[0] == name) {
			t.followed[key] = t.scopeOf(mod, b.file).traceAny(a.Expr)
		}
	}
	return t.followed[key]
}

func nameOf(step hcl.Traverser) string {
	switch step := step.(type) {
	case hcl.TraverseAttr:
		return step.Name
	case hcl.TraverseIndex:
		if step.Key.Type() == cty.String {
			return strings.TrimSpace(step.Key.AsString())
		}
	}
	return ""
}

func (s scope) step(h holder, steps hcl.Traversal) holder {
	for i, step := range steps {
		if h.depth == 0 && nameOf(step) == "cpu" && i == len(steps)-1 {
			s.readsCPU(h, step.SourceRange())
		}
		if h.depth == 0 && h.vm != nil && slices.Contains(h.vm.lacks, nameOf(step)) {
			s.readsUndeclared(steps[i:])
		}
		h = h.element()
	}
	return h
}

func (s scope) readsCPU(h holder, at hcl.Range) {
	switch {
	case h.vm == nil:
	case h.vm.form == cpuIsType:
		s.file.insert(afterCPU(s.file, at), "_type")
	case h.vm.form == cpuIsAbsent:
		s.note(s.file, at.Start.Byte, "this reads `cpu` of a VM that does not set it. If the CPU type is meant, set and read `cpu_type`.")
	}
}

// escapes warns where a whole VM goes to a place that we do not follow.
func (s scope) escapes(h holder, at hcl.Range) {
	if h.vm != nil && h.vm.form == cpuIsType {
		s.note(s.file, at.Start.Byte, "this passes on a whole VM. Whatever reads its `cpu` must now read `cpu_type`.")
	}
}

package migrate

import (
	"cmp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// traceAny traces native syntax, or JSON with templates in its strings.
func (s scope) traceAny(expr hcl.Expression) value {
	if native, ok := expr.(hclsyntax.Expression); ok {
		return s.trace(native)
	}
	all := value{}
	pairs, _ := hcl.ExprMap(expr)
	for _, pair := range pairs {
		all = union(all, s.traceAny(pair.Value).under(cmp.Or(literal(pair.Key), inMap)))
	}
	items, _ := hcl.ExprList(expr)
	for _, item := range items {
		all = union(all, s.traceAny(item).under(inList))
	}
	text := s.file.slice(expr.Range())
	if len(text) < 2 || text[0] != '"' {
		return all
	}
	// An escaped quote becomes a quote and a space, which keeps every offset.
	template := strings.ReplaceAll(text[1:len(text)-1], `\"`, ` "`)
	parsed, diagnostics := hclsyntax.ParseTemplate([]byte(template), s.file.path, hcl.Pos{Byte: expr.Range().Start.Byte + 1})
	if diagnostics.HasErrors() {
		return just(other{})
	}
	return s.trace(parsed)
}

// trace returns what an expression holds, and takes note of what it reads on the way.
func (s scope) trace(expr hclsyntax.Expression) value {
	switch e := expr.(type) {
	case nil:
		return nil
	case *hclsyntax.ScopeTraversalExpr:
		return s.step(s.resolve(e.Traversal))
	case *hclsyntax.RelativeTraversalExpr:
		return s.step(s.trace(e.Source), e.Traversal)
	case *hclsyntax.IndexExpr:
		s.lose(s.trace(e.Key))
		return s.element(s.trace(e.Collection))
	case *hclsyntax.SplatExpr:
		s.item = s.trace(e.Source).items()
		return s.trace(e.Each).under(inList)
	case *hclsyntax.AnonSymbolExpr:
		return s.item
	case *hclsyntax.ForExpr:
		return s.traceFor(e)
	case *hclsyntax.FunctionCallExpr:
		return s.traceFunction(e)
	case *hclsyntax.TupleConsExpr:
		return s.traceAll(e.Exprs...).under(inList)
	case *hclsyntax.ObjectConsExpr:
		return s.traceObject(e)
	case *hclsyntax.ObjectConsKeyExpr:
		return s.trace(e.Wrapped)
	case *hclsyntax.ParenthesesExpr:
		return s.trace(e.Expression)
	case *hclsyntax.ConditionalExpr:
		return union(s.trace(e.Condition).secrets(), s.traceAll(e.TrueResult, e.FalseResult))
	case *hclsyntax.TemplateWrapExpr:
		return s.trace(e.Wrapped)
	case *hclsyntax.TemplateExpr:
		if isBlank(e) {
			return nil
		}
		if windowsType.MatchString(literal(e)) {
			return union(just(other{}), just(windows{}))
		}
		return s.lose(s.traceAll(e.Parts...))
	case *hclsyntax.TemplateJoinExpr:
		return s.lose(s.trace(e.Tuple))
	case *hclsyntax.BinaryOpExpr:
		if isBlank(e.LHS) || isBlank(e.RHS) { // a document is no more blank than an id
			return s.traceAll(e.LHS, e.RHS).secrets()
		}
		return s.lose(s.traceAll(e.LHS, e.RHS))
	case *hclsyntax.UnaryOpExpr:
		return s.lose(s.trace(e.Val))
	case *hclsyntax.LiteralValueExpr:
		if isBlank(e) {
			return nil
		}
		if text := literal(e); strings.Contains(text, "snippets/") {
			s.spelled[text] = true
		}
	}
	return just(other{})
}

// isBlank reports whether an expression is null or the empty string.
func isBlank(expr hcl.Expression) bool {
	v, diagnostics := expr.Value(nil)
	return !diagnostics.HasErrors() && (v.IsNull() || v.RawEquals(cty.StringVal("")))
}

func (s scope) traceAll(exprs ...hclsyntax.Expression) value {
	var values []value
	for _, expr := range exprs {
		values = append(values, s.trace(expr))
	}
	return union(values...)
}

func (s scope) traceObject(e *hclsyntax.ObjectConsExpr) value {
	var attributes []value
	for _, item := range e.Items {
		s.lose(s.trace(item.KeyExpr))
		attributes = append(attributes, s.trace(item.ValueExpr).under(cmp.Or(literal(item.KeyExpr), inMap)))
	}
	return union(attributes...)
}

func (s scope) traceFor(e *hclsyntax.ForExpr) value {
	inner := s.with(e.KeyVar, just(other{})).with(e.ValVar, s.element(s.trace(e.CollExpr)))
	result := inner.trace(e.ValExpr)
	if e.KeyExpr == nil || e.Group {
		result = result.under(inList)
	}
	if e.KeyExpr != nil {
		result = result.under(inMap)
	}
	return union(result, s.lose(inner.traceAll(e.KeyExpr, e.CondExpr)).secrets())
}

// element returns any part of a value. Which attribute of a file that is, nobody can tell.
func (s scope) element(v value) value {
	s.lose(v.top())
	return v.at("")
}

func (s scope) traceFunction(call *hclsyntax.FunctionCallExpr) value {
	args := make([]value, max(len(call.Args), 3))
	for i, arg := range call.Args {
		args[i] = s.trace(arg)
		if call.ExpandFinal && i == len(call.Args)-1 {
			args[i] = args[i].at("")
		}
	}
	switch all := union(args...); call.Name {
	case "try", "merge", "concat", "reverse", "tolist", "tomap", "tostring", "sensitive":
		return all
	case "coalesce", "coalescelist", "compact", "distinct", "toset":
		return union(all, all.secrets()) // these make their whole result sensitive
	case "slice":
		return union(args[0], all.secrets())
	case "one", "element":
		return args[0].at("")
	case "values":
		return s.element(args[0]).under(inList)
	case "zipmap":
		return union(args[1].at("").under(inMap), s.lose(args[0]).secrets())
	case "flatten":
		return all.flattened()
	case "length", "keys", "can":
		return union(just(other{}), all.top().secrets())
	case "lookup":
		if len(call.Args) > 1 && literal(call.Args[1]) != "" {
			key := hcl.TraverseAttr{Name: literal(call.Args[1]), SrcRange: call.Args[1].Range()}
			return union(s.step(args[0], hcl.Traversal{key}), args[2])
		}
		return union(s.element(args[0]), args[2])
	default:
		return s.loseAt(all, call.Range())
	}
}

// resolve returns what the first steps of a traversal name, and the other steps.
func (s scope) resolve(steps hcl.Traversal) (value, hcl.Traversal) {
	root := steps.RootName()
	if v, bound := s.names[root]; bound || len(steps) == 1 {
		return v, steps[1:]
	}
	v, known := s.named[namedValue{s.mod, root + "." + nameOf(steps[1])}]
	if !known && !slices.Contains([]string{"var", "local", "module"}, root) {
		v = just(other{})
	}
	return v, steps[2:]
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

func (s scope) step(v value, steps hcl.Traversal) value {
	for i, step := range steps {
		next := v.at(nameOf(step))
		for _, vm := range things[*vm](v.top()) {
			s.readsVM(vm, steps[i:])
			next[held{thing: other{}}] = true
		}
		for _, guest := range things[*bpgGuest](v.top()) {
			if name := nameOf(step); name == "id" || name == "vm_id" {
				next[held{thing: guestID{guest.key()}}] = true
			}
		}
		if things[*storedFile](v.top()) != nil {
			next[held{thing: s.readsFile(v, steps[i:])}] = true
		}
		v = next
	}
	return v
}

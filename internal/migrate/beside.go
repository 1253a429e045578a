package migrate

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2"
)

// What cannot switch keeps its old provider, under a second local name beside ours.

// oldEntry returns the lead's requirement as it is before the switch.
func (pt *part) oldEntry() entry {
	e := entry{source: pt.oldNamespace() + "/" + pt.name}
	for _, r := range pt.mod.requirements() {
		if r.Name != pt.lead.localName {
			continue
		}
		e.source = cmp.Or(r.text("source"), e.source)
		e.version = cmp.Or(r.text("version"), literal(r.Expr), e.version)
		if expr := r.field("configuration_aliases"); expr != nil {
			aliases, _ := hcl.ExprList(expr)
			for _, alias := range aliases {
				e.aliases = append(e.aliases, strings.Trim(r.block.file.renamed(alias, pt.oldName), `"`))
			}
		}
		if r.block.isOverride() {
			break
		}
	}
	return e
}

// keepBeside copies the provider's blocks, and points the resources that stay at the copies.
func (m *migration) keepBeside(pt *part) {
	for _, u := range pt.providerBlocks(pt.lead.localName) {
		u.copyAs(pt.oldName)
	}
	for _, u := range pt.uses {
		if !m.stays(u) || u.source != pt.lead.source {
			continue
		}
		if a := u.attribute("provider"); a != nil {
			u.file.replace(a.Expr.Range(), u.file.renamed(a.Expr, pt.oldName))
		} else if !u.isOverride() {
			u.add("provider", pt.oldName, strconv.Quote(pt.oldName))
		}
	}
	for _, b := range pt.mod.blocksOf("import") {
		to, a := b.attribute("to"), b.attribute("provider")
		if to == nil || a == nil || b.file.localNameIn(a.Expr) != pt.lead.localName {
			continue
		}
		name, _, _ := strings.Cut(strings.Trim(b.file.slice(to.Expr.Range()), `"`), "[")
		if m.staying[address{pt.mod, name}] != "" {
			b.file.replace(a.Expr.Range(), b.file.renamed(a.Expr, pt.oldName))
		}
	}
}

// passProviders gives a called module each of the two providers under the name that it has there.
func (m *migration) passProviders(pt *part, call block) {
	f, passed := call.file, call.passedProviders()
	var child *part
	if mod := pt.mod.calls[call.Labels[0]]; mod != nil {
		child = mod.partOf(pt.provider)
	}
	staysWhole := pt.mod.remote[call.Labels[0]] == pt.provider || child != nil && !m.switches(child)
	for _, pair := range passed {
		from := f.localNameIn(pair.Value)
		switch {
		case pt.oldName == "" || from != pt.lead.localName && from != pt.oldName:
		case staysWhole:
			f.replace(pair.Value.Range(), f.renamed(pair.Value, pt.oldName))
		case child != nil && f.localNameIn(pair.Key) == child.lead.localName:
			f.replace(pair.Value.Range(), f.renamed(pair.Value, pt.lead.localName))
			isPassed := slices.ContainsFunc(passed, func(p hcl.KeyValuePair) bool { return f.localNameIn(p.Key) == child.oldName })
			if child.oldName != "" && !isPassed {
				f.insertPair(pair, f.renamed(pair.Key, child.oldName), f.renamed(pair.Value, pt.oldName))
			}
		}
	}
}

func (b block) passedProviders() (pairs []hcl.KeyValuePair) {
	if a := b.attribute("providers"); a != nil {
		pairs, _ = hcl.ExprMap(a.Expr)
	}
	return pairs
}

// insertPair adds a key and a value before another pair, and laid out like it.
func (f *file) insertPair(before hcl.KeyValuePair, key, value string) {
	at := before.Key.Range().Start.Byte
	separator := ", "
	if strings.HasSuffix(f.text[:at], "\n"+f.indentAt(at)) {
		separator = "\n" + f.indentAt(at)
		if f.isJSON() {
			separator = "," + separator
		}
	}
	f.insert(at, key+f.text[before.Key.Range().End.Byte:before.Value.Range().Start.Byte]+value+separator)
}

var firstWord = regexp.MustCompile(`[\pL\pN_-]+`)

// localNameIn returns the provider's name in a reference such as proxmox.east.
func (f *file) localNameIn(reference hcl.Expression) string {
	return firstWord.FindString(f.slice(reference.Range()))
}

// renamed returns such a reference with another name.
func (f *file) renamed(reference hcl.Expression, name string) string {
	return strings.Replace(f.slice(reference.Range()), f.localNameIn(reference), name, 1)
}

// copyAs adds a copy of a provider's block, with another label.
func (b block) copyAs(label string) {
	f, old := b.file, b.LabelRanges[0]
	if f.isJSON() {
		_, rest, _ := strings.Cut(f.text[old.End.Byte:], ":")
		var body json.RawMessage
		_ = json.NewDecoder(strings.NewReader(rest)).Decode(&body) // the file has been parsed
		f.insert(old.Start.Byte, strconv.Quote(label)+": "+string(body)+", ")
		return
	}
	end := b.inside.End.Byte + len("}")
	text := f.text[b.start():old.Start.Byte] + strconv.Quote(label) + f.text[old.End.Byte:end]
	f.insert(cmp.Or(f.endOfLine(end), end), "\n\n"+f.indentAt(b.start())+text)
}

// add gives a block one more argument, first if the layout allows.
func (b block) add(name, native, inJSON string) {
	f := b.file
	if f.isJSON() {
		b.append([]string{strconv.Quote(name) + ": " + inJSON})
		return
	}
	line, at := name+" = "+native, f.endOfLine(b.inside.Start.Byte)
	content := strings.TrimLeft(f.text[max(at, b.inside.Start.Byte):max(at, b.inside.End.Byte)], " \t\r\n")
	if at == 0 || content == "" {
		b.append([]string{line})
		return
	}
	f.insert(at, "\n"+f.indentAt(b.inside.End.Byte-len(content))+line+"\n")
}

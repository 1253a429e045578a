package userdata

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/agext/levenshtein"

	"firstboot/internal/cloudinit/userdata/schema"
)

// A key that is not like a name may be a piece of a command, or a secret.
var nameLike = regexp.MustCompile(`^[A-Za-z/][\w./-]{0,31}$`)

func quoteKey(key string) string {
	if nameLike.MatchString(key) {
		return "`" + key + "`"
	}
	return "this key"
}

func (p *path) String() string {
	if p == nil {
		return "the document"
	}
	text := ""
	for ; p != nil; p = p.parent {
		switch {
		case p.key == nil:
			text = fmt.Sprintf("[%d]", p.index) + text
		case nameLike.MatchString(p.key.text):
			text = "." + p.key.text + text
		default:
			text = ".*" + text
		}
	}
	return "`" + strings.TrimPrefix(text, ".") + "`"
}

func count(n int, noun string) string {
	if n == 1 {
		return "one " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func either(choices []string) string {
	if last := len(choices) - 1; last > 0 {
		return strings.Join(choices[:last], ", ") + " or " + choices[last]
	}
	return strings.Join(choices, "")
}

// expected lists, in words, what the rules allow and do not deprecate.
func expected(rules []*schema.Rule) (choices []string) {
	for _, rule := range rules {
		var more []string
		switch {
		case rule.DeprecatedIn != "" && len(rules) > 1:
		case rule.Values != nil:
			for _, allowed := range rule.Values {
				more = append(more, fmt.Sprintf("%#v", allowed))
			}
		case rule.Types != nil:
			for _, name := range rule.Types {
				more = append(more, schemaTypes[name].String())
			}
		case rule.Ref != "":
			more = expected([]*schema.Rule{schema.Named(rule.Ref)})
		default:
			more = expected(slices.Concat(rule.AnyOf, rule.OneOf))
		}
		for _, choice := range more {
			if !slices.Contains(choices, choice) {
				choices = append(choices, choice)
			}
		}
	}
	return choices
}

func mismatch(v *value, rules []*schema.Rule, p *path) *Finding {
	choices := expected(rules)
	fix := "Make it " + either(choices)
	switch {
	case slices.ContainsFunc(rules, func(r *schema.Rule) bool { return hasType(v, r) }) && v.typ == textType:
		return v.warningf(fix, "%s has a value that cloud-init does not know", p)
	case v.typ == nullType:
		fix += ", or leave it out"
	case v.isScalar() && (slices.Contains(choices, textType.String()) || slices.Contains(choices, fmt.Sprintf("%q", v.text))):
		fix = quoteIt
	case v.typ == textType && slices.Contains(choices, unquotedType(v.text).String()):
		fix = "Remove the quotes"
	}
	return v.warningf(fix, "%s is %s, where cloud-init expects %s", p, describe(v), either(choices))
}

// describe names a value's type, as the subject of a sentence needs it.
func describe(v *value) string {
	if v.typ == boolType {
		return "a boolean"
	}
	return v.typ.String()
}

func deprecated(v *value, rule *schema.Rule, p *path) *Finding {
	if rule.Successor != "" && rule.Values == nil && p != nil && p.key != nil {
		return p.key.warningf("Use `"+rule.Successor+"`", "%s is deprecated since cloud-init %s", p, rule.DeprecatedIn)
	}
	return v.warningf("See cloud-init's reference for the form that replaces it",
		"this form of %s is deprecated since cloud-init %s", p, rule.DeprecatedIn)
}

func unknownKey(key *value, rule *schema.Rule, p *path) *Finding {
	current := slices.Sorted(maps.Keys(rule.Keys))
	current = slices.DeleteFunc(current, func(name string) bool { return rule.Keys[name].DeprecatedIn != "" })
	fix := "Remove it, or correct its indentation"
	if nearest := nearestName(key.text, current); nearest != "" {
		fix = "Did you mean `" + nearest + "`? Otherwise remove it"
	}
	return key.warningf(fix, "cloud-init does not know %s in %s", quoteKey(key.text), p)
}

// nearestName returns the name that word most likely misspells, if any.
func nearestName(word string, names []string) (nearest string) {
	if !nameLike.MatchString(word) {
		return ""
	}
	word = strings.ToLower(word)
	least := min(len(word)/3, 3) + 1
	for _, name := range names {
		if distance := levenshtein.Distance(word, name, nil); distance < least {
			nearest, least = name, distance
		}
	}
	return nearest
}

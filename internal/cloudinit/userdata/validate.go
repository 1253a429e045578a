package userdata

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"firstboot/internal/cloudinit/userdata/schema"
)

// A path leads from the top of a document to a value.
type path struct {
	parent *path
	key    *value // nil for an item of a list
	index  int
}

// A remark is a finding whose words are put off: most are about alternatives
// that turn out not to matter.
type remark struct {
	valid bool // the value is allowed all the same, though deprecated
	say   func() *Finding
}

type remarks []remark

func (rs *remarks) add(say func() *Finding) { *rs = append(*rs, remark{say: say}) }

func (rs remarks) faults() (n int) {
	for _, r := range rs {
		if !r.valid {
			n++
		}
	}
	return n
}

// maxRemarks is how many of one part's remarks are put into words.
const maxRemarks = 20 * maxFindings

// validate holds a value to a rule of the table. cloud-init only logs what
// its schema rejects, so every finding is a warning.
func validate(v *value, rule string) (fs findings) {
	var rs remarks
	rs.check(v, schema.Named(rule), nil)
	for _, r := range rs[:min(len(rs), maxRemarks)] {
		fs.add(r.say())
	}
	return fs
}

func (rs *remarks) check(v *value, rule *schema.Rule, p *path) {
	if v.typ == templatedType {
		return
	}
	if rule.DeprecatedIn != "" {
		*rs = append(*rs, remark{valid: true, say: func() *Finding { return deprecated(v, rule, p) }})
	}
	if !hasType(v, rule) || !hasValue(v, rule) {
		rs.add(func() *Finding { return mismatch(v, []*schema.Rule{rule}, p) })
		return
	}
	switch v.typ {
	case mappingType:
		rs.checkMapping(v, rule, p)
	case listType:
		rs.checkList(v, rule, p)
	default:
		if want := scalarLimit(v, rule); want != "" {
			rs.outOfBounds(v, p, want)
		}
	}
	if rule.Ref != "" {
		rs.check(v, schema.Named(rule.Ref), p)
	}
	for _, also := range rule.AllOf {
		rs.check(v, also, p)
	}
	rs.checkAlternatives(v, rule.AnyOf, false, p)
	rs.checkAlternatives(v, rule.OneOf, true, p)
}

var schemaTypes = map[string]valueType{
	"null": nullType, "boolean": boolType, "integer": intType, "number": floatType,
	"string": textType, "array": listType, "object": mappingType,
}

func hasType(v *value, rule *schema.Rule) bool {
	return rule.Types == nil || slices.ContainsFunc(rule.Types, func(name string) bool {
		return schemaTypes[name] == v.typ || name == "number" && v.typ == intType
	})
}

func hasValue(v *value, rule *schema.Rule) bool {
	return rule.Values == nil || slices.ContainsFunc(rule.Values, func(allowed any) bool {
		switch allowed := allowed.(type) {
		case string:
			return v.typ == textType && v.text == allowed
		case bool:
			return v.typ == boolType && v.isFalse() != allowed
		case float64:
			n, ok := v.number()
			return ok && n == allowed
		}
		return v.typ == nullType
	})
}

// scalarLimit returns the limit that a scalar breaks, in words, if any.
func scalarLimit(v *value, rule *schema.Rule) string {
	if v.typ != textType {
		switch n, ok := v.number(); {
		case ok && rule.Min != nil && n < *rule.Min:
			return fmt.Sprintf("be at least %v", *rule.Min)
		case ok && rule.Max != nil && n > *rule.Max:
			return fmt.Sprintf("be at most %v", *rule.Max)
		}
		return ""
	}
	if rule.MaxLength > 0 && len([]rune(v.text)) > rule.MaxLength {
		return fmt.Sprintf("have at most %d characters", rule.MaxLength)
	}
	if rule.Pattern != nil && !rule.Pattern.MatchString(strings.TrimSuffix(v.text, "\n")) {
		return fmt.Sprintf("match `%s`", rule.Pattern)
	}
	switch rule.Format {
	case "date":
		if _, err := time.Parse(time.DateOnly, v.text); err != nil {
			return `be a date such as "2030-12-31"`
		}
	case "uri":
		if u, err := url.Parse(v.text); err == nil && !u.IsAbs() {
			return "be a URL with its scheme"
		}
	case "hostname":
		if strings.ContainsAny(v.text, " /") {
			return "be one host name or address"
		}
	}
	return ""
}

func (rs *remarks) outOfBounds(v *value, p *path, want string) {
	rs.add(func() *Finding { return v.warningf("It must "+want, "%s is not as cloud-init expects", p) })
}

func (rs *remarks) checkList(v *value, rule *schema.Rule, p *path) {
	switch {
	case len(v.items) < rule.MinItems:
		rs.outOfBounds(v, p, "have at least "+count(rule.MinItems, "item")+", or be left out")
	case rule.MaxItems > 0 && len(v.items) > rule.MaxItems:
		rs.outOfBounds(v, p, "have at most "+count(rule.MaxItems, "item"))
	}
	seen := map[string]bool{}
	for i, item := range v.items {
		if rule.Items != nil {
			rs.check(item, rule.Items, &path{parent: p, index: i})
		}
		if rule.Unique && item.typ != templatedType {
			text := (&value{items: []*value{item}}).yaml()
			if seen[text] {
				rs.add(func() *Finding { return item.warningf("Remove it", "%s has this item twice", p) })
			}
			seen[text] = true
		}
	}
}

func (rs *remarks) checkMapping(v *value, rule *schema.Rule, p *path) {
	if len(v.pairs) < rule.MinKeys {
		rs.outOfBounds(v, p, "have at least "+count(rule.MinKeys, "key")+", or be left out")
	}
	for _, key := range rule.Required {
		if v.index(key) < 0 {
			rs.add(func() *Finding { return v.warningf("Add it", "%s has no `%s`", p, key) })
		}
	}
	for _, kv := range v.pairs {
		known := kv.key.typ == templatedType
		apply := func(r *schema.Rule) {
			known = true
			rs.check(kv.value, r, &path{parent: p, key: kv.key})
		}
		if r := rule.Keys[kv.key.text]; r != nil {
			apply(r)
		}
		for _, kp := range rule.KeyPatterns {
			if kv.key.typ == textType && kp.Pattern.MatchString(kv.key.text) {
				apply(kp.Rule)
			}
		}
		switch {
		case known:
		case rule.KeyPatterns != nil && kv.key.typ != textType:
			rs.add(func() *Finding {
				return kv.key.warningf("Put it in quotes", "this key of %s is %s, not text", p, kv.key.typ)
			})
		case rule.OtherKeys != nil:
			apply(rule.OtherKeys)
		case rule.Closed:
			rs.add(func() *Finding { return unknownKey(kv.key, rule, p) })
		}
	}
}

// checkAlternatives reports on the alternative that the author most likely meant.
func (rs *remarks) checkAlternatives(v *value, alternatives []*schema.Rule, exclusive bool, p *path) {
	if alternatives == nil {
		return
	}
	if selector := v.get("type"); selector != nil && selector.typ != templatedType {
		selected, choices := selectByType(selector, alternatives)
		if selected == nil {
			rs.add(func() *Finding { return mismatch(selector, choices, &path{parent: p, key: v.key("type")}) })
			return
		}
		alternatives = selected
	}
	var best remarks
	tried, fitting := 0, 0
	for _, alternative := range alternatives {
		if !hasType(v, alternative) {
			continue
		}
		var trial remarks
		trial.check(v, alternative, p)
		tried++
		if tried == 1 || trial.faults() < best.faults() {
			best = trial
		}
		if trial.faults() == 0 {
			fitting++
		}
	}
	switch {
	case fitting > 1 && exclusive && v.typ == mappingType:
		rs.add(func() *Finding {
			return v.warningf("Keep the keys of one form only", "%s mixes forms that exclude each other", p)
		})
	case fitting == 0 && (tried == 0 || tried > 1 && v.isScalar()):
		rs.add(func() *Finding { return mismatch(v, alternatives, p) })
	default:
		*rs = append(*rs, best...)
	}
}

// selectByType returns the alternatives that a `type` key leaves open, and
// their rules for that key.
func selectByType(selector *value, alternatives []*schema.Rule) (selected, choices []*schema.Rule) {
	for _, alternative := range alternatives {
		choice := cmp.Or(schema.Named(alternative.Ref), alternative).Keys["type"]
		if choice == nil || hasValue(selector, choice) {
			selected = append(selected, alternative)
		}
		if choice != nil {
			choices = append(choices, choice)
		}
	}
	return selected, choices
}

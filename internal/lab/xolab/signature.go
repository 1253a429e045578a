package xolab

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// parameter is a method's signature, or one entry of it.
type parameter struct {
	types, choices []string
	minimum        *int64
	optional       bool
	// members has "*" for an array's items, and for the members of an object that are not named.
	members map[string]*parameter
}

// parseSignature reads words such as "size?:integer|null", "mode:=a|=b", "mtu:integer|>=68" and,
// after its parents, "VIFs.*.mac?:string". Type "text" is a string that may be empty.
func parseSignature(signature string) *parameter {
	root := &parameter{types: []string{"object"}, members: map[string]*parameter{}}
	for word := range strings.FieldsSeq(signature) {
		path, terms, _ := strings.Cut(word, ":")
		path, optional := strings.CutSuffix(path, "?")
		p := root
		for name := range strings.SplitSeq(path, ".") {
			if p.members == nil {
				p.members = map[string]*parameter{}
			}
			if p.members[name] == nil {
				p.members[name] = &parameter{optional: optional || name == "*"}
			}
			p = p.members[name]
		}
		for term := range strings.SplitSeq(terms, "|") {
			if choice, ok := strings.CutPrefix(term, "="); ok {
				p.choices = append(p.choices, choice)
			} else if minimum, err := strconv.ParseInt(strings.TrimPrefix(term, ">="), 10, 64); err == nil {
				p.minimum = &minimum
			} else {
				p.types = append(p.types, term)
			}
		}
	}
	return root
}

func (s *Server) checkParams(signature string, f fields) error {
	return s.check(parseSignature(signature), "", map[string]any(f))
}

func (s *Server) check(p *parameter, path string, value any) error {
	kind := jsonType(value)
	allows := func(name string) bool { return slices.Contains(p.types, name) }
	switch {
	case allows("any"), kind == "string" && (allows("text") || slices.Contains(p.choices, as[string](value))):
		return nil
	case p.choices != nil:
		return invalid(path, "must be equal to one of the allowed values")
	case !allows(kind) && (kind != "integer" || !allows("number")):
		return invalid(path, "must be "+strings.Join(p.jsonTypes(), ","))
	case value == "" && !s.legacy:
		return invalid(path, "must NOT have fewer than 1 characters")
	case p.minimum != nil && as[int64](value) < *p.minimum:
		return invalid(path, "must be >= "+strconv.FormatInt(*p.minimum, 10))
	case p.members == nil:
		return nil
	}
	return s.checkMembers(p, path, value)
}

func (s *Server) checkMembers(p *parameter, path string, value any) error {
	members := fields{}
	maps.Copy(members, as[map[string]any](value))
	for i, item := range as[[]any](value) {
		members[strconv.Itoa(i)] = item
	}
	for name, member := range p.members {
		if !member.optional && !members.has(name) {
			return invalid(path, "must have required property '"+name+"'")
		}
	}
	for name, value := range members {
		member := p.members[name]
		if member == nil {
			member = p.members["*"]
		}
		if member == nil {
			return invalid(path, "must NOT have additional properties")
		}
		if err := s.check(member, path+"/"+name, value); err != nil {
			return err
		}
	}
	return nil
}

func (p *parameter) jsonTypes() []string {
	return each(p.types, func(name string) string { return strings.ReplaceAll(name, "text", "string") })
}

func jsonType(value any) string {
	switch value := value.(type) {
	case string:
		return "string"
	case bool:
		return "boolean"
	case []any:
		return "array"
	case map[string]any:
		return "object"
	case json.Number:
		if _, err := value.Int64(); err == nil {
			return "integer"
		}
		return "number"
	}
	return "null"
}

func (s *Server) describeMethods(*call) (any, error) {
	described := fields{}
	for name, m := range s.methods {
		params := fields{}
		for name, p := range parseSignature(m.params).members {
			switch types := p.jsonTypes(); {
			case name == "*":
				params[name] = fields{}
			case p.choices != nil:
				params[name] = fields{"enum": p.choices, "optional": p.optional}
			case len(types) == 1:
				params[name] = fields{"type": types[0], "optional": p.optional}
			default:
				params[name] = fields{"type": types, "optional": p.optional}
			}
		}
		described[name] = fields{"params": params}
	}
	return described, nil
}

package modelguest

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// mapping is a YAML mapping. Its values are mappings, []any and scalars.
type mapping = map[string]any

// parseYAML reads a document as PyYAML does: by YAML 1.1, and with the last of
// two equal keys winning. It uses version 3 of the library on purpose: the product
// uses version 4, and a fault of one parser must not sit on both sides of a test.
func parseYAML(document string) (any, error) {
	var root yaml.Node
	if err := yaml.Unmarshal([]byte(document), &root); err != nil || root.IsZero() {
		return nil, err
	}
	asPyYAML(&root)
	var value any
	err := root.Decode(&value)
	return value, err
}

var yaml11Booleans = map[string]string{
	"yes": "true", "Yes": "true", "YES": "true", "on": "true", "On": "true", "ON": "true",
	"no": "false", "No": "false", "NO": "false", "off": "false", "Off": "false", "OFF": "false",
}

func asPyYAML(node *yaml.Node) {
	if value, ok := yaml11Booleans[node.Value]; ok && node.Kind == yaml.ScalarNode && node.Style == 0 {
		node.Tag, node.Value = "!!bool", value
	}
	for _, child := range node.Content {
		asPyYAML(child)
	}
	if node.Kind != yaml.MappingNode {
		return
	}
	var pairs []*yaml.Node
	position := map[string]int{}
	for pair := range slices.Chunk(node.Content, 2) {
		key := pair[0]
		if key.Kind == yaml.ScalarNode && key.Tag != "!!merge" {
			key.Tag = "!!str"
		}
		if at, repeated := position[key.Value]; repeated {
			pairs[at+1] = pair[1]
			continue
		}
		position[key.Value] = len(pairs)
		pairs = append(pairs, pair...)
	}
	node.Content = pairs
}

var yamlProblem = regexp.MustCompile(`line (\d+): (.*)`)

// loadYAML returns the mapping in a document. Anything else draws a warning, and gives nil.
func (c *cloudInit) loadYAML(document string) mapping {
	value, err := parseYAML(document)
	if _, ok := value.(mapping); err == nil && value != nil && !ok {
		err = errors.New("Yaml load allows (<class 'dict'>,) root types, but got " + pythonType(value) + " instead")
	}
	if err == nil {
		return fields(value)
	}
	message := "Failed loading yaml blob. " + err.Error()
	if found := yamlProblem.FindStringSubmatch(err.Error()); found != nil {
		message = fmt.Sprintf("Failed loading yaml blob. Invalid format at line %s column 1: %q", found[1], found[2])
	}
	c.warn("util.py", message)
	return nil
}

func fields(value any) mapping {
	m, _ := value.(mapping)
	return m
}

func items(value any) []any {
	list, _ := value.([]any)
	return list
}

// text is Python's str of a scalar, and empty for anything else.
func text(value any) string {
	switch value := value.(type) {
	case nil, mapping, []any:
		return ""
	case bool:
		return map[bool]string{true: "True", false: "False"}[value]
	}
	return fmt.Sprint(value)
}

// texts reads a list of scalars, or a single one.
func texts(value any) []string {
	var all []string
	for _, item := range append(slices.Clone(items(value)), value) {
		if s := text(item); s != "" {
			all = append(all, s)
		}
	}
	return all
}

// enabled reads a switch as cloud-init does.
func enabled(value any, otherwise bool) bool {
	if value == nil {
		return otherwise
	}
	return slices.Contains([]string{"true", "1", "on", "yes"}, strings.ToLower(text(value)))
}

func pythonType(value any) string {
	switch value.(type) {
	case mapping:
		return "dict"
	case []any:
		return "list"
	case string:
		return "str"
	case bool:
		return "bool"
	case float64:
		return "float"
	case nil:
		return "NoneType"
	}
	return "int"
}

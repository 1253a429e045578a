package ansible

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
)

// Ansible converts arguments inside Python modules alone, so this file repeats its rules.

// convert takes a value as JSON gave it. Its errors quote no text, which may be secret.
func (o option) convert(value any) (any, error) {
	switch o.Type {
	case "bool":
		return toBool(value)
	case "int":
		return toInt(value)
	case "list":
		if o.Suboptions != nil {
			return o.toDictionaries(value)
		}
		return toList(value)
	case "path":
		text, err := toText(value)
		return expandPath(text), err
	case "dict":
		return o.toDictionary(value)
	case "raw":
		return value, nil
	}
	text, err := toText(value)
	if err != nil || o.Choices == nil || slices.Contains(o.Choices, text) {
		return text, err
	}
	// YAML reads a bare off as false.
	if text == "False" && slices.Contains(o.Choices, "off") {
		return "off", nil
	}
	return nil, fmt.Errorf("%q is not one of %s", text, strings.Join(o.Choices, ", "))
}

func toText(value any) (string, error) {
	switch value := value.(type) {
	case bool:
		return map[bool]string{true: "True", false: "False"}[value], nil
	case []any, map[string]any:
		return "", errors.New("it must be text, not a list or a dictionary")
	case nil:
		return "", nil
	}
	return fmt.Sprint(value), nil
}

func toBool(value any) (bool, error) {
	text, _ := toText(value)
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "t", "yes", "y", "on", "1", "1.0":
		return true, nil
	case "false", "f", "no", "n", "off", "0", "0.0":
		return false, nil
	}
	return false, errors.New("it must be true or false")
}

func toInt(value any) (int, error) {
	text, _ := toText(value)
	number, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || number != math.Trunc(number) || number < 0 || number > math.MaxInt32 {
		return 0, errors.New("it must be a whole number from 0 up, with no unit")
	}
	return int(number), nil
}

func toList(value any) ([]string, error) {
	items, isList := value.([]any)
	if !isList {
		text, err := toText(value)
		if err != nil {
			return nil, errors.New("it must be a list")
		}
		return strings.Split(text, ","), nil
	}
	list := make([]string, len(items))
	for i, item := range items {
		var err error
		list[i], err = toText(item)
		if err != nil {
			return nil, fmt.Errorf("item %d: %w", i+1, err)
		}
	}
	return list, nil
}

func (o option) toDictionaries(value any) ([]any, error) {
	items, isList := value.([]any)
	if !isList {
		return nil, errors.New("it must be a list of dictionaries")
	}
	list := make([]any, len(items))
	for i, item := range items {
		var err error
		list[i], err = o.toDictionary(item)
		if err != nil {
			return nil, fmt.Errorf("item %d: %w", i+1, err)
		}
	}
	return list, nil
}

var variableInPath = regexp.MustCompile(`\$(\w+|\{[^}]*\})`)

// expandPath leaves a variable that is not set as it is written, as Ansible does.
func expandPath(path string) string {
	path = variableInPath.ReplaceAllStringFunc(path, func(written string) string {
		if value, set := os.LookupEnv(strings.Trim(written, "${}")); set {
			return value
		}
		return written
	})
	if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(path, "~/") {
		return home + path[1:]
	}
	return path
}

func (o option) toDictionary(value any) (any, error) {
	entries, err := toEntries(value)
	if err != nil {
		return nil, err
	}
	if o.Suboptions != nil {
		given, err := readArguments(o.Suboptions, entries, os.Getenv)
		return given.withDefaults(o.Suboptions), err
	}
	texts := map[string]string{}
	for key, entry := range entries {
		if entry == nil {
			continue
		}
		texts[key], err = toText(entry)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", key, err)
		}
	}
	return texts, nil
}

var (
	pairPattern = regexp.MustCompile(`(?:\\.|"[^"]*"|'[^']*'|[^,\s])+`)
	quoting     = regexp.MustCompile(`\\(.)|"([^"]*)"|'([^']*)'`)
)

// toEntries reads a dictionary, which may come as JSON, as a Python literal or as key=value pairs.
func toEntries(value any) (map[string]any, error) {
	if entries, ok := value.(map[string]any); ok {
		return entries, nil
	}
	text, _ := value.(string)
	entries := map[string]any{}
	text = strings.TrimSpace(text)
	switch {
	case strings.HasPrefix(text, "{"):
		// Both are YAML in flow style. Nodes keep a number as it was written.
		var nodes map[string]yaml.Node
		if yaml.Unmarshal([]byte(text), &nodes) != nil {
			return nil, errors.New("its text is not a valid dictionary: check its quotes and braces")
		}
		for key, node := range nodes {
			var nested any
			switch isNull := node.Style == 0 && (node.Value == "null" || node.Value == "None"); {
			case node.Kind != yaml.ScalarNode && node.Decode(&nested) == nil:
				entries[key] = nested
			case !isNull:
				entries[key] = node.Value
			}
		}
	case strings.Contains(text, "="):
		for _, pair := range pairPattern.FindAllString(text, -1) {
			key, entry, ok := strings.Cut(quoting.ReplaceAllString(pair, "$1$2$3"), "=")
			if !ok {
				return nil, errors.New("it must be a dictionary; in key=value form, quote a value that holds a comma")
			}
			entries[key] = entry
		}
	default:
		return nil, errors.New("it must be a dictionary")
	}
	return entries, nil
}

// decodeInto fills a struct from arguments, whose types are known to fit.
func (a arguments) decodeInto(target any) error {
	data, err := json.Marshal(a)
	if err != nil {
		return err
	}
	decoder := json.NewDecoder(strings.NewReader(string(data)))
	decoder.UseNumber()
	return decoder.Decode(target)
}

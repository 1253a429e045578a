package ansible

import (
	"errors"
	"fmt"
	"maps"
	"strings"

	"firstboot/internal/pve/config"
)

// arguments are values of the types that their options declare: string, int, bool,
// []string, map[string]string for a plain dictionary, arguments for one with suboptions, and a list of those.
type arguments map[string]any

var errUnknownArgument = errors.New("not an argument of this module")

// readArguments converts what a task gives. Beside an error it returns the
// values that were good, so that their secrets can still be masked.
func readArguments(options map[string]option, raw map[string]any, getenv func(string) string) (arguments, error) {
	var errs []error
	for _, name := range config.SortedKeys(raw) {
		if _, known := options[name]; !known {
			errs = append(errs, fmt.Errorf("%s is %w%s", name, errUnknownArgument, suggestion(name, options)))
		}
	}
	given := arguments{}
	for _, name := range config.SortedKeys(options) {
		o, value, source := options[name], raw[name], name
		for _, variable := range o.Env {
			if text := getenv(variable.Name); value == nil && text != "" {
				value, source = text, variable.Name
			}
		}
		if value == nil {
			if o.Required {
				errs = append(errs, fmt.Errorf("%s is required", name))
			}
			continue
		}
		if converted, err := o.convert(value); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", source, err))
		} else {
			given[name] = converted
		}
	}
	return given, errors.Join(errs...)
}

func (a arguments) withDefaults(options map[string]option) arguments {
	all := arguments{}
	for name, o := range options {
		if o.Default != nil {
			all[name] = o.Default
		}
	}
	maps.Copy(all, a)
	return all
}

// suggestion names the option that was probably meant: a key given outside its dictionary, or a slip of spelling.
func suggestion(name string, options map[string]option) string {
	stem := strings.TrimRight(name, "0123456789")
	if options[stem].Type == "dict" {
		return fmt.Sprintf(": write %s: {%s: ...}", stem, name)
	}
	plain := strings.NewReplacer("_", "", "-", "", "s", "")
	for _, known := range config.SortedKeys(options) {
		if plain.Replace(known) == plain.Replace(strings.ToLower(stem)) {
			return ": did you mean " + known + "?"
		}
	}
	return ""
}

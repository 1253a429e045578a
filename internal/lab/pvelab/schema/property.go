package schema

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Props is a parsed property string, with aliases resolved and booleans as 0 or 1.
type Props map[string]string

// complaint is an error in Proxmox's wording, which Go's conventions do not bind.
type complaint string

func (c complaint) Error() string { return string(c) }

func complain(format string, args ...any) error { return complaint(fmt.Sprintf(format, args...)) }

// declaration finds an option. Where VMs and containers both have one of the name, it is the VM's.
func declaration(option string) Field {
	if f, known := VMOptions[option]; known {
		return f
	}
	return ContainerOptions[option]
}

// Parse reads the value of an option that was validated when it was stored.
func Parse(option, text string) Props { return declaration(option).Parse(text) }

// Print writes an option as Proxmox does.
func Print(option string, props Props) string { return declaration(option).Print(props) }

// Parse reads a property string that is known to be valid.
func (f Field) Parse(text string) Props {
	props, _ := f.keys().split(text)
	return props
}

// Print writes a property string: the default key bare, then the mandatory keys, then the rest in order.
func (f Field) Print(props Props) string {
	keys := f.keys()
	rest := maps.Clone(props)
	var parts []string
	if first := keys.defaultKey(); rest[first] != "" {
		part := rest[first]
		if pair := keys[part]; pair.KeyAlias == first && rest[pair.Alias] != "" {
			part += "=" + rest[pair.Alias]
			delete(rest, pair.Alias)
		}
		parts = append(parts, part)
		delete(rest, first)
	}
	for _, mandatory := range []bool{true, false} {
		for _, key := range slices.Sorted(maps.Keys(rest)) {
			if keys[key].Mandatory == mandatory {
				parts = append(parts, key+"="+rest[key])
			}
		}
	}
	return strings.Join(parts, ",")
}

func (f Field) keys() Object {
	if f.Keys != nil {
		return f.Keys
	}
	return NamedObjects[f.Format]
}

func (o Object) defaultKey() string {
	for key, f := range o {
		if f.IsDefault {
			return key
		}
	}
	return ""
}

// split returns what it has read so far along with an error.
func (o Object) split(text string) (Props, error) {
	props := Props{}
	for part := range strings.SplitSeq(text, ",") {
		key, value, keyed := strings.Cut(part, "=")
		switch {
		case strings.TrimSpace(part) == "":
			continue
		case keyed && (key == "" || value == "" || strings.Contains(strings.TrimSuffix(value, "\n"), "\n")):
			return props, complain("missing key in comma-separated list property")
		case !keyed:
			key, value = o.defaultKey(), part
			if key == "" {
				return props, complain("value without key, but schema does not define a default key")
			}
		}
		if err := o.assign(props, key, strings.TrimSuffix(value, "\n")); err != nil {
			return props, err
		}
	}
	return props, nil
}

var booleanWords = map[string]string{"on": "1", "yes": "1", "true": "1", "off": "0", "no": "0", "false": "0"}

func (o Object) assign(props Props, key, value string) error {
	if props[key] != "" {
		return complain("duplicate key in comma-separated list property: %s", key)
	}
	if f := o[key]; f.Alias != "" {
		if f.KeyAlias != "" {
			if props[f.KeyAlias] != "" {
				return complain("key alias '%s' is already defined", f.KeyAlias)
			}
			props[f.KeyAlias] = key
		}
		key = f.Alias
		if props[key] != "" {
			return complain("key '%s' is already defined (via alias)", key)
		}
	}
	if digit, known := booleanWords[strings.ToLower(value)]; known && o[key].Type == "boolean" {
		value = digit
	}
	props[key] = value
	return nil
}

func (f Field) checkFormat(r Release, path, text string) error {
	if keys := f.keys(); keys != nil {
		return keys.checkProperties(r, path, text, objectRules[f.Format])
	}
	if f.Format == "" {
		return nil
	}
	values := []string{text}
	name, isList := strings.CutSuffix(f.Format, "-list")
	if isList {
		values = SplitList(text)
	}
	for _, value := range values {
		if err := formats[name](value); err != nil {
			return err
		}
	}
	return nil
}

func (o Object) checkProperties(r Release, path, text string, rule func(Props) error) error {
	props, err := o.split(text)
	if err != nil {
		return err
	}
	values := make(map[string]any, len(props))
	for key, value := range props {
		values[key] = value
	}
	if problems := o.check(r, path+".", values); len(problems) > 0 {
		return problems
	}
	if rule != nil {
		return rule(props)
	}
	return nil
}

var diskSize = regexp.MustCompile(`^(\d+(?:\.\d+)?)(?:([KMGT])(?:iB)?)?$`)

// ParseSize reads a size such as 1.5G. A bare number is bytes, and anything else is 0.
func ParseSize(text string) int64 {
	m := diskSize.FindStringSubmatch(text)
	if m == nil {
		return 0
	}
	n, _ := strconv.ParseFloat(m[1], 64)
	if m[2] != "" {
		n *= float64(int64(1) << (10 * (strings.Index("KMGT", m[2]) + 1)))
	}
	return int64(min(n, 1<<60))
}

// FormatSize writes a size in the largest unit that is exact.
func FormatSize(bytes int64) string {
	unit := ""
	for _, larger := range []string{"K", "M", "G", "T"} {
		if bytes%1024 != 0 {
			break
		}
		bytes, unit = bytes/1024, larger
	}
	return strconv.FormatInt(bytes, 10) + unit
}

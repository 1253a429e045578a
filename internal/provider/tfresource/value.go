// Package tfresource serves resources directly over Terraform's protocol 6.
//
// It exists for schemas of thousands of attributes, of which a configuration
// sets a few dozen. Values are sparse maps that are read from the wire and
// written to it in one pass, so the work follows what is set, not the schema.
package tfresource

import (
	"encoding/json"
	"slices"
	"strconv"
)

// Object is a resource, a nested block or a map. A null attribute is absent. Any
// other value is Unknown, a List, an Object or a string: numbers and booleans
// are held as their text, and the schema gives them their type on the wire.
type Object map[string]any

// List is a list or a set, of strings or of Objects.
type List []any

// Unknown is a value that is not known until apply.
var Unknown any = unknown{}

// NullElement stands for a null in a map, whose key must not be lost.
var NullElement any = struct{}{}

type unknown struct{}

// Text returns an attribute's text, or "" when it is null or unknown.
func (o Object) Text(name string) string {
	text, _ := o[name].(string)
	return text
}

// Bool reports whether an attribute is known to be true.
func (o Object) Bool(name string) bool { return o.Text(name) == "true" }

// Int returns an attribute as a whole number, or 0 when it is not one.
func (o Object) Int(name string) int {
	number, _ := strconv.Atoi(o.Text(name))
	return number
}

// Has reports whether an attribute is not null.
func (o Object) Has(name string) bool { return o[name] != nil }

// IsUnknown reports whether any of the named attributes or blocks is unknown,
// or is a list with an unknown element.
func (o Object) IsUnknown(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		list, _ := o[name].(List)
		return o[name] == Unknown || slices.Contains(list, Unknown)
	})
}

// Set sets an attribute, or makes it null when value is nil.
func (o Object) Set(name string, value any) {
	if value == nil {
		delete(o, name)
	} else {
		o[name] = value
	}
}

// Texts returns the known elements of a list or set of strings.
func (o Object) Texts(name string) []string { return elements[string](o[name]) }

// Blocks returns the nested blocks of a name, whatever their nesting.
func (o Object) Blocks(name string) []Object {
	if single, ok := o[name].(Object); ok {
		return []Object{single}
	}
	return elements[Object](o[name])
}

// Block returns the first nested block of a name. A nil Object can be read.
func (o Object) Block(name string) Object {
	if blocks := o.Blocks(name); len(blocks) > 0 {
		return blocks[0]
	}
	return nil
}

// At returns the value at a path, or nil.
func (o Object) At(path Path) any {
	var value any = o
	for _, step := range path {
		switch step := step.(type) {
		case string:
			object, _ := value.(Object)
			value = object[step]
		case int:
			list, _ := value.(List)
			if step >= len(list) {
				return nil
			}
			value = list[step]
		}
	}
	return value
}

// Flat gives a list of strings as one text that loses nothing, so that values compare with ==. An empty list is "",
// and one with an unknown element is Unknown. Any other value stays as it is.
func Flat(value any) any {
	list, isList := value.(List)
	switch {
	case !isList:
		return value
	case len(list) == 0:
		return ""
	case slices.Contains(list, Unknown):
		return Unknown
	}
	text, _ := json.Marshal(list) // strings and nulls always encode
	return string(text)
}

// Unflat undoes Flat.
func Unflat(text string) List {
	list := List{}
	_ = json.Unmarshal([]byte(text), &list) // "" is the empty list
	return list
}

// ListOf returns texts as a value.
func ListOf(texts []string) List {
	list := make(List, len(texts))
	for i, text := range texts {
		list[i] = text
	}
	return list
}

func elements[T any](value any) (found []T) {
	list, _ := value.(List)
	for _, element := range list {
		if typed, ok := element.(T); ok {
			found = append(found, typed)
		}
	}
	return found
}

// Clone returns a deep copy.
func (o Object) Clone() Object { return o.copied(Unknown) }

// copied returns a deep copy, with another value in the place of each unknown.
func (o Object) copied(forUnknown any) Object {
	if o == nil {
		return nil
	}
	copied := make(Object, len(o))
	for name, attribute := range o {
		copied.Set(name, copyValue(attribute, forUnknown))
	}
	return copied
}

func copyValue(value, forUnknown any) any {
	switch value := value.(type) {
	case unknown:
		return forUnknown
	case Object:
		return value.copied(forUnknown)
	case List:
		copied := make(List, len(value))
		for i, element := range value {
			copied[i] = copyValue(element, forUnknown)
		}
		return copied
	}
	return value
}

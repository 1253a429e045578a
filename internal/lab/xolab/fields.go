package xolab

import (
	"bytes"
	"encoding/json"
)

// fields is a JSON object. What is absent or of another type reads as zero.
type fields map[string]any

func encode(value any) json.RawMessage {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(err) // the lab builds its values from JSON's own types
	}
	return encoded
}

// decode returns nil for anything but a JSON object.
func decode(encoded []byte) fields {
	var f fields
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.UseNumber()
	if decoder.Decode(&f) != nil {
		return nil
	}
	return f
}

func as[T any](value any) T {
	if number, ok := value.(json.Number); ok {
		value, _ = number.Int64()
	}
	converted, _ := value.(T)
	return converted
}

// assign stores a parameter if it was given. Null stores zero.
func assign[T any](f fields, key string, into *T) {
	if f.has(key) {
		*into = as[T](f[key])
	}
}

func (f fields) has(key string) bool {
	_, present := f[key]
	return present
}

func (f fields) text(key string) string      { return as[string](f[key]) }
func (f fields) flag(key string) bool        { return as[bool](f[key]) }
func (f fields) number(key string) int64     { return as[int64](f[key]) }
func (f fields) object(key string) fields    { return as[map[string]any](f[key]) }
func (f fields) strings(key string) []string { return each(as[[]any](f[key]), as[string]) }

func (f fields) list(key string) []fields {
	return each(as[[]any](f[key]), func(item any) fields { return as[map[string]any](item) })
}

package xolab

import (
	"errors"
	"maps"
	"os"
	"slices"
	"testing"

	"firstboot/internal/testenv"
)

// unrecordedMethods are the lab's own, for clients other than firstboot.
var unrecordedMethods = []string{"system.getMethodsInfo", "token.create"}

// realSchema is an entry of system.getMethodsInfo, in xo-server's dialect of JSON Schema.
type realSchema struct{ fields }

func (r realSchema) types() []string {
	if r.text("type") != "" {
		return []string{r.text("type")}
	}
	return r.strings("type")
}

// others gives the schema of an object's members that are not named, or nil if there may be none.
func (r realSchema) others() fields {
	switch properties := r.object("properties"); {
	case r.object("additionalProperties") != nil:
		return r.object("additionalProperties")
	case properties.has("*"):
		return properties.object("*")
	case r.flag("additionalProperties"), len(properties) == 0:
		return fields{}
	}
	return nil
}

func (r realSchema) required() (names []string) {
	for name := range r.object("properties") {
		if member := r.object("properties").object(name); name != "*" && !member.flag("optional") && !member.has("default") {
			names = append(names, name)
		}
	}
	return names
}

// least is the smallest value that the real server takes.
func (r realSchema) least() any {
	if r.has("enum") {
		return r.strings("enum")[0]
	}
	// The lab takes no number in a string.
	if slices.Contains(r.types(), "number") {
		return 100
	}
	if !slices.Contains(r.types(), "object") {
		return map[string]any{"string": "a", "integer": 100, "boolean": true, "array": []any{}}[r.types()[0]]
	}
	object := fields{}
	for _, name := range r.required() {
		object[name] = realSchema{r.object("properties").object(name)}.least()
	}
	return object
}

// faulty lists values that break one rule each.
func (r realSchema) faulty() (values []any) {
	if r.has("enum") {
		return []any{"none of them", 1, nil}
	}
	types := r.types()
	for kind, value := range (fields{
		"string": "a", "integer": 100, "number": 100.5, "boolean": true, "null": nil, "array": []any{}, "object": fields{},
	}) {
		if len(types) > 0 && !slices.Contains(types, kind) && (kind != "integer" || !slices.Contains(types, "number")) {
			values = append(values, value)
		}
	}
	if slices.Contains(types, "string") && !r.has("minLength") {
		values = append(values, "")
	}
	if r.has("minimum") {
		values = append(values, r.number("minimum")-1)
	}
	if r.has("items") {
		values = append(values, each(realSchema{r.object("items")}.faulty(), func(item any) any { return []any{item} })...)
	}
	if slices.Contains(types, "object") {
		values = append(values, r.faultyObjects()...)
	}
	return values
}

func (r realSchema) faultyObjects() (objects []any) {
	add := func(edit func(fields)) {
		object := r.least().(fields)
		edit(object)
		objects = append(objects, object)
	}
	for _, name := range r.required() {
		add(func(object fields) { delete(object, name) })
	}
	members := fields{"unheard-of": map[string]any(r.others())}
	if r.others() == nil {
		add(func(object fields) { object["unheard-of"] = "a" })
	}
	maps.Copy(members, r.object("properties"))
	for name := range members {
		for _, value := range (realSchema{members.object(name)}).faulty() {
			add(func(object fields) { object[name] = value })
		}
	}
	return objects
}

func TestParametersAreCheckedAsTheRealSchemasSay(t *testing.T) {
	recorded, err := os.ReadFile(testenv.Shared(t, "xo/transcripts/methods.json"))
	if err != nil {
		t.Fatal(err)
	}
	methods, lab := decode(recorded), connect(t, nil).lab
	for name := range lab.methods {
		if methods.has(name) == slices.Contains(unrecordedMethods, name) {
			t.Errorf("%s must be either recorded or listed as not", name)
		}
	}
	var refused, taken, lacking int
	for name := range methods {
		ours, exists := lab.methods[name]
		if forAdmins := methods.object(name).text("permission") == "admin"; !exists || ours.adminOnly != forAdmins {
			t.Errorf("%s: exists %t, for administrators %t, want %t", name, exists, ours.adminOnly, forAdmins)
		}
		schema := realSchema{fields{"type": "object", "properties": methods.object(name)["params"]}}
		for _, params := range schema.faultyObjects() {
			refusal, _ := errors.AsType[*rpcError](lab.checkParams(ours.params, decode(encode(params))))
			refused++
			if refusal == nil || refusal.Code != 10 {
				t.Errorf("%s takes %s", name, encode(params))
			}
		}
		for param := range schema.object("properties") {
			if parseSignature(ours.params).members[param] == nil {
				lacking++
			} else if params := schema.least().(fields); param != "*" {
				params[param] = realSchema{schema.object("properties").object(param)}.least()
				taken++
				if lab.checkParams(ours.params, decode(encode(params))) != nil {
					t.Errorf("%s refuses %s", name, encode(params))
				}
			}
		}
	}
	t.Logf("%d methods: %d faulty calls refused, %d parameters taken, %d optional ones lacking", len(methods), refused, taken, lacking)
}

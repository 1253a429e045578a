package migrate

import (
	"maps"
	"strings"
)

// A value is what an expression may hold, and where in it. A null holds nothing.
type value map[held]bool

// A held is one thing in a value. Each step of its path ends with a slash.
type held struct {
	thing any // a *vm, a *bpgGuest, a guestID, a *storedFile, a *reading, a secret, windows, or other
	path  string
}

// other is anything that is not followed, and all that is inside it.
type other struct{}

// A secret is not what a reading gave, but is sensitive if that is.
type secret struct{ of *reading }

// Steps of a path, beside the names of attributes.
const (
	inList = "#"
	inMap  = "*"
)

// Paths are cut short, so that a value which contains itself stops growing.
const (
	maxDepth      = 8
	maxOtherDepth = 4
)

func just(thing any) value { return value{held{thing: thing}: true} }

func union(values ...value) value {
	all := value{}
	for _, v := range values {
		maps.Copy(all, v)
	}
	return all
}

func (h held) steps() []string { return strings.Split(strings.TrimSuffix(h.path, "/"), "/") }

func (h held) lastStep() string { return h.steps()[len(h.steps())-1] }

// isOpaque reports whether every part of the thing is again such a thing.
func (h held) isOpaque() bool {
	_, isSecret := h.thing.(secret)
	return isSecret || h.thing == other{}
}

// under returns a collection or an object that has v at a step.
func (v value) under(step string) value {
	outer := value{}
	for h := range v {
		h.path = pathStep(step) + "/" + h.path
		if h.thing == (other{}) && len(h.steps()) > maxOtherDepth {
			h.path = strings.Join(h.steps()[:maxOtherDepth], "/") + "/"
		}
		if len(h.steps()) <= maxDepth {
			outer[h] = true
		}
	}
	return outer
}

func pathStep(name string) string { return strings.ReplaceAll(name, "/", `\`) }

// at returns an attribute or an element of v. Without a name, that is any of them.
func (v value) at(name string) value {
	inner := value{}
	for h := range v {
		step, rest, isNested := strings.Cut(h.path, "/")
		if isNested && (name == "" || step == pathStep(name) || step == inList || step == inMap) || !isNested && h.isOpaque() {
			inner[held{h.thing, rest}] = true
		}
	}
	return inner
}

// items returns the elements of a list. What is no list is its own item, as in a splat.
func (v value) items() value {
	items := value{}
	for h := range v {
		items[held{h.thing, strings.TrimPrefix(h.path, inList+"/")}] = true
	}
	return items
}

func (v value) flattened() value {
	for range maxDepth {
		v = v.items()
	}
	return v.under(inList)
}

// secrets returns what is left of v in a result that is computed from all of it.
func (v value) secrets() value {
	left := value{}
	for h := range v {
		switch thing := h.thing.(type) {
		case *reading:
			left[held{thing: secret{thing}}] = true
		case secret:
			left[held{thing: thing}] = true
		}
	}
	return left
}

func (v value) where(keep func(held) bool) value {
	kept := maps.Clone(v)
	maps.DeleteFunc(kept, func(h held, _ bool) bool { return !keep(h) })
	return kept
}

// top returns what v is itself, without what it contains.
func (v value) top() value { return v.where(func(h held) bool { return h.path == "" }) }

func things[T any](v value) (all []T) {
	for h := range v {
		if thing, ok := h.thing.(T); ok {
			all = append(all, thing)
		}
	}
	return all
}

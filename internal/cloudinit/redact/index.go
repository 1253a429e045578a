package redact

import (
	"bytes"
	"slices"
)

// An index is a suffix automaton of a short text. It finds all that the text
// shares with others in one pass over them, however much either repeats itself.
type index struct {
	states []state
	ends   []int // for each byte of the text, the state of the text up to it
}

// A state stands for the substrings that end at the same places.
type state struct {
	length int // of the longest of them
	link   int // the state of their longest suffix that is not among them
	labels []byte
	next   []int
	shared int // the length of the longest that another text has
}

func (s *state) follow(b byte) int {
	if i := bytes.IndexByte(s.labels, b); i >= 0 {
		return s.next[i]
	}
	return -1
}

func newIndex(text string) *index {
	x := &index{states: []state{{link: -1}}}
	last := 0
	for i := range len(text) {
		last = x.extend(last, text[i])
		x.ends = append(x.ends, last)
	}
	return x
}

func (x *index) extend(last int, b byte) int {
	added := len(x.states)
	x.states = append(x.states, state{length: x.states[last].length + 1})
	p := last
	for ; p >= 0 && x.states[p].follow(b) < 0; p = x.states[p].link {
		s := &x.states[p]
		s.labels, s.next = append(s.labels, b), append(s.next, added)
	}
	if p < 0 {
		return added
	}
	q := x.states[p].follow(b)
	if x.states[q].length == x.states[p].length+1 {
		x.states[added].link = q
		return added
	}
	twin, old := len(x.states), x.states[q]
	labels, next := slices.Clone(old.labels), slices.Clone(old.next)
	x.states = append(x.states, state{length: x.states[p].length + 1, link: old.link, labels: labels, next: next})
	for ; p >= 0 && x.states[p].follow(b) == q; p = x.states[p].link {
		x.states[p].next[bytes.IndexByte(x.states[p].labels, b)] = twin
	}
	x.states[q].link, x.states[added].link = twin, twin
	return added
}

func (x *index) contains(text string) bool {
	at := 0
	for i := 0; i < len(text) && at >= 0; i++ {
		at = x.states[at].follow(text[i])
	}
	return at >= 0
}

// compare notes what other shares with the text. Its control characters count as spaces.
func (x *index) compare(other string) {
	at, length := 0, 0
	for i := range len(other) {
		b := max(other[i], ' ')
		next := x.states[at].follow(b)
		for next < 0 && at > 0 {
			at = x.states[at].link
			length, next = x.states[at].length, x.states[at].follow(b)
		}
		if next >= 0 {
			at, length = next, length+1
			x.states[at].shared = max(x.states[at].shared, length)
		}
	}
}

// shared returns each span of the text that was in a compared one, and is not inside a longer such span.
func (x *index) shared() (runs []span) {
	order := make([]int, len(x.states)-1)
	for i := range order {
		order[i] = i + 1
	}
	slices.SortFunc(order, func(a, b int) int { return x.states[a].length - x.states[b].length })
	for _, i := range slices.Backward(order) {
		if link := &x.states[x.states[i].link]; x.states[i].shared > 0 {
			link.shared = link.length
		}
	}
	for _, i := range order {
		x.states[i].shared = max(x.states[i].shared, x.states[x.states[i].link].shared)
	}
	for i, at := range x.ends {
		if length := x.states[at].shared; length > 0 && (i+1 == len(x.ends) || x.states[x.ends[i+1]].shared <= length) {
			runs = append(runs, span{i + 1 - length, i + 1})
		}
	}
	return runs
}

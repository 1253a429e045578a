package xolab

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// Calls that fit their signatures, on any objects and in any order, are answered or refused: a panic would end the test.
func TestRandomCallsAreAnswered(t *testing.T) {
	for seed := range uint64(2) {
		lab := connect(t, func(c *Cluster) {
			c.ISOs, c.Version, c.Templates[0].DisksGiB = []string{"a.iso"}, []string{Current, Legacy}[seed%2], []int64{1}
		}).lab
		random := rand.New(rand.NewPCG(seed, 0))
		pick := func(choices ...any) any { return choices[random.IntN(len(choices))] }
		idOf := func(kinds string) any {
			ids := []any{"nothing"}
			lab.locked(func() {
				for _, id := range slices.Sorted(maps.Keys(lab.cache)) {
					if kinds == "" || slices.Contains(strings.Fields(kinds), lab.cache[id].text("type")) {
						ids = append(ids, id, id)
					}
				}
			})
			return pick(ids...)
		}
		names, accepted := slices.Sorted(maps.Keys(lab.methods)), 0
		for range 400 {
			name := names[random.IntN(len(names))]
			parameters := parseSignature(lab.methods[name].params).members
			params := fields{}
			for _, key := range slices.Sorted(maps.Keys(parameters)) {
				if p := parameters[key]; p.choices != nil {
					params[key] = p.choices[0]
				} else if !p.optional || random.IntN(5) == 0 {
					params[key] = map[string]any{
						"string": pick(idOf(""), "0", "-1", "é"), "text": "",
						"boolean": pick(true, false), "integer": pick(-1, 0, 1, 2, 4*mib),
						"array": pick([]any{}, []any{nil}, []any{idOf("PIF"), idOf("PIF")}, []any{
							fields{"network": idOf("network"), "SR": idOf("SR"), "size": 1, "type": "user"},
						}, []any{fields{"network": idOf("network")}}),
						"object": pick(fields{}, fields{"0": nil}, fields{"0": fields{"$SR": idOf("SR")}},
							fields{"method": "cdrom", "repository": idOf("VDI")}),
					}[p.types[0]]
				}
			}
			for _, object := range lab.methods[name].objects {
				params[object.param] = idOf(object.types)
			}
			if _, err := lab.Call(name, params); err == nil {
				accepted++
			}
		}
		if accepted < 50 {
			t.Errorf("seed %d: only %d calls were accepted", seed, accepted)
		}
	}
}

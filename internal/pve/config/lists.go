package config

import (
	"maps"
	"slices"
	"strings"
)

// Lines returns the lines of text that are not blank, trimmed.
func Lines(text string) (found []string) {
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		if line := strings.TrimSpace(line); line != "" {
			found = append(found, line)
		}
	}
	return found
}

// SplitList splits at every separator that Proxmox accepts in a list.
func SplitList(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(",; \t\r\n", r) })
}

func sortedSet(text string) string {
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(SplitList(text)))), ";")
}

// SortedKeys returns the keys of all the maps, each once.
func SortedKeys[M ~map[string]V, V any](all ...M) (keys []string) {
	for _, m := range all {
		keys = slices.AppendSeq(keys, maps.Keys(m))
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// KeysWhere returns, in order, the keys that pass the test.
func KeysWhere[M ~map[string]V, V any](m M, test func(key string) bool) []string {
	return slices.DeleteFunc(SortedKeys(m), func(key string) bool { return !test(key) })
}

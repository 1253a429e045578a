package modelguest

import (
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
)

// ledger records what the guests of a Runtime assumed.
type ledger struct {
	mu    sync.Mutex
	names map[string][]string // by kind
}

func (l *ledger) add(kind string, names ...string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	all := slices.Concat(l.names[kind], names)
	slices.Sort(all)
	l.names[kind] = slices.Compact(all)
}

// Assumed lists what the guests have assumed so far, with a line for each kind, such as "packages: curl, jq".
func (r *Runtime) Assumed() []string {
	l := r.options.assumed
	l.mu.Lock()
	defer l.mu.Unlock()
	var lines []string
	for _, kind := range slices.Sorted(maps.Keys(l.names)) {
		lines = append(lines, kind+": "+strings.Join(l.names[kind], ", "))
	}
	return lines
}

// assumeSoftware records packages or programs whose effects the model cannot know.
func (b *boot) assumeSoftware(kind string, names ...string) {
	if len(names) > 0 {
		b.machine.options.assumed.add(kind, names...)
		b.system.unknownSoftware.Store(true)
	}
}

// hasMirror tells whether packages are assumed to install. A guest with no way out reaches no mirror in any world.
func (b *boot) hasMirror() bool {
	leadsOut := func(l link) bool {
		return l.dhcp || slices.ContainsFunc(l.routes, func(r route) bool { return r.to == "default" })
	}
	return b.machine.hardware.Assume.Packages &&
		slices.ContainsFunc(b.cards(), func(c card) bool { return slices.ContainsFunc(c.links, leadsOut) })
}

// installPackages returns those that it cannot install.
func (b *boot) installPackages(names []string) []string {
	missing := missingPackages(names)
	if !b.hasMirror() {
		return missing
	}
	b.assumeSoftware("packages", missing...)
	return nil
}

// assumeProgram tells whether a command that is not installed succeeds. One outside the PATH must first be assumed as a file.
func (s shell) assumeProgram(name string) bool {
	if !s.machine.hardware.Assume.Programs || !onPath(name) && !s.assumeMade(s.path(name)) {
		return false
	}
	s.assumeSoftware("programs", name)
	return true
}

// assumeUnit tells whether a missing unit may have come with assumed software.
func (s shell) assumeUnit(unit string) bool {
	possible := s.system.unknownSoftware.Load()
	if possible {
		s.machine.options.assumed.add("units", unit)
	}
	return possible
}

// assumeMade tells whether a missing path came with assumed software. Only one that was named did, so that a wrong path still fails.
func (s shell) assumeMade(name string) bool {
	named := slices.ContainsFunc(s.machine.hardware.Assume.Paths, func(given string) bool { return path.Clean(given) == path.Clean(name) })
	possible := named && s.system.unknownSoftware.Load()
	if possible {
		s.machine.options.assumed.add("paths", name)
	}
	return possible
}

// assumeFile supplies an empty file in the place of a missing one, where it may.
func (s shell) assumeFile(name string) {
	if !s.system.exists(name) && !s.system.isDir(name) && s.assumeMade(name) {
		s.system.write(name, "")
	}
}

// assumeParent supplies the missing directory of a file, where it may.
func (s shell) assumeParent(name string) {
	if dir := path.Dir(name); !s.system.isDir(dir) && !s.system.exists(dir) && s.assumeMade(dir) {
		s.system.mkdir(dir)
	}
}

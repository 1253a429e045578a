package migrate

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// A Move hands the resources in one configuration's state to our provider.
type Move struct {
	Dir string `json:"dir"`
	// Program is "terraform" or "tofu", if the state or the lock file shows which is in use.
	Program string `json:"program,omitempty"`
	From    string `json:"from"`
	To      string `json:"to"`
}

// Arguments returns the command that makes the move, without the program's name.
func (mv Move) Arguments() string {
	separator := ""
	if strings.HasPrefix(mv.From, "-") {
		separator = "-- "
	}
	return fmt.Sprintf("state replace-provider %s%s %s", separator, mv.From, mv.To)
}

var (
	// State from before Terraform 0.13 has "provider.NAME".
	addressInState = regexp.MustCompile(`"provider":\s*"(?:[^"]*\.)?provider(?:\[\\"([^"\\]+)\\"\]|\.(\w+))`)
	addressInLock  = regexp.MustCompile(`(?m)^provider "([^"]+)"()`)
)

// planState adds what the state of a root module needs.
func (m *migration) planState(mod *module) {
	for _, p := range providers {
		var sources []string
		isMixed, changes := false, false
		for _, reached := range mod.reachable() {
			isMixed = isMixed || reached.callsRemote(p)
			if pt := reached.partOf(p); pt != nil {
				sources = append(sources, pt.lead.source)
				isMixed = isMixed || slices.ContainsFunc(pt.uses, func(u use) bool { return m.stays(u) || u.source != pt.lead.source })
				changes = changes || !pt.isOurs() && m.switches(pt)
			}
		}
		switch {
		case sources != nil && !isMixed:
			m.Moves = append(m.Moves, mod.moves(p, sources)...)
		case changes && !mod.called && !slices.Contains(m.Mixed, mod.dir):
			// Terraform itself hands each resource to the provider that it now names.
			m.Mixed = append(m.Mixed, mod.dir)
		}
	}
}

// moves hands all that some sources have to p. The old addresses are those of
// the module's local state, or else of its lock file, or else of its text.
func (mod *module) moves(p *provider, sources []string) (moves []Move) {
	isOld := func(address string) bool {
		isSource := func(source string) bool { return strings.HasSuffix("/"+address, "/"+source) }
		return address != p.source() && (p.publishedAs(address) != nil || isSource("-/"+p.name) || slices.ContainsFunc(sources, isSource))
	}
	addresses := addressesIn(addressInState, mod.dir, "terraform.tfstate", "terraform.tfstate.d/*/terraform.tfstate")
	if addresses == nil {
		addresses = addressesIn(addressInLock, mod.dir, ".terraform.lock.hcl")
		if mod.called && addresses == nil {
			return nil
		}
		if !slices.ContainsFunc(addresses, isOld) {
			addresses = slices.Compact(slices.Sorted(slices.Values(sources)))
		}
	}
	for _, address := range addresses {
		if !isOld(address) {
			continue
		}
		if address == impliedSource(p.name) {
			address = "-/" + p.name
		}
		moves = append(moves, Move{Dir: mod.dir, Program: programOf(address), From: address, To: p.source()})
	}
	return moves
}

func programOf(address string) string {
	switch host, _, _ := strings.Cut(address, "/"); {
	case strings.HasSuffix(host, ".terraform.io"):
		return "terraform"
	case strings.HasSuffix(host, ".opentofu.org"):
		return "tofu"
	}
	return ""
}

func addressesIn(pattern *regexp.Regexp, dir string, globs ...string) (addresses []string) {
	for _, glob := range globs {
		names, _ := fs.Glob(os.DirFS(dir), glob)
		for _, name := range names {
			data, _ := os.ReadFile(filepath.Join(dir, name))
			for _, match := range pattern.FindAllSubmatch(data, -1) {
				addresses = append(addresses, cmp.Or(string(match[1]), "-/"+string(match[2])))
			}
		}
	}
	slices.Sort(addresses)
	return slices.Compact(addresses)
}

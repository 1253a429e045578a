package migrate

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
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

// moves returns what the state of a root module needs. The old addresses are
// those of its local state, or else of its lock file, or else of its text.
func (mod *module) moves() (moves []Move) {
	switched := map[string]*provider{}
	for _, reached := range mod.reachable() {
		maps.Copy(switched, reached.switched)
	}
	if len(switched) == 0 {
		return nil
	}
	addresses := addressesIn(addressInState, mod.dir, "terraform.tfstate", "terraform.tfstate.d/*/terraform.tfstate")
	if addresses == nil {
		addresses = addressesIn(addressInLock, mod.dir, ".terraform.lock.hcl")
		if mod.called && addresses == nil {
			return nil
		}
		if !slices.ContainsFunc(addresses, func(a string) bool { return successorOf(a, switched) != nil }) {
			addresses = slices.Sorted(maps.Keys(switched))
		}
	}
	for _, address := range addresses {
		p := successorOf(address, switched)
		if p == nil {
			continue
		}
		if address == impliedSource(p.name) {
			address = "-/" + p.name
		}
		moves = append(moves, Move{Dir: mod.dir, Program: programOf(address), From: address, To: p.source()})
	}
	return moves
}

// successorOf returns the provider that takes over from an old address, if one does.
func successorOf(address string, switched map[string]*provider) *provider {
	for source, p := range switched {
		isOld := p.succeeds(address) || strings.HasSuffix("/"+address, "/"+source) || strings.HasSuffix("/"+address, "/-/"+p.name)
		if isOld && address != p.source() {
			return p
		}
	}
	return nil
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

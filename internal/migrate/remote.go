package migrate

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
)

// checkRemoteModules looks at the modules that `init` downloads. We cannot
// rewrite them, so one that uses an old provider keeps it.
func (m *migration) checkRemoteModules(mod *module) {
	const fix = "To switch it, copy it into a local directory, point `source` there, and run this again."
	for _, call := range mod.blocksOf("module") {
		if isLocal(call.literal("source")) {
			continue
		}
		name := call.Labels[0]
		p, downloaded := m.successorInDownload(mod, name)
		if !downloaded {
			p = mod.likelySuccessor(call)
		}
		switch {
		case p != nil:
			mod.remote[name] = p
			m.note(call.file, call.start(), "module %q is not local, so it keeps the provider that it requires. "+fix, name)
		case !downloaded && mod.parts != nil:
			m.note(call.file, call.start(), "module %q is not local, and `init` has not downloaded it. "+
				"If it uses the old provider, run `init` before this.", name)
		}
	}
}

func (mod *module) callsRemote(p *provider) bool {
	return slices.Contains(slices.Collect(maps.Values(mod.remote)), p)
}

// likelySuccessor judges a module that is not downloaded by its address, and by the providers that it is passed.
func (mod *module) likelySuccessor(call block) *provider {
	for _, p := range providers {
		pt := mod.partOf(p)
		isPassed := func(pair hcl.KeyValuePair) bool {
			return pt != nil && slices.ContainsFunc(pt.uses, func(u use) bool { return u.localName == call.file.localNameIn(pair.Value) })
		}
		if strings.Contains(strings.ToLower(call.literal("source")), p.name) || slices.ContainsFunc(call.passedProviders(), isPassed) {
			return p
		}
	}
	return nil
}

// successorInDownload examines the copies of a call's module that `init` left,
// and returns the provider of ours whose forerunner they use.
func (m *migration) successorInDownload(caller *module, name string) (successor *provider, downloaded bool) {
	var copies migration
	for _, root := range m.modules {
		var manifest struct{ Modules []struct{ Key, Dir string } }
		data, _ := os.ReadFile(filepath.Join(root.dir, ".terraform", "modules", "modules.json"))
		if json.Unmarshal(bytes.TrimPrefix(data, []byte(byteOrderMark)), &manifest) != nil {
			continue
		}
		key := name
		for _, entry := range manifest.Modules {
			if entry.Key != "" && realPath(filepath.Join(root.dir, entry.Dir)) == caller.realDir {
				key = entry.Key + "." + name
			}
		}
		if key == name && root != caller {
			continue
		}
		for _, entry := range manifest.Modules {
			if entry.Key == key || strings.HasPrefix(entry.Key, key+".") {
				_, err := copies.loadModule(filepath.Join(root.dir, entry.Dir))
				downloaded = downloaded || err == nil
			}
		}
	}
	for source, p := range copies.successors() {
		if source != p.source() {
			successor = p
		}
	}
	return successor, downloaded
}

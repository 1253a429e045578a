package migrate

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
)

// A provider is one of ours, and what it takes over from.
type provider struct {
	name       string
	namespaces []string // under which its forerunner was published
	// landmark is a resource type, and argumentPrefix starts the provider's
	// arguments. They give away a fork or a local build of the forerunner.
	landmark, argumentPrefix string
	serves                   map[string][]string // by kind of block, without the name's prefix
}

var proxmox = &provider{
	name: "proxmox", namespaces: []string{"telmate"}, landmark: "proxmox_vm_qemu", argumentPrefix: "pm_",
	serves: map[string][]string{
		"resource": {"vm_qemu", "cloud_init_disk", "pool", "storage_iso"},
		"data":     {"ha_groups"},
	},
}

var providers = []*provider{proxmox, {
	name: "xenorchestra", namespaces: []string{"vatesfr", "terra-farm"}, landmark: "xenorchestra_vm",
	serves: map[string][]string{
		"resource": {"acl", "bonded_network", "cloud_config", "network", "resource_set", "vdi", "vm"},
		"data": {
			"cloud_config", "host", "hosts", "network", "pif", "pool", "pools", "resource_set", "sr", "template", "user", "vdi", "vms",
		},
	},
}}

func (p *provider) source() string { return "localhost/firstboot/" + p.name }

func (p *provider) servesType(b block) bool {
	return slices.Contains(p.serves[b.Type], strings.TrimPrefix(b.Labels[0], p.name+"_"))
}

// succeeds reports whether a source, on any host, is that of p's forerunner.
func (p *provider) succeeds(source string) bool {
	return slices.ContainsFunc(p.namespaces, func(namespace string) bool {
		return strings.HasSuffix("/"+source, "/"+namespace+"/"+p.name)
	})
}

// A use is a block that needs a provider.
type use struct {
	block
	localName, source string
}

// uses returns a module's requirements, provider blocks, resources and data sources.
func (mod *module) uses() (all []use) {
	sources := map[string]string{}
	for _, r := range mod.requirements() {
		if _, taken := sources[r.Name]; !taken || r.block.isOverride() {
			sources[r.Name] = r.source()
		}
		all = append(all, use{r.block, r.Name, r.source()})
	}
	for _, b := range mod.blocksOf("provider", "resource", "data") {
		name := b.Labels[0]
		if b.Type != "provider" {
			name, _, _ = strings.Cut(name, "_")
		}
		if a := b.attribute("provider"); a != nil && b.Type != "provider" {
			name, _, _ = strings.Cut(strings.Trim(b.file.slice(a.Expr.Range()), `"`), ".")
		}
		if sources[name] == "" {
			sources[name] = impliedSource(name)
		}
		all = append(all, use{b, name, sources[name]})
	}
	return all
}

// givesAway reports whether a use shows its source to be p's forerunner.
func (u use) givesAway(p *provider) bool {
	switch {
	case p.succeeds(u.source) || u.source == p.source():
		return true
	case u.Type == "provider" && p.argumentPrefix != "" && u.localName == p.name:
		return slices.ContainsFunc(u.attributes(), func(a *hcl.Attribute) bool { return strings.HasPrefix(a.Name, p.argumentPrefix) })
	case u.Type == "resource" || u.Type == "data":
		return u.Labels[0] == p.landmark || u.source == impliedSource(p.name) && p.servesType(u.block)
	}
	return false
}

// successors maps each source that is ours to switch, or ours already, to its provider.
func (m *migration) successors() map[string]*provider {
	bySource := map[string]*provider{}
	for _, mod := range m.modules {
		for _, u := range mod.uses() {
			for _, p := range providers {
				if u.givesAway(p) {
					bySource[u.source] = p
				}
			}
		}
	}
	return bySource
}

func (m *migration) switchModules() error {
	successors := m.successors()
	vms := map[*module][]use{}
	for _, mod := range m.modules {
		undeclared := map[string]*provider{}
		for _, u := range mod.uses() {
			p := successors[u.source]
			if p == nil {
				m.noteRival(u)
				continue
			}
			mod.switched[u.source] = p
			if !slices.ContainsFunc(mod.requirements(), func(r requirement) bool { return r.Name == u.localName }) {
				undeclared[u.localName] = p
			}
			m.switchUse(u, p)
			if u.Type == "resource" && u.Labels[0] == proxmox.landmark {
				vms[mod] = append(vms[mod], u)
			}
		}
		for _, r := range mod.requirements() {
			if p := successors[r.source()]; p != nil && r.source() != p.source() {
				r.switchTo(p)
			}
		}
		if err := m.declare(mod, undeclared); err != nil {
			return err
		}
	}
	m.renameCPU(vms)
	for _, mod := range m.modules {
		m.checkRemoteModules(mod)
		m.Moves = append(m.Moves, mod.moves()...)
	}
	return nil
}

func (m *migration) switchUse(u use, p *provider) {
	switch u.Type {
	case "provider":
		if a := u.attribute("version"); a != nil && u.source != p.source() {
			u.file.replace(a.Expr.Range(), quotedConstraint())
		}
	case "resource", "data":
		if !p.servesType(u.block) {
			m.obstruct(u.file, u.start(), "firstboot has no %s type %s. "+
				"Move it to a configuration of its own, which keeps the old provider.", u.Type, u.Labels[0])
		}
	}
}

// noteRival explains why a provider that only shares a name is left alone.
func (m *migration) noteRival(u use) {
	for _, p := range providers {
		if u.Type == "required_providers" && strings.HasSuffix(u.source, "/"+p.name) {
			m.note(u.file, u.start(), "%s is a different provider, with its own resources, so it stays as it is.", u.source)
		}
	}
}

// checkRemoteModules looks at the modules that `init` downloads. We cannot
// rewrite them, and moving the state would strand their resources.
func (m *migration) checkRemoteModules(mod *module) {
	for _, call := range mod.blocksOf("module") {
		if isLocal(call.literal("source")) {
			continue
		}
		const fix = "Copy it into a local directory, point `source` there, and run this again."
		old, downloaded := usesForerunner(mod.dir, call.Labels[0])
		switch {
		case old:
			m.obstruct(call.file, call.start(), "module %q is not local, and uses the old provider. "+fix, call.Labels[0])
		case !downloaded && (len(mod.switched) > 0 || mentionsProvider.MatchString(call.literal("source"))):
			m.note(call.file, call.start(), "module %q is not local, so it is not switched. Does it use the old provider? "+fix,
				call.Labels[0])
		}
	}
}

// usesForerunner examines the copy of a module that `init` left in dir.
func usesForerunner(dir, name string) (old, downloaded bool) {
	var manifest struct{ Modules []struct{ Key, Dir string } }
	data, _ := os.ReadFile(filepath.Join(dir, ".terraform", "modules", "modules.json"))
	if json.Unmarshal(data, &manifest) != nil {
		return false, false
	}
	var copies migration
	for _, entry := range manifest.Modules {
		if entry.Key == name || strings.HasPrefix(entry.Key, name+".") {
			_, err := copies.loadModule(filepath.Join(dir, entry.Dir))
			downloaded = downloaded || err == nil
		}
	}
	for source, p := range copies.successors() {
		old = old || source != p.source()
	}
	return old, downloaded
}

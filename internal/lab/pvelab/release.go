package pvelab

import "firstboot/internal/lab/pvelab/schema"

// release is a version of Proxmox VE.
type release struct {
	schema.Release
	name, version, repoID, qemu string
}

var releases = map[string]release{
	"7.4": {schema.V74, "7.4", "7.4-3", "ab89079d", "7.2.0"},
	"8.0": {schema.V80, "8.0", "8.0.4", "d258a813cfa6b390", "8.0.2"},
	"8.2": {schema.V82, "8.2", "8.2.7", "3e0176e6bb2ade3b", "9.0.2"},
	"8.4": {schema.V84, "8.4", "8.4.19", "a68fb383814bb1e6", "9.2.0"},
	"9.2": {schema.V92, "9.2", "9.2.11", "14a22df35955d97d", "10.0.13"},
}

func (s *Server) since(r schema.Release) bool { return s.release.Release >= r }

// introduced are parameters that no call takes before a release.
var introduced = map[string]schema.Release{
	"ciupgrade": schema.V80, "allow-move": schema.V82, "overrule-shutdown": schema.V82,
}

func (e *endpoint) hideIntroduced() {
	for name, first := range introduced {
		if field, declared := e.params[name]; declared {
			e.params[name] = field.Since(first)
		}
	}
}

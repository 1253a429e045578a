package storage

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"firstboot/internal/pve/cluster"
	"firstboot/internal/pve/config"
)

// Route is a way to bring a seed to a node through the API.
type Route struct {
	// Content is "import" for a file that becomes a disk of the VM, and "iso" for one that stays a file.
	Content string
	Storage cluster.Storage
}

// Pins reports a route that keeps the VM from moving to another node.
func (r Route) Pins() bool { return r.Content == "iso" && !r.Storage.Shared }

// Volume is the id of a file that takes this route.
func (r Route) Volume(name string) string { return r.Storage.Name + ":" + r.Content + "/" + name }

// SeedRoute chooses the best open route: an import, else an ISO on shared
// storage, else an ISO on local storage. The error names what opens one.
func SeedRoute(survey *cluster.Survey, node string) (Route, error) {
	if route, err := ImportRoute(survey, node); err == nil {
		return route, nil
	}
	if route, ok := fileRoute(survey, node, "iso"); ok {
		return route, nil
	}
	return Route{}, fmt.Errorf("no storage of node %s takes a seed from %s. %s", node, survey.Identity, BetterRoute(survey, node))
}

// ImportRoute is the route of a file that is to become a disk.
func ImportRoute(survey *cluster.Survey, node string) (Route, error) {
	if !survey.Release.AtLeast(8, 4) {
		return Route{}, fmt.Errorf("importing a disk image through the API needs Proxmox VE 8.4, and this is %s", survey.Release)
	}
	if route, ok := fileRoute(survey, node, "import"); ok {
		return route, nil
	}
	return Route{}, errors.New("no storage of node " + node + " takes import files. " + BetterRoute(survey, node))
}

// fileRoute prefers shared storage, and then one from which the file can be deleted again.
func fileRoute(survey *cluster.Survey, node, content string) (best Route, ok bool) {
	for _, name := range survey.StoragesWith(node, content) {
		s := survey.Storages[name]
		if s.TakesFiles() && !s.Inactive && s.Rights["Datastore.AllocateTemplate"] && (!ok || isBetter(s, best.Storage)) {
			best, ok = Route{content, s}, true
		}
	}
	return best, ok
}

func isBetter(a, b cluster.Storage) bool {
	if a.Shared != b.Shared {
		return a.Shared
	}
	return a.Rights["Datastore.Allocate"] && !b.Rights["Datastore.Allocate"]
}

// BetterRoute names the one command that opens the best route which this release has.
func BetterRoute(survey *cluster.Survey, node string) string {
	content := "import"
	if !survey.Release.AtLeast(8, 4) {
		content = "iso"
	}
	var candidate *cluster.Storage
	for _, name := range config.SortedKeys(survey.Storages) {
		storage := survey.Storages[name]
		if !storage.On(node) || !storage.TakesFiles() || storage.Inactive {
			continue
		}
		if storage.Holds(content) && !storage.Rights["Datastore.AllocateTemplate"] {
			return "To open a route: " + cluster.StorageNeed(name, "Datastore.AllocateTemplate").Grant(survey.Identity)
		}
		if !storage.Holds(content) && (candidate == nil || name == "local") {
			candidate = &storage
		}
	}
	if _, open := fileRoute(survey, node, content); open {
		return "Proxmox VE 8.4 and later import the seed as a disk of the VM; before that, use shared storage with iso content."
	}
	if candidate == nil {
		// The usual directory storage exists, but is hidden from the caller.
		return "To open a route: " + cluster.GrantRole("PVEDatastoreAdmin", "/storage/local", survey.Identity)
	}
	return fmt.Sprintf("To open a route: pvesm set %s --content %s",
		candidate.Name, strings.Join(append(slices.Clone(candidate.Content), content), ","))
}

package pve

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"firstboot/internal/pve/pveapi"
)

// Cluster is what planning needs to know beyond the VM itself.
type Cluster struct {
	Release Release
	// Nodes maps each node to whether it is online.
	Nodes map[string]bool
	// CPUs maps each node to its number of CPUs, or to 0 where that is hidden.
	CPUs map[string]int
	// Storages are those that the caller can see.
	Storages map[string]Storage
	// Missing are the files, pools ("pool NAME") and HA groups ("HA group NAME") that the Spec names and that do not exist.
	Missing map[string]bool
	// Identity is the token or the user that asks.
	Identity string
	// Unused has the sizes of the VM's detached volumes.
	Unused map[string]int64
	// Snapshotted names a snapshot for each of the VM's volumes that has one.
	Snapshotted map[string]string
}

// Release is a version of Proxmox VE, such as 8.4.
type Release struct{ Major, Minor int }

func (r Release) atLeast(major, minor int) bool {
	return r.Major > major || (r.Major == major && r.Minor >= minor)
}

func (r Release) String() string { return fmt.Sprintf("%d.%d", r.Major, r.Minor) }

// Storage is a storage's definition.
type Storage struct {
	Name, Type string
	Content    []string
	// Nodes is empty for a storage that is on every node.
	Nodes            []string
	Shared, Disabled bool
	// VolumeChain is snapshot-as-volume-chain, with which thick LVM holds qcow2.
	VolumeChain bool
	// Inactive and Rights are read only when a route for a file must be chosen.
	Inactive bool
	Rights   map[string]bool
}

func (s Storage) on(node string) bool {
	return !s.Disabled && (len(s.Nodes) == 0 || node == "" || slices.Contains(s.Nodes, node))
}

func (s Storage) holds(content string) bool { return slices.Contains(s.Content, content) }

func (s Storage) takesFiles() bool {
	return slices.Contains([]string{"dir", "nfs", "cifs", "cephfs", "btrfs", "glusterfs"}, s.Type)
}

// offersFormats reports whether a disk can be other than raw.
func (s Storage) offersFormats() bool {
	return s.takesFiles() && s.Type != "btrfs" || s.Type == "lvm" && s.VolumeChain
}

// storagesWith lists the storages of a node that hold a content type.
func (c *Cluster) storagesWith(node, content string) []Storage {
	var found []Storage
	for _, name := range sortedKeys(c.Storages) {
		if storage := c.Storages[name]; storage.on(node) && storage.holds(content) {
			found = append(found, storage)
		}
	}
	return found
}

// storageProblem says why a storage cannot take this content on a node, or returns "".
func (c *Cluster) storageProblem(node, name, content string) string {
	var problem string
	switch storage, known := c.Storages[name]; {
	case !known:
		problem = fmt.Sprintf("There is no storage %q, or %s", name, lacks(c.Identity, storageNeed(name, "Datastore.AllocateSpace")))
	case !storage.on(node):
		problem = fmt.Sprintf("Storage %q is not enabled on node %s.", name, node)
	case content != "" && !storage.holds(content):
		problem = fmt.Sprintf("Storage %q does not hold %q content.", name, content)
	default:
		return ""
	}
	var usable []string
	for _, storage := range c.storagesWith(node, content) {
		usable = append(usable, storage.Name)
	}
	if len(usable) > 0 {
		problem += "\nThese storages would do: " + strings.Join(usable, ", ") + "."
	}
	return problem
}

// nodeProblem says why a node cannot be used, or returns "".
func (c *Cluster) nodeProblem(node string) string {
	online, known := c.Nodes[node]
	switch {
	case !known:
		return fmt.Sprintf("The cluster has no node %q. Its nodes, whose case matters, are: %s.", node, strings.Join(sortedKeys(c.Nodes), ", "))
	case !online:
		return fmt.Sprintf("Node %s is offline.", node)
	}
	return ""
}

var fileVolume = regexp.MustCompile(`^[^:/]+:(iso|import)/[^/]+$`)

// contentOf is the content type of an ISO or an import file, and "" for other volumes.
func contentOf(volume string) string {
	if match := fileVolume.FindStringSubmatch(volume); match != nil {
		return match[1]
	}
	return ""
}

// Survey reads the cluster's version, nodes and storages.
func (e *Engine) Survey(ctx context.Context) (*Cluster, error) {
	cluster := &Cluster{Storages: map[string]Storage{}, Missing: map[string]bool{}, Identity: e.api.Identity()}
	var group errgroup.Group
	group.Go(func() (err error) {
		cluster.Release, err = e.release(ctx)
		return err
	})
	group.Go(func() error {
		resources, err := e.lists.resources(ctx, recently())
		cluster.Nodes, cluster.CPUs = nodesOf(resources), cpusOf(resources)
		return err
	})
	group.Go(func() error {
		definitions, err := shared[[]struct {
			Storage, Type, Content, Nodes string
			Shared, Disable               pveapi.Bool
			VolumeChain                   pveapi.Bool `json:"snapshot-as-volume-chain"`
		}](ctx, e.lists, recently(), "/storage", nil)
		for _, d := range definitions {
			cluster.Storages[d.Storage] = Storage{
				Name: d.Storage, Type: d.Type, Content: splitList(d.Content), Nodes: splitList(d.Nodes),
				Shared: bool(d.Shared), Disabled: bool(d.Disable), VolumeChain: bool(d.VolumeChain),
			}
		}
		return err
	})
	return cluster, group.Wait()
}

func (e *Engine) release(ctx context.Context) (Release, error) {
	reply, err := shared[struct{ Version string }](ctx, e.lists, recently(), "/version", nil)
	if err != nil {
		return Release{}, err
	}
	var release Release
	if _, err := fmt.Sscanf(reply.Version, "%d.%d", &release.Major, &release.Minor); err != nil {
		return Release{}, fmt.Errorf("%s gives %q as its version, which no Proxmox VE does: check the API URL", e.api.URL(), reply.Version)
	}
	return release, nil
}

// SurveyRoutes adds what decides where a file can be put on a node.
func (e *Engine) SurveyRoutes(ctx context.Context, cluster *Cluster, node string) error {
	if !cluster.Nodes[node] {
		return nil
	}
	states, err := shared[[]struct {
		Storage string
		Active  pveapi.Bool
	}](ctx, e.lists, recently(), pveapi.Path("nodes", node, "storage"), nil)
	if err != nil {
		return err
	}
	for _, state := range states {
		storage, known := cluster.Storages[state.Storage]
		if !known || !storage.takesFiles() {
			continue
		}
		storage.Inactive = !bool(state.Active)
		if storage.Rights, err = e.lists.rights(ctx, recently(), "/storage/"+storage.Name); err != nil {
			return err
		}
		cluster.Storages[storage.Name] = storage
	}
	return nil
}

// surveyFor adds what planning this Spec on this node needs to know.
func (e *Engine) surveyFor(ctx context.Context, cluster *Cluster, spec Spec, vm *VM, node string) error {
	cluster.Unused, cluster.Snapshotted = e.unusedSizes(ctx, vm), e.snapshottedVolumes(ctx, vm)
	needsRoute := spec.CloudInit != nil
	for slot, drive := range spec.Drives {
		needsRoute = needsRoute || isURL(drive.Image)
		file := drive.sourceFile()
		if contentOf(file) == "" || vm.DriveMatches(slot, drive) || !cluster.Nodes[node] || cluster.storageProblem(node, storageOf(file), contentOf(file)) != "" {
			continue
		}
		found, err := e.lists.hasFile(ctx, node, file)
		if err != nil {
			return e.Explain(err)
		}
		cluster.Missing[file] = !found
	}
	if spec.Pool != nil && *spec.Pool != "" && *spec.Pool != vm.Pool {
		// Any other failure shows when the pool is used.
		err := e.api.Get(ctx, pveapi.Path("pools", *spec.Pool), nil, nil)
		cluster.Missing["pool "+*spec.Pool] = pveapi.Says(err, "does not exist")
	}
	if spec.HA != nil && spec.HA.State != "" && spec.HA.Group != "" && spec.HA.Group != vm.HA.Group {
		_, err := e.HAGroup(ctx, spec.HA.Group)
		cluster.Missing["HA group "+spec.HA.Group] = isNoGroup(err)
	}
	if needsRoute {
		return e.SurveyRoutes(ctx, cluster, node)
	}
	return nil
}

// sourceFile is the stored file that the drive attaches or imports, if any.
func (d Drive) sourceFile() string {
	if id, ok := d.seedID(); ok {
		return id.file
	}
	if d.Kind == CDROM {
		return d.Volume
	}
	return d.Image
}

package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"firstboot/internal/pve/config"
	"firstboot/internal/pve/pveapi"
)

// Survey is what planning needs to know beyond the VM itself.
type Survey struct {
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

// On reports a storage that a node can use.
func (s Storage) On(node string) bool {
	return !s.Disabled && (len(s.Nodes) == 0 || node == "" || slices.Contains(s.Nodes, node))
}

// Holds reports a content type that the storage takes.
func (s Storage) Holds(content string) bool { return slices.Contains(s.Content, content) }

// TakesFiles tells file storage from block storage.
func (s Storage) TakesFiles() bool {
	return slices.Contains([]string{"dir", "nfs", "cifs", "cephfs", "btrfs", "glusterfs"}, s.Type)
}

// OffersFormats reports whether a disk can be other than raw.
func (s Storage) OffersFormats() bool {
	return s.TakesFiles() && s.Type != "btrfs" || s.Type == "lvm" && s.VolumeChain
}

// StoragesWith lists the storages of a node that hold a content type.
func (c *Survey) StoragesWith(node, content string) []Storage {
	var found []Storage
	for _, name := range config.SortedKeys(c.Storages) {
		if storage := c.Storages[name]; storage.On(node) && storage.Holds(content) {
			found = append(found, storage)
		}
	}
	return found
}

// StorageProblem says why a storage cannot take this content on a node, or returns "".
func (c *Survey) StorageProblem(node, name, content string) string {
	var problem string
	switch storage, known := c.Storages[name]; {
	case !known:
		problem = fmt.Sprintf("There is no storage %q, or %s", name, lacks(c.Identity, StorageNeed(name, "Datastore.AllocateSpace")))
	case !storage.On(node):
		problem = fmt.Sprintf("Storage %q is not enabled on node %s.", name, node)
	case content != "" && !storage.Holds(content):
		problem = fmt.Sprintf("Storage %q does not hold %q content.", name, content)
	default:
		return ""
	}
	var usable []string
	for _, storage := range c.StoragesWith(node, content) {
		usable = append(usable, storage.Name)
	}
	if len(usable) > 0 {
		problem += "\nThese storages would do: " + strings.Join(usable, ", ") + "."
	}
	return problem
}

// NodeProblem says why a node cannot be used, or returns "".
func (c *Survey) NodeProblem(node string) string {
	online, known := c.Nodes[node]
	switch {
	case !known:
		return fmt.Sprintf("The cluster has no node %q. Its nodes, whose case matters, are: %s.", node, strings.Join(config.SortedKeys(c.Nodes), ", "))
	case !online:
		return fmt.Sprintf("Node %s is offline.", node)
	}
	return ""
}

// Survey reads the cluster's version, nodes and storages.
func (c *Client) Survey(ctx context.Context) (*Survey, error) {
	survey := &Survey{Storages: map[string]Storage{}, Missing: map[string]bool{}, Identity: c.API.Identity()}
	var group errgroup.Group
	group.Go(func() (err error) {
		survey.Release, err = c.Release(ctx)
		return err
	})
	group.Go(func() error {
		resources, err := c.Lists.Resources(ctx, Recently())
		survey.Nodes, survey.CPUs = NodesOf(resources), cpusOf(resources)
		return err
	})
	group.Go(func() error {
		definitions, err := Get[[]struct {
			Storage, Type, Content, Nodes string
			Shared, Disable               pveapi.Bool
			VolumeChain                   pveapi.Bool `json:"snapshot-as-volume-chain"`
		}](ctx, c.Lists, Recently(), "/storage", nil)
		for _, d := range definitions {
			survey.Storages[d.Storage] = Storage{
				Name: d.Storage, Type: d.Type, Content: config.SplitList(d.Content), Nodes: config.SplitList(d.Nodes),
				Shared: bool(d.Shared), Disabled: bool(d.Disable), VolumeChain: bool(d.VolumeChain),
			}
		}
		return err
	})
	return survey, group.Wait()
}

// SurveyRoutes adds what decides where a file can be put on a node.
func (c *Client) SurveyRoutes(ctx context.Context, survey *Survey, node string) error {
	if !survey.Nodes[node] {
		return nil
	}
	states, err := Get[[]struct {
		Storage string
		Active  pveapi.Bool
	}](ctx, c.Lists, Recently(), pveapi.Path("nodes", node, "storage"), nil)
	if err != nil {
		return err
	}
	for _, state := range states {
		storage, known := survey.Storages[state.Storage]
		if !known || !storage.TakesFiles() {
			continue
		}
		storage.Inactive = !bool(state.Active)
		storage.Rights, err = c.Lists.Rights(ctx, Recently(), "/storage/"+storage.Name)
		if err != nil {
			return err
		}
		survey.Storages[storage.Name] = storage
	}
	return nil
}

package cluster

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"firstboot/internal/pve/pveapi"
)

// Node is an entry in the list of nodes. Its figures are 0 for a caller without Sys.Audit on it.
type Node struct {
	Node, Status, Level         string
	Fingerprint                 string `json:"ssl_fingerprint"`
	CPU                         float64
	MaxCPU, Mem, MaxMem, Uptime pveapi.Int
}

// Nodes lists them in order of name.
func (c *Client) Nodes(ctx context.Context) ([]Node, error) {
	nodes, err := Get[[]Node](ctx, c.Lists, Recently(), "/nodes", nil)
	return slices.SortedFunc(slices.Values(nodes), func(a, b Node) int { return cmp.Compare(a.Node, b.Node) }), c.Explain(err)
}

// NodeStatus is a node's hardware and load.
type NodeStatus struct {
	CPU     float64
	Uptime  pveapi.Int
	CPUInfo struct {
		Model                string
		Cores, CPUs, Sockets pveapi.Int
	}
	Memory struct{ Free, Used, Total pveapi.Int }
}

// NodeStatus asks the node itself.
func (c *Client) NodeStatus(ctx context.Context, node string) (NodeStatus, error) {
	status, err := Get[NodeStatus](ctx, c.Lists, Recently(), pveapi.Path("nodes", node, "status"), nil)
	return status, c.Explain(err)
}

// StorageState is a storage as one node sees it.
type StorageState struct {
	Storage, Type, Content  string
	Active, Enabled, Shared pveapi.Bool
	Avail, Total, Used      pveapi.Int
	UsedFraction            float64 `json:"used_fraction"`
}

// StorageFilter narrows a list of storages. Each field may be empty.
type StorageFilter struct {
	Name, SharedWith string
	// Content lets those pass that hold any of it.
	Content []string
}

// StorageStates lists a node's storages in order of name.
func (c *Client) StorageStates(ctx context.Context, node string, filter StorageFilter) (states []StorageState, err error) {
	params := pveapi.Params{"storage": filter.Name, "target": filter.SharedWith, "content": strings.Join(filter.Content, ",")}
	maps.DeleteFunc(params, func(_, value string) bool { return value == "" })
	err = c.API.Get(ctx, pveapi.Path("nodes", node, "storage"), params, &states)
	slices.SortFunc(states, func(a, b StorageState) int { return cmp.Compare(a.Storage, b.Storage) })
	return states, c.Explain(err)
}

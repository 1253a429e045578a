package pve

import (
	"context"
	"fmt"
	"slices"

	"firstboot/internal/pve/pveapi"
)

// Sighting is what a search for a name has shown, and what it could not see.
type Sighting struct {
	Found []Ref
	// Unseen has a reason for each node on which VMs cannot be told apart by name now.
	Unseen map[string]error
}

// Search asks the nodes for the VMs with a name, except the one with the id skip.
// With a node, a match there ends the search.
func (e *Engine) Search(ctx context.Context, name, node string, skip int) (Sighting, error) {
	since, s := e.lists.sinceChange(), Sighting{Unseen: map[string]error{}}
	ask := func(node string) error {
		vms, err := e.lists.vmsOn(ctx, since, node)
		for _, vm := range vms {
			if string(vm.Name) == name && int(vm.VMID) != skip {
				s.Found = append(s.Found, Ref{VMID: int(vm.VMID), Node: node})
			}
		}
		return err
	}
	// Whatever is wrong with that node shows below.
	if node != "" && ask(node) == nil && s.Found != nil {
		return s.sorted(), nil
	}
	resources, err := e.lists.resources(ctx, since)
	if err != nil {
		return s, err
	}
	nodes := nodesOf(resources)
	for _, node := range sortedKeys(nodes) {
		if nodes[node] {
			if err := ask(node); err == nil {
				continue
			} else if !pveapi.Unanswered(err) {
				return s, err
			}
		}
		// The cluster forgets the names on a dead node after some minutes.
		for _, r := range resources {
			switch {
			case r.Type != "qemu" || r.Node != node || int(r.VMID) == skip:
			case string(r.Name) == name:
				s.Found = append(s.Found, Ref{VMID: int(r.VMID), Node: node})
			case r.Name == "":
				s.Unseen[node] = fmt.Errorf("node %s does not answer, and the name of VM %d on it is not known", node, r.VMID)
			}
		}
	}
	return s.sorted(), nil
}

func (s Sighting) sorted() Sighting {
	slices.SortFunc(s.Found, func(a, b Ref) int { return a.VMID - b.VMID })
	return s
}

// SeesAll returns an error unless the lists show the caller every VM, or every VM of the pool if one is given.
func (e *Engine) SeesAll(ctx context.Context, pool string) error {
	needs := []Need{{"/vms", "VM.Audit"}}
	if pool != "" {
		needs = append(needs, Need{"/pool/" + pool, "VM.Audit"})
	}
	for _, need := range needs {
		if rights, err := e.lists.rights(ctx, recently(), need.Path); err != nil || rights[need.Privilege] {
			return err
		}
	}
	return fmt.Errorf("%w: %s", errHidden, e.advise(needs[len(needs)-1]))
}

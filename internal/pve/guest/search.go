package guest

import (
	"context"
	"fmt"
	"slices"
	"time"

	"firstboot/internal/pve/cluster"
	"firstboot/internal/pve/config"
	"firstboot/internal/pve/pveapi"
)

// Sighting is what a search for a name has shown, and what it could not see.
type Sighting struct {
	// Found are in the order of their ids.
	Found []Sighted
	// Unseen has a reason for each node on which guests cannot be told apart by name now.
	Unseen map[string]error
}

// Sighted is a guest in a list.
type Sighted struct {
	Ref
	Template bool
}

// Search finds the guests and templates with a name, except the one with the id skip. With a node, a match there ends the search.
func (e *Engine) Search(ctx context.Context, name, node string, skip int) (Sighting, error) {
	return e.search(ctx, name, node, skip, e.Lists.SinceChange())
}

// search asks the nodes themselves, since the cluster's list has stale names.
func (e *Engine) search(ctx context.Context, name, preferred string, skip int, since time.Time) (s Sighting, err error) {
	s.Unseen = map[string]error{}
	note := func(listed cluster.Resource, node string) {
		if string(listed.Name) == name && int(listed.VMID) != skip {
			s.Found = append(s.Found, Sighted{Ref{VMID: int(listed.VMID), Node: node}, bool(listed.Template)})
			slices.SortFunc(s.Found, func(a, b Sighted) int { return a.VMID - b.VMID })
		}
	}
	ask := func(node string) error {
		guests, err := e.Lists.GuestsOn(ctx, since, node, e.Kind.Type)
		for _, listed := range guests {
			note(listed, node)
		}
		return err
	}
	// Whatever is wrong with that node shows below.
	if preferred != "" && ask(preferred) == nil && s.Found != nil {
		return s, nil
	}
	resources, err := e.Lists.Resources(ctx, since)
	nodes := cluster.NodesOf(resources)
	for _, node := range config.SortedKeys(nodes) {
		if nodes[node] {
			if err := ask(node); err == nil {
				continue
			} else if !pveapi.Unanswered(err) {
				return s, err
			}
		}
		// The last known names on a dead node are better than none, but the cluster forgets them after some minutes.
		for _, listed := range resources {
			if listed.Type != e.Kind.Type || listed.Node != node {
				continue
			}
			note(listed, node)
			if listed.Name == "" && int(listed.VMID) != skip {
				const problem = "node %s does not answer, and the name of %s %d on it is not known"
				s.Unseen[node] = fmt.Errorf(problem, node, e.Kind.Noun, listed.VMID)
			}
		}
	}
	return s, err
}

// SeesAll returns an error unless the lists show the caller every guest, or every guest of the pool if one is given.
func (e *Engine) SeesAll(ctx context.Context, pool string) error {
	needs := []cluster.Need{cluster.GuestNeed(0, "VM.Audit")}
	if pool != "" {
		needs = append(needs, cluster.Need{Path: "/pool/" + pool, Privilege: "VM.Audit"})
	}
	for _, need := range needs {
		if rights, err := e.Lists.Rights(ctx, cluster.Recently(), need.Path); err != nil || rights[need.Privilege] {
			return err
		}
	}
	return fmt.Errorf("%w: %s", cluster.ErrHidden, e.Advise(needs[len(needs)-1]))
}

package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"firstboot/internal/pve/config"
	"firstboot/internal/pve/pveapi"
)

// ErrNoGroup is for a name that no HAGroup has.
var ErrNoGroup = errors.New("no HA group or node affinity rule has that name")

// HAGroup is an HA group, or the node affinity rule that took its place.
type HAGroup struct {
	Name, Comment string
	// Nodes may carry priorities, as "n1:2".
	Nodes                  []string
	Restricted, NoFailback bool
}

// HAGroups returns the groups, or the rules where groups have been migrated.
func (c *Client) HAGroups(ctx context.Context, since time.Time) (groups []HAGroup, rules []HARule, migrated bool, err error) {
	migrated = c.groupsMigrated.Load()
	if !migrated {
		listed, err := Get[[]struct {
			Group, Nodes, Comment  string
			Restricted, NoFailback pveapi.Bool
		}](ctx, c.Lists, since, "/cluster/ha/groups", nil)
		if !pveapi.Says(err, pveapi.GroupsAreRules) {
			for _, g := range listed {
				groups = append(groups, HAGroup{g.Group, g.Comment, config.SplitList(g.Nodes), bool(g.Restricted), bool(g.NoFailback)})
			}
			return groups, nil, false, err
		}
		c.groupsMigrated.Store(true)
	}
	rules, err = Get[[]HARule](ctx, c.Lists, since, "/cluster/ha/rules", nil)
	return nil, rules, true, err
}

// HAGroup looks a group up by its name.
func (c *Client) HAGroup(ctx context.Context, name string) (HAGroup, error) {
	groups, rules, migrated, err := c.HAGroups(ctx, c.Lists.SinceChange())
	if err != nil {
		return HAGroup{}, c.Explain(err)
	}
	if migrated {
		rule, err := c.FindRule(ctx, rules, name)
		return HAGroup{Name: name, Comment: rule.Comment, Nodes: config.SplitList(rule.Nodes), Restricted: bool(rule.Strict)}, err
	}
	if i := slices.IndexFunc(groups, func(g HAGroup) bool { return g.Name == name }); i >= 0 {
		return groups[i], nil
	}
	return HAGroup{}, fmt.Errorf("HA group %q: %w", name, ErrNoGroup)
}

// HowToMakeGroup is the advice for a group that does not exist.
func HowToMakeGroup(name string) string {
	return fmt.Sprintf("On Proxmox VE 8, run this on a node:\n  ha-manager groupadd %s --nodes NODE,NODE\n"+
		"On Proxmox VE 9 it is a rule, which Proxmox deletes with its last VM, and which cannot be made without one. "+
		"Apply once with the HA state but without the group, run this with that VM's id, and put the group back:\n"+
		"  ha-manager rules add node-affinity %[1]s --resources vm:ID --nodes NODE,NODE", name)
}

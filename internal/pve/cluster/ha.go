package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"firstboot/internal/fingerprint"
	"firstboot/internal/pve/config"
	"firstboot/internal/pve/pveapi"
)

// ErrNoGroup is for a name that is neither.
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

// A rule cannot exist without members, so it goes with its last VM. It is kept for the next VM
// that names it: in memory for this run, and in the journal for later ones.

// Proxmox VE 9 turns each HA group into a node affinity rule with this prefix.
const GroupRulePrefix = "ha-group-"

// NodeAffinity is the type of a rule that stands for a group.
const NodeAffinity = "node-affinity"

// HARule is a rule of Proxmox VE 9.
type HARule struct {
	Rule, Type, Nodes, Resources, Comment, Digest string
	Strict, Disable                               pveapi.Bool
}

// IsGroup reports the rule that stands for a group.
func (rule HARule) IsGroup(name string) bool {
	return rule.Type == NodeAffinity && name != "" && (rule.Rule == name || rule.Rule == GroupRulePrefix+name)
}

// Others lists its members but one.
func (rule HARule) Others(sid string) []string {
	return slices.DeleteFunc(config.SplitList(rule.Resources), func(member string) bool { return member == sid })
}

// Has reports a member.
func (rule HARule) Has(sid string) bool {
	return slices.Contains(config.SplitList(rule.Resources), sid)
}

// Settings are the rule's options, apart from its members.
func (rule HARule) Settings() pveapi.Params {
	params := pveapi.Params{"nodes": rule.Nodes, "strict": pveapi.FormatBool(bool(rule.Strict))}
	if rule.Comment != "" {
		params["comment"] = rule.Comment
	}
	if rule.Disable {
		params["disable"] = "1"
	}
	return params
}

// Command makes the rule on a node.
func (rule HARule) Command() string {
	command, settings := "ha-manager rules add node-affinity "+rule.Rule+" --resources vm:ID", rule.Settings()
	for _, key := range config.SortedKeys(settings) {
		command += fmt.Sprintf(" --%s '%s'", key, strings.ReplaceAll(settings[key], "'", `'\''`))
	}
	return command
}

// HowToMakeGroup is the advice for a group that does not exist.
func HowToMakeGroup(name string) string {
	return fmt.Sprintf("On Proxmox VE 8, run this on a node:\n  ha-manager groupadd %s --nodes NODE,NODE\n"+
		"On Proxmox VE 9 it is a rule, which Proxmox deletes with its last VM, and which cannot be made without one. "+
		"Apply once with the HA state but without the group, run this with that VM's id, and put the group back:\n"+
		"  ha-manager rules add node-affinity %[1]s --resources vm:ID --nodes NODE,NODE", name)
}

// KeptRule is the journal's entry for a rule that went with its last VM.
type KeptRule struct {
	Version int    `json:"version"`
	Rule    HARule `json:"ha_rule"`
}

// RuleKey is the journal's key for a rule.
func (c *Client) RuleKey(ctx context.Context, id string) (string, error) {
	cluster, err := c.ClusterID(ctx)
	return fingerprint.Of("HA rule", cluster, id), err
}

// FindRule also finds, without members, a rule that went with its last VM.
func (c *Client) FindRule(ctx context.Context, rules []HARule, group string) (HARule, error) {
	if i := slices.IndexFunc(rules, func(rule HARule) bool { return rule.IsGroup(group) }); i >= 0 {
		return rules[i], nil
	}
	for _, id := range []string{group, GroupRulePrefix + group} {
		if rule, ok := c.VanishedRules.Load(id); ok {
			return rule.(HARule), nil
		}
		key, err := c.RuleKey(ctx, id)
		if err != nil {
			return HARule{}, err
		}
		for _, marker := range c.Journal.Markers(key) {
			if kept := (KeptRule{}); c.Journal.Peek(marker, &kept) && kept.Rule.IsGroup(group) {
				return kept.Rule, nil
			}
		}
	}
	return HARule{}, fmt.Errorf("HA group %q: %w", group, ErrNoGroup)
}

// DropKeptRule takes a rule out of the journal.
func (c *Client) DropKeptRule(ctx context.Context, id string) {
	key, err := c.RuleKey(ctx, id)
	if err != nil {
		return // an entry counts only while the rule is missing
	}
	for _, marker := range c.Journal.Markers(key) {
		if entry, _ := c.Journal.Resume(marker, &KeptRule{}); entry != nil {
			_ = entry.Finish() // it never fails
		}
	}
}

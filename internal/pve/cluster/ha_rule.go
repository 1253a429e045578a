package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"firstboot/internal/fingerprint"
	"firstboot/internal/pve/config"
	"firstboot/internal/pve/pveapi"
)

// GroupRulePrefix starts the name of the node affinity rule into which Proxmox VE 9 turns an HA group.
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

// Has reports a member.
func (rule HARule) Has(sid string) bool {
	return slices.Contains(config.SplitList(rule.Resources), sid)
}

// Others lists its members but one.
func (rule HARule) Others(sid string) []string {
	return slices.DeleteFunc(config.SplitList(rule.Resources), func(member string) bool { return member == sid })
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

// KeptRule is the journal's entry for a rule that went with its last guest, since none can exist without members.
// It is kept for the next guest that names it: in VanishedRules for this run, and in the journal for later ones.
type KeptRule struct {
	Version int    `json:"version"`
	Rule    HARule `json:"ha_rule"`
}

// RuleKey is the journal's key for a rule.
func (c *Client) RuleKey(ctx context.Context, id string) (string, error) {
	cluster, err := c.ClusterID(ctx)
	return fingerprint.Of("HA rule", cluster, id), err
}

// FindRule also finds, without members, a rule that went with its last guest.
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

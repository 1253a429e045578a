package pve

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"firstboot/internal/journal"
	"firstboot/internal/pve/pveapi"
)

// A rule cannot exist without members, so it goes with its last VM. It is kept for the next VM
// that names it: in memory for this run, and in the journal for later ones.

// Proxmox VE 9 turns each HA group into a node affinity rule with this prefix.
const groupRulePrefix = "ha-group-"

const nodeAffinity = "node-affinity"

type haRule struct {
	Rule, Type, Nodes, Resources, Comment, Digest string
	Strict, Disable                               pveapi.Bool
}

func (rule haRule) isGroup(name string) bool {
	return rule.Type == nodeAffinity && name != "" && (rule.Rule == name || rule.Rule == groupRulePrefix+name)
}

func (rule haRule) others(sid string) []string {
	return slices.DeleteFunc(splitList(rule.Resources), func(member string) bool { return member == sid })
}

func (rule haRule) has(sid string) bool { return slices.Contains(splitList(rule.Resources), sid) }

// settings are the rule's options, apart from its members.
func (rule haRule) settings() pveapi.Params {
	params := pveapi.Params{"nodes": rule.Nodes, "strict": pveapi.FormatBool(bool(rule.Strict))}
	if rule.Comment != "" {
		params["comment"] = rule.Comment
	}
	if rule.Disable {
		params["disable"] = "1"
	}
	return params
}

// command makes the rule on a node.
func (rule haRule) command() string {
	command, settings := "ha-manager rules add node-affinity "+rule.Rule+" --resources vm:ID", rule.settings()
	for _, key := range sortedKeys(settings) {
		command += fmt.Sprintf(" --%s '%s'", key, strings.ReplaceAll(settings[key], "'", `'\''`))
	}
	return command
}

// howToMakeGroup is the advice for a group that does not exist.
func howToMakeGroup(name string) string {
	return fmt.Sprintf("On Proxmox VE 8, run this on a node:\n  ha-manager groupadd %s --nodes NODE,NODE\n"+
		"On Proxmox VE 9 it is a rule, which Proxmox deletes with its last VM, and which cannot be made without one. "+
		"Apply once with the HA state but without the group, run this with that VM's id, and put the group back:\n"+
		"  ha-manager rules add node-affinity %[1]s --resources vm:ID --nodes NODE,NODE", name)
}

// keptRule is the journal's entry for a rule that went with its last VM.
type keptRule struct {
	Version int    `json:"version"`
	Rule    haRule `json:"ha_rule"`
}

func (e *Engine) ruleKey(ctx context.Context, id string) (string, error) {
	cluster, err := e.ClusterID(ctx)
	return fingerprint("HA rule", cluster, id), err
}

// findRule also finds, without members, a rule that went with its last VM.
func (e *Engine) findRule(ctx context.Context, rules []haRule, group string) (haRule, error) {
	if i := slices.IndexFunc(rules, func(rule haRule) bool { return rule.isGroup(group) }); i >= 0 {
		return rules[i], nil
	}
	for _, id := range []string{group, groupRulePrefix + group} {
		if rule, ok := e.vanishedRules.Load(id); ok {
			return rule.(haRule), nil
		}
		key, err := e.ruleKey(ctx, id)
		if err != nil {
			return haRule{}, err
		}
		for _, marker := range e.journal.Markers(key) {
			if kept := (keptRule{}); e.journal.Peek(marker, &kept) && kept.Rule.isGroup(group) {
				return kept.Rule, nil
			}
		}
	}
	return haRule{}, fmt.Errorf("HA group %q: %w", group, errNoGroup)
}

func (r *run) joinRule(ctx context.Context, group string) error {
	_, rules, _, err := r.haGroups(ctx, time.Now())
	if err != nil {
		return err
	}
	rule, err := r.findRule(ctx, rules, group)
	switch sid := serviceID(r.vm.VMID); {
	case err != nil, rule.has(sid):
	case rule.Resources == "":
		params := rule.settings()
		params["rule"], params["type"], params["resources"] = rule.Rule, rule.Type, sid
		if err = r.api.Do(ctx, http.MethodPost, "/cluster/ha/rules", params, nil); err == nil {
			r.warn("HA rule "+rule.Rule+" was made again", "It had gone with its last VM. It now holds %s, with the nodes that it had: %s.", r.vm, rule.Nodes)
		}
	default:
		err = r.setMembers(ctx, rule, append(rule.others(sid), sid))
	}
	if err == nil {
		r.dropKeptRule(ctx, rule.Rule)
	}
	return err
}

func (r *run) leaveRule(ctx context.Context, group string) error {
	_, rules, _, err := r.haGroups(ctx, time.Now())
	sid := serviceID(r.vm.VMID)
	i := slices.IndexFunc(rules, func(rule haRule) bool { return rule.isGroup(group) && rule.has(sid) })
	if err != nil || i < 0 {
		return err
	}
	rule := rules[i]
	if len(rule.others(sid)) > 0 {
		return r.setMembers(ctx, rule, rule.others(sid))
	}
	defer r.keepRules(ctx)()
	return r.api.Do(ctx, http.MethodDelete, pveapi.Path("cluster", "ha", "rules", rule.Rule), nil, nil)
}

func (r *run) setMembers(ctx context.Context, rule haRule, members []string) error {
	params := pveapi.Params{"type": rule.Type, "resources": strings.Join(members, ",")}
	if rule.Digest != "" {
		params["digest"] = rule.Digest
	}
	return r.api.Do(ctx, http.MethodPut, pveapi.Path("cluster", "ha", "rules", rule.Rule), params, nil)
}

// keepRules comes before a write that may take the VM's node affinity rule with it, and its result after.
// Other members are no safeguard, since they may be going at the same moment.
func (r *run) keepRules(ctx context.Context) (report func()) {
	// A caller who may not read the rules cannot restore them either.
	_, rules, _, _ := r.haGroups(ctx, time.Now())
	i := slices.IndexFunc(rules, func(rule haRule) bool { return rule.Type == nodeAffinity && rule.has(serviceID(r.vm.VMID)) })
	if i < 0 {
		return func() {}
	}
	rule := rules[i]
	rule.Resources, rule.Digest = "", ""
	r.vanishedRules.Store(rule.Rule, rule)
	return func() {
		ctx, cancel := afterwards(ctx)
		defer cancel()
		_, left, _, err := r.haGroups(ctx, time.Now())
		if err == nil && slices.ContainsFunc(left, func(other haRule) bool { return other.Rule == rule.Rule }) {
			return
		}
		r.dropKeptRule(ctx, rule.Rule)
		if key, err := r.ruleKey(ctx, rule.Rule); err == nil {
			entry := r.journal.Start(key)
			_ = entry.Save(keptRule{journal.Version, rule}) // plain data always encodes
			entry.Close()
		}
		if err == nil {
			r.warn("HA rule "+rule.Rule+" went with its last VM", "Proxmox keeps no rule without members, and %s was the last. A later run in this directory "+
				"makes it again for a VM that names it. Anywhere else, put a VM under HA first, and run this on a node:\n  %s", r.vm, rule.command())
		}
	}
}

func (e *Engine) dropKeptRule(ctx context.Context, id string) {
	key, err := e.ruleKey(ctx, id)
	if err != nil {
		return // an entry counts only while the rule is missing
	}
	for _, marker := range e.journal.Markers(key) {
		if entry, _ := e.journal.Resume(marker, &keptRule{}); entry != nil {
			_ = entry.Finish() // it never fails
		}
	}
}

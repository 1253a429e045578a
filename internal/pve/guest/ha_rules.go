package guest

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"firstboot/internal/journal"
	"firstboot/internal/pve/cluster"
	"firstboot/internal/pve/pveapi"
)

func (r *Run) joinRule(ctx context.Context, group string) error {
	_, rules, _, err := r.HAGroups(ctx, time.Now())
	if err != nil {
		return err
	}
	rule, err := r.FindRule(ctx, rules, group)
	switch sid := r.Guest.serviceID(); {
	case err != nil, rule.Has(sid):
	case rule.Resources == "":
		params := rule.Settings()
		params["rule"], params["type"], params["resources"] = rule.Rule, rule.Type, sid
		err = r.API.Do(ctx, http.MethodPost, "/cluster/ha/rules", params, nil)
		if err == nil {
			const detail = "It had gone with its last %s. It now holds %s, with the nodes that it had: %s."
			r.Warn("HA rule "+rule.Rule+" was made again", detail, r.Kind.Noun, r.Guest, rule.Nodes)
		}
	default:
		err = r.setMembers(ctx, rule, append(rule.Others(sid), sid))
	}
	if err == nil {
		r.DropKeptRule(ctx, rule.Rule)
	}
	return err
}

func (r *Run) leaveRule(ctx context.Context, group string) error {
	_, rules, _, err := r.HAGroups(ctx, time.Now())
	sid := r.Guest.serviceID()
	i := slices.IndexFunc(rules, func(rule cluster.HARule) bool { return rule.IsGroup(group) && rule.Has(sid) })
	if err != nil || i < 0 {
		return err
	}
	rule := rules[i]
	if len(rule.Others(sid)) > 0 {
		return r.setMembers(ctx, rule, rule.Others(sid))
	}
	defer r.keepRules(ctx)()
	return r.API.Do(ctx, http.MethodDelete, pveapi.Path("cluster", "ha", "rules", rule.Rule), nil, nil)
}

func (r *Run) setMembers(ctx context.Context, rule cluster.HARule, members []string) error {
	params := pveapi.Params{"type": rule.Type, "resources": strings.Join(members, ",")}
	if rule.Digest != "" {
		params["digest"] = rule.Digest
	}
	return r.API.Do(ctx, http.MethodPut, pveapi.Path("cluster", "ha", "rules", rule.Rule), params, nil)
}

// keepRules comes before a write that may take the guest's node affinity rule with it, and its result after.
// Other members are no safeguard, since they may be going at the same moment.
func (r *Run) keepRules(ctx context.Context) (report func()) {
	// A caller who may not read the rules cannot restore them either.
	_, rules, _, _ := r.HAGroups(ctx, time.Now())
	i := slices.IndexFunc(rules, func(rule cluster.HARule) bool {
		return rule.Type == cluster.NodeAffinity && rule.Has(r.Guest.serviceID())
	})
	if i < 0 {
		return func() {}
	}
	rule := rules[i]
	rule.Resources, rule.Digest = "", ""
	r.VanishedRules.Store(rule.Rule, rule)
	return func() {
		ctx, cancel := cluster.CleanupContext(ctx)
		defer cancel()
		_, left, _, err := r.HAGroups(ctx, time.Now())
		if err == nil && slices.ContainsFunc(left, func(other cluster.HARule) bool { return other.Rule == rule.Rule }) {
			return
		}
		r.DropKeptRule(ctx, rule.Rule)
		if key, err := r.RuleKey(ctx, rule.Rule); err == nil {
			entry := r.Journal.Start(key)
			_ = entry.Save(cluster.KeptRule{Version: journal.Version, Rule: rule}) // plain data always encodes
			entry.Close()
		}
		if err == nil {
			const detail = "Proxmox keeps no rule without members, and %s was the last. A later run in this directory makes it again " +
				"for a %s that names it. Anywhere else, put a %[2]s under HA first, and run this on a node:\n  %s"
			r.Warn("HA rule "+rule.Rule+" went with its last "+r.Kind.Noun, detail, r.Guest, r.Kind.Noun, r.Kind.inCommand(rule.Command()))
		}
	}
}

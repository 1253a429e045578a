package guest

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"firstboot/internal/diag"
	"firstboot/internal/pve/cluster"
	"firstboot/internal/pve/pveapi"
)

func (g *Guest) serviceID() string { return g.Kind.Service + ":" + g.ID() }

// inCommand has advice about the HA manager name a guest of this kind.
func (k *Kind) inCommand(advice string) string {
	return strings.ReplaceAll(advice, "vm:ID", k.Service+":ID")
}

func (e *Engine) readHA(ctx context.Context, g *Guest, since time.Time) error {
	entries, err := cluster.Get[[]struct{ SID, State, Group string }](ctx, e.Lists, since, "/cluster/ha/resources", nil)
	if err != nil {
		g.HAKnown = false
		if pveapi.Forbidden(err) {
			return nil
		}
		return err
	}
	for _, entry := range entries {
		if entry.SID == g.serviceID() {
			g.HA = HA{State: entry.State, Group: entry.Group}
			if entry.State == "" || entry.State == "enabled" {
				g.HA.State = "started"
			}
		}
	}
	if g.HA.State == "" || g.HA.Group != "" {
		return nil
	}
	_, rules, _, err := e.HAGroups(ctx, since)
	for _, rule := range rules {
		// Any other rule is someone else's.
		name, wasGroup := strings.CutPrefix(rule.Rule, cluster.GroupRulePrefix)
		if rule.Has(g.serviceID()) && (wasGroup || rule.IsGroup(g.Record.HAGroup)) {
			g.HA.Group = name
			if rule.IsGroup(g.Record.HAGroup) {
				g.HA.Group = g.Record.HAGroup
			}
		}
	}
	return err
}

// setHA gives the guest its HA entry; without a state it removes it.
type setHA struct{ want HA }

func (s setHA) Do(ctx context.Context, r *Run) error {
	// Rules are rewritten whole, so one guest at a time.
	leave, err := r.Exclusive.Enter(ctx, "HA")
	if err != nil {
		return err
	}
	defer leave()
	_, _, migrated, err := r.HAGroups(ctx, cluster.Recently())
	if err != nil {
		return err
	}
	if migrated && r.Guest.HA.Group != "" && r.Guest.HA.Group != s.want.Group {
		if err := r.leaveRule(ctx, r.Guest.HA.Group); err != nil {
			return err
		}
	}
	if err := s.writeEntry(ctx, r, migrated); err != nil {
		return err
	}
	if migrated && s.want.Group != "" {
		if err := r.joinRule(ctx, s.want.Group); err != nil {
			return err
		}
	}
	r.Guest.HA, r.Guest.Record.HAGroup = s.want, s.want.Group
	return nil
}

func (s setHA) writeEntry(ctx context.Context, r *Run, migrated bool) error {
	sid := r.Guest.serviceID()
	entry := pveapi.Path("cluster", "ha", "resources", sid)
	if s.want.State == "" {
		defer r.keepRules(ctx)()
		if err := r.API.Do(ctx, http.MethodDelete, entry, nil, nil); !pveapi.Says(err, pveapi.NotInHA) {
			return err
		}
		return nil
	}
	params := pveapi.Params{"state": s.want.State}
	if !migrated && s.want.Group != "" {
		params["group"] = s.want.Group
	}
	if r.Guest.HA.State == "" {
		params["sid"] = sid
		if err := r.API.Do(ctx, http.MethodPost, "/cluster/ha/resources", params, nil); !pveapi.Says(err, pveapi.AlreadyInHA) {
			return err
		}
		delete(params, "sid")
	}
	if !migrated && s.want.Group == "" && r.Guest.HA.Group != "" {
		params["delete"] = "group"
	}
	return r.API.Do(ctx, http.MethodPut, entry, params, nil)
}

// checkHA refuses a plan whose last step would fail for want of a privilege.
func (e *Engine) checkHA(ctx context.Context, plan Plan) Plan {
	if !slices.ContainsFunc(plan.Steps, func(step Step) bool { _, is := step.Action.(setHA); return is }) {
		return plan
	}
	// Rights that cannot be read now show when they are used.
	rights, err := e.Lists.Rights(ctx, cluster.Recently(), "/")
	for _, privilege := range []string{"Sys.Audit", "Sys.Console"} {
		if err == nil && !rights[privilege] {
			advice := e.Advise(cluster.Need{Path: "/", Privilege: privilege})
			plan.Notes = append(plan.Notes, diag.Errorf("HA needs "+privilege, "%s", advice).About("hastate"))
		}
	}
	return plan
}

package pve

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"firstboot/internal/diag"
	"firstboot/internal/pve/pveapi"
)

var errNoGroup = errors.New("no HA group or node affinity rule has that name")

func isNoGroup(err error) bool { return errors.Is(err, errNoGroup) }

// HAGroup is an HA group, or the node affinity rule that took its place.
type HAGroup struct {
	Name, Comment string
	// Nodes may carry priorities, as "n1:2".
	Nodes                  []string
	Restricted, NoFailback bool
}

func serviceID(vmid int) string { return fmt.Sprint("vm:", vmid) }

// haGroups returns the groups, or the rules where groups have been migrated.
func (e *Engine) haGroups(ctx context.Context, since time.Time) (groups []HAGroup, rules []haRule, migrated bool, err error) {
	if migrated = e.groupsMigrated.Load(); !migrated {
		listed, err := shared[[]struct {
			Group, Nodes, Comment  string
			Restricted, NoFailback pveapi.Bool
		}](ctx, e.lists, since, "/cluster/ha/groups", nil)
		if !pveapi.Says(err, "migrated to rules") {
			for _, g := range listed {
				groups = append(groups, HAGroup{g.Group, g.Comment, splitList(g.Nodes), bool(g.Restricted), bool(g.NoFailback)})
			}
			return groups, nil, false, err
		}
		e.groupsMigrated.Store(true)
	}
	rules, err = shared[[]haRule](ctx, e.lists, since, "/cluster/ha/rules", nil)
	return nil, rules, true, err
}

// HAGroup looks a group up by its name.
func (e *Engine) HAGroup(ctx context.Context, name string) (HAGroup, error) {
	groups, rules, migrated, err := e.haGroups(ctx, e.lists.sinceChange())
	if err != nil {
		return HAGroup{}, e.Explain(err)
	}
	if migrated {
		rule, err := e.findRule(ctx, rules, name)
		return HAGroup{Name: name, Comment: rule.Comment, Nodes: splitList(rule.Nodes), Restricted: bool(rule.Strict)}, err
	}
	if i := slices.IndexFunc(groups, func(g HAGroup) bool { return g.Name == name }); i >= 0 {
		return groups[i], nil
	}
	return HAGroup{}, fmt.Errorf("HA group %q: %w", name, errNoGroup)
}

func (e *Engine) readHA(ctx context.Context, vm *VM, since time.Time) error {
	entries, err := shared[[]struct{ SID, State, Group string }](ctx, e.lists, since, "/cluster/ha/resources", nil)
	if _, _, forbidden := pveapi.Forbidden(err); err != nil {
		if vm.HAKnown = false; forbidden {
			return nil
		}
		return err
	}
	for _, entry := range entries {
		if entry.SID == serviceID(vm.VMID) {
			if vm.HA = (HA{State: entry.State, Group: entry.Group}); entry.State == "" || entry.State == "enabled" {
				vm.HA.State = "started"
			}
		}
	}
	if vm.HA.State == "" || vm.HA.Group != "" {
		return nil
	}
	_, rules, _, err := e.haGroups(ctx, since)
	for _, rule := range rules {
		// Any other rule is someone else's.
		if name, wasGroup := strings.CutPrefix(rule.Rule, groupRulePrefix); rule.has(serviceID(vm.VMID)) && (wasGroup || rule.isGroup(vm.Record.HAGroup)) {
			if vm.HA.Group = name; rule.isGroup(vm.Record.HAGroup) {
				vm.HA.Group = vm.Record.HAGroup
			}
		}
	}
	return err
}

// setHA gives the VM its HA entry; without a state it removes it.
type setHA struct{ want HA }

func (s setHA) do(ctx context.Context, r *run) error {
	// Rules are rewritten whole, so one VM at a time.
	leave, err := r.exclusive.Enter(ctx, "HA")
	if err != nil {
		return err
	}
	defer leave()
	_, _, migrated, err := r.haGroups(ctx, recently())
	if err != nil {
		return err
	}
	if migrated && r.vm.HA.Group != "" && r.vm.HA.Group != s.want.Group {
		if err := r.leaveRule(ctx, r.vm.HA.Group); err != nil {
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
	r.vm.HA, r.vm.Record.HAGroup = s.want, s.want.Group
	return nil
}

func (s setHA) writeEntry(ctx context.Context, r *run, migrated bool) error {
	sid := serviceID(r.vm.VMID)
	entry := pveapi.Path("cluster", "ha", "resources", sid)
	if s.want.State == "" {
		defer r.keepRules(ctx)()
		if err := r.api.Do(ctx, http.MethodDelete, entry, nil, nil); !pveapi.Says(err, "not HA managed", "no such resource") {
			return err
		}
		return nil
	}
	params := pveapi.Params{"state": s.want.State}
	if !migrated && s.want.Group != "" {
		params["group"] = s.want.Group
	}
	if r.vm.HA.State == "" {
		params["sid"] = sid
		if err := r.api.Do(ctx, http.MethodPost, "/cluster/ha/resources", params, nil); !pveapi.Says(err, "already defined") {
			return err
		}
		delete(params, "sid")
	}
	if !migrated && s.want.Group == "" && r.vm.HA.Group != "" {
		params["delete"] = "group"
	}
	return r.api.Do(ctx, http.MethodPut, entry, params, nil)
}

// checkHA refuses a plan whose last step would fail for want of a privilege.
func (e *Engine) checkHA(ctx context.Context, plan Plan) Plan {
	if !slices.ContainsFunc(plan.Steps, func(step Step) bool { _, is := step.action.(setHA); return is }) {
		return plan
	}
	// Rights that cannot be read now show when they are used.
	rights, err := e.lists.rights(ctx, recently(), "/")
	for _, privilege := range []string{"Sys.Audit", "Sys.Console"} {
		if err == nil && !rights[privilege] {
			plan.Notes = append(plan.Notes, diag.Errorf("HA needs "+privilege, "%s", e.advise(Need{"/", privilege})).About("hastate"))
		}
	}
	return plan
}

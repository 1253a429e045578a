package pve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"firstboot/internal/diag"
)

// Preview plans without writing: a creation when ref is nil. What is missing
// but could still be made by the same run is a warning here, and an error at apply.
func (e *Engine) Preview(ctx context.Context, spec Spec, ref *Ref) (Plan, error) {
	var plan Plan
	var err error
	if ref == nil {
		var c creation
		c, err = e.planCreation(ctx, spec)
		plan = c.plan
	} else {
		var vm *VM
		if vm, err = e.Examine(ctx, spec, *ref); err == nil && !vm.Blank() {
			plan, err = e.PlanFor(ctx, spec, vm)
		}
	}
	for i, n := range plan.Notes {
		if n.Code == diag.Missing {
			plan.Notes[i].Severity, plan.Notes[i].Detail = diag.Warning, n.Detail+"\nUnless "+diag.SameRun+" creates it, this fails before it changes anything."
		}
	}
	return plan, err
}

// creation is the plan of a new VM.
type creation struct {
	origin
	cluster *Cluster
	plan    Plan
}

// planCreation takes the least crowded of the allowed nodes on which the plan works.
func (e *Engine) planCreation(ctx context.Context, spec Spec) (creation, error) {
	cluster, err := e.Survey(ctx)
	if err != nil {
		return creation{}, err
	}
	if refusal := cluster.Release.refusal(); refusal != nil {
		return creation{cluster: cluster, plan: Plan{Notes: refusal}}, nil
	}
	candidates, err := e.candidateNodes(ctx, cluster, spec)
	if err != nil {
		return creation{}, err
	}
	var first creation
	for i, node := range candidates {
		if i > 0 {
			if cluster, err = e.Survey(ctx); err != nil {
				return creation{}, err
			}
		}
		c, err := e.planCreationOn(ctx, cluster, spec, node)
		if err != nil || diag.Refusal(c.plan.Notes) == nil {
			return c, err
		}
		if i == 0 {
			first = c
		}
	}
	return first, nil
}

func (e *Engine) candidateNodes(ctx context.Context, cluster *Cluster, spec Spec) ([]string, error) {
	nodes := slices.Clone(spec.Nodes)
	switch {
	case spec.undecided(UndecidedNodes), len(nodes) == 0 && spec.Source.clones():
		return []string{""}, nil
	case len(nodes) == 0:
		nodes = sortedKeys(cluster.Nodes)
	}
	resources, err := e.lists.resources(ctx, recently())
	load := e.claims.placed()
	for _, r := range resources {
		if r.VMID != 0 {
			load[r.Node]++
		}
	}
	slices.SortStableFunc(nodes, func(a, b string) int { return cmp.Compare(load[a], load[b]) })
	return nodes, err
}

func (e *Engine) planCreationOn(ctx context.Context, cluster *Cluster, spec Spec, node string) (creation, error) {
	c := creation{cluster: cluster}
	name := strings.TrimSpace("the new VM " + spec.Options["name"])
	refuse := func(n diag.Message) (creation, error) {
		c.plan.Notes = append(c.plan.Notes, n)
		return c, nil
	}
	if problem := cluster.nodeProblem(node); node != "" && problem != "" {
		return refuse(diag.Errorf("Unusable node "+node, "For %s: %s", name, problem).About("node"))
	}
	if spec.undecided(UndecidedSource) {
		return c, nil
	}
	var template *VM
	if spec.Source.clones() {
		var err error
		template, err = e.findTemplate(ctx, spec.Source, node)
		if _, missing := errors.AsType[missingTemplateError](err); missing {
			n := diag.Errorf("The template is missing or hidden", "For %s: %v", name, err).About("clone")
			n.Code = diag.Missing
			return refuse(n)
		} else if errors.Is(err, ErrUnreachable) {
			return refuse(diag.Errorf("The template cannot be read", "For %s: %v", name, err).About("clone"))
		} else if err != nil {
			return c, fmt.Errorf("finding the template of %s: %w", name, err)
		}
	}

	c.origin = planOrigin(cluster, spec, template, node)
	if c.restores() {
		// What a backup holds shows once it is restored, so the rest is planned then.
		c.plan = Plan{Steps: []Step{c.step}, Notes: c.notes}
		return c, nil
	}
	if node != "" {
		spec.Nodes = []string{node}
	}
	if plan, takes, err := e.planTakeOver(ctx, cluster, spec); takes || err != nil {
		c.plan = plan
		return c, err
	}
	c.vm.Record.BlankDisk = hasBlankDisk(c.vm, spec)
	observed := Observed{VM: c.vm, Cluster: cluster, Creating: true}
	unplaced := *c.vm
	unplaced.Pool = ""
	if err := e.surveyFor(ctx, cluster, spec, &unplaced, destination(observed, spec)); err != nil {
		return c, err
	}
	planner := newPlanner(observed, spec)
	planner.notes = c.notes
	planner.checkOrigin()
	c.plan = e.checkHA(ctx, planner.plan())
	c.plan.Steps = slices.Insert(c.plan.Steps, 0, c.step)
	return c, nil
}

// checkOrigin refuses what shows only while the VM is still a prediction.
func (p *planner) checkOrigin() {
	p.refuseIfMissing("pool", "pool "+p.VM.Pool, "Create it first.")
	for _, slot := range sortedKeys(p.spec.Drives) {
		if p.spec.Drives[slot].Image != "" && p.VM.drives[slot].Kind == Disk {
			p.refuse(slot, "The slot is taken by the template's disk", "%s of %s comes from the template, so no image can fill it. Drop the image or the clone, or choose another slot.", slot, p.VM)
		}
	}
}

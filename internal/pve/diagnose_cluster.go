package pve

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"firstboot/internal/diag"
	"firstboot/internal/pve/pveapi"
)

// DiagnoseCluster says what the caller can do on the cluster, and what is in the way. It only reads.
func (e *Engine) DiagnoseCluster(ctx context.Context) ([]diag.Section, error) {
	cluster, err := e.Survey(ctx)
	if err != nil {
		return nil, err
	}
	vms, err := e.readAll(ctx)
	if err != nil {
		return nil, err
	}
	var routes, leftovers []diag.Message
	var staging []string
	seen := map[string]bool{}
	for _, node := range sortedKeys(cluster.Nodes) {
		if err := e.SurveyRoutes(ctx, cluster, node); err != nil && !pveapi.Unanswered(err) {
			return nil, err
		}
		routes = append(routes, routeNote(cluster, node))
		if route, err := cluster.SeedRoute(node); err == nil && cluster.Nodes[node] {
			staging = append(staging, route.Storage.Name)
			leftovers = append(leftovers, e.leftoverFiles(ctx, node, route, vms, seen)...)
		}
	}
	privileges, err := e.privilegeNotes(ctx, cluster, slices.Compact(slices.Sorted(slices.Values(staging))))
	if err != nil {
		return nil, err
	}
	if leftovers = append(leftoverVMs(vms), leftovers...); len(leftovers) == 0 {
		leftovers = []diag.Message{{Summary: "None that this caller can see"}}
	}
	return []diag.Section{
		{Title: "Cluster", Messages: append([]diag.Message{{Summary: "Proxmox VE " + cluster.Release.String(), Detail: "Signed in as " + cluster.Identity + "."}}, cluster.Release.refusal()...)},
		{Title: "Routes for custom user-data", Messages: routes},
		{Title: "Templates", Messages: e.templateNotes(ctx, cluster, vms)},
		{Title: "Privileges", Messages: privileges},
		{Title: "Leftovers of interrupted runs", Messages: leftovers},
	}, nil
}

// readAll reads every VM that can be read, by id.
func (e *Engine) readAll(ctx context.Context) ([]*VM, error) {
	resources, err := e.lists.resources(ctx, recently())
	nodes := nodesOf(resources)
	vms := make([]*VM, len(resources))
	var group errgroup.Group
	group.SetLimit(probesPerNode)
	for i, r := range resources {
		if r.Type == "qemu" && nodes[r.Node] {
			group.Go(func() (err error) {
				if vms[i], err = e.readConfig(ctx, Ref{VMID: int(r.VMID), Node: r.Node}); pveapi.NoSuchVM(err) || pveapi.Unanswered(err) {
					return nil
				}
				return err
			})
		}
	}
	if err == nil {
		err = group.Wait()
	}
	vms = slices.DeleteFunc(vms, func(vm *VM) bool { return vm == nil })
	slices.SortFunc(vms, func(a, b *VM) int { return a.VMID - b.VMID })
	return vms, err
}

func routeNote(cluster *Cluster, node string) diag.Message {
	route, err := cluster.SeedRoute(node)
	var targets []string
	for _, storage := range cluster.storagesWith(node, "images") {
		targets = append(targets, storage.Name)
	}
	switch {
	case !cluster.Nodes[node]:
		return diag.Message{Severity: diag.Warning, Summary: node + ": offline"}
	case err != nil:
		return diag.Message{Severity: diag.Error, Summary: node + ": none", Detail: cluster.BetterRoute(node)}
	case route.Content == "import":
		return diag.Infof(node+": as a disk of the VM", "The seed is staged on %s, and can be imported to: %s.", route.Storage.Name, strings.Join(targets, ", "))
	case route.Pins():
		return diag.Warningf(node+": as an ISO on "+route.Storage.Name+", which blocks migration", "%s", cluster.BetterRoute(node))
	}
	return diag.Infof(node+": as an ISO on "+route.Storage.Name, "%s", cluster.BetterRoute(node))
}

func (e *Engine) templateNotes(ctx context.Context, cluster *Cluster, vms []*VM) []diag.Message {
	var notes []diag.Message
	for _, vm := range vms {
		if !vm.Template {
			continue
		}
		n := diag.Message{Summary: fmt.Sprintf("%s on %s: usable", vm, vm.Node)}
		var remarks []string
		remark := func(severity diag.Severity, text string) {
			n.Severity, remarks = max(n.Severity, severity), append(remarks, text)
		}
		if rights, err := e.lists.rights(ctx, recently(), "/vms/"+vm.id()); err == nil && !rights["VM.Clone"] {
			n.Summary = fmt.Sprintf("%s on %s: cannot be cloned", vm, vm.Node)
			remark(diag.Warning, e.advise(vmNeed(vm.VMID, "VM.Clone")))
		}
		if hasBlankDisk(vm, Spec{}) {
			n.Summary = fmt.Sprintf("%s on %s: has no disk", vm, vm.Node)
			remark(diag.Warning, "Its clones have nothing to boot.")
		}
		if slot := vm.findDrive(Drive.isNative); slot != "" && firmwareMayMiss(vm.config, slot) {
			remark(diag.Warning, "It has its cloud-init drive on "+slot+", where many guests of such a machine miss it. Declare the drive on a SCSI slot.")
		}
		if slot := vm.findDrive(func(d Drive) bool { return d.Kind == Disk && !cluster.Storages[d.Storage].Shared }); slot != "" && len(cluster.Nodes) > 1 {
			remark(diag.Info, "Its disk is on local storage, so another node gets a full clone and a migration.")
		}
		n.Detail = strings.Join(remarks, "\n")
		notes = append(notes, n)
	}
	if len(notes) == 0 {
		return []diag.Message{diag.Warningf("None is visible", "Proxmox hides a template from a caller without VM.Audit on it. A disk's image argument needs no template.")}
	}
	return notes
}

func leftoverVMs(vms []*VM) []diag.Message {
	var notes []diag.Message
	for _, vm := range vms {
		switch {
		case vm.Unfinished:
			notes = append(notes, diag.Warningf(fmt.Sprintf("%s on %s is unfinished", vm, vm.Node),
				"Unless a run is at work on it, apply again in the directory that began it. Or delete it:\n  qm stop %d; qm destroy %[1]d", vm.VMID))
		case vm.Blank():
			notes = append(notes, diag.Warningf(fmt.Sprintf("%s on %s is locked (%s)", vm, vm.Node, vm.Lock),
				"Unless a task is at work on it, a crash left it:\n  qm unlock %d; qm destroy %[1]d", vm.VMID))
		}
	}
	return notes
}

// leftoverFiles finds the seeds that were uploaded for a VM and are attached to none.
func (e *Engine) leftoverFiles(ctx context.Context, node string, route Route, vms []*VM, seen map[string]bool) []diag.Message {
	// A caller who may not list the storage has been told so under privileges.
	files, _ := e.lists.volumes(ctx, recently(), node, route.Storage.Name, pveapi.Params{"content": route.Content})
	var notes []diag.Message
	for _, file := range files {
		attached := slices.ContainsFunc(vms, func(vm *VM) bool { return vm.refersTo(file) })
		if strings.Contains(file, "/"+plainStamp+"-") && !attached && !seen[file] {
			seen[file] = route.Storage.Shared
			notes = append(notes, diag.Warningf(fmt.Sprintf("%s on %s belongs to no VM", file, node), "It may hold secrets. Unless a run is at work:\n  pvesm free %s", file))
		}
	}
	return notes
}

package pve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"firstboot/internal/diag"
	"firstboot/internal/pve/pveapi"
)

// origin is how a new VM comes to be: a clone of a template, or an empty VM.
type origin struct {
	// template is nil for an empty VM.
	template *VM
	// target is the node that the VM is meant for, which the clone cannot always reach.
	target string
	// params are those of the request, apart from the id, the name and the description.
	params pveapi.Params
	// vm is the VM that the request will make.
	vm    *VM
	step  Step
	notes []diag.Message
}

// missingTemplateError may be cured by the same run making the template.
type missingTemplateError struct{ error }

// findTemplate prefers a template on the target node, then any template, then a plain VM.
func (e *Engine) findTemplate(ctx context.Context, source Source, target string) (*VM, error) {
	if source.VMID != 0 {
		vm, err := e.readTemplate(ctx, source, source.VMID, "")
		if errors.Is(err, ErrGone) {
			err = missingTemplateError{fmt.Errorf("no VM or template has the id %d", source.VMID)}
		}
		return vm, err
	}
	// The second pass finds a template that was made or replaced since the lists were read.
	for _, since := range []time.Time{recently(), time.Now()} {
		found, err := e.named(ctx, source.Name, target, since)
		if err != nil {
			return nil, err
		}
		if len(found) == 0 {
			continue
		}
		best, err := chooseTemplate(found)
		if err != nil {
			return nil, err
		}
		vm, err := e.readTemplate(ctx, source, int(best.VMID), best.Node)
		if err == nil && cmp.Or(vm.config["name"], fmt.Sprint("VM ", vm.VMID)) == source.Name {
			return vm, nil
		} else if err != nil && !errors.Is(err, ErrGone) {
			return nil, err
		}
	}
	return nil, missingTemplateError{e.invisibleTemplate(ctx, source.Name)}
}

func chooseTemplate(found []resource) (resource, error) {
	slices.SortFunc(found, func(a, b resource) int {
		return cmp.Or(cmp.Compare(pveapi.FormatBool(bool(b.Template)), pveapi.FormatBool(bool(a.Template))), cmp.Compare(a.VMID, b.VMID))
	})
	for _, other := range found[1:] {
		if other.Node == found[0].Node && other.Template == found[0].Template {
			return resource{}, fmt.Errorf("VMs %d and %d on node %s are both named %q: rename one, or clone by id", found[0].VMID, other.VMID, other.Node, other.Name)
		}
	}
	return found[0], nil
}

func (e *Engine) readTemplate(ctx context.Context, source Source, vmid int, node string) (*VM, error) {
	if node == "" {
		var err error
		if node, err = e.locate(ctx, vmid, recently()); err != nil {
			return nil, err
		}
	}
	ref := Ref{VMID: vmid, Node: node}
	if source.Snapshot == "" {
		return e.look(ctx, ref, recently())
	}
	var values map[string]pveapi.Text
	if err := e.api.Get(ctx, pveapi.Path("nodes", node, "qemu", vmid, "config"), pveapi.Params{"snapshot": source.Snapshot}, &values); err != nil {
		return nil, fmt.Errorf("reading snapshot %q of VM %d: %w", source.Snapshot, vmid, e.Explain(err))
	}
	config := map[string]string{}
	for key, value := range values {
		config[key] = string(value)
	}
	config["name"] = cmp.Or(source.Name, config["name"])
	return newVM(ref, config, nil), nil
}

// invisibleTemplate never says simply "not found": lists leave out what the caller may not see.
func (e *Engine) invisibleTemplate(ctx context.Context, name string) error {
	var visible []string
	resources, _ := e.lists.resources(ctx, recently()) // the names are a courtesy
	for _, r := range resources {
		if bool(r.Template) && r.Type == "qemu" && len(visible) < 20 {
			visible = append(visible, fmt.Sprintf("%s (%d)", r.Name, r.VMID))
		}
	}
	slices.Sort(visible)
	return fmt.Errorf("%s sees no VM or template named %q. The templates that it sees: %s.\nProxmox hides a template from a caller without VM.Audit on it. If it exists, grant that, with its id for ID:\n  %s",
		e.api.Identity(), name, cmp.Or(strings.Join(visible, ", "), "none"), Need{"/vms/ID", "VM.Audit"}.Grant(e.api.Identity()))
}

// planOrigin decides on the request, and predicts the VM that it makes. It is a pure function.
func planOrigin(cluster *Cluster, spec Spec, template *VM, target string) origin {
	o := origin{template: template, target: target, params: pveapi.Params{}}
	config, node := map[string]string{}, target
	o.step = Step{Summary: "create an empty VM", Needs: []Need{vmNeed(spec.VMID, "VM.Allocate"), vmNeed(spec.VMID, configOptions)}}
	switch {
	case template != nil:
		o.step.Summary = fmt.Sprint("clone ", template)
		o.step.Needs = append(o.step.Needs, vmNeed(template.VMID, "VM.Clone"))
		config, node = o.planClone(cluster, spec)
	case spec.Source.Archive != "":
		o.planRestore(cluster, spec.Source)
	default:
		if spec.Stateless {
			o.planBootAhead(config, spec)
		}
		o.planMachinePin(config, spec)
	}
	for _, key := range []string{"name", "description"} {
		if value, claimed := spec.Options[key]; claimed {
			config[key] = options[key].cleaned(value)
		}
	}
	o.vm = newVM(Ref{VMID: spec.VMID, Node: node}, config, nil)
	o.vm.PoolKnown, o.vm.HAKnown = true, true
	if spec.Pool != nil && *spec.Pool != "" {
		o.params["pool"], o.vm.Pool = *spec.Pool, *spec.Pool
		o.step.Needs[0].Path = "/pool/" + *spec.Pool
	}
	return o
}

// planMachinePin names a Windows guest in the request that creates it. Proxmox then
// pins the machine's version, without which an upgrade of QEMU gives Windows new hardware.
func (o *origin) planMachinePin(config map[string]string, spec Spec) {
	if !isWindows(spec.Options) {
		return
	}
	for _, key := range []string{"machine", "ostype"} {
		if value, differs := applyClaim(key, "", spec.Options[key], spec.WholeValues); differs && !spec.undecided(key) {
			config[key], o.params[key] = value, value
			o.step.Changes = append(o.step.Changes, Change{Key: key, To: value})
			o.step.Needs = append(o.step.Needs, vmNeed(spec.VMID, options[key].privilege))
		}
	}
}

func (o *origin) refuse(summary, detail string, args ...any) {
	o.notes = append(o.notes, diag.Errorf(summary, detail, args...).About("clone"))
}

func (o *origin) planRestore(cluster *Cluster, source Source) {
	o.step.Summary, o.params["archive"] = "restore "+source.Archive, source.Archive
	if source.Storage == "" {
		return
	}
	o.params["storage"] = source.Storage
	if problem := cluster.storageProblem(o.target, source.Storage, "images"); problem != "" {
		o.refuse("Unusable storage "+source.Storage, "For the disks of %s: %s", source.Archive, problem)
	}
}

// restores reports a VM that brings its own description, which a marker would overwrite.
func (o origin) restores() bool { return o.params["archive"] != "" }

func (o *origin) planClone(cluster *Cluster, spec Spec) (config map[string]string, node string) {
	template := o.template
	linked := spec.Source.Linked && template.Template
	if spec.Source.Linked && !linked {
		o.notes = append(o.notes, diag.Warningf("The clone is a full one", "%s is not a template, so it cannot have linked clones.", template).About("clone"))
	}
	o.params["full"] = pveapi.FormatBool(!linked)
	if spec.Source.Snapshot != "" {
		o.params["snapname"] = spec.Source.Snapshot
	}
	storage, format := "", ""
	if !linked {
		storage, format = o.cloneStorage(cluster, spec)
	}

	config = maps.Clone(template.config)
	maps.Copy(config, template.live) // pending changes are not cloned
	maps.DeleteFunc(config, func(key, _ string) bool { return family(key) == "unusedN" || key == "name" || key == "smbios1" })
	reaches := storage == "" || cluster.Storages[storage].Shared
	for _, slot := range sortedKeys(template.drives) {
		drive := template.drives[slot]
		source := cluster.Storages[drive.Storage]
		reaches = reaches && (source.Shared || (drive.Storage == "" && drive.Kind == CDROM))
		if drive.Kind != Disk && drive.Kind != Native {
			continue
		}
		if linked && drive.Kind == Disk && source.Type == "lvm" {
			o.refuse("A linked clone is not possible", "%s of %s is on %s, and plain LVM has no linked clones. Use a full clone.", slot, template, drive.Storage)
		}
		destination := cmp.Or(storage, drive.Storage)
		o.step.Needs = append(o.step.Needs, storageNeed(destination, "Datastore.AllocateSpace"))
		config[slot] = predictVolume(config[slot], drive, cluster.Storages[destination], spec.VMID, cmp.Or(format, drive.Format), linked)
	}
	for _, nic := range nicsOf(config) {
		o.step.Needs = append(o.step.Needs, bridgeNeeds(config[fmt.Sprint("net", nic.index)])...)
	}

	if o.target == "" || o.target == template.Node || !reaches {
		return config, template.Node
	}
	o.params["target"] = o.target
	return config, o.target
}

// cloneStorage copies the disks straight to their storage when they share one, which saves moving them.
func (o *origin) cloneStorage(cluster *Cluster, spec Spec) (storage, format string) {
	var storages, formats []string
	for slot, drive := range o.template.drives {
		if want := spec.Drives[slot]; drive.Kind == Disk && !drive.isOwnSeed() && !isFirmwareState(slot) {
			storages = append(storages, cmp.Or(want.Storage, spec.Source.Storage, drive.Storage))
			formats = append(formats, cmp.Or(want.Format, spec.Source.Format))
		}
	}
	common := func(values []string) string {
		if slices.Sort(values); len(slices.Compact(values)) == 1 {
			return values[0]
		}
		return ""
	}
	storage, format = cmp.Or(spec.Source.Storage, common(storages)), cmp.Or(spec.Source.Format, common(formats))
	problem := cluster.storageProblem(o.template.Node, storage, "images")
	if problem != "" && spec.Source.Storage != "" {
		o.refuse("Unusable storage "+storage, "For the clone of %s: %s", o.template, problem)
	}
	if problem != "" {
		return "", ""
	}
	if o.params["storage"] = storage; format != "" && cluster.Storages[storage].offersFormats() {
		o.params["format"] = format
	}
	return storage, format
}

// predictVolume names a cloned volume well enough for planning.
func predictVolume(value string, drive Drive, storage Storage, vmid int, format string, linked bool) string {
	name := "vm-" + strconv.Itoa(vmid) + "-disk-N"
	switch {
	case drive.isNative():
		name = "vm-" + strconv.Itoa(vmid) + "-cloudinit"
	case linked && storage.offersFormats():
		name = "base-disk/" + name + ".qcow2"
	case linked && storage.Type != "lvmthin":
		name = "base-disk/" + name
	case storage.offersFormats():
		name += "." + format
	}
	fields := driveFormat.parse(value)
	fields["file"] = cmp.Or(storage.Name, drive.Storage) + ":" + name
	return driveFormat.format(fields)
}

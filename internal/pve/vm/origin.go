package vm

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"firstboot/internal/diag"
	"firstboot/internal/pve/cluster"
	"firstboot/internal/pve/config"
	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/pveapi"
	"firstboot/internal/pve/storage"
)

// origin is how a new VM comes to be: a clone of a template, a restored backup, or an empty VM.
type origin struct{ guest.Creation }

// planOrigin decides on the request, and predicts the VM that it makes. It is a pure function.
func planOrigin(survey *cluster.Survey, spec Spec, template *guest.Guest, target string) guest.Creation {
	o := origin{Kind.NewCreation(spec.Spec, template, target)}
	values, node := map[string]string{}, target
	switch {
	case template != nil:
		values, node = o.planClone(survey, spec)
	case spec.Source.Archive != "":
		o.planRestore(survey, spec.Source)
	default:
		o.planBootAhead(values, spec)
		o.planMachinePin(values, spec)
	}
	o.Guest = Kind.Predict(spec.Spec, node, values)
	return o.Creation
}

// send has a key of the configuration go with the request.
func (o *origin) send(key, value string, need cluster.Need) {
	o.Params[key], o.Request.Needs = value, append(o.Request.Needs, need)
	o.Request.Changes = append(o.Request.Changes, guest.Change{Key: key, To: value})
}

// planBootAhead sends a boot order with the creation when it names a device that a
// later run is to add, often an imported disk. Proxmox takes such an order in no other call.
func (o *origin) planBootAhead(values map[string]string, spec Spec) {
	order := config.BootOrder(spec.Options["boot"])
	missing := slices.DeleteFunc(slices.Clone(order), spec.Declares)
	if len(missing) == 0 || !spec.Piecemeal {
		return
	}
	values["boot"] = config.FormatBootOrder(order)
	o.send("boot", values["boot"], cluster.GuestNeed(spec.VMID, config.Disk))
	for _, slot := range storage.FindSlots(spec.Drives, storage.Drive.IsCDROM) {
		// Added later, it would be appended to the order for good.
		if !slices.Contains(order, slot) {
			values[slot] = config.DriveFormat.Text(spec.Drives[slot].Claim())
			o.send(slot, values[slot], cluster.GuestNeed(spec.VMID, config.CDROM))
		}
	}
	o.Plan.Notes = append(o.Plan.Notes, diag.Warningf("The boot order names a missing device",
		"%s has no %s until %s adds it.", spec.subject(), strings.Join(missing, " or "), diag.LaterRun).About("boot"))
}

// planMachinePin names a Windows guest in the request that creates it. Proxmox then
// pins the machine's version, without which an upgrade of QEMU gives Windows new hardware.
func (o *origin) planMachinePin(values map[string]string, spec Spec) {
	if !isWindows(spec.Options) {
		return
	}
	for _, key := range []string{"machine", "ostype"} {
		if value, differs := config.VM.Apply(key, "", spec.Options[key], spec.WholeValues); differs && !spec.Undecided.Has(key) {
			values[key] = value
			o.send(key, value, cluster.GuestNeed(spec.VMID, config.VM.Row(key).Privilege))
		}
	}
}

func (o *origin) refuse(summary, detail string, args ...any) {
	o.Plan.Notes = append(o.Plan.Notes, diag.Errorf(summary, detail, args...).About("clone"))
}

func (o *origin) planRestore(survey *cluster.Survey, source guest.Source) {
	o.Request.Summary, o.Params["archive"], o.Restores = "restore "+source.Archive, source.Archive, true
	if source.Storage == "" {
		return
	}
	o.Params["storage"] = source.Storage
	if problem := survey.StorageProblem(o.Target, source.Storage, "images"); problem != "" {
		o.refuse("Unusable storage "+source.Storage, "For the disks of %s: %s", source.Archive, problem)
	}
}

func (o *origin) planClone(survey *cluster.Survey, spec Spec) (values map[string]string, node string) {
	template := o.Template
	linked := spec.Source.Linked && template.Template
	if spec.Source.Linked && !linked {
		o.Plan.Notes = append(o.Plan.Notes, diag.Warningf("The clone is a full one",
			"%s is not a template, so it cannot have linked clones.", template).About("clone"))
	}
	o.Params["full"] = pveapi.FormatBool(!linked)
	if spec.Source.Snapshot != "" {
		o.Params["snapname"] = spec.Source.Snapshot
	}
	var storageName, format string
	if !linked {
		storageName, format = o.cloneStorage(survey, spec)
	}

	values = maps.Clone(template.Config)
	maps.Copy(values, template.Live) // pending changes are not cloned
	maps.DeleteFunc(values, func(key, _ string) bool { return config.Family(key) == "unusedN" || key == "name" || key == "smbios1" })
	reaches := storageName == "" || survey.Storages[storageName].Shared
	for _, slot := range config.SortedKeys(template.Attached) {
		drive := template.Attached[slot]
		source := survey.Storages[drive.Storage]
		reaches = reaches && (source.Shared || (drive.Storage == "" && drive.Kind == storage.CDROM))
		if drive.Kind != storage.Disk && drive.Kind != storage.Native {
			continue
		}
		if linked && drive.Kind == storage.Disk && source.Type == "lvm" {
			o.refuse("A linked clone is not possible",
				"%s of %s is on %s, and plain LVM has no linked clones. Use a full clone.", slot, template, drive.Storage)
		}
		destination := cmp.Or(storageName, drive.Storage)
		o.Request.Needs = append(o.Request.Needs, cluster.StorageNeed(destination, "Datastore.AllocateSpace"))
		values[slot] = predictVolume(values[slot], drive, survey.Storages[destination], spec.VMID, cmp.Or(format, drive.Format), linked)
	}
	for _, nic := range nicsOf(values) {
		o.Request.Needs = append(o.Request.Needs, cluster.BridgeNeeds(values[fmt.Sprint("net", nic.index)])...)
	}

	if o.Target == "" || o.Target == template.Node || !reaches {
		return values, template.Node
	}
	o.Params["target"] = o.Target
	return values, o.Target
}

// cloneStorage copies the disks straight to their storage when they share one, which saves moving them.
func (o *origin) cloneStorage(survey *cluster.Survey, spec Spec) (storageName, format string) {
	var storages, formats []string
	for slot, drive := range o.Template.Attached {
		if want := spec.Drives[slot]; drive.HoldsData() && !config.IsFirmwareState(slot) {
			storages = append(storages, cmp.Or(want.Storage, spec.Source.Storage, drive.Storage))
			formats = append(formats, cmp.Or(want.Format, spec.Source.Format))
		}
	}
	common := func(values []string) string {
		slices.Sort(values)
		if len(slices.Compact(values)) == 1 {
			return values[0]
		}
		return ""
	}
	storageName, format = cmp.Or(spec.Source.Storage, common(storages)), cmp.Or(spec.Source.Format, common(formats))
	if problem := survey.StorageProblem(o.Template.Node, storageName, "images"); problem != "" {
		if spec.Source.Storage != "" {
			o.refuse("Unusable storage "+storageName, "For the clone of %s: %s", o.Template, problem)
		}
		return "", ""
	}
	o.Params["storage"] = storageName
	if format != "" && survey.Storages[storageName].OffersFormats() {
		o.Params["format"] = format
	}
	return storageName, format
}

// predictVolume names a cloned volume well enough for planning.
func predictVolume(value string, drive storage.Drive, store cluster.Storage, vmid int, format string, linked bool) string {
	name := "vm-" + strconv.Itoa(vmid) + "-disk-N"
	switch {
	case drive.IsNative():
		name = "vm-" + strconv.Itoa(vmid) + "-cloudinit"
	case linked && store.OffersFormats():
		name = "base-disk/" + name + ".qcow2"
	case linked && store.Type != "lvmthin":
		name = "base-disk/" + name
	case store.OffersFormats():
		name += "." + format
	}
	fields := config.DriveFormat.Parse(value)
	fields["file"] = cmp.Or(store.Name, drive.Storage) + ":" + name
	return config.DriveFormat.Text(fields)
}

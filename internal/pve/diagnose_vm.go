package pve

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"firstboot/internal/cloudinit/verdict"
	"firstboot/internal/diag"
	"firstboot/internal/pve/pveapi"
)

// DiagnoseVM says why cloud-init did, or did not, configure a VM. It only reads.
func (e *Engine) DiagnoseVM(ctx context.Context, vmid int) ([]diag.Section, error) {
	vm, err := e.Observe(ctx, Ref{VMID: vmid})
	if err != nil {
		return nil, err
	}
	cluster, err := e.Survey(ctx)
	if err != nil {
		return nil, err
	}
	return []diag.Section{
		{Title: fmt.Sprintf("%s on %s", vm, vm.Node), Messages: slices.Concat(seedNotes(cluster, vm), e.missingFiles(ctx, vm))},
		{Title: "The guest", Messages: []diag.Message{e.guestNote(ctx, vm)}},
	}, nil
}

func seedNotes(cluster *Cluster, vm *VM) []diag.Message {
	var seeds []string
	for _, slot := range sortedKeys(vm.drives) {
		if d := vm.drives[slot]; d.isNative() || d.isOwnSeed() || d.isSeedDisk() {
			seeds = append(seeds, slot)
		}
	}
	settings := strings.Join(slices.DeleteFunc(vm.Keys(), func(key string) bool { return !isCloudInitSetting(key) }), ", ")
	switch {
	case len(seeds) == 0 && settings != "":
		return []diag.Message{diag.Errorf("No cloud-init drive", "The VM has %s, but no drive carries them to the guest. Apply with firstboot, which adds one, or:\n  qm set %d --%s STORAGE:cloudinit",
			settings, vm.VMID, newPlanner(Observed{VM: vm}, Spec{}).freeNativeSlot(nil, "", ""))}
	case len(seeds) == 0:
		return []diag.Message{diag.Errorf("No cloud-init drive, and no cloud-init settings",
			"Nothing tells the guest what to do. If a clone task of community.general or community.proxmox made the VM, it dropped them: firstboot.vm.proxmox_kvm applies them.")}
	case len(seeds) > 1:
		return []diag.Message{diag.Errorf("Two cloud-init seeds", "%s each hold one. The guest reads one of them and ignores the rest without a word. Remove all but one.", strings.Join(seeds, " and "))}
	}

	slot := seeds[0]
	notes := []diag.Message{diag.Infof("One seed, in "+slot, "%s", vm.drives[slot].Volume)}
	if drive := vm.drives[slot]; drive.isNative() {
		if problem := cluster.storageProblem(vm.Node, drive.Storage, "images"); problem != "" {
			notes = append(notes, diag.Errorf("The VM cannot start with this drive", "%s", problem))
		}
		if settings == "" {
			notes = append(notes, diag.Warningf("No cloud-init settings", "The drive carries a host name alone: no user, no keys and no address."))
		}
	}
	if firmwareMayMiss(vm.config, slot) {
		notes = append(notes, diag.Warningf("The guest may not see the drive", "Many cloud images do not find a SATA drive, or an IDE drive with q35 or OVMF. Move it to a SCSI slot."))
	}
	if slices.Contains(vm.Pending(), slot) {
		notes = append(notes, diag.Errorf("The drive waits for a restart", "It was added while the VM ran. Shut the VM down and start it; a reboot from inside is not enough."))
	}
	return notes
}

// missingFiles finds the snippets and ISOs whose absence fails the next start.
func (e *Engine) missingFiles(ctx context.Context, vm *VM) []diag.Message {
	files := vm.Fields("cicustom")
	for slot, drive := range vm.drives {
		if drive.Kind == CDROM && contentOf(drive.Volume) != "" {
			files[slot] = drive.Volume
		}
	}
	var notes []diag.Message
	for _, use := range sortedKeys(files) {
		file := files[use]
		content, _, _ := strings.Cut(strings.TrimPrefix(file, storageOf(file)+":"), "/")
		listed, err := e.lists.volumes(ctx, recently(), vm.Node, storageOf(file), pveapi.Params{"content": content})
		switch {
		case err != nil:
			notes = append(notes, diag.Warningf("Cannot tell whether "+file+" exists", "%v", e.Explain(err)))
		case !slices.Contains(listed, file):
			notes = append(notes, diag.Errorf("Missing file "+file, "The VM names it (%s), but node %s does not have it, so the VM cannot start.", use, vm.Node))
		case content == "snippets":
			notes = append(notes, diag.Infof("Snippet "+file+" exists", "The API cannot read it. Run `firstboot check` on a copy."))
		}
	}
	return notes
}

func (e *Engine) guestNote(ctx context.Context, vm *VM) diag.Message {
	subject := (&run{Engine: e, vm: vm}).subject(e.agentOf(vm))
	if !subject.Running && subject.Record.Status != verdict.Failed {
		return diag.Warningf("The VM is off", "Start it for the guest's verdict.")
	}
	// Whatever is wrong with the VM's drives, the guest can say what it made of them.
	if subject.NoData = false; subject.Record.Status == "" {
		subject.Record = verdict.Found(vm.seedName())
	}
	return verdict.Diagnose(ctx, subject)
}

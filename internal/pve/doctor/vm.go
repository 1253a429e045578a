package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"firstboot/internal/cloudinit/verdict"
	"firstboot/internal/diag"
	"firstboot/internal/pve/cluster"
	"firstboot/internal/pve/config"
	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/pveapi"
	"firstboot/internal/pve/storage"
	"firstboot/internal/pve/vm"
)

// VM says why cloud-init did, or did not, configure a VM. It only reads.
func VM(ctx context.Context, e *vm.Engine, vmid int) ([]diag.Section, error) {
	machine, err := e.Observe(ctx, guest.Ref{VMID: vmid}, nil)
	if err != nil {
		return nil, err
	}
	survey, err := e.Survey(ctx)
	if err != nil {
		return nil, err
	}
	notes := append(seedNotes(survey, machine), missingFiles(ctx, e, machine)...)
	return []diag.Section{
		{Title: fmt.Sprintf("%s on %s", machine, machine.Node), Messages: notes},
		{Title: "The guest", Messages: []diag.Message{guestNote(ctx, e, machine)}},
	}, nil
}

func seedNotes(survey *cluster.Survey, machine *vm.VM) []diag.Message {
	seeds := storage.FindSlots(machine.Attached, storage.Drive.IsSeed)
	settings := strings.Join(config.KeysWhere(machine.Config, config.IsCloudInitSetting), ", ")
	switch {
	case len(seeds) == 0 && settings != "":
		return []diag.Message{diag.Errorf("No cloud-init drive", "The VM has %s, but no drive carries them to the guest. "+
			"Apply with firstboot, which adds one, or:\n  qm set %d --%s STORAGE:cloudinit",
			settings, machine.VMID, machine.FreeNativeSlot())}
	case len(seeds) == 0:
		return []diag.Message{diag.Errorf("No cloud-init drive, and no cloud-init settings",
			"Nothing tells the guest what to do. If a clone task of community.general or community.proxmox made the VM, it dropped them: "+
				"firstboot.vm.proxmox_kvm applies them.")}
	case len(seeds) > 1:
		return []diag.Message{diag.Errorf("Two cloud-init seeds", "%s each hold one. "+
			"The guest reads one of them and ignores the rest without a word. Remove all but one.", strings.Join(seeds, " and "))}
	}

	slot := seeds[0]
	notes := []diag.Message{diag.Infof("One seed, in "+slot, "%s", machine.Attached[slot].Volume)}
	if drive := machine.Attached[slot]; drive.IsNative() {
		if problem := survey.StorageProblem(machine.Node, drive.Storage, "images"); problem != "" {
			notes = append(notes, diag.Errorf("The VM cannot start with this drive", "%s", problem))
		}
		if settings == "" {
			notes = append(notes, diag.Warningf("No cloud-init settings",
				"The drive carries a host name alone: no user, no keys and no address."))
		}
	}
	if vm.FirmwareMayMiss(machine.Config, slot) {
		notes = append(notes, diag.Warningf("The guest may not see the drive",
			"Many cloud images do not find a SATA drive, or an IDE drive with q35 or OVMF. Move it to a SCSI slot."))
	}
	if slices.Contains(machine.Pending(), slot) {
		notes = append(notes, diag.Errorf("The drive waits for a restart",
			"It was added while the VM ran. Shut the VM down and start it; a reboot from inside is not enough."))
	}
	return notes
}

// missingFiles finds the snippets and ISOs whose absence fails the next start.
func missingFiles(ctx context.Context, e *vm.Engine, machine *vm.VM) (notes []diag.Message) {
	files := machine.Fields("cicustom")
	for slot, drive := range machine.Attached {
		if drive.Kind == storage.CDROM && storage.ContentOf(drive.Volume) != "" {
			files[slot] = drive.Volume
		}
	}
	for _, use := range config.SortedKeys(files) {
		file := files[use]
		content, _, _ := strings.Cut(strings.TrimPrefix(file, storage.Of(file)+":"), "/")
		listed, err := e.Files.Volumes(ctx, cluster.Recently(), machine.Node, storage.Of(file), pveapi.Params{"content": content})
		switch {
		case err != nil:
			notes = append(notes, diag.Warningf("Cannot tell whether "+file+" exists", "%v", e.Explain(err)))
		case !slices.Contains(listed, file):
			notes = append(notes, diag.Errorf("Missing file "+file,
				"The VM names it (%s), but node %s does not have it, so the VM cannot start.", use, machine.Node))
		case content == "snippets":
			notes = append(notes, diag.Infof("Snippet "+file+" exists", "The API cannot read it. Run `firstboot check` on a copy."))
		}
	}
	return notes
}

func guestNote(ctx context.Context, e *vm.Engine, machine *vm.VM) diag.Message {
	subject := e.Subject(machine)
	if !subject.Running && subject.Record.Status != verdict.Failed {
		return diag.Warningf("The VM is off", "Start it for the guest's verdict.")
	}
	// Whatever is wrong with the VM's drives, the guest can say what it made of them.
	subject.NoData = false
	if subject.Record.Status == "" {
		subject.Record = verdict.Found(vm.Kind.SeedName(machine.Guest))
	}
	return verdict.Diagnose(ctx, subject)
}

package vm

import (
	"cmp"
	"slices"
	"strings"

	"firstboot/internal/pve/config"
	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/storage"
)

// A seed is kept like the boot disk, so that it can go wherever that can, and never costs the VM its snapshots.

// seedFormat is the format of a seed on a storage, or "" where there is no choice.
func (p *planner) seedFormat(storageName string) string {
	slot := p.bootDisk()
	boot := p.drives[slot]
	switch {
	case !p.Storage(storageName).OffersFormats():
		return ""
	case p.Storage(boot.Storage).OffersFormats() && cmp.Or(p.spec.Drives[slot].Format, boot.Format) == "raw":
		return "raw"
	}
	return "qcow2"
}

// seedStorage is where an attached seed belongs.
func (p *planner) seedStorage(have storage.Drive) string {
	slot, documents := p.bootDisk(), p.spec.CloudInit
	switch boot := p.drives[slot]; {
	case documents != nil && documents.Storage != "":
		return documents.Storage
	case boot.Kind != storage.Disk || boot.Storage == "" || p.snapshotOf(have.Volume) != "":
		return have.Storage
	case documents != nil && p.spec.Exclusive, p.VM.Attached[slot].Storage == have.Storage, p.Migrates() && !p.canHoldDisks(have.Storage):
		return boot.Storage
	}
	return have.Storage
}

func (p *planner) canHoldDisks(storageName string) bool {
	return p.Survey == nil || p.Survey.StorageProblem(p.Node, storageName, "images") == ""
}

// keepSeed moves the attached seed as it is, so that nothing of it runs again.
// It goes ahead of the boot disk, which after its own move no longer shows that the two belong together.
func (p *planner) keepSeed(slot string, claimed bool) {
	have := p.drives[slot]
	if have.Kind != storage.Disk {
		return
	}
	want := storage.Drive{Kind: storage.Disk, Storage: p.seedStorage(have)}
	hasClaimedFormat := claimed || p.spec.Drives[p.bootDisk()].Format != ""
	if want.Storage != have.Storage || hasClaimedFormat && p.snapshotOf(have.Volume) == "" && !p.VM.Template {
		want.Format = p.seedFormat(want.Storage)
	}
	if want.Storage == have.Storage && cmp.Or(want.Format, have.Format) == have.Format {
		return
	}
	others := p.diskSteps
	p.diskSteps = nil
	p.moveDisk(slot, want)
	p.diskSteps = append(p.diskSteps, others...)
}

// padSeed grows a small seed ahead of a live copy, whose target must have exactly the same size.
func (p *planner) padSeed() []guest.Step {
	slot := p.VM.FindDrive(storage.Drive.IsOwnSeed)
	have := p.VM.Attached[slot]
	store := p.Storage(have.Storage)
	// On LVM it has whole units, whatever the configuration says.
	isWhole := have.Size == storage.WholeUnits(have.Size) || store.Type == "lvm" || store.Type == "lvmthin"
	if have.Kind != storage.Disk || !p.StaysUp() || isWhole || !p.moves(slot) && (!p.Migrates() || store.Shared) {
		return nil
	}
	pad := growToWholeUnits(slot, have)
	return []guest.Step{newStep("pad the seed", guest.Changing(slot, have.Volume, pad.Size), p.driveNeeds(have), pad)}
}

// checkSeedsThatStay looks at the seeds that no edit places: a template's, and one under a changed machine.
func (p *planner) checkSeedsThatStay() {
	for _, slot := range storage.FindSlots(p.drives, storage.Drive.IsSeed) {
		if !p.edited(slot) && (p.Creating || !FirmwareMayMiss(p.VM.Config, slot)) {
			p.checkFirmwareSees(slot)
		}
	}
}

// FirmwareMayMiss reports a slot in which many guests do not find their seed.
// On q35 an IDE drive is a SATA one, for which cloud kernels have no driver.
func FirmwareMayMiss(values map[string]string, slot string) bool {
	return config.BusOf(slot) == "sata" || config.BusOf(slot) == "ide" && isModernMachine(values)
}

func isModernMachine(values map[string]string) bool {
	return values["bios"] == "ovmf" || strings.Contains(values["machine"], "q35")
}

func (p *planner) checkFirmwareSees(slot string) {
	if FirmwareMayMiss(p.config, slot) {
		p.Warn(slot, "The guest may not see its cloud-init drive",
			"%s has its seed on %s. Many cloud images do not find a SATA drive, or an IDE drive with q35 or OVMF. "+
				"Use a SCSI slot, such as scsi1, on a VirtIO SCSI controller.", p.VM, slot)
	}
}

// freeSlot returns the first of the candidates that nothing holds or wants.
func (p *planner) freeSlot(wanted map[string]storage.Drive, candidates []string) string {
	for _, slot := range candidates {
		if p.drives[slot].Kind == "" && wanted[slot].Kind == "" {
			return slot
		}
	}
	return ""
}

// cdromSlots lists slots for a seed on CD, those that this VM's guest is surest to see first.
func (p *planner) cdromSlots() []string {
	scsi := config.VM.Slots("scsi")
	slices.Reverse(scsi)
	ide := []string{"ide2", "ide3", "ide0", "ide1"}
	virtioSCSI := p.config["scsihw"] == "virtio-scsi-pci" || p.config["scsihw"] == "virtio-scsi-single"
	if virtioSCSI && isModernMachine(p.config) {
		return slices.Concat(scsi, ide)
	}
	return slices.Concat(ide, scsi)
}

// bootStorage is where a seed goes unless the user says otherwise.
func (p *planner) bootStorage() string {
	if name := p.drives[p.bootDisk()].Storage; name != "" || p.Survey == nil {
		return name
	}
	if storages := p.Survey.StoragesWith(p.Node, "images"); len(storages) > 0 {
		return storages[0]
	}
	return ""
}

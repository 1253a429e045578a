package pve

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"firstboot/internal/pve/pveapi"
)

var slotsPerBus = map[string]int{"ide": 4, "sata": 6, "scsi": 31, "virtio": 16, "efidisk": 1, "tpmstate": 1}

func slotsOf(bus string) []string {
	slots := make([]string, slotsPerBus[bus])
	for i := range slots {
		slots[i] = bus + strconv.Itoa(i)
	}
	return slots
}

func busOf(slot string) string { return slot[:len(family(slot))-1] }

func (p *planner) planDrives() {
	wanted := maps.Collect(maps.All(p.spec.Drives))
	for _, key := range p.spec.Undecided {
		if IsDriveKey(key) {
			wanted[key] = Drive{Kind: Ignored}
		}
	}
	seed := p.wantedSeed(wanted)
	p.planSlotChanges(wanted)
	p.removeUndeclared(wanted, seed)
	for _, slot := range sortedKeys(wanted) {
		if !wanted[slot].isNative() {
			p.planDrive(slot, wanted[slot])
		}
	}
	// These take a free slot and the boot disk's storage, so they come last.
	p.planNativeDrive(wanted, seed)
	p.planSeed(wanted, seed)
	p.checkSeedsThatStay()
}

// checkSeedsThatStay looks at the seeds that no edit places: a template's, and one under a changed machine.
func (p *planner) checkSeedsThatStay() {
	for _, slot := range sortedKeys(p.drives) {
		d := p.drives[slot]
		if (d.isNative() || d.isSeedDisk() || d.isOwnSeed()) && !p.edited(slot) && (p.Creating || !firmwareMayMiss(p.VM.config, slot)) {
			p.checkFirmwareSees(slot)
		}
	}
}

func (p *planner) removeUndeclared(wanted map[string]Drive, seed seedPlan) {
	for _, slot := range sortedKeys(p.VM.drives) {
		have := p.VM.drives[slot]
		want, declared := wanted[slot]
		switch {
		case have.isNative() && seed.evicts && want.Kind == Ignored && !p.spec.undecided(slot):
			p.refuse(slot, "Two cloud-init seeds", "%s of %s is ignored, but holds Proxmox's cloud-init drive, which the guest would prefer to the custom seed. Stop ignoring that slot.", slot, p.VM)
		case declared || have.isNative() || p.drives[slot].Kind == "":
		case have.isOwnSeed():
			if seed.dropsOwn {
				p.removeDrive(slot)
			}
		case have.Kind == CDROM:
			if p.leavesOut(slot) || (have.isSeedDisk() && (seed.evicts || p.Creating)) {
				p.removeDrive(slot)
			}
		case p.onceDeclared(slot) && slot == p.bootDisk() && p.claimedBootDrive(wanted, slot) == "":
			p.warn(slot, "The system disk stays", "%s no longer declares %s, but boots from it, so it stays attached. To detach it, give a boot order without it.", p.VM, slot)
		case p.onceDeclared(slot):
			p.removeDrive(slot)
		}
	}
}

func (p *planner) removeDrive(slot string) {
	have := p.drives[slot]
	e := edit{key: slot, needs: p.driveNeeds(have), discard: have.isOwnSeed() && have.Kind == Disk}
	if have.Kind == Disk && !have.isOwnSeed() {
		p.warn(slot, "A disk will be detached", "%s leaves %s of %s. It is not deleted: it stays with the VM as an unused disk, and comes back if that slot is declared again.", have.Volume, slot, p.VM)
	}
	p.edit(e)
}

func (p *planner) driveNeeds(d Drive) []Need {
	switch d.Kind {
	case Native:
		return append(p.need(configCloudInit, configCDROM), storageNeed(d.Storage, "Datastore.AllocateSpace"))
	case CDROM:
		if storage := storageOf(d.Volume); storage != "" {
			return append(p.need(configCDROM), storageNeed(storage, "Datastore.Audit"))
		}
		return p.need(configCDROM)
	case Disk:
		return append(p.need(configDisk), storageNeed(d.Storage, "Datastore.AllocateSpace"))
	}
	return p.need(configDisk)
}

func (p *planner) planDrive(slot string, want Drive) {
	have, attached := p.drives[slot]
	switch {
	case want.Kind == Ignored:
	case !attached:
		p.addDrive(slot, want)
	case have.holds(want) && !have.isOwnSeed() && !p.needsNewFirmwareState(slot, want):
		p.changeDrive(slot, have, want)
	case have.Kind == CDROM || have.isNative() || have.isOwnSeed() || p.onceDeclared(slot) || (p.Creating && isFirmwareState(slot)):
		p.removeDrive(slot)
		p.addDrive(slot, want)
	default:
		p.refuse(slot, "The slot holds another disk", "%s of %s holds %s, which would have to make way for the declared %s. Declare that disk, or choose another slot.",
			slot, p.VM, have.Volume, want.Kind)
	}
}

// needsNewFirmwareState reports options that are built into an EFI or TPM volume.
func (p *planner) needsNewFirmwareState(slot string, want Drive) bool {
	_, changed := applyDriveClaim(p.config[slot], want, false)
	return isFirmwareState(slot) && slices.ContainsFunc(changed, isBuiltIn)
}

func isBuiltIn(field string) bool {
	return field == "efitype" || field == "pre-enrolled-keys" || field == "version"
}

func (p *planner) addDrive(slot string, want Drive) {
	if want.Kind == Disk && p.bringBack(slot, want) {
		return
	}
	e := edit{key: slot, needs: p.driveNeeds(want)}
	if p.edited(slot) || (want.isNative() && p.VM.findDrive(Drive.isNative) != "") {
		e.wave = waveReuse
	}
	fields := driveFormat.merge(nil, want.claim(), false)
	switch want.Kind {
	case Native:
		p.checkStorage(slot, want.Storage, "images")
		fields, e.allocates = pveapi.Props{"file": want.Storage + ":cloudinit"}, true
		p.setFormat(slot, fields, want)
	case CDROM:
		p.checkSource(slot, want)
	case Passthrough:
		fields["file"] = want.Volume
	default:
		p.checkNotInPlaceOfData(slot, want)
		e.allocates, e.image = true, p.allocate(slot, fields, want)
	}
	e.to = driveFormat.format(fields)
	p.edit(e)
	p.drives[slot] = want
	if (want.isNative() || want.isSeedDisk()) && p.Cluster != nil {
		p.checkFirmwareSees(slot)
	}
}

// modernFirmware is what a declared VM gets by default; Proxmox's own defaults date from before Secure Boot.
var modernFirmware = map[string]string{"efidisk0": "efitype=4m", "tpmstate0": "version=v2.0"}

// allocate completes the fields of a new disk, and returns the image to download for it.
func (p *planner) allocate(slot string, fields pveapi.Props, want Drive) *image {
	if want.Storage == "" || (want.Size == 0 && want.Image == "" && !isFirmwareState(slot)) {
		p.refuse(slot, "A new disk needs a storage and a size", "%s has no disk in %s yet, so give both.", p.VM, slot)
		return nil
	}
	p.checkStorage(slot, want.Storage, "images")
	p.setFormat(slot, fields, want)
	switch {
	case isURL(want.Image):
		fields["file"], fields["import-from"] = want.Storage+":0", redactURL(want.Image)
		return p.planDownload(slot, want)
	case want.Image != "":
		p.checkSource(slot, want)
		fields["file"], fields["import-from"] = want.Storage+":0", want.Image
	case isFirmwareState(slot):
		fields["file"] = want.Storage + ":1"
		if field, value, _ := strings.Cut(modernFirmware[slot], "="); p.spec.Exclusive && want.Fields[field] == "" {
			fields[field] = value
		}
	default:
		fields["file"] = want.Storage + ":" + strconv.FormatFloat(float64(want.Size)/(1<<30), 'f', -1, 64)
	}
	if p.Creating && want.Image == "" && !isFirmwareState(slot) {
		p.checkNotShadowingTemplate(slot)
	}
	return nil
}

func (p *planner) planDownload(slot string, want Drive) *image {
	download := &image{url: want.Image, checksum: want.ImageChecksum, slot: slot, size: want.Size}
	if p.Cluster != nil && p.node != "" {
		route, err := p.Cluster.importRoute(p.node)
		if err != nil {
			p.refuse(slot, "The image cannot be imported", "For %s of %s: %v.", slot, p.VM, err)
		}
		download.route = route
	}
	return download
}

// checkNotShadowingTemplate catches a system disk that is declared on the wrong bus.
func (p *planner) checkNotShadowingTemplate(slot string) {
	system := p.bootDisk()
	if _, inherited := p.VM.drives[system]; inherited && !p.spec.declares(system) && index(slot) == 0 {
		p.warn(slot, "A blank disk is added beside the template's", "The system disk of %s is %s, and it is kept. %s is a new, empty disk: to size the system disk, declare %s.",
			p.VM, system, slot, system)
	}
}

func (p *planner) setFormat(slot string, fields pveapi.Props, want Drive) {
	storage := p.storage(want.Storage)
	switch {
	case want.Format == "" || slot == "tpmstate0":
	case storage.offersFormats():
		fields["format"] = want.Format
	case want.Format != "raw" && storage.Name != "":
		p.warn(slot, "The format does nothing here", "Storage %s holds raw disks alone, so %s of %s is raw and not %s.", storage.Name, slot, p.VM, want.Format)
	}
}

// checkSource refuses an ISO or an image that is not there.
func (p *planner) checkSource(slot string, want Drive) {
	if file := want.sourceFile(); contentOf(file) != "" {
		p.checkStorage(slot, storageOf(file), contentOf(file))
		p.refuseIfMissing(slot, file, fmt.Sprintf("Check the name, and that the file is on node %s.", p.node))
	}
}

// firmwareMayMiss reports a slot in which many guests do not find their seed.
// On q35 an IDE drive is a SATA one, for which cloud kernels have no driver.
func firmwareMayMiss(config map[string]string, slot string) bool {
	return busOf(slot) == "sata" || busOf(slot) == "ide" && (config["bios"] == "ovmf" || strings.Contains(config["machine"], "q35"))
}

func (p *planner) checkFirmwareSees(slot string) {
	if firmwareMayMiss(p.config, slot) {
		p.warn(slot, "The guest may not see its cloud-init drive",
			"%s has its seed on %s. Many cloud images do not find a SATA drive, or an IDE drive with q35 or OVMF. Use a SCSI slot, such as scsi1, on a VirtIO SCSI controller.", p.VM, slot)
	}
}

func (p *planner) changeDrive(slot string, have, want Drive) {
	if value, changed := applyDriveClaim(p.config[slot], want, p.spec.WholeValues); len(changed) > 0 {
		needs := p.need(configDisk)
		if want.Kind == CDROM {
			needs = p.driveNeeds(want)
			p.checkSource(slot, want)
			p.drives[slot] = want
		}
		p.edit(edit{key: slot, to: value, needs: needs})
	}
	if want.Kind == Disk {
		p.placeDisk(slot, have, want)
	}
}

// placeDisk gives a disk its storage and its size.
func (p *planner) placeDisk(slot string, have, want Drive) {
	if have.needsMove(want) {
		p.moveDisk(slot, want)
	}
	switch from, to := pveapi.FormatSize(have.Size), pveapi.FormatSize(want.Size); {
	case have.compareSize(slot, want) < 0:
		p.addDiskStep(slot, Step{Summary: "grow a disk", Changes: []Change{{slot, from, to}}, Needs: p.driveNeeds(p.drives[slot]), action: grow{slot, to}})
	case !p.lowersSize(slot, have, want):
		p.notes = append(p.notes, Outgrown(p.VM.String(), slot, have.Size, want)...)
	case p.VM.drives[slot].Kind == Disk || slices.Contains(p.returning, slot): // a change of slot has said it
		p.refuse(slot, "A disk cannot shrink", "%s of %s has %s, and is declared with %s. Declare %[3]s or more.", slot, p.VM, from, to)
	}
}

func (p *planner) addDiskStep(slot string, step Step) {
	if p.VM.drives[slot].Kind == Disk {
		p.diskSteps = append(p.diskSteps, step)
	} else {
		p.lateDiskSteps = append(p.lateDiskSteps, step)
	}
}

func (p *planner) moveDisk(slot string, want Drive) {
	have := p.drives[slot]
	want.Storage = cmp.Or(want.Storage, have.Storage)
	p.checkStorage(slot, want.Storage, "images")
	fields := pveapi.Props{}
	p.setFormat(slot, fields, want)
	if slot == "tpmstate0" && p.staysUp() {
		p.refuse(slot, "TPM state cannot move while the VM runs", "Stop %s first, or keep its TPM state on %s.", p.VM, have.Storage)
	}
	moved := have
	moved.Storage = want.Storage
	p.drives[slot] = moved
	p.addDiskStep(slot, Step{
		Summary: "move a disk", Changes: []Change{{slot, have.Volume, want.Storage}}, Needs: p.driveNeeds(moved),
		action: move{slot: slot, storage: want.Storage, format: fields["format"]},
	})
}

// freeSlot returns the first of the candidates that nothing holds or wants.
func (p *planner) freeSlot(wanted map[string]Drive, candidates []string) string {
	for _, slot := range candidates {
		if p.drives[slot].Kind == "" && wanted[slot].Kind == "" {
			return slot
		}
	}
	return ""
}

// cdromSlots lists slots for a seed on CD, those that this VM's guest is surest to see first.
func (p *planner) cdromSlots() []string {
	scsi := slotsOf("scsi")
	slices.Reverse(scsi)
	ide := []string{"ide2", "ide3", "ide0", "ide1"}
	virtioSCSI := p.config["scsihw"] == "virtio-scsi-pci" || p.config["scsihw"] == "virtio-scsi-single"
	if virtioSCSI && (p.config["bios"] == "ovmf" || strings.Contains(p.config["machine"], "q35")) {
		return slices.Concat(scsi, ide)
	}
	return slices.Concat(ide, scsi)
}

// bootStorage is where a seed goes unless the user says otherwise.
func (p *planner) bootStorage() string {
	if storage := p.drives[p.bootDisk()].Storage; storage != "" || p.Cluster == nil {
		return storage
	}
	if storages := p.Cluster.storagesWith(p.node, "images"); len(storages) > 0 {
		return storages[0].Name
	}
	return ""
}

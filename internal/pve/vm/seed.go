package vm

import (
	"fmt"

	"firstboot/internal/fingerprint"
	"firstboot/internal/pve/config"
	"firstboot/internal/pve/storage"
)

// ownSeed is the drive of the seed that the engine attached, or the zero Drive.
func (vm *VM) ownSeed() storage.Drive { return vm.Attached[vm.FindDrive(storage.Drive.IsOwnSeed)] }

// seed describes the VM's own seed. Of one that is not the recorded one, as after a rollback, only the stamp is known.
func (vm *VM) seed() storage.SeedRecord {
	attached, recorded := vm.ownSeed().Stamp(), vm.Record.Seed
	if recorded != nil && (attached == "" || attached == recorded.Serial()) {
		return *recorded
	}
	return storage.SeedRecord{Stamp: attached, Amends: attached.IsBuilt()}
}

// SeedDrifted reports that the seed which the engine attached has been removed, or exchanged for another,
// or that an exchange was cut short.
func (vm *VM) SeedDrifted() bool {
	recorded := vm.Record.Seed
	if vm.Has(storage.Drive.IsOwnSeed) {
		return vm.hasChores() || recorded != nil && vm.seed() != *recorded
	}
	return vm.hasChores() || recorded != nil && recorded.Source == ""
}

// noSeed is the seedName of a VM without cloud-init data. That of Proxmox's own drive starts with nativeSeedPrefix.
const noSeed, nativeSeedPrefix = "none", "drive-"

// seedName tells the VM's present seed from any other that it had, by its configuration alone.
func (vm *VM) seedName() string {
	switch disk := vm.Attached[vm.FindDrive(storage.Drive.IsSeedDisk)]; {
	case vm.hasNativeData():
		return vm.nativeSeedName()
	case vm.seedStamp() != "":
		return string(vm.seedStamp())
	case disk.Kind != "":
		return disk.Volume
	}
	return noSeed
}

func (vm *VM) hasNativeData() bool {
	return vm.Has(storage.Drive.IsNative) && hasKey(vm.Config, config.IsCloudInitSetting)
}

// nativeSeedName follows what Proxmox hashes into its instance id, but for the password, which reads back masked.
func (vm *VM) nativeSeedName() string {
	snippets := vm.Fields("cicustom")
	keys, parts := []string{"cicustom", "citype"}, []string(nil)
	if snippets["meta"]+snippets["user"] == "" {
		keys = append(keys, "name", "ciuser", "sshkeys", "ciupgrade", "searchdomain")
	}
	if snippets["meta"]+snippets["network"] == "" {
		keys = append(keys, "nameserver", "searchdomain")
		for _, nic := range nicsOf(vm.Config) {
			if addresses := vm.Config[fmt.Sprint("ipconfig", nic.index)]; addresses != "" {
				parts = append(parts, nic.mac, addresses)
			}
		}
	}
	for _, key := range keys {
		parts = append(parts, vm.Config[key])
	}
	return nativeSeedPrefix + fingerprint.Of(parts...)[:12]
}

// seedStamp is that of the VM's custom seed, or "".
func (vm *VM) seedStamp() storage.Stamp {
	own := vm.FindDrive(storage.Drive.IsOwnSeed)
	id, _ := vm.Attached[vm.FindDrive(storage.Drive.IsSeedDisk)].SeedID()
	if own == "" {
		return id.Stamp
	}
	if imported, ok := storage.ParseSeedID(vm.seed().Source); ok {
		return imported.Stamp
	}
	return vm.Attached[own].Stamp()
}

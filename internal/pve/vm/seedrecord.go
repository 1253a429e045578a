package vm

import "firstboot/internal/pve/storage"

// seed describes the VM's own seed. Of one that is not the recorded one, as after a rollback, only the stamp is known.
func (vm *VM) seed() storage.SeedRecord {
	attached, recorded := vm.Attached[vm.FindDrive(storage.Drive.IsOwnSeed)].Stamp(), vm.Record.Seed
	if recorded != nil && (attached == "" || attached == recorded.Serial()) {
		return *recorded
	}
	return storage.SeedRecord{Stamp: attached, Amends: attached.IsBuilt()}
}

// SeedDrifted reports that the seed which the engine attached has been removed, or exchanged for another,
// or that an exchange was cut short.
func (vm *VM) SeedDrifted() bool {
	if vm.hasChores() {
		return true
	}
	recorded := vm.Record.Seed
	if !vm.Has(storage.Drive.IsOwnSeed) {
		return recorded != nil && recorded.Source == ""
	}
	return recorded != nil && vm.seed() != *recorded
}

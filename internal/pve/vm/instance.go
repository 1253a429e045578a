package vm

import (
	"crypto/rand"
	"fmt"

	"firstboot/internal/cloudinit/userdata"
	"firstboot/internal/pve/storage"
)

// A change of settings must keep the instance id, also where the record of it is lost.
// So the ids of a VM follow from its UUID, and the stamp's hash tells which of them a seed has.

// numberedInstances is low enough that a stamp seldom fits one of them by chance.
const numberedInstances = 64

func (vm *VM) numberedInstance(number int) string {
	return storage.InstanceID(vm.Identity(), fmt.Sprint(number))
}

// instanceNumber is that of the first numbered instance whose id passes the test, or 0.
func (vm *VM) instanceNumber(test func(id string) bool) int {
	for number := 1; number <= numberedInstances && vm.Identity() != ""; number++ {
		if test(vm.numberedInstance(number)) {
			return number
		}
	}
	return 0
}

// presentInstance is the id in the VM's built seed, or "" if nothing tells it.
func (vm *VM) presentInstance(documents *CloudInit) string {
	seed := vm.seed()
	if seed.InstanceID != "" || !seed.Stamp.IsBuilt() {
		return seed.InstanceID
	}
	if recorded := vm.Record.Seed; recorded != nil && recorded.InstanceID != "" && seed.Stamp.IsInstance(recorded.InstanceID) {
		return recorded.InstanceID
	}
	// meta-data may give the id of the first seed.
	first, err := userdata.Compose(documents.Documents, userdata.Settings{InstanceID: vm.numberedInstance(1)})
	if err == nil && seed.Stamp.IsInstance(first.InstanceID) {
		return first.InstanceID
	}
	if number := vm.instanceNumber(seed.Stamp.IsInstance); number != 0 {
		return vm.numberedInstance(number)
	}
	return ""
}

// nextInstance is an id that the guest has not had. It is random where nothing tells how many it has had.
func (vm *VM) nextInstance(isFirst bool) string {
	last := 0
	for _, seed := range []*storage.SeedRecord{new(vm.seed()), vm.Record.Seed} {
		if seed != nil && seed.Stamp.IsBuilt() && !isFirst {
			last = max(last, vm.instanceNumber(seed.Stamp.IsInstance))
		}
	}
	for number := last + 1; ; number++ {
		id, found := vm.numberedInstance(number), number
		if last == 0 && !isFirst || number > numberedInstances || vm.Identity() == "" {
			id, found = storage.InstanceID(rand.Text()), 0
		}
		if vm.instanceNumber(func(other string) bool { return storage.InstanceHash(other) == storage.InstanceHash(id) }) == found {
			return id
		}
	}
}

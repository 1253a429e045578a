package pve

import (
	"crypto/rand"
	"fmt"

	"firstboot/internal/cloudinit/userdata"
)

// A change of settings must keep the instance id, also where the record of it is lost.
// So the ids of a VM follow from its UUID, and the stamp's hash tells which of them a seed has.

// numberedInstances is low enough that a stamp seldom fits one of them by chance.
const numberedInstances = 64

func instanceID(parts ...string) string { return "firstboot-" + fingerprint(parts...)[:20] }

func (vm *VM) numberedInstance(number int) string { return instanceID(vm.uuid(), fmt.Sprint(number)) }

// instanceNumber is that of the first numbered instance whose id passes the test, or 0.
func (vm *VM) instanceNumber(test func(id string) bool) int {
	for number := 1; number <= numberedInstances && vm.uuid() != ""; number++ {
		if test(vm.numberedInstance(number)) {
			return number
		}
	}
	return 0
}

// presentInstance is the id in the VM's built seed, or "" if nothing tells it.
func (vm *VM) presentInstance(documents *CloudInit) string {
	seed := vm.seed()
	if seed.InstanceID != "" || !seed.Stamp.isBuilt() {
		return seed.InstanceID
	}
	if recorded := vm.Record.Seed; recorded != nil && recorded.InstanceID != "" && seed.Stamp.isInstance(recorded.InstanceID) {
		return recorded.InstanceID
	}
	// meta-data may give the id of the first seed.
	if first, err := userdata.Compose(documents.Documents, userdata.Settings{InstanceID: vm.numberedInstance(1)}); err == nil && seed.Stamp.isInstance(first.InstanceID) {
		return first.InstanceID
	}
	if number := vm.instanceNumber(seed.Stamp.isInstance); number != 0 {
		return vm.numberedInstance(number)
	}
	return ""
}

// nextInstance is an id that the guest has not had. It is random where nothing tells how many it has had.
func (vm *VM) nextInstance(isFirst bool) string {
	last := 0
	for _, seed := range []*SeedRecord{new(vm.seed()), vm.Record.Seed} {
		if seed != nil && seed.Stamp.isBuilt() && !isFirst {
			last = max(last, vm.instanceNumber(seed.Stamp.isInstance))
		}
	}
	for number := last + 1; ; number++ {
		id, found := vm.numberedInstance(number), number
		if last == 0 && !isFirst || number > numberedInstances || vm.uuid() == "" {
			id, found = instanceID(rand.Text()), 0
		}
		if vm.instanceNumber(func(other string) bool { return instanceHash(other) == instanceHash(id) }) == found {
			return id
		}
	}
}

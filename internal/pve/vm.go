package pve

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"firstboot/internal/pve/pveapi"
)

// Ref points at a VM.
type Ref struct {
	VMID int
	// Node is where the VM was last seen.
	Node   string
	Record Record
}

// VM is a VM as it was observed.
type VM struct {
	Ref
	Power    Power
	Template bool
	// Lock names the operation that has locked the configuration, if any.
	Lock string
	// Unfinished is set while the VM carries the marker of its creation.
	Unfinished bool
	// Pool and HA are unknown when the caller may not read them.
	Pool      string
	PoolKnown bool
	HA        HA
	HAKnown   bool

	// config has pending changes applied; live holds what the pending keys are now.
	config, live map[string]string
	drives       map[string]Drive
	description  description
	digest       string
	poweredOn    time.Time
	// passwordHash is the stored cipassword, where it had to be read.
	passwordHash string
}

func newVM(ref Ref, config, live map[string]string) *VM {
	vm := &VM{Ref: ref, Power: Stopped, config: map[string]string{}, live: live, drives: map[string]Drive{}}
	for key, value := range config {
		switch value = decodeOption(key, value); {
		case value == "":
		case key == "digest":
			vm.digest = value
		case key == "lock":
			vm.Lock = value
		case key == "template":
			vm.Template = value == "1"
		case key == "description":
			vm.description = parseDescription(value)
			vm.Unfinished = vm.description.marker != ""
		default:
			vm.config[key] = value
			if IsDriveKey(key) {
				vm.drives[key] = ParseDrive(value, ref.VMID)
			}
		}
	}
	if vm.description.text != "" {
		vm.config["description"] = vm.description.text
	}
	vm.noteDisks()
	return vm
}

// String names the VM in messages.
func (vm *VM) String() string {
	switch name := vm.config["name"]; {
	case vm.VMID == 0 && name == "":
		return "the new VM"
	case vm.VMID == 0:
		return "VM " + name
	case name != "":
		return fmt.Sprintf("VM %d (%s)", vm.VMID, name)
	}
	return fmt.Sprintf("VM %d", vm.VMID)
}

// Blank reports a VM that is still being made, and has no configuration yet.
func (vm *VM) Blank() bool { return vm.Lock == "clone" || vm.Lock == "create" }

// Keys lists the options that are set, drives apart.
func (vm *VM) Keys() []string {
	return slices.DeleteFunc(sortedKeys(vm.config), func(key string) bool { return IsDriveKey(key) || family(key) == "unusedN" })
}

// Option returns a key's value, pending changes included, or "" if it is unset.
func (vm *VM) Option(key string) string { return vm.config[key] }

// Fields returns a property string with every field named.
func (vm *VM) Fields(key string) pveapi.Props { return fieldsOf(key, vm.config[key]) }

func fieldsOf(key, value string) pveapi.Props {
	if IsDriveKey(key) {
		return driveFormat.parse(value)
	}
	if format := options[family(key)].props; format != nil {
		return format.parse(value)
	}
	return pveapi.ParseProps(value, "")
}

// Matches reports whether the key already means what this entry of Spec.Options claims.
func (vm *VM) Matches(key, want string) bool {
	have := vm.config[key]
	if key == "boot" {
		want, have = withoutMissing(withoutDevices(want, vm.Record.Shown), vm.config), withoutMissing(have, vm.config)
	}
	_, differs := applyClaim(key, have, want, false)
	return !differs
}

// Drives returns the drives as the user declares them: without the seed, and
// with the drives for which it stands in.
func (vm *VM) Drives() map[string]Drive {
	drives := maps.Clone(vm.drives)
	seeded := false
	for slot, drive := range vm.drives {
		id, isSeedDisk := drive.seedID()
		seeded = seeded || isSeedDisk || drive.isOwnSeed()
		if drive.isOwnSeed() {
			delete(drives, slot)
		} else if isSeedDisk {
			drive.Volume = id.String()
			drives[slot] = drive
		}
	}
	for slot, drive := range vm.Record.Shown {
		if _, taken := drives[slot]; seeded && !taken {
			drives[slot] = drive
		}
	}
	return drives
}

// DriveMatches reports whether the slot already is what want claims. A disk may be larger.
func (vm *VM) DriveMatches(slot string, want Drive) bool {
	have, attached := vm.drives[slot]
	switch {
	case want.Kind == Ignored:
		return true
	case !attached || have.isOwnSeed():
		shown, ok := vm.Drives()[slot]
		return ok && shown.Kind == want.Kind && (want.Kind == Native || shown.Volume == want.Volume)
	case !have.holds(want):
		return false
	case want.Kind == Native:
		return !have.needsMove(want)
	case want.Kind == Disk && (have.needsMove(want) || have.compareSize(slot, want) < 0):
		return false
	}
	_, changed := applyDriveClaim(vm.config[slot], want, false)
	return len(changed) == 0
}

// Unused maps each unusedN key to its detached volume.
func (vm *VM) Unused() map[string]string {
	unused := map[string]string{}
	for key, value := range vm.config {
		if family(key) == "unusedN" {
			unused[key] = driveFormat.parse(value)["file"]
		}
	}
	return unused
}

// Pending lists the keys whose change waits for a restart.
func (vm *VM) Pending() []string {
	if vm.Power != Running {
		return nil
	}
	return sortedKeys(vm.live)
}

// findDrive returns the slot of a drive that passes the test, or "".
func (vm *VM) findDrive(test func(Drive) bool) string { return findSlot(vm.drives, test) }

func findSlot(drives map[string]Drive, test func(Drive) bool) string {
	for _, slot := range sortedKeys(drives) {
		if test(drives[slot]) {
			return slot
		}
	}
	return ""
}

func (d Drive) isNative() bool { return d.Kind == Native }

func (d Drive) isSeedDisk() bool {
	_, ok := d.seedID()
	return ok
}

func (vm *VM) id() string { return strconv.Itoa(vm.VMID) }

func (vm *VM) uuid() string { return strings.ToLower(vm.Fields("smbios1")["uuid"]) }

// hasUUID accepts the live UUID too, while a change of it is pending.
func (vm *VM) hasUUID(uuid string) bool {
	return uuid != "" && (strings.EqualFold(uuid, vm.uuid()) || strings.EqualFold(uuid, fieldsOf("smbios1", vm.live["smbios1"])["uuid"]))
}

// running returns the value that a running guest has.
func (vm *VM) running(key string) string {
	if value, pending := vm.live[key]; pending {
		return value
	}
	return vm.config[key]
}

func (vm *VM) path(below ...any) string {
	return pveapi.Path("nodes", vm.Node, "qemu", vm.VMID) + pveapi.Path(below...)
}

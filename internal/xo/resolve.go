package xo

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"firstboot/internal/xo/xoapi"
)

const cdPosition = 3

// resolved holds the choices that depend on how the VM was before any step.
// They are made once, so that planning again halfway through aims at the same end.
type resolved struct {
	maxCPUs       int64
	pinMemory     bool     // the static maximum follows MemoryMax
	dropPositions []int    // of Drop.Disks
	inherited     []int    // positions of the template's disks that nothing declares
	seedSR        string   // where the seeds in place are to go; empty: nowhere
	seed          *payload // nil: the seeds in place stay
}

// resolve fits a spec to the VM that it is for.
func resolve(o *Observed, spec Spec) (Spec, error) {
	spec.Disks, spec.NICs = slices.Clone(spec.Disks), slices.Clone(spec.NICs)
	spec.resolveCPUsAndMemory(o)
	spec.placeNICs(o)
	for _, ref := range spec.Drop.Disks {
		if drive := o.Disk(ref); drive != nil {
			spec.dropPositions = append(spec.dropPositions, drive.Position)
		}
	}
	if err := spec.placeDisks(o); err != nil {
		return spec, err
	}
	// A seed left behind on one host's SR would tie the VM to that host.
	if boot := o.DiskAt(spec.Disks[0].position); boot != nil && boot.SR != spec.Disks[0].SR {
		spec.seedSR = spec.Disks[0].SR
	}
	spec.seedSR = cmp.Or(spec.CloudInit.SR, spec.seedSR)
	return spec, nil
}

// resolveForClone fits a spec to the clone that a template will give. The
// declared disks take over the template's, in order.
func resolveForClone(template *Observed, spec Spec) (Spec, error) {
	clone := *template
	clone.NICs = nil // Xen Orchestra removes them
	spec.Disks = slices.Clone(spec.Disks)
	for i, drive := range template.Disks {
		if i < len(spec.Disks) {
			spec.Disks[i].Ref, spec.Disks[i].NewSize = &DiskRef{VDI: drive.ID}, true
		} else {
			spec.inherited = append(spec.inherited, drive.Position)
		}
	}
	spec.Drop.CD, spec.Drop.Blocks, spec.pinMemory = true, slices.Collect(maps.Keys(template.BlockedOperations)), true
	if len(template.Disks) == 0 && spec.CD == "" && !spec.NetworkBoot {
		return spec, fmt.Errorf("template %q has no disk to boot from: add "+Installer,
			template.Name)
	}
	return resolve(&clone, spec)
}

// resolveForResume moves a spec from the clone that was expected to the one that a killed run left,
// where a place that was free may have a seed or another system's disk by now.
func resolveForResume(template, vm *Observed, spec Spec) (Spec, error) {
	spec.Disks = slices.Clone(spec.Disks)
	cloned := max(1, len(template.Disks))
	var taken []string
	for i := range spec.Disks {
		disk := &spec.Disks[i]
		drive := vm.DiskAt(disk.position)
		if i >= cloned {
			drive = first(vm.Disks, func(d Drive) bool { return d.Name == disk.Name && !slices.Contains(taken, d.ID) })
		}
		disk.Ref = nil
		if drive != nil {
			disk.Ref, taken = new(drive.ref()), append(taken, drive.ID)
		}
	}
	return spec, spec.placeDisks(vm)
}

func (spec *Spec) resolveCPUsAndMemory(o *Observed) {
	// A VM starts only if its most CPUs fill whole sockets.
	spec.maxCPUs = max(int64(o.CPUs.Max), spec.CPUs)
	switch current := int64(o.CoresPerSocket); {
	case spec.CoresPerSocket > 0 && spec.maxCPUs%spec.CoresPerSocket != 0:
		spec.maxCPUs = spec.CPUs
	case spec.CoresPerSocket == 0 && current > 0 && spec.maxCPUs != int64(o.CPUs.Max) && spec.maxCPUs%current != 0:
		spec.CoresPerSocket = spec.maxCPUs
	}
	if dynamic := o.Memory.Dynamic; dynamic[1] != spec.MemoryMax {
		spec.pinMemory = true
		// More memory must not turn ballooning on.
		if spec.MemoryMin == 0 && dynamic[0] == dynamic[1] {
			spec.MemoryMin = spec.MemoryMax
		}
	}
}

func lowestFree(taken []int) int {
	free := 0
	for slices.Contains(taken, free) {
		free++
	}
	return free
}

func (spec *Spec) placeDisks(o *Observed) error {
	taken := append(slices.Clone(o.positions), cdPosition)
	for i := range spec.Disks {
		disk := &spec.Disks[i]
		if disk.Ref == nil {
			disk.position = lowestFree(taken)
			if disk.returning != nil && disk.Former.Position >= 0 && !slices.Contains(taken, disk.Former.Position) {
				disk.position = disk.Former.Position
			}
			taken = append(taken, disk.position)
		} else if drive := o.Disk(*disk.Ref); drive != nil {
			disk.position = drive.Position
		} else {
			return fmt.Errorf("disk %q (VDI %s) has left the VM since it was last read: plan again, with a refresh",
				disk.Name, disk.Ref.VDI)
		}
	}
	return nil
}

func (spec *Spec) placeNICs(o *Observed) {
	var taken []int
	for _, vif := range o.NICs {
		taken = append(taken, int(vif.Device))
	}
	for i := range spec.NICs {
		if nic := &spec.NICs[i]; nic.Device != nil {
			nic.device = *nic.Device
			taken = append(taken, nic.device)
		}
	}
	for i := range spec.NICs {
		if nic := &spec.NICs[i]; nic.Device == nil {
			nic.device = lowestFree(taken)
			taken = append(taken, nic.device)
		}
	}
}

// refusals returns what is certain to fail, before anything is written.
func refusals(o *Observed, spec Spec) error {
	var faults []error
	refuse := func(format string, args ...any) { faults = append(faults, fmt.Errorf(format, args...)) }
	for _, disk := range spec.Disks {
		if drive := o.DiskAt(disk.position); drive != nil && disk.NewSize && disk.Size < drive.Size && !drive.Holds(disk.Size) {
			refuse("disk %q cannot shrink from %s to %s: set size to at least %d",
				disk.Name, sizeText(drive.Size), sizeText(disk.Size), drive.Size)
		}
	}
	if boot := o.DiskAt(0); boot != nil && slices.Contains(spec.dropPositions, 0) {
		refuse("disk %q is the one that the VM boots from, so it cannot be left out: "+
			"put its block back, or taint the VM to get a new one", boot.Name)
	}
	if floor := min(o.Memory.Static[0], spec.MemoryMax); spec.MemoryMin > 0 && spec.MemoryMin < floor {
		refuse(LeastMemory+" is below the VM's static minimum of %s: set it to at least %d", sizeText(floor), floor)
	}
	if len(spec.XenStore) > 0 && o.XenStore == nil {
		refuse("xenstore needs xo-server 5.133 or later: upgrade Xen Orchestra, or remove the argument")
	}
	return errors.Join(faults...)
}

// blockedSteps returns an error for each step that the VM's blocks forbid.
func blockedSteps(o *Observed, spec Spec, steps []Step) (faults []error) {
	for _, step := range steps {
		switch _, blocked := o.BlockedOperations[step.operation]; {
		case !blocked || spec.lifts(step.operation):
		case slices.Contains(spec.BlockedOperations, step.operation):
			faults = append(faults, fmt.Errorf("this change has to %s, and blocked_operations has %q: "+
				"take it out of the list for this change", step.What, step.operation))
		default:
			faults = append(faults, fmt.Errorf("this change has to %s, and an administrator has blocked %q on the VM: "+
				"have that lifted for this change", step.What, step.operation))
		}
	}
	return faults
}

// sameMAC compares addresses in Xen Orchestra's notation. An empty want matches any.
func sameMAC(want string, vif *xoapi.VIF) bool { return want == "" || strings.EqualFold(want, vif.MAC) }

func sizeText(bytes int64) string {
	if bytes >= 1<<30 {
		return fmt.Sprintf("%.5g GiB", float64(bytes)/(1<<30))
	}
	return fmt.Sprintf("%.5g MiB", float64(bytes)/(1<<20))
}

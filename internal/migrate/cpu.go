package migrate

import (
	"cmp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
)

// Until 3.0.1-rc8, Telmate's `cpu` was the CPU type; since then it is a block.
// No schema can have both, so the old argument gets its other name, `cpu_type`.

// cpuForm is how a VM's configuration uses the name `cpu`.
type cpuForm int

const (
	cpuIsBlock cpuForm = iota // or the VM was switched before
	cpuIsAbsent
	cpuIsType
)

// A vm is a proxmox_vm_qemu resource, with its overrides.
type vm struct {
	form cpuForm
	// lacks are those of the filledBlocks that it does not declare.
	lacks []string
}

// renameCPU renames the argument of the VMs among some resources, and makes the tracer follow them.
func (t *tracer) renameCPU(resources []use) {
	resources = slices.DeleteFunc(slices.Clone(resources), func(u use) bool { return u.Labels[0] != telmateProxmox.landmark || t.stays(u) })
	vms := map[address]*vm{}
	for _, u := range resources {
		v := cmp.Or(vms[u.key()], &vm{form: cpuIsAbsent, lacks: slices.Clone(filledBlocks)})
		vms[u.key()] = v
		v.lacks = slices.DeleteFunc(v.lacks, func(name string) bool { return u.source == proxmox.source() || u.declares(name) })
		if form := t.renameArgument(u); form != cpuIsAbsent {
			v.form = form
		}
		if !u.isOverride() {
			t.assign(u.mod, u.address(), u.instances(just(v)))
		}
	}
	for _, u := range resources {
		renameIgnored(u.block, vms[u.key()].form)
	}
}

// readsVM mends or points out the steps that read from a VM.
func (s scope) readsVM(v *vm, steps hcl.Traversal) {
	name, at := nameOf(steps[0]), steps[0].SourceRange()
	switch {
	case slices.Contains(v.lacks, name):
		s.readsUndeclared(steps)
	case name != "cpu" || len(steps) > 1:
	case v.form == cpuIsType:
		s.file.insert(afterCPU(s.file, at), "_type")
	case v.form == cpuIsAbsent:
		s.note(s.file, at.Start.Byte, "this reads `cpu` of a VM that does not set it. If the CPU type is meant, set and read `cpu_type`.")
	}
}

// passesOn warns where a whole VM goes to a place that we do not follow.
func (s scope) passesOn(v *vm, at hcl.Range) {
	if v.form == cpuIsType {
		s.note(s.file, at.Start.Byte, "this passes on a whole VM. Whatever reads its `cpu` must now read `cpu_type`.")
	}
}

func (m *migration) renameArgument(u use) cpuForm {
	a := u.attribute("cpu")
	if a == nil || strings.ContainsAny(u.file.slice(a.Expr.Range())[:1], "[{") {
		if u.declares("cpu") || u.source == proxmox.source() {
			return cpuIsBlock
		}
		return cpuIsAbsent
	}
	if u.attribute("cpu_type") != nil {
		m.obstruct(u.file, a.Range.Start.Byte, "this VM has both `cpu` and `cpu_type`. Remove `cpu`.")
		return cpuIsType
	}

	// Spaces that line up the equals signs make room for the longer name.
	end := afterCPU(u.file, a.NameRange)
	padding := len(u.file.text[end:]) - len(strings.TrimLeft(u.file.text[end:], " "))
	u.file.edit(end, end+min(max(padding-1, 0), len("_type")), "_type")
	return cpuIsType
}

// afterCPU returns the offset just after the word "cpu" in a range.
func afterCPU(f *file, r hcl.Range) int {
	return r.Start.Byte + strings.LastIndex(f.slice(r), "cpu") + len("cpu")
}

// renameIgnored mends ignore_changes. Where the VM sets no `cpu`, either
// meaning may be wanted, so both are kept.
func renameIgnored(resource block, form cpuForm) {
	f := resource.file
	for _, lifecycle := range resource.nested("lifecycle") {
		a := lifecycle.attribute("ignore_changes")
		if a == nil || form == cpuIsBlock {
			continue
		}
		items, _ := hcl.ExprList(a.Expr)
		index := func(name string) int {
			return slices.IndexFunc(items, func(e hcl.Expression) bool { return strings.Trim(f.slice(e.Range()), `"`) == name })
		}
		if index("cpu") < 0 || index("cpu_type") >= 0 {
			continue
		}
		r := items[index("cpu")].Range()
		if form == cpuIsType {
			f.insert(afterCPU(f, r), "_type")
		} else {
			f.insert(r.End.Byte, ", "+strings.Replace(f.slice(r), "cpu", "cpu_type", 1))
		}
	}
}

package migrate

import (
	"fmt"
	"strings"
	"testing"
)

func machineWith(name string, lines ...string) string {
	return nest(fmt.Sprintf("resource \"VM\" %q", name), lines...) + "\n"
}

func cloneOf(source string, lines ...string) string {
	return machineWith("c", append(lines, "clone { vm_id = "+source+" }")...)
}

const (
	takesID       = "initialization { user_data_file_id = FILE.f.id }"
	takesDocument = "initialization { user_data_file_id = FILE.f.«id|document» }"
	takesNothing  = "initialization {}"
)

func TestACloneGetsItsTemplatesDocuments(t *testing.T) {
	tr := tree{"v.tf": bpg, "files.tf": unformatted + snippet("f") + snippet("g"), "main.tf": `resource "VM" "t" {
  template = true
  initialization {
    user_data_file_id = FILE.f.«id|document»
    meta_data_file_id = local.meta
  }
}
locals { meta = FILE.g.«id|document» }
resource "VM" "c" {
  count = 2
  clone { vm_id = VM.t.id }
  initialization {
    datastore_id«|     » = "rbd"«|
    user_data_file_id = FILE.f.document
    meta_data_file_id = local.meta»
  }
}
`}.expanded()
	for _, saved := range []func(string) string{asIs, onWindows} {
		wantRemarks(t, tr.run(t, ".", saved).Notes, expand("main.tf:9: VM.c now names the snippets of VM.t"))
	}
}

func TestMachinesThatASeedSuits(t *testing.T) {
	template := machineWith("t", "template = true", "vm_id = 900", takesDocument)
	for name, config := range map[string]string{
		"a clone with its own snippet": template + cloneOf("VM.t.id", takesDocument),
		"a clone of another template":  template + cloneOf("900", takesDocument) + machineWith("d", "clone { vm_id = 901 }"),
		"a clone of a VM that booted":  machineWith("t", "template = false", takesDocument) + cloneOf("VM.t.id", takesNothing),
		"a VM that may be a template":  cloneOf("var.source", "template = var.template", takesDocument),
		"Linux":                        machineWith("vm", `operating_system { type = "l26" }`, takesDocument),
		"Windows with NoCloud": machineWith("vm", `operating_system { type = "win11" }`,
			nest("initialization", `type = "nocloud"`, "user_data_file_id = FILE.f.«id|document»")),
	} {
		t.Run(name, func(t *testing.T) {
			wantRemarks(t, tree{"v.tf": bpg, "main.tf": unformatted + snippet("f") + config}.expanded().run(t, ".", asIs).Notes)
		})
	}
}

func TestMachinesThatNeedASnippetOnTheNode(t *testing.T) {
	const (
		file      = "resource \"FILE\" \"f\" {«|\n  provider = bpg\n»\n  content_type = \"snippets\"\n}\n"
		inherits  = "VM.c may inherit it"
		isWindows = "a Windows "
		win11     = `operating_system { type = "win11" }`
	)
	template := machineWith("t", "template = true", "vm_id = 900", takesID)
	perInstance := machineWith("t", "count = 2", "template = true", strings.Replace(takesID, "FILE", "count.index > 0 ? null : FILE", 1))
	for name, c := range map[string]struct{ config, reason string }{
		"no clone here":            {template, "a template takes it"},
		"no initialization":        {template + cloneOf("VM.t.id"), inherits},
		"a source by number":       {template + cloneOf("900", takesNothing), inherits},
		"a source out of sight":    {template + cloneOf("data.a.b.id", takesNothing), inherits},
		"one of two sources":       {template + cloneOf("var.a ? VM.t.vm_id : 901", takesNothing), inherits},
		"a clone that is cloned":   {template + cloneOf("VM.t.id", "template = true", takesNothing), inherits},
		"a snippet that may be":    {template + cloneOf("VM.t.id", "initialization { user_data_file_id = var.own }"), inherits},
		"a snippet per instance":   {perInstance + cloneOf("VM.t[0].id", takesNothing), inherits},
		"an heir beside another":   {template + machineWith("d", "clone { vm_id = VM.t.id }", takesNothing) + cloneOf("900"), inherits},
		"an heir that is Windows":  {template + cloneOf("VM.t.id", win11, takesNothing), inherits},
		"Windows":                  {machineWith("vm", win11, takesID), isWindows},
		"a clone of Windows":       {machineWith("t", win11) + cloneOf("VM.t.id", takesID), isWindows},
		"Windows, from a variable": {machineWith("vm", "operating_system { type = var.os }", takesID), isWindows},
	} {
		t.Run(name, func(t *testing.T) {
			tr := tree{"v.tf": bpgBeside, "os.tf": `variable "os" { default = "w2k8" }`, "main.tf": unformatted + file + c.config}
			wantRemarks(t, tr.expanded().run(t, ".", asIs).Notes, expand("main.tf:2: FILE.f stays with bpg/proxmox: "+c.reason))
		})
	}
}

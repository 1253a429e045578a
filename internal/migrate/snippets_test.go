package migrate

import (
	"fmt"
	"strings"
	"testing"
)

// expand lets a table write FILE and VM for the two long type names.
var expand = strings.NewReplacer("FILE", bpgFile, "VM", bpgVM).Replace

func (tr tree) expanded() tree {
	all := tree{}
	for path, text := range tr {
		all[path] = expand(text)
	}
	return all
}

func snippet(name string, lines ...string) string {
	return nest(fmt.Sprintf("resource \"FILE\" %q", name), append(lines, `content_type = "snippets"`)...) + "\n"
}

func vmWith(name string, lines ...string) string {
	return nest(fmt.Sprintf("resource \"VM\" %q", name), nest("initialization", lines...)) + "\n"
}

// unformatted keeps a table's text from being lined up.
const unformatted = " # as typed\n"

func TestAnIDThatReachesAVMBecomesADocument(t *testing.T) {
	const id = "«id|document»"
	files := unformatted + snippet("one") + snippet("list", "count = 2") + snippet("map", "for_each = var.vms") +
		vmWith("all", "user_data_file_id = FILE.one."+id, "meta_data_file_id = FILE.list[0]."+id, "vendor_data_file_id = FILE.map.a."+id)
	for _, expr := range []string{
		`FILE.one["ID"]`, `"${FILE.one.ID}"`, `FILE.list[count.index].ID`, `FILE.map["id"].ID`, `one(FILE.list[*].ID)`,
		`element(FILE.list.*.ID, 1)`, `one(values(FILE.map)[*].ID)`, `try(FILE.list[0].ID, null)`, `coalesce(var.own, FILE.one.ID)`,
		`contains(keys(FILE.map), each.key) ? FILE.map[each.key].ID : null`, `lookup(FILE.one, "ID", null)`,
		`{ for k, f in FILE.map : k => f.ID }[each.key]`, `flatten([[{ a = FILE.one.ID, b = FILE.one.id }]])[0].a`,
		`merge(var.vm, { file = FILE.one.ID }).file`, `zipmap(var.names, FILE.list[*].ID)["a"]`, `merge([{ a = FILE.one }]...).a.ID`,
	} {
		t.Run(expr, func(t *testing.T) {
			tr := tree{"v.tf": bpg, "main.tf": files + vmWith("vm", "user_data_file_id = "+strings.ReplaceAll(expr, "ID", id))}
			wantRemarks(t, tr.expanded().run(t, ".", asIs).Notes)
		})
	}
}

var documents = map[string]tree{
	"locals, outputs and variables": {
		"main.tf": bpg + `module "text" {
  source   = "./text"
  for_each = var.vms
}
locals {
  vms = { for name, text in module.text : name => { seed = text.id, image = FILE.image.id } }
}
module "vm" {
  source   = "./vm"
  for_each = local.vms
  spec     = each.value
}
resource "FILE" "image" {
  source_file { path = "${path.module}/disk.img" }
}
`,
		"text/main.tf": bpg + snippet("f") + "output \"id\" { value = FILE.f.«id|document» }\n",
		"vm/main.tf": bpg + `variable "spec" { type = object({ seed = string, image = string }) }
variable "vendor" { default = null }
resource "VM" "vm" {
  disk { file_id = var.spec.image }
  dynamic "initialization" {
    for_each = var.spec.seed != null ? [var.spec] : []
    content {
      user_data_file_id   = initialization.value.seed
      vendor_data_file_id = var.vendor
    }
  }
}
`},
	"a module that feeds itself": {
		"main.tf": "module \"a\" {\n  source = \"./m\"\n  in     = [module.b.out]\n}\nmodule \"b\" { source = \"./m\" }\n",
		"m/main.tf": bpg + snippet("f") + vmWith("vm", "user_data_file_id = var.in[0].id") +
			"variable \"in\" {}\noutput \"out\" { value = { id = FILE.f.«id|document», before = var.in } }\n",
	},
	"what only watches": {"main.tf": bpg + snippet("f") + `resource "VM" "vm" {
  depends_on = [FILE.f]
  initialization { user_data_file_id = FILE.f.«id|document» }
  lifecycle { replace_triggered_by = [FILE.f, FILE.f.«id|document»] }
}
resource "terraform_data" "d" { triggers_replace = [FILE.f.id, md5(FILE.f.source_raw[0].data)] }
output "id" { value = [FILE.f.id, FILE.f.file_name] }
output "address" { value = VM.vm.initialization[0].ip_config }
`},
	"outputs that would show a secret": {"main.tf": bpg + snippet("f") + vmWith("vm", "user_data_file_id = FILE.f.«id|document»") + `
provider "proxmox" {}
output "vm" {«|
  sensitive = true
»
  value = VM.vm.initialization
}
resource "proxmox_virtual_environment_container" "ct" { count = 2 }
output "names" { value = proxmox_virtual_environment_container.ct[*].id }
output "containers" {«|
  sensitive = true
»
  value = proxmox_virtual_environment_container.ct
}
output "file" {
  value     = FILE.f
  sensitive = «false|true»
}
`},
	"a snippet that was handed over by hand": {
		"main.tf": newBlock + snippet("f") + vmWith("vm", "user_data_file_id = FILE.f.«id|document»"),
	},
	"JSON": {"v.tf": bpg, "main.tf.json": `{"resource": {
  "FILE": {"f": {"content_type": "snippets"}},
  "terraform_data": {"d": {"lifecycle": {"replace_triggered_by": ["FILE.f.«id|document»", "FILE.f"]}}},
  "VM": {"vm": {"initialization": [{"user_data_file_id": "${FILE.f.«id|document»}"}]}}
}}`},
}

func TestDocumentsTravel(t *testing.T) {
	for name, tr := range documents {
		t.Run(name, func(t *testing.T) { tr.expanded().run(t, ".", asIs) })
		t.Run(name+", saved on Windows", func(t *testing.T) { tr.expanded().run(t, ".", onWindows) })
	}
}

func TestTriggersFollowAnEdit(t *testing.T) {
	const stale = "main.tf:1: this id reaches a trigger"
	files := snippet("f") + snippet("map", "for_each = var.vms") + `resource "FILE" "iso" { content_type = "iso" }` + "\n" +
		vmWith("vm", "user_data_file_id = FILE.f.«id|document»", "meta_data_file_id = FILE.map.a.«id|document»")
	watcher := func(body string) string { return nest(`resource "terraform_data" "d"`, body) }
	for config, notes := range map[string][]string{
		watcher("lifecycle { replace_triggered_by = [FILE.map[each.key].«id|document», FILE.iso.id] }"): nil,
		`resource "terraform_data" "d" { triggers_replace = [FILE.iso.id, FILE.f.file_name] }`:          nil,
		`resource "null_resource" "d" { triggers = { file = FILE.f.id } }`:                              {stale},
		"locals { id = FILE.f.id }\n" + watcher("triggers_replace = local.id"):                          {stale},
	} {
		wantRemarks(t, tree{"v.tf": bpg, "files.tf": unformatted + files, "main.tf": config}.expanded().run(t, ".", asIs).Notes, notes...)
	}
}

func TestSnippetsThatMustBeOnTheNodeStay(t *testing.T) {
	const f = `resource "FILE" "f" {«|
  provider = bpg
»
  content_type = "snippets"
  source_raw { file_name = "f.yaml" }
}
`
	seeded := f + vmWith("vm", "user_data_file_id = FILE.f.id")
	other := strings.NewReplacer(`"f"`, `"g"`, "f.yaml", "g.yaml").Replace(f)
	for i, c := range []struct{ config, reason string }{
		{f, "no VM here takes its id"},
		{f + "resource \"VM\" \"b\" {\n lifecycle { replace_triggered_by = [FILE.f.id] }\n}", "no VM here takes its id"},
		{f + `output "o" { value = FILE.f.id }`, "no VM here takes its id"},
		{strings.Replace(f, "snippets", "backup", 1), "Proxmox's API takes no file"},
		{seeded + `resource "VM" "b" { hook_script_file_id = FILE.f.id }`, "a hook script"},
		{seeded + vmWith("b", `user_data_file_id = "${var.store}:snippets/f.yaml"`), "its name on the node is spelled"},
		{seeded + vmWith("b", `user_data_file_id = "a:snippets/${FILE.f.file_name}"`), "its id or its name goes"},
		{seeded + `locals { a = FILE.f.source_raw[0].file_name }`, "its id or its name goes"},
		{seeded + `locals { a = split(":", FILE.f.id) }`, "its id or its name goes"},
		{seeded + `locals { a = jsonencode(FILE.f) }`, "its id or its name goes"},
		{seeded + `resource "terraform_data" "d" { input = FILE.f.id }`, "its id or its name goes"},
		{seeded + "module \"r\" {\n source = \"a/b/c\"\n id = FILE.f.id\n}", "its id or its name goes"},
		{f + "locals { id = FILE.f.id }\noutput \"o\" { value = local.id }\n" + vmWith("vm", "user_data_file_id = local.id"), "one `.id`"},
		{f + vmWith("vm", "user_data_file_id = (var.a ? FILE.f : data.proxmox_file.g).id"), "one `.id`"},
		{f + "resource \"VM\" \"vm\" {\n for_each = coalesce({ a = FILE.f.id })\n initialization { user_data_file_id = each.value }\n}",
			"one `.id`"},
		{f + vmWith("vm", "user_data_file_id = FILE.f.id", `meta_data_file_id = "a:snippets/m.yaml"`), "a VM that takes it also"},
		{f + other + vmWith("vm", "user_data_file_id = FILE.f.id", "meta_data_file_id = FILE.g.id") + "locals { a = upper(FILE.g.id) }",
			"a VM that takes it also"},
	} {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			notes := tree{"v.tf": bpgBeside + guest, "main.tf": unformatted + c.config}.expanded().run(t, ".", asIs).Notes
			if want := expand("FILE.f stays with bpg/proxmox: ") + c.reason; !strings.Contains(fmt.Sprint(notes), want) {
				t.Errorf("notes %q, want %q", notes, want)
			}
		})
	}
}

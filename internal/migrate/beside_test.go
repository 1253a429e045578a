package migrate

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

const (
	// bpg switches, bpgBeside also stays under a second name, and bpgAlone only stays.
	bpg = `terraform {
  required_providers {
    proxmox = {
      source  = "«bpg/proxmox|localhost/firstboot/proxmox»"
      version = "«0.80.0|~> 1.0»"
    }
  }
}
`
	bpgBeside = `terraform {
  required_providers {
    proxmox = {
      source  = "«bpg/proxmox|localhost/firstboot/proxmox»"
      version = "«0.80.0|~> 1.0»"
    }«|
    bpg = {
      source  = "bpg/proxmox"
      version = "0.80.0"
    }»
  }
}
`
	bpgAlone = "terraform {\n  required_providers {\n    proxmox = { source = \"bpg/proxmox\" }\n  }\n}\n"

	guest       = "resource \"proxmox_virtual_environment_vm\" \"guest\" {}\n"
	role        = "resource \"proxmox_virtual_environment_role\" \"r\" {}\n"
	stayingRole = "resource \"proxmox_virtual_environment_role\" \"r\" {«|\n  provider = bpg\n»}\n"
)

func switched(text string) string { return marked.ReplaceAllString(text, "${2}") }

var mixed = map[string]tree{
	"provider blocks and their aliases": {"v.tf": bpgBeside, "main.tf": guest + `
# The cluster.
provider "proxmox" {
  endpoint = var.url # no path
  ssh { agent = true }
} # the end«|

provider "bpg" {
  endpoint = var.url # no path
  ssh { agent = true }
}»

provider proxmox { alias = "east" }«|

provider "bpg" { alias = "east" }»

resource "proxmox_virtual_environment_user" "u" { # a person«|
  provider = bpg
»
  user_id = "a@pve"
}

data "proxmox_virtual_environment_version" "v" {
  provider = «proxmox|bpg».east
}

data "proxmox_virtual_environment_nodes" "n" {
  provider = proxmox.east
}

import {
  provider = «proxmox|bpg»
  to       = proxmox_virtual_environment_user.u
  id       = "a@pve"
}

check "c" {
  data "proxmox_virtual_environment_dns" "d" {« |
    »node_name = "n1"« |
    provider  = bpg
  »}
}
`, "override.tf": "resource \"proxmox_virtual_environment_user\" \"u\" { comment = \"a\" }\n"},
	"modules that switch, stay and do both": {
		"v.tf": bpgBeside, "vm/main.tf": bpg + guest, "users/main.tf": bpgAlone + role, "both/main.tf": bpgBeside + guest + stayingRole,
		"main.tf": `module "vm" {
  source    = "./vm"
  providers = { proxmox = proxmox.east }
}
module "users" {
  source    = "./users"
  providers = { proxmox = «proxmox|bpg».east }
}
module "inherits" { source = "./both" }
module "both" {
  source = "./both"
  providers = {
    «|bpg     = bpg.east
    »proxmox = proxmox.east
  }
}
module "remote" {
  source    = "git::https://example.com/vm"
  providers = { pve = «proxmox|bpg» }
}
`},
	"a module's aliases": {"v.tf": bpgBeside, "main.tf": `module "m" {
    source = "./m"
    providers = { «|bpg.a = bpg, »proxmox.a = proxmox, «|bpg.b = bpg.east, »proxmox.b = proxmox.east }
}
`, "m/main.tf": `terraform {
	required_providers {
		proxmox = { source = "«bpg|localhost/firstboot»/proxmox", configuration_aliases = [proxmox.a, proxmox.b] }«|
		bpg = {
		  source                = "bpg/proxmox"
		  configuration_aliases = [bpg.a, bpg.b]
		}»
	}
}
resource "proxmox_virtual_environment_vm" "a" { provider = proxmox.a }
resource "proxmox_virtual_environment_role" "b" { provider = «proxmox|bpg».b }
`},
	"a shared module that was switched with another configuration": {
		"v.tf": bpgBeside, "m/main.tf": switched(bpgBeside + guest + stayingRole),
		"main.tf": "module \"m\" {\n  source = \"./m\"\n  providers = { «|bpg = bpg, »proxmox = proxmox }\n}\n",
	},
	"a downloaded module below a local one": {
		"main.tf":   bpgBeside + guest + "module \"m\" { source = \"./m\" }\n",
		"m/main.tf": "module \"r\" { source = \"git::https://example.com/r\" }\n", ".terraform/modules/m.r/main.tf": bpgAlone + guest,
		".terraform/modules/modules.json": `{"Modules": [{"Key": "m", "Dir": "m"}, {"Key": "m.r", "Dir": ".terraform/modules/m.r"}]}`,
	},
	"Telmate's new container, and the name taken": {"main.tf": `terraform {
  required_providers {
    telmate = { source = "example/other" }
    proxmox = { source = "«Telmate|localhost/firstboot»/proxmox" }«|
    telmate2 = {
      source = "Telmate/proxmox"
    }»
  }
}
provider "proxmox" { version = "«3.0.2|~> 1.0»" }«|

provider "telmate2" { version = "3.0.2" }»
resource "proxmox_lxc" "old" {}
resource "proxmox_lxc_guest" "new" {«|
  provider = telmate2
»}
`},
	"JSON": {"main.tf.json": `{
  "terraform": {"required_providers": {
    "proxmox": {"source": "«bpg|localhost/firstboot»/proxmox"}«|, "bpg": {"source": "bpg/proxmox"}»}},
  "provider": {«|"bpg": [{"insecure": true}, {"alias": "b"}], »"proxmox": [{"insecure": true}, {"alias": "b"}]},
  "resource": {
    "proxmox_virtual_environment_vm": {"a": {}},
    "proxmox_virtual_environment_role": {"a": {"role_id": "a"«|, "provider": "bpg"»}, "b": {"provider": "«proxmox|bpg».b"}}
  }
}`},
	"Telmate's and bpg's side by side": {"m/main.tf": bpgAlone + guest, "main.tf": bareVM + `terraform {
  required_providers {
    bpg     = { source = "bpg/proxmox" }
    proxmox = { source = "«telmate|localhost/firstboot»/proxmox" }
  }
}
module "m" { source = "./m" }
resource "proxmox_virtual_environment_vm" "a" { provider = bpg }
`},
}

func TestWhatCannotSwitchStaysBeside(t *testing.T) {
	for name, tr := range mixed {
		t.Run(name, func(t *testing.T) {
			if plan := tr.run(t, ".", asIs); plan.Moves != nil || !cmp.Equal(plan.Mixed, []string{"."}) || len(plan.WaysBack) != 1 {
				t.Errorf("moves %v, mixed %q, ways back %q", plan.Moves, plan.Mixed, plan.WaysBack)
			}
		})
		t.Run(name+", saved on Windows", func(t *testing.T) {
			tr.run(t, ".", onWindows)
		})
	}
}

func TestNothingChangesWhereEverythingStays(t *testing.T) {
	plan := tree{"main.tf": bpgAlone + "module \"m\" { source = \"./m\" }\n", "m/main.tf": bpgAlone + role}.run(t, ".", asIs)
	wantRemarks(t, plan.Notes, "m/main.tf:6: proxmox_virtual_environment_role.r stays with bpg/proxmox: firstboot has no such type.")
	if plan.Moves != nil || plan.Mixed != nil || plan.WaysBack != nil {
		t.Errorf("the plan is %+v", plan)
	}
}

func TestAModuleThatIsCopiedInSwitchesLater(t *testing.T) {
	root := switched(bpgBeside + guest)
	tree{
		"main.tf":   root + "module \"m\" {\n  source = \"./m\"\n  providers = { proxmox = «bpg|proxmox».east }\n}\n",
		"m/main.tf": bpg + guest,
	}.run(t, ".", asIs)
}

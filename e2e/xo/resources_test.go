package xo_test

import (
	"fmt"
	"strings"
	"testing"

	"firstboot/internal/lab/xolab"
)

const smallResources = `
data "xenorchestra_user" "dev" { username = "dev" }
data "xenorchestra_pif" "spare" {
  for_each = toset(["eth1", "eth2"])
  device   = each.key
  vlan     = -1
  host_id  = @host:xcp1
}
resource "xenorchestra_cloud_config" "r" {
  name     = "first"
  template = "#cloud-config\n# first\n"
}
resource "xenorchestra_acl" "r" {
  subject = data.xenorchestra_user.dev.id
  object  = @pool:lab
  action  = "viewer"
}
resource "xenorchestra_resource_set" "r" {
  name     = "first"
  subjects = [data.xenorchestra_user.dev.id]
  objects  = [xenorchestra_network.r.id]
  limit {
    type     = "cpus"
    quantity = 20
  }
}
resource "xenorchestra_network" "r" {
  name_label        = "first VLAN"
  pool_id           = @pool:lab
  source_pif_device = "eth0"
  vlan              = 30
  mtu               = 9000
  nbd               = true
}
resource "xenorchestra_bonded_network" "r" {
  name_label = "first bond"
  pool_id    = @pool:lab
  pif_ids    = [for pif in data.xenorchestra_pif.spare : pif.id]
  bond_mode  = "lacp"
  automatic  = true
}
resource "xenorchestra_vdi" "r" {
  name_label = "first image"
  sr_id      = @SR:ISOs
  filepath   = "image.iso"
  type       = "raw"
}
`

func TestSmallResourcesAreCreatedEditedInPlaceImportedAndDestroyed(t *testing.T) {
	s := newSite(t, options{cluster: func(c *xolab.Cluster) { c.Users = []xolab.User{{Name: "dev", Password: "dev"}} }})
	image := strings.Repeat("an image", 512)
	s.Write("image.iso", image)
	s.config(smallResources).Apply()
	before := s.State()
	s.count("PIF", filter{"$network": s.one("network", filter{"name_label": "first VLAN", "MTU": 9000, "nbd": true}).ID(), "vlan": 30}, 3)
	s.one("network", filter{"name_label": "first bond", "automatic": true})
	s.count("bond", filter{"mode": "lacp"}, 3)
	if got := must(s.lab.DiskContent(s.id("VDI", "first image"))); string(got) != image {
		t.Errorf("the VDI holds %d other bytes", len(got))
	}

	set := before["xenorchestra_resource_set.r"].Text("id")
	must(s.lab.Call("resourceSet.set", filter{"id": set, "limits": filter{"cpus": 20, "vms": 3}}))
	s.config(strings.NewReplacer("first", "second", "= true", "= false", "= 20", "= 40").Replace(smallResources)).Apply()
	s.one("network", filter{"name_label": "second VLAN", "nbd": false})
	s.one("VDI", filter{"name_label": "second image"})
	sets := string(must(s.lab.Call("resourceSet.getAll", nil)))
	if !strings.Contains(sets, `"cpus":{"total":40`) || !strings.Contains(sets, `"vms":{"total":3`) {
		t.Errorf("the resource sets are %s", sets)
	}

	var imports strings.Builder
	for address, instance := range s.State() {
		if id := instance.Text("id"); id != before[address].Text("id") {
			t.Errorf("%s was replaced", address)
		} else if address != "xenorchestra_vdi.r" {
			fmt.Fprintf(&imports, "import {\nto = %s\nid = %q\n}\n", address, id)
		}
	}
	s.Run("state", "rm", "xenorchestra_cloud_config.r", "xenorchestra_acl.r",
		"xenorchestra_resource_set.r", "xenorchestra_network.r", "xenorchestra_bonded_network.r").Succeeds()
	s.Write("imports.tf", imports.String())
	s.Apply().Says("5 imported, 0 added").Says("0 destroyed")

	s.Destroy()
	s.count("network", nil, 4)
	s.count("bond", nil, 0)
	for _, method := range []string{"cloudConfig.getAll", "acl.get", "resourceSet.getAll"} {
		if left := string(must(s.lab.Call(method, nil))); left != "[]" {
			t.Errorf("%s gives %s", method, left)
		}
	}
}

func TestDataSources(t *testing.T) {
	s := newSite(t, options{})
	id := s.madeElsewhere(true)["id"].(string)
	if err := s.lab.Populate(s.id("VM-template", "tpl"), 2); err != nil {
		t.Fatal(err)
	}
	must(s.lab.Call("tag.add", filter{"id": s.id("host", "xcp2"), "tag": "gpu"}))
	s.config(`
data "xenorchestra_pool" "d" { name_label = "lab" }
data "xenorchestra_pools" "d" { sort_by = "name_label" }
data "xenorchestra_host" "d" { name_label = "xcp2" }
data "xenorchestra_hosts" "d" {
  pool_id    = @pool:lab
  sort_by    = "name_label"
  sort_order = "desc"
}
data "xenorchestra_hosts" "tagged" {
  pool_id = @pool:lab
  tags    = ["gpu"]
}
data "xenorchestra_template" "d" { name_label = "tpl" }
data "xenorchestra_network" "d" { name_label = "lan" }
data "xenorchestra_sr" "d" {
  name_label = "local"
  tags       = ["xcp3"]
}
data "xenorchestra_vdi" "d" { name_label = "a.iso" }
data "xenorchestra_vdi" "by_id" { id = @VDI:b.iso }
data "xenorchestra_vms" "d" {
  pool_id     = @pool:lab
  power_state = "Running"
}
data "xenorchestra_user" "d" {
  username          = "admin@admin.net"
  search_in_session = true
}
output "o" {
  value = {
    pool = data.xenorchestra_pool.d, pools = data.xenorchestra_pools.d.pools, host = data.xenorchestra_host.d,
    hosts = data.xenorchestra_hosts.d, tagged = data.xenorchestra_hosts.tagged.hosts, template = data.xenorchestra_template.d,
    network = data.xenorchestra_network.d, sr = data.xenorchestra_sr.d, vdi = data.xenorchestra_vdi.d,
    by_id = data.xenorchestra_vdi.by_id, vms = data.xenorchestra_vms.d.vms[*].id, user = data.xenorchestra_user.d.id,
    cpus = data.xenorchestra_vms.d.vms[0].cpus,
  }
}`).Apply()
	equal(t, s.Outputs(),
		"o.pool.master", s.id("host", "xcp1"), "o.pool.default_sr", s.id("SR", "shared"),
		"o.pool.cpus.cores", "48", "o.pools.0.name_label", "lab",
		"o.host.cpus.sockets", "1", "o.host.tags.0", "gpu", "o.host.memory", "68719476736",
		"o.hosts.hosts.0.name_label", "xcp3", "o.hosts.master", s.id("host", "xcp1"), "o.tagged.0.name_label", "xcp2", "o.tagged.1", "",
		"o.template.boot_firmware", "bios", "o.network.bridge", "xenbr0", "o.network.pool_id", s.id("pool", "lab"),
		"o.sr.container", s.id("host", "xcp3"), "o.sr.sr_type", "ext", "o.vdi.id", s.id("VDI", "a.iso"), "o.by_id.name_label", "b.iso",
		"o.vms.0", id, "o.vms.1", "", "o.cpus", "2", "o.user", s.lab.UserID(xolab.AdminUser),
	)
	s.config(`
data "xenorchestra_sr" "many" { name_label = "local" }
data "xenorchestra_template" "none" { name_label = "Tpl" }`).
		PlanFails("3 of type SR", "pool_id or tags", `No VM-template has name_label "Tpl"`)
}

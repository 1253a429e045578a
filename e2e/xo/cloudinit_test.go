package xo_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"firstboot/e2e/harness"
	"firstboot/internal/lab/guest"
	"firstboot/internal/lab/xolab"
	"firstboot/internal/testenv"
)

// A document from a public report, whose host name is a placeholder of Xen
// Orchestra's web page. Its list of packages is left out: guests have no route out.
const placeholderDocument = `#cloud-config
hostname: {name}%
growpart:
  mode: auto
  devices: ['/']
  ignore_growroot_disabled: false
`

// What hashicorp/cloudinit renders of one part, with gzip and base64 off.
const renderedMultipart = "Content-Type: multipart/mixed; boundary=\"MIMEBOUNDARY\"\nMIME-Version: 1.0\r\n\r\n" +
	"--MIMEBOUNDARY\r\nContent-Transfer-Encoding: 7bit\r\nContent-Type: text/cloud-config\r\nMime-Version: 1.0\r\n\r\n" +
	placeholderDocument + "\r\n--MIMEBOUNDARY--\r\n"

const reportedConfiguration = `
terraform {
  required_providers {
    xenorchestra = {
      source = "terra-farm/xenorchestra"
    }
  }
}
provider "xenorchestra" { insecure = true }
data "xenorchestra_pool" "pool" { name_label = "lab" }
data "xenorchestra_template" "template" {
  name_label = "tpl"
  pool_id    = data.xenorchestra_pool.pool.id
}
data "xenorchestra_network" "net" {
  name_label = "lan"
  pool_id    = data.xenorchestra_pool.pool.id
}
data "xenorchestra_sr" "local_storage" {
  name_label = "local"
  pool_id    = data.xenorchestra_pool.pool.id
  tags       = ["xcp2"]
}
data "xenorchestra_cloud_config" "cloud_config" { name = "test123" }
resource "xenorchestra_cloud_config" "bar" {
  name     = "cloud config name"
  template = templatefile("cloud_config.tftpl", { hostname = "your-hostname", domain = "your.domain.com" })
}
resource "xenorchestra_vm" "x" {
  memory_max       = 1073733632
  cpus             = 1
  cloud_config     = %s
  name_label       = "krolda - novější2"
  name_description = "label"
  template         = data.xenorchestra_template.template.id
  auto_poweron     = true
  network { network_id = data.xenorchestra_network.net.id }
  disk {
    sr_id            = data.xenorchestra_sr.local_storage.id
    name_label       = "hdd"
    name_description = "OS"
    size             = 50212254720
  }
  tags = ["terraform-test"]
  timeouts { create = "20m" }
}
`

// The disk is on the local SR of a host that is not the master, where Xen
// Orchestra's own drive would be blank.
func TestAPlaceholderHostNameReachesTheGuestHoweverItIsPassed(t *testing.T) {
	onBothKindsOfGuest(t, func(t *testing.T, kind guest.Kind) {
		for way, expression := range map[string]string{
			"data source":      "data.xenorchestra_cloud_config.cloud_config.template",
			"resource":         "xenorchestra_cloud_config.bar.template",
			"cloudinit_config": fmt.Sprintf("%q", renderedMultipart),
			"heredoc":          "<<EOF\n" + placeholderDocument + "EOF",
		} {
			t.Run(way, func(t *testing.T) {
				s := newSite(t, options{guests: kind, cluster: func(c *xolab.Cluster) { c.Faults.BlankDrive = true }})
				must(s.lab.Call("cloudConfig.create", filter{"name": "test123", "template": placeholderDocument}))
				s.Write("cloud_config.tftpl", placeholderDocument)
				s.config(fmt.Sprintf(reportedConfiguration, expression)).migrate().Apply()
				s.state("first_boot_status", "done", "name_description", "label", "disk.0.size", "50212254720")
				s.guestHas("/etc/hostname", "krolda-novejsi20")
			})
		}
	})
}

func TestTheExample(t *testing.T) {
	t.Parallel()
	harness.EachCLI(t, func(t *testing.T, cli harness.CLI) {
		s := newSite(t, options{cli: cli})
		example := must(os.ReadFile(filepath.Join(testenv.Root(t), "examples", "xen-orchestra", "main.tf")))
		if warnings := s.config(string(example)).Apply().Warnings(); len(warnings) > 0 {
			t.Errorf("warnings: %q", warnings)
		}
		if outputs := s.Outputs(); outputs.Text("first_boot") != "done" || !strings.HasPrefix(outputs.Text("address"), "10.77.") {
			t.Errorf("outputs: %v", outputs)
		}
		s.guestHas("/etc/hostname", "web-server")
		s.Destroy()
		s.count("VM", nil, 0)
		s.count("VDI", filter{"$SR": s.id("SR", "shared")}, 1) // the template's
	})
}

func TestBadDocumentsFailThePlan(t *testing.T) {
	s := newSite(t, options{})
	headless := x(document, `yamlencode({ packages = ["jq"] })`)
	s.config(headless).PlanFails(`cloud_config of VM "web1"`, "#cloud-config", "check = false")
	s.config(x(document, `"#cloud-config\npassword: hunter2\nfinal_message: {name}% is up\n"`)).
		PlanFails("line 3", "placeholders of Xen Orchestra's web page", "hostname and fqdn alone").Omits("hunter2")
	s.wrote()
	s.config(x(document, `yamlencode({ packages = ["jq"] })`, "", "cloud_init { check = false }")).Plan()
	s.config(x(document, `"#!/bin/sh\ntrue\n"`)).Apply()
	s.state("first_boot_status", "done")
}

func TestAFailedFirstBootTaintsTheVM(t *testing.T) {
	onBothKindsOfGuest(t, func(t *testing.T, kind guest.Kind) {
		s := newSite(t, options{guests: kind})
		s.config(x(document, `"#cloud-config\nruncmd: [[sh, -c, 'exit 7']]\n"`)).ApplyFails("First boot failed: VM web1", "runcmd")
		s.state("first_boot_status", "failed", "power_state", "Running", "name_description", "")
		if !s.Resource(vmX).Tainted {
			t.Error("the VM is not tainted")
		}
		s.Destroy()
		s.count("VDI", filter{"$SR": s.id("SR", "shared")}, 1)
	})
}

func TestEditsFollowOnChange(t *testing.T) {
	s := newSite(t, options{})
	named := func(name, onChange string) *site {
		return s.config(x("hostname: web1", "hostname: "+name, "", "cloud_init { on_change = "+onChange+" }"))
	}
	named("one", "null").Apply()
	id := s.one("VM", nil).ID()
	s.lab.Writes()

	named("two", "null").Apply().Says("This edit does not reach the guest")
	s.wrote()

	named("three", `"replace"`).Apply()
	s.guestHas("/etc/hostname", "three")
	s.count("VM", filter{"id": id}, 0)

	failing := x(`hostname: web1`, `runcmd: [exit 1]`, "", `cloud_init { on_change = "rerun" }`)
	s.config(failing).ApplyFails("First boot failed")
	s.Plan().Says(`cloud-init failed on VM "web1"`)
}

func TestARerunKeepsTheVMAndItsHostKey(t *testing.T) {
	onBothKindsOfGuest(t, func(t *testing.T, kind guest.Kind) {
		s := newSite(t, options{guests: kind})
		writing := func(text string) string {
			return x("cloud_config = "+document,
				`cloud_init { user_data = "#cloud-config\nwrite_files: [{path: /srv/ok, content: `+text+`}]\n" }`)
		}
		s.config(writing("one")).Apply()
		id, key := s.one("VM", nil).ID(), s.guestFile("/etc/ssh/ssh_host_ed25519_key.pub")
		plan := s.config(writing("two")).Plan()
		plan.Says("cloud-init will run again", "will restart")
		plan.Apply()
		s.state("id", id, "first_boot_status", "done")
		s.guestHas("/srv/ok", "two")
		s.guestHas("/etc/ssh/ssh_host_ed25519_key.pub", key)
		s.count("VDI", filter{"name_label": "XO CloudConfigDrive"}, 1)
	})
}

// giveResourceSet lets a user draw on a set named "team".
func (s *site) giveResourceSet(user string) {
	must(s.lab.Call("resourceSet.create", filter{
		"name": "team", "subjects": []string{s.lab.UserID(user)}, "tags": []string{"backed-up"}, "limits": filter{"cpus": 2},
		"objects": []string{s.id("VM-template", "tpl"), s.id("SR", "shared"), s.id("network", "lan")},
	}))
}

func TestASelfServiceUserGetsAVerifiedGuest(t *testing.T) {
	onBothKindsOfGuest(t, func(t *testing.T, kind guest.Kind) {
		s := newSite(t, options{guests: kind, cluster: func(c *xolab.Cluster) {
			c.Users = []xolab.User{{Name: "dev", Password: "s3cret"}}
		}})
		s.giveResourceSet("dev")
		asDev := func(edits ...string) *site {
			return s.config(`
provider "xenorchestra" {
  username = "dev"
  password = "s3cret"
}
data "xenorchestra_resource_set" "team" { name = "team" }
` + x(append([]string{"", "resource_set = data.xenorchestra_resource_set.team.id\ndestroy_cloud_config_vdi_after_boot = true"},
				edits...)...))
		}
		asDev("hostname: web1", "hostname: {name}-{index}").Apply()
		s.state("first_boot_status", "done")
		s.guestHas("/etc/hostname", "web1-0")
		s.one("VM", filter{"tags": []string{"backed-up"}})
		s.count("VDI", filter{"name_label": "XO CloudConfigDrive"}, 0)
		asDev("", `cloud_init { on_change = "rerun" }`).PlanFails("may not import disks", `on_change = "replace"`)
		asDev("hostname: web1", "hostname: {name}-{index}").Destroy()
	})
}

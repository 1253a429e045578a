package xo_test

import (
	"testing"

	"firstboot/internal/lab/guest"
	"firstboot/internal/lab/xolab"
)

func TestEveryArgumentIsSetAtCreationAndClearedByAnUpdate(t *testing.T) {
	s := newSite(t, options{})
	s.config(x("cpus         = 2", "cpus = 6", "2147483648", "4294967296", lanNIC, `
  network {
    network_id  = @network:lan
    mac_address = "02-00-00-AA-BB-01"
  }
  network {
    network_id = @network:dmz
    attached   = false
  }
  cdrom { id = @VDI:a.iso }
  name_description   = "a \"web\" server"
  clone_type         = "full"
  tags               = ["web", "blue"]
  blocked_operations = ["destroy", "start"]
  affinity_host      = @host:xcp3
  auto_poweron       = true
  high_availability  = "best-effort"
  start_delay        = 7
  cores_per_socket   = 3
  cpu_cap            = 150
  cpu_weight         = 512
  memory_min         = 1073741824
  hvm_boot_firmware  = "uefi"
  secure_boot        = true
  exp_nested_hvm     = true
  vga                = "cirrus"
  videoram           = 16
  xenstore           = { role = "web" }
  wait_for_ip        = true
  core_os            = true
  host               = "xcp1"`)).Apply().Says("core_os does nothing", "host does nothing")
	s.one("VM", filter{
		"name_description": `a "web" server`, "tags": []string{"web", "blue"}, "$container": s.id("host", "xcp3"),
		"blockedOperations": filter{"destroy": "true", "start": "true"}, "auto_poweron": true, "high_availability": "best-effort",
		"startDelay": 7, "CPUs": filter{"number": 6, "max": 6}, "coresPerSocket": 3, "cpuCap": 150, "cpuWeight": 512,
		"memory": filter{"dynamic": []int64{gib, 4 * gib}, "static": []int64{4 * gib}}, "boot": filter{"firmware": "uefi"},
		"secureBoot": true, "expNestedHvm": true, "vga": "cirrus", "videoram": 16, "xenStoreData": filter{"vm-data/role": "web"},
	})
	s.one("VIF", filter{"MAC": "02:00:00:aa:bb:01", "attached": true})
	s.one("VIF", filter{"$network": s.id("network", "dmz"), "attached": false})
	s.one("VBD", filter{"VDI": s.id("VDI", "a.iso")})
	s.state("sockets", "2", "network.0.mac_address", "02-00-00-AA-BB-01", "network.1.device", "1", "first_boot_status", "done")
	s.Run("destroy", "-auto-approve").Fails(`blocked_operations has "destroy"`)

	s.config(x()).Apply().Says("will restart", "2 GiB of memory")
	vm := s.one("VM", filter{
		"name_description": "", "auto_poweron": false, "high_availability": "", "startDelay": 0, "CPUs": filter{"number": 2},
		"memory": filter{"dynamic": []int64{gib, 2 * gib}}, "boot": filter{"firmware": "uefi"}, "secureBoot": false, "vga": "std",
		"affinityHost": nil, "cpuCap": nil, "cpuWeight": nil, "xenStoreData": filter{"vm-data/role": nil}, "power_state": "Running",
	})
	if vm.Text("tags") != "[]" || vm.Text("blockedOperations") != "map[]" {
		t.Errorf("got %v", vm)
	}
	s.one("VIF", filter{"$VM": vm.ID(), "MAC": "02:00:00:aa:bb:01"})
	s.count("VIF", filter{"$VM": vm.ID()}, 1)
	s.count("VBD", filter{"VDI": s.id("VDI", "a.iso")}, 0)
}

func TestATagEditWritesOnlyTheTag(t *testing.T) {
	s := newSite(t, options{})
	s.config(x("", `tags = ["web", null]`)).Apply()
	s.lab.Writes()
	plan := s.config(x("", `tags = ["web", "blue", ""]`)).Plan()
	if change := plan.Changes()[vmX]; change.After.Text("ipv4_addresses.0") == "" || change.After.Text("first_boot_status") != "done" {
		t.Errorf("the plan forgets what it knew: %v", change.AfterUnknown)
	}
	plan.Apply()
	s.wrote("tag.add")
}

func TestADiskGrowsInPlace(t *testing.T) {
	onBothKindsOfGuest(t, func(t *testing.T, kind guest.Kind) {
		s := newSite(t, options{guests: kind})
		marked := []string{"hostname: web1", "write_files: [{path: /srv/marker, content: kept}]"}
		s.config(x(append(marked, "10737418240", "8589934592")...)).PlanFails(`Disk "root" cannot shrink from 10 GiB to 8 GiB`)
		s.config(x(marked...)).Apply()
		vdi := s.Resource(vmX).Text("disk.0.vdi_id")
		s.lab.Writes()

		plan := s.config(x(append(marked, "10737418240", "21474836480")...)).Plan()
		plan.Says("will restart", `shutdown to grow disk "root" to 20 GiB`)
		plan.Apply()
		s.wrote("vm.stop", "vdi.set", "vm.start")
		s.one("VDI", filter{"id": vdi, "size": 20 * gib})
		s.state("disk.0.vdi_id", vdi, "power_state", "Running")
		s.guestHas("/srv/marker", "kept")
	})
}

func TestDisksKeepTheirIdentity(t *testing.T) {
	s := newSite(t, options{})
	s.config(x("", disk("logs", gib)+disk("data", 2*gib+1))).Apply()
	before := s.Resource(vmX)
	must(s.lab.Call("disk.create", filter{"vm": before.Text("id"), "sr": s.id("SR", "shared"), "name": "csi", "size": gib}))
	s.lab.Writes()

	s.config(x(rootDisk, disk("data", 2*gib+1)+rootDisk)).Apply().Says("loses a disk, which is kept", before.Text("disk.1.vdi_id"))
	s.wrote("vbd.disconnect", "vbd.delete")
	s.state("disk.0.vdi_id", before.Text("disk.2.vdi_id"), "disk.1.vdi_id", before.Text("disk.0.vdi_id"), "disk.2", "")

	s.config(x(rootDisk, disk("archive", 2*gib+1)+rootDisk, "@SR:shared", "@SR:xcp1")).Apply().Omits("will restart")
	s.one("VDI", filter{"name_label": "archive", "$SR": s.id("SR", "xcp1"), "id": s.Resource(vmX).Text("disk.0.vdi_id")})
	s.count("VDI", filter{"name_label": "data"}, 0)

	s.Destroy()
	for name, want := range map[string]int{"root": 0, "archive": 0, "XO CloudConfigDrive": 0, "logs": 1, "csi": 1} {
		s.count("VDI", filter{"name_label": name}, want)
	}
}

func TestNICsKeepTheirIdentity(t *testing.T) {
	s := newSite(t, options{})
	const dmzNIC = "network { network_id = @network:dmz }"
	s.config(x("", dmzNIC)).Apply()
	mac := s.Resource(vmX).Text("network.1.mac_address")
	s.lab.Writes()
	s.config(x(lanNIC, dmzNIC)).Apply()
	s.wrote("vif.delete")
	s.config(x()).Apply()
	s.wrote("vif.set")
	s.state("network.0.mac_address", mac, "network.0.device", "1", "network.0.network_id", s.id("network", "lan"))
}

func TestATemporaryAddressIsWaitedOut(t *testing.T) {
	s := newSite(t, options{cluster: func(c *xolab.Cluster) { c.Faults.StaleAddresses = true }})
	s.config(x(lanNIC, awaitingNIC) +
		`output "address" { value = xenorchestra_vm.x.network[0].ipv4_addresses[0] }`)
	apply := s.Start("apply", "-auto-approve")
	id := s.eventually("VM", filter{"power_state": "Running"}).ID()
	for _, addresses := range []map[string]string{
		{"0/ipv4/0": "169.254.7.7"},
		{"0/ipv4/0": "169.254.7.7", "0/ipv4/1": "192.0.2.20", "0/ipv6/0": "fe80::1"},
	} {
		// The marker shows that apply is still at work.
		if vm := s.eventually("VM", filter{"pvDriversDetected": true}); vm.Text("name_description") == "" {
			t.Fatalf("apply did not wait: %v", vm)
		}
		if err := s.lab.ReportAddresses(id, addresses); err != nil {
			t.Fatal(err)
		}
		s.Run("version") // time for a wrong answer
	}
	apply.Wait().Succeeds()
	equal(t, s.Outputs(), "address", "192.0.2.20")
	s.PlanIsEmpty()
}

func TestValuesThatAreUnknownAtPlan(t *testing.T) {
	s := newSite(t, options{})
	withLate := func(generation string, edits ...string) *site {
		return s.config(`resource "terraform_data" "late" { input = { sizes = [1073741824], name = "` +
			generation + `", cpus = 2 } }` + "\n" + x(append(edits,
			"cpus         = 2", "cpus = terraform_data.late.output.cpus",
			document, `"#cloud-config\nhostname: ${terraform_data.late.output.name}\n"`, "", `
  tags = [terraform_data.late.output.name]
  cloud_init { on_change = "rerun" }
  dynamic "disk" {
    for_each = terraform_data.late.output.sizes
    content {
      sr_id      = @SR:shared
      name_label = "data"
      size       = disk.value
    }
  }`)...))
	}
	withLate("one").Apply()
	data := s.Resource(vmX).Text("disk.1.vdi_id")
	withLate("two").Apply().Says("may restart")
	s.state("disk.1.vdi_id", data, "tags.0", "two")
	s.guestHas("/etc/hostname", "two")
}

func TestIgnoreChanges(t *testing.T) {
	s := newSite(t, options{})
	const ignoring = "lifecycle { ignore_changes = [network, disk, template, cloud_config] }"
	s.config(x("", ignoring)).Apply()
	s.lab.Writes()
	s.config(x("", ignoring, "@network:lan", "@network:dmz", "10737418240", "21474836480", "2147483648", "3221225472")).Apply()
	s.wrote("vm.stop", "vm.set", "vm.set", "vm.start")
}

func TestMistakesAreNamedAtPlan(t *testing.T) {
	s := newSite(t, options{})
	s.config(x("cpus         = 2",
		"cpus = 3\ncores_per_socket = 2\nmemory_min = 4294967296\nxenstore = { firstboot = 1, blank = \"\" }", lanNIC,
		"network {\nnetwork_id = @network:lan\nmac_address = \"zz\"\nexpected_ip_cidr = \"10.0.0.1\"\n}")).
		PlanFails("does not divide", "more than memory_max", "a MAC address", "192.0.2.0/24",
			"first-boot report", "length must be at least 1")
	s.config(x(rootDisk, "")).PlanFails("disk")
	s.config(x("@SR:shared", `"gone"`)).ApplyFails("refers to something that is missing", "There is no SR gone", "Nothing was changed")
	s.wrote()
}

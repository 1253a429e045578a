package e2e

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"firstboot/e2e/harness"
	"firstboot/internal/pve/pveapi"
)

// These tests use nothing but the API, so `make test-cluster` runs them on a real cluster too.

// seeded gives a VM a proxmox_cloud_init_disk in place of its native settings.
func seeded(vm harness.Resource, name, storage, userData string) []harness.Resource {
	disk := harness.Resource(fmt.Sprintf(`resource "proxmox_cloud_init_disk" "s" {
  name      = %[1]s
  pve_node  = local.node
  storage   = %s
  meta_data = "instance-id: ${%[1]s}\nlocal-hostname: ${%[1]s}\n"
  user_data = %[3]q
}
`, name, storage, "#cloud-config\n"+userData+"\n"))
	vm = vm.Without("ciuser", "sshkeys", "ipconfig0").
		Replacing("type    = \"cloudinit\"\n    storage = local.storage", "type = \"cdrom\"\n    iso = proxmox_cloud_init_disk.s.id")
	return []harness.Resource{disk, vm}
}

// seededWithoutDHCP is seeded for a bridge that may have no DHCP server.
func seededWithoutDHCP(c *harness.Cluster, vm harness.Resource, storage, userData string) []harness.Resource {
	mac := fmt.Sprintf("02:fb:00:%02x:%02x:%02x", c.VMID>>16&0xff, c.VMID>>8&0xff, c.VMID&0xff)
	network := fmt.Sprintf("version: 1\nconfig:\n- type: physical\n  name: eth0\n"+
		"  mac_address: '%s'\n  subnets:\n  - type: static\n    address: %s/24\n", mac, c.Address)
	resources := seeded(vm.Replacing("bridge = local.bridge", fmt.Sprintf("bridge = local.bridge\n    macaddr = %q", mac)),
		"local.name", storage, userData)
	resources[0] = resources[0].With(fmt.Sprintf("network_config = %q", network))
	return resources
}

func inlineUserData(text string) string {
	return fmt.Sprintf("cloud_init {\nuser_data = %q\n}", "#cloud-config\n"+text+"\n")
}

func expect(t *testing.T, what string, got any, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(fmt.Sprint(got), phrase) {
			t.Errorf("%s lacks %q: %v", what, phrase, got)
		}
	}
}

func expectDone(t *testing.T, w *harness.Workspace) {
	t.Helper()
	if vm := w.Resource(harness.BaseAddress); vm.Text("first_boot_status") != "done" {
		t.Errorf("the first boot is %s: %s", vm.Text("first_boot_status"), vm.Text("first_boot_detail"))
	}
}

// destroyLeavesNothing looks at both nodes, for the test's VM and for the others.
func destroyLeavesNothing(t *testing.T, c *harness.Cluster, w *harness.Workspace, others ...*harness.Cluster) {
	t.Helper()
	uuids := map[*harness.Cluster]string{}
	for _, vm := range append(others, c) {
		uuids[vm] = pveapi.ParseProps(string(vm.Config()["smbios1"]), "")["uuid"]
	}
	w.Destroy()
	for vm, uuid := range uuids {
		for _, node := range slices.Compact([]string{c.Node, cmp.Or(c.OtherNode, c.Node)}) {
			if left := vm.On(node).Leftovers(uuid); len(left) > 0 {
				t.Errorf("destroy left %v on %s", left, node)
			}
		}
	}
}

func TestASeedDiskConfiguresTheGuest(t *testing.T) {
	for _, storage := range []string{"local.storage", "local.file_storage"} {
		t.Run(storage, func(t *testing.T) {
			harness.OnAnyCluster(t, harness.InMakeTest, func(t *testing.T, c *harness.Cluster) {
				w := c.Workspace(harness.Tofu).Resources(seededWithoutDHCP(c, c.VM(), storage, "runcmd: [echo ok > /srv/ok]")...)
				w.Apply()
				expectDone(t, w)
				expect(t, "the guest's file", c.GuestFile("/srv/ok"), "ok")
				expect(t, "the host name", c.GuestFile("/etc/hostname"), c.Name)
				expect(t, "the guest's interfaces", c.Interfaces(), c.Address)
				destroyLeavesNothing(t, c, w)
			})
		})
	}
}

func TestNativeSettingsNeedNoDeclaredDrive(t *testing.T) {
	harness.OnAnyCluster(t, harness.InMakeTest, func(t *testing.T, c *harness.Cluster) {
		vm := c.VM().Replacing("  disk {\n    slot    = \"ide2\"\n    type    = \"cloudinit\"\n    storage = local.storage\n  }\n", "")
		w := c.Workspace(harness.Tofu).Resources(vm)
		w.Apply()
		expectDone(t, w)
		if drives := strings.Count(fmt.Sprint(c.Config()), "-cloudinit"); drives != 1 {
			t.Errorf("the VM has %d cloud-init drives", drives)
		}
		expect(t, "the user's keys", c.GuestFile("/home/ops/.ssh/authorized_keys"), c.Key)
		expect(t, "the guest's interfaces", c.Interfaces(), c.Address)
		expect(t, "the address", w.Resource(harness.BaseAddress).Text("default_ipv4_address"), c.Address)
		destroyLeavesNothing(t, c, w)
	})
}

func TestAFailingCommandFailsTheApply(t *testing.T) {
	harness.OnAnyCluster(t, harness.InMakeTest, func(t *testing.T, c *harness.Cluster) {
		// Were the end of cloud-init missed, this wait would outlast the test.
		vm := c.VM().With(`first_boot { timeout = "3h" }`, `timeouts { create = "3h" }`)
		w := c.Workspace(harness.Tofu).Resources(seededWithoutDHCP(c, vm, "local.file_storage", "runcmd: [foo, [sh, -c, 'exit 7']]")...)
		w.ApplyFails("scripts-user", "foo: not found")
		state := w.Resource(harness.BaseAddress)
		if !state.Tainted || state.Text("first_boot_status") != "failed" || c.PID() == 0 {
			t.Errorf("tainted: %v, status: %s, process: %d", state.Tainted, state.Text("first_boot_status"), c.PID())
		}
		if strings.Contains(state.Text("first_boot_detail"), "not found") {
			t.Errorf("the guest's text is in state: %s", state.Text("first_boot_detail"))
		}
		destroyLeavesNothing(t, c, w)
	})
}

func TestTheLifeOfAVMWithInlineUserData(t *testing.T) {
	harness.OnAnyCluster(t, harness.InMakeTestGuests, func(t *testing.T, c *harness.Cluster) {
		version := func(text string) harness.Resource {
			return c.VM().With(inlineUserData("users: [{name: app}]\nruncmd: [echo " + text + " > /srv/ok]"))
		}
		w := c.Workspace(harness.Terraform).Resources(version("one"))
		w.Apply()
		expectDone(t, w)
		expect(t, "the users", c.GuestFile("/etc/passwd"), "app:", "ops:")
		expect(t, "the user's keys", c.GuestFile("/home/ops/.ssh/authorized_keys"), c.Key)
		expect(t, "the guest's interfaces", c.Interfaces(), c.Address)
		hostKey, pid := c.GuestFile("/etc/ssh/ssh_host_ed25519_key.pub"), c.PID()

		w.Resources(version("one").
			With(`tags = "firstboot"`, `sshkeys = ""`, `disk { slot = "scsi1" ; storage = local.storage ; size = "1G" }`)).Apply()
		if c.PID() != pid {
			t.Error("tags, keys and a new disk restarted the VM")
		}
		plan := w.Resources(version("two")).Plan()
		plan.Says("will restart", "cloud-init will run again")
		plan.Apply()
		expectDone(t, w)
		expect(t, "the guest's file", c.GuestFile("/srv/ok"), "two")
		expect(t, "the host key", c.GuestFile("/etc/ssh/ssh_host_ed25519_key.pub"), hostKey)
		destroyLeavesNothing(t, c, w)
	})
}

func TestAVMWithASeedMovesFromTheSecondNode(t *testing.T) {
	harness.OnAnyCluster(t, harness.InMakeTestGuests, func(t *testing.T, c *harness.Cluster) {
		if c.OtherNode == "" {
			t.Skip("FIRSTBOOT_OTHER_NODE is not set")
		}
		seed, there := inlineUserData("runcmd: [echo ok > /run/first-boot]"), c.On(c.OtherNode)
		w := c.Workspace(harness.Tofu).Resources(there.VM().With(seed))
		w.Apply()
		expectDone(t, w)
		expect(t, "the guest's file", there.GuestFile("/run/first-boot"), "ok")

		w.Resources(c.VM().With(seed)).Apply()
		expectDone(t, w)
		expect(t, "the file that a restart would lose", c.GuestFile("/run/first-boot"), "ok")
		destroyLeavesNothing(t, c, w)
	})
}

// All but one go to the second node, if there is one, where an upload has furthest to travel.
func TestAParallelFleetGetsItsSeeds(t *testing.T) {
	harness.OnAnyCluster(t, nil, func(t *testing.T, c *harness.Cluster) {
		fleet := []*harness.Cluster{c}
		for range 5 {
			fleet = append(fleet, c.Another().On(cmp.Or(c.OtherNode, c.Node)))
		}
		var resources []harness.Resource
		for _, vm := range fleet {
			resources = append(resources,
				vm.VM().Named(vm.Name).With(inlineUserData("runcmd: [echo "+vm.Name+" > /srv/ok]"), `first_boot { verify = "require" }`))
		}
		w := c.Workspace(harness.Tofu).Resources(resources...)
		w.Apply()
		for _, vm := range fleet {
			expect(t, "the guest's file", vm.GuestFile("/srv/ok"), vm.Name)
			expect(t, "the guest's interfaces", vm.Interfaces(), vm.Address)
		}
		destroyLeavesNothing(t, c, w, fleet[1:]...)
	})
}

func TestTheLifeOfAContainer(t *testing.T) {
	harness.OnAnyCluster(t, nil, func(t *testing.T, c *harness.Cluster) {
		w := c.Workspace(harness.Tofu).Resources(c.LXC().With(lxcMount(0, "/srv", c.Storage, "1G")))
		w.Apply()
		expect(t, "the address", w.Resource(harness.LXCAddress).Text("default_ipv4_address"), c.Address)
		pid, volume := c.ContainerPID(), w.Resource(harness.LXCAddress).Text("mountpoint.0.volume")

		grown := c.LXC().With("memory = 512", lxcMount(0, "/srv", c.Storage, "2G"), lxcMount(1, "/opt", c.Storage, "1G"))
		w.Resources(grown).Apply()
		expect(t, "the configuration", c.ContainerConfig(), "memory:512", volume, "size=2G", "mp=/opt")
		if pid == 0 || c.ContainerPID() != pid {
			t.Errorf("memory and mount points took the container from process %d to %d", pid, c.ContainerPID())
		}
		w.Resources(grown.With(`nameserver = "192.0.2.53"`)).Apply().Says("will restart")
		expect(t, "the configuration", c.ContainerConfig(), "nameserver:192.0.2.53")

		w.Destroy()
		if left := c.Leftovers(c.Name); len(left) > 0 {
			t.Errorf("destroy left %v", left)
		}
	})
}

package ansible

import (
	"fmt"
	"maps"
	"path/filepath"
	"strings"
	"testing"

	"firstboot/e2e/harness"
	"firstboot/internal/lab/pvelab"
	"firstboot/internal/lab/qemuguest"
	"firstboot/internal/testenv"
)

func withWeb1(c *pvelab.Cluster) {
	c.VMs = []pvelab.VM{{ID: 120, Name: "web1", Running: true, Config: map[string]string{
		"scsi0": "rbd:10", "ide2": "rbd:cloudinit", "net0": "virtio=02:00:00:00:01:20,bridge=vmbr0",
	}}}
}

func TestUpdateWritesOnce(t *testing.T) {
	t.Parallel()
	p := harness.StartProxmox(t, withWeb1)
	c := newController(t, p.Env()...)
	c.writeTasks(`
    - firstboot.vm.proxmox_kvm:
        node: n1
        name: web1
        vmid: 120
        update: true
        ciuser: ops
        sshkeys: "{{ key }}\n"
        ipconfig: {ipconfig0: "gw=192.0.2.1,ip=192.0.2.10/24"}
      vars: {key: "` + p.Key + `"}`)
	c.play().changes(1)
	hasConfig(t, p, "web1", "ciuser", "ops", "ipconfig0", "gw=192.0.2.1,ip=192.0.2.10/24", "sshkeys", "ssh-ed25519%20.+")
	p.WritesNothing(func() {
		c.play().changes(0)
		c.play("--check").changes(0)
	})
}

func TestOptionsOnACloneTask(t *testing.T) {
	t.Parallel()
	p := harness.StartProxmox(t, func(c *pvelab.Cluster) { delete(c.Templates[0].Config, "ide2") })
	template := p.Only("tpl").Config
	c := newController(t, p.Env()...)
	c.writeTasks(`
    - firstboot.vm.proxmox_kvm:
        node: n1
        name: web1
        clone: tpl
        newid: 140
        cores: 4
        ciuser: ops
        ide: {ide2: "rbd:cloudinit"}
        ipconfig: {ipconfig0: "ip=192.0.2.40/24,gw=192.0.2.1"}
      register: vm
    - assert: {that: vm.vmid == 140}`)
	c.play().changes(1).omits("WARNING")
	hasConfig(t, p, "web1", "cores", "4", "ciuser", "ops", "ide2", "rbd:vm-140-cloudinit,.*", "ipconfig0", "gw=192.0.2.1,ip=192.0.2.40/24")
	p.WritesNothing(func() { c.play().changes(0) })
	if after := p.Only("tpl").Config; !maps.Equal(after, template) {
		t.Errorf("the template went from %v to %v", template, after)
	}
}

func TestSettingAVLAN(t *testing.T) {
	t.Parallel()
	p := harness.StartProxmox(t, withWeb1)
	c := newController(t, p.Env()...)
	c.writeTasks(`
    - firstboot.vm.proxmox_kvm: {node: n1, name: web1, vmid: 120, update: true, net: {net0: "virtio,bridge=vmbr0,tag=30"},
        memory: "{{ memory | default(omit) }}"}`)
	p.WritesNothing(func() {
		c.play("--check", "--diff", "-e", "memory=1024").changes(1).
			says("-net0: virtio=02:00:00:00:01:20,bridge=vmbr0 ", "+net0: virtio=02:00:00:00:01:20,bridge=vmbr0,tag=30",
				"a restart is pending")
	})
	c.play().changes(1)
	hasConfig(t, p, "web1", "net0", "virtio=02:00:00:00:01:20,bridge=vmbr0,tag=30")
	p.WritesNothing(func() { c.play().changes(0) })
}

func TestTenForksGetTenVMs(t *testing.T) {
	t.Parallel()
	p := harness.StartProxmox(t)
	c := newController(t, p.Env()...)
	c.write("hosts", "web[0:9] ansible_connection=local\n")
	c.write("site.yml", `
- hosts: all
  gather_facts: false
  module_defaults:
    group/firstboot.vm.proxmox: {node: n1}
  tasks:
    - firstboot.vm.proxmox_kvm: {clone: tpl, name: "{{ inventory_hostname }}", ciuser: "{{ inventory_hostname }}"}`)
	// The first clone keeps its id to itself until every fork has had to choose one.
	release := p.HoldTask("qmclone")
	p.OnWrite(func(pvelab.Request, pvelab.Moment) {
		if len(p.VMs()) > 10 {
			release()
		}
	})
	c.play("-i", "hosts", "--forks", "10").changes(10)
	for i := range 10 {
		name := fmt.Sprint("web", i)
		hasConfig(t, p, name, "ciuser", name, "description", `<!-- firstboot verdict .*"pending".* -->`)
	}
	if vms := p.VMs(); len(vms) != 11 {
		t.Errorf("there are %d VMs beside the template, want 10", len(vms)-1)
	}
	p.WritesNothing(func() { c.play("-i", "hosts", "--forks", "10").changes(0) })
}

func runExample(t *testing.T, p *harness.Proxmox) {
	t.Helper()
	c := newController(t, p.Env()...)
	example := filepath.Join(testenv.Root(t), "examples", "ansible", "site.yml")
	c.run(program(t, "ansible-playbook"), example).changes(1).says("First boot done; VM 100 is at ").omits("WARNING")
	if page := p.GuestFile("web1", "/srv/index.html"); page != "Hello from Ansible" {
		t.Errorf("the guest serves %q", page)
	}
	if users := p.GuestFile("web1", "/etc/passwd"); !strings.Contains(users, "\nops:") {
		t.Errorf("the guest has no user ops:\n%s", users)
	}
	p.WritesNothing(func() {
		c.run(program(t, "ansible-playbook"), example).changes(0).says("First boot done; VM 100 is at ")
	})
}

func TestExample(t *testing.T) {
	t.Parallel()
	runExample(t, harness.StartProxmox(t))
}

func TestExampleOnARealGuest(t *testing.T) {
	testenv.RealGuests(t)
	guests, err := qemuguest.New(t.Context(), qemuguest.Options{})
	if err != nil {
		t.Fatal(err)
	}
	runExample(t, harness.StartProxmoxOn(t, guests))
}

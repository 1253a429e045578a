package ansible

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"firstboot/e2e/harness"
	"firstboot/internal/lab/pvelab"
	"firstboot/internal/testenv"
)

// windowsCluster is that of a user who reported a clone without its cloud-init drive.
func windowsCluster(localContent ...string) func(*pvelab.Cluster) {
	return func(c *pvelab.Cluster) {
		c.Nodes, c.Files = []pvelab.Node{{Name: "proxmox"}}, nil
		c.Storages = []pvelab.Storage{
			{Name: "zfs-ssd", Type: "zfspool", Content: []string{"images"}}, {Name: "local", Type: "dir", Content: localContent},
		}
		c.Templates = []pvelab.VM{{ID: 9003, Name: "vmname", Config: map[string]string{
			"agent": "1", "boot": "order=virtio0;net0", "cores": "2", "cpu": "x86-64-v2-AES", "memory": "2048", "ostype": "win10",
			"net0": "virtio,bridge=vmbr0,firewall=1", "scsihw": "virtio-scsi-pci",
			"tags": "cloudinit;windows", "virtio0": "zfs-ssd:20,backup=0,iothread=1",
		}}}
	}
}

// reportedPlaybook is the report's own, with this ide, pointed at the lab and switched by `firstboot migrate`.
func reportedPlaybook(t *testing.T, p *harness.Proxmox, ide string) *controller {
	t.Helper()
	report, err := os.ReadFile(testenv.Shared(t, "threads/003_065f94546ff9cd70.txt"))
	if err != nil {
		t.Fatal(err)
	}
	_, playbook, _ := strings.Cut(string(report), "\n--\n")
	playbook, _, _ = strings.Cut(playbook, "Expected Results")
	user, token, _ := strings.Cut(p.Token().TokenID, "!")
	host := strings.TrimSuffix(strings.TrimPrefix(p.URL(), "https://"), "/api2/json")
	playbook = strings.NewReplacer(
		"proxmox.example.com", host, "user@pam", user, "'id'", token, "'token'", p.Token().Secret, `'{"ide0":"local:cloudinit"}'`, ide,
	).Replace(playbook)

	c := newController(t, "PROXMOX_CA_PATH="+p.CAFile(), "ANSIBLE_INVENTORY=hosts", "ANSIBLE_GATHERING=explicit")
	c.write("hosts", "proxmox ansible_connection=local\n")
	c.write("site.yml", playbook)
	c.run(harness.Binary(t, "firstboot"), "migrate", "--write", ".").succeeds()
	return c
}

func TestReportedClone(t *testing.T) {
	for i, spelling := range []struct{ ide, slot, volume string }{
		{`'{"ide0":"local:cloudinit"}'`, "ide0", `local:110/vm-110-cloudinit\.\w+`},
		{`{ide0: 'local:cloudinit'}`, "ide0", `local:110/vm-110-cloudinit\.\w+`},
		{`{ide1: 'local:cloudinit,format=qcow2'}`, "ide1", `local:110/vm-110-cloudinit\.qcow2`},
		{`{ide2: 'local:vm-110-cloudinit,media=cdrom'}`, "ide2", `local:110/vm-110-cloudinit\.\w+`},
	} {
		// The name goes into a path, where Ansible would take a comma for a list of hosts.
		t.Run(fmt.Sprint("spelling", i+1), func(t *testing.T) {
			t.Parallel()
			p := harness.StartProxmox(t, windowsCluster("iso", "images"))
			c := reportedPlaybook(t, p, spelling.ide)
			c.play("-vvv", "--diff").changes(1).says(`"vmid": 110`, "+memory: 512").omits("supersecret", p.Token().Secret)
			hasConfig(t, p, "ansible-test-vm",
				spelling.slot, spelling.volume+",media=cdrom.*", "description", `a cloned vm\s*`, "nameserver", "192.0.2.251", "agent", "1",
				"cores", "1", "sockets", "1|", "cpu", "x86-64-v2-AES", "ipconfig0", "gw=192.0.2.254,ip=192.0.2.211/24", "onboot", "0|",
				"ostype", "win10", "memory", "512", "scsi0", `zfs-ssd:vm-110-disk-\d,size=40G`,
				"ciuser", "username", "cipassword", "supersecret",
				"citype", "configdrive2", "searchdomain", "example.com", "virtio0", "zfs-ssd:base-9003-disk-0/vm-110-disk-0,.*",
			)
			p.WritesNothing(func() { c.play().changes(0).omits("WARNING") })
		})
	}
}

func TestReportedCloneThatCannotWork(t *testing.T) {
	t.Parallel()
	p := harness.StartProxmox(t, windowsCluster("iso"))
	c := reportedPlaybook(t, p, `"{{ ide }}"`)
	play := func(ide string) output { return c.play("-e", fmt.Sprintf("{ide: {%s}}", ide)) }
	p.WritesNothing(func() {
		play(`ide0: "local:cloudinit"`).fails("does not hold", "These storages would do: zfs-ssd.")
		play(`ide0: "zfs-ssd:cloudinit", ide1: "zfs-ssd:cloudinit"`).fails("has ide0 and ide1", "Keep one")
	})
}

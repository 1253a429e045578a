package vm_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"testing"

	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/storage"
	"firstboot/internal/pve/vm"

	"firstboot/internal/cloudinit/verdict"
	"firstboot/internal/diag"
	"firstboot/internal/lab/pvelab"
	"firstboot/internal/poll"
)

func TestACloneIsConfiguredAndVerified(t *testing.T) {
	for _, linked := range []bool{false, true} {
		t.Run(fmt.Sprint("linked=", linked), func(t *testing.T) {
			l := startLab(t)
			result := l.create(l.web(drive("scsi0", storage.Drive{Kind: storage.Disk, Storage: "rbd", Size: 12 * gib}), func(s *vm.Spec) {
				s.Source.Linked = linked
			}))
			config := l.Only("web1").Config
			equal(t, "the verdict", result.VM.Verdict().Status, verdict.Done)
			equal(t, "the address", result.Addresses.IPv4, "192.0.2.10")
			equal(t, "the description", strings.TrimSpace(config["description"]), "Managed by a test.")
			equal(t, "sharing the template's disk", strings.Contains(config["scsi0"], "base-9000"), linked)
			says(t, config["scsi0"], "size=12G")
			says(t, l.GuestFile("web1", "/home/ops/.ssh/authorized_keys"), l.Key)
			l.destroy(result)
		})
	}
}

func TestWhatLeavesACloneAndWhatStays(t *testing.T) {
	l := startLab(t, func(c *pvelab.Cluster) {
		c.Files = append(c.Files, pvelab.File{Volume: "local:iso/tools.iso", Content: "tools"})
		maps.Copy(c.Templates[0].Config, map[string]string{
			"net1": "virtio,bridge=vmbr0", "net2": "virtio,bridge=vmbr0", "ide0": "local:iso/tools.iso,media=cdrom",
			"scsi1": "rbd:1", "efidisk0": "rbd:1,efitype=4m", "protection": "1",
		})
	})
	result := l.create(l.web(set("ipconfig2", "ip=dhcp")))
	says(t, result.Planned, "leaves the clone", "ide0", "net1")
	config := l.Only("web1").Config
	for key, stays := range map[string]bool{
		"net1": false, "ide0": false, "net2": true, "scsi1": true, "efidisk0": true, "serial0": true, "ide2": true, "scsihw": true,
		"protection": true,
	} {
		equal(t, key+" staying", config[key] != "", stays)
	}
}

func TestTheNativeDriveMovesToItsDeclaredPlace(t *testing.T) {
	l := startLab(t)
	l.create(l.web(drive("ide3", storage.Drive{Kind: storage.Native, Storage: "lvm"})))
	config := l.Only("web1").Config
	equal(t, "ide2", config["ide2"], "")
	says(t, config["ide3"], "lvm:vm-100-cloudinit")
}

func TestAnEmptyVMGetsADriveAndABootOrder(t *testing.T) {
	l := startLab(t, func(c *pvelab.Cluster) {
		c.Files = append(c.Files, pvelab.File{Volume: "local:iso/os.iso", Content: "os"})
	})
	result := l.create(l.web(set("agent", "0"), drive("ide2", storage.Drive{Kind: storage.CDROM, Volume: "local:iso/os.iso"}),
		func(s *vm.Spec) { s.Source = guest.Source{} }))
	config := l.Only("web1").Config
	equal(t, "the boot order", config["boot"], "order=scsi0;ide2;net0")
	says(t, config["ide3"], "rbd:vm-100-cloudinit")
	equal(t, "the verdict", result.VM.Verdict().Status, verdict.Unverified)
	equal(t, "the number of warnings", len(result.Notes), 0)
}

func TestCloningAcrossNodes(t *testing.T) {
	local := func(c *pvelab.Cluster) {
		c.Templates[0].Config["scsi0"], c.Templates[0].Config["ide2"] = "lvm:10", "lvm:cloudinit"
	}
	copyOnTarget := func(c *pvelab.Cluster) {
		local(c)
		twin := c.Templates[0]
		twin.ID, twin.Node = 9002, "n2"
		c.Templates = append(c.Templates, twin)
	}
	for name, test := range map[string]struct {
		cluster  func(*pvelab.Cluster)
		storage  string
		migrates bool
	}{
		"shared storage":       {func(*pvelab.Cluster) {}, "rbd", false},
		"shared to local":      {func(*pvelab.Cluster) {}, "lvm", true},
		"local storage":        {local, "lvm", true},
		"local to shared":      {local, "rbd", true},
		"a copy on the target": {copyOnTarget, "lvm", false},
	} {
		t.Run(name, func(t *testing.T) {
			l := startLab(t, test.cluster)
			result := l.create(l.web(drive("scsi0", storage.Drive{Kind: storage.Disk, Storage: test.storage}), func(s *vm.Spec) {
				s.Nodes = []string{"n2"}
			}))
			equal(t, "the node", l.Only("web1").Node, "n2")
			equal(t, "the verdict", result.VM.Verdict().Status, verdict.Done)
			equal(t, "migrating", strings.Contains(fmt.Sprint(result.Steps), "migrate"), test.migrates)
		})
	}
}

func TestMistakesAreRefusedBeforeAnyWrite(t *testing.T) {
	l := startLab(t)
	for phrase, edit := range map[string]func(*vm.Spec){
		`no node "N1"`:                    func(s *vm.Spec) { s.Nodes = []string{"N1"} },
		`no storage "ceph"`:               drive("scsi0", storage.Drive{Kind: storage.Disk, Storage: "ceph"}),
		"would do: lvm, rbd":              drive("ide2", storage.Drive{Kind: storage.Native, Storage: "local"}),
		"has 10G, and is declared with 8": drive("scsi0", storage.Drive{Kind: storage.Disk, Size: 8 * gib}),
		"Not found: local:iso/no.iso":     drive("ide0", storage.Drive{Kind: storage.CDROM, Volume: "local:iso/no.iso"}),
		`Write "local:iso/os.iso"`:        drive("ide0", storage.Drive{Kind: storage.CDROM, Volume: "local:os.iso"}),
		"holds another disk":              drive("scsi0", storage.Drive{Kind: storage.CDROM}),
		"sees: tpl (9000)":                func(s *vm.Spec) { s.Source.Name = "tlp" },
		"has the id 9999":                 func(s *vm.Spec) { s.Source = guest.Source{VMID: 9999} },
		"Not found: pool team":            func(s *vm.Spec) { s.Pool = new("team") },
		"names a missing device":          set("boot", "order=virtio0"),
		"has no virtio0. Declare it":      set("boot", "order=virtio0;net0"),
		"neither an order":                set("boot", "scsi0;net0"),
		`"disk" is not a drive`:           set("boot", "order=disk"),
		"not a disk's slot":               set("bootdisk", "data"),
		"names snippets on a storage":     set("cicustom", "user=/srv/web.yaml"),
		"not a DNS name":                  set("name", "web_1"),
		"not an OpenSSH public key":       set("sshkeys", "ssh-rsa"),
		"needs a static address":          set("ipconfig0", "ip=dhcp,gw=192.0.2.1"),
	} {
		l.refuses(l.web(edit), phrase)
	}
}

func TestAMissingTemplateOnlyWarnsInAPreview(t *testing.T) {
	l := startLab(t)
	plan, err := l.engine().Preview(l.ctx(), l.web(func(s *vm.Spec) { s.Source.Name = "later" }), nil)
	if err != nil || len(plan.Notes) != 1 || plan.Notes[0].Severity != diag.Warning {
		t.Fatalf("got %v, %v", plan.Notes, err)
	}
}

func TestATakenIDIsNeverTouched(t *testing.T) {
	l := startLab(t, func(c *pvelab.Cluster) { c.VMs = []pvelab.VM{{ID: 100, Name: "db1", Blank: true}} })
	before := fmt.Sprint(l.Only("db1"))
	result, err := l.engine().Create(l.ctx(), l.web(func(s *vm.Spec) { s.VMID = 100 }), nil)
	says(t, err, "the id 100 is taken")
	equal(t, "the result's VM", result.VM, nil)
	equal(t, "the other VM", fmt.Sprint(l.Only("db1")), before)
}

func TestSeparateRunsRaceForIDs(t *testing.T) {
	l := startLab(t)
	var runs sync.WaitGroup
	for i := range 12 {
		engine := l.engine()
		runs.Go(func() {
			if _, err := engine.Create(l.ctx(), l.web(set("name", fmt.Sprint("web", i)), stopped), nil); err != nil {
				t.Error(err)
			}
		})
	}
	runs.Wait()
	for i := range 12 {
		equal(t, "the memory", l.Only(fmt.Sprint("web", i)).Config["memory"], "2048")
	}
	equal(t, "the number of VMs", len(l.VMs()), 13)
	l.noStrays()
}

func TestACancelledCloneIsKnownAndCanBeDestroyed(t *testing.T) {
	l := startLab(t)
	release := l.HoldTask("qmclone")
	ctx, cancel := context.WithCancel(l.ctx())
	go func() {
		defer cancel()
		_ = poll.Until(ctx, func() (bool, error) {
			_, exists := l.VM(100)
			return exists && strings.Contains(fmt.Sprint(l.Requests()), "/tasks/"), nil
		})
	}()
	result, err := l.engine().Create(ctx, l.web(), nil)
	says(t, err, "VM 100", "UPID:n1", "still running")
	vm, err := l.engine().Observe(l.ctx(), stored(t, result), nil)
	if err != nil || !vm.BeingMade() {
		t.Fatalf("got %+v, %v", vm, err)
	}
	release()
	l.destroy(result)
}

func TestAMarkedNamesakeIsNeverTaken(t *testing.T) {
	l := startLab(t, func(c *pvelab.Cluster) {
		c.VMs = []pvelab.VM{{
			ID: 120, Name: "web1", Blank: true, Config: map[string]string{"description": "firstboot is creating this VM (marker v1:abc)"},
		}}
	})
	l.refuses(l.web(), diag.Adopt+" n1/qemu/120", "qm destroy 120")
}

func TestARecycledIDIsGone(t *testing.T) {
	l := startLab(t)
	result := l.create(l.web(stopped))
	l.ByHand("web1", "DELETE", "")
	if _, err := l.Do("POST", "/nodes/n1/qemu", "vmid", "100", "name", "db1"); err != nil {
		t.Fatal(err)
	}
	l.WritesNothing(func() {
		_, observeErr := l.engine().Observe(l.ctx(), stored(t, result), nil)
		_, updateErr := l.engine().Update(l.ctx(), l.web(), stored(t, result))
		_, destroyErr := l.engine().Destroy(l.ctx(), stored(t, result), guest.Removal{})
		if !errors.Is(observeErr, guest.ErrGone) || !errors.Is(updateErr, guest.ErrGone) || destroyErr != nil {
			t.Errorf("got %v; %v; %v", observeErr, updateErr, destroyErr)
		}
	})
}

func TestRefusalsNameTheirCure(t *testing.T) {
	vmRights := []string{
		"VM.Allocate", "VM.Audit", "VM.PowerMgmt", "VM.Config.CPU", "VM.Config.Memory", "VM.Config.Options", "VM.Config.Cloudinit",
		"VM.GuestAgent.FileRead",
	}
	grants := map[string]pvelab.Grant{
		"VM.Allocate on /pool/team":                   {Path: "/pool/team", Privileges: vmRights},
		"without VM.Audit":                            {Path: "/vms/9000", Privileges: []string{"VM.Audit", "VM.Clone"}},
		"Datastore.AllocateSpace on /storage/rbd":     {Path: "/storage/rbd", Privileges: []string{"Datastore.AllocateSpace"}},
		"SDN.Use on /sdn/zones/localnetwork/vmbr0":    {Path: "/sdn/zones/localnetwork/vmbr0", Privileges: []string{"SDN.Use"}},
		"nothing, for these are enough by themselves": {Path: "/sdn", Privileges: []string{"SDN.Audit"}},
	}
	for lacking := range grants {
		t.Run(lacking, func(t *testing.T) {
			l := startLab(t, func(c *pvelab.Cluster) { c.Pools = []string{"team"} })
			var given []pvelab.Grant
			for name, grant := range grants {
				if name != lacking {
					given = append(given, grant)
				}
			}
			l.grant(given...)
			spec := l.web(func(s *vm.Spec) { s.Pool = new("team") })
			if strings.HasPrefix(lacking, "nothing") {
				result := l.create(spec)
				equal(t, "the verdict", result.VM.Verdict().Status, verdict.Done)
				l.destroy(result)
				return
			}
			_, err := l.engine().Create(l.ctx(), spec, nil)
			says(t, err, lacking, "pveum acl modify")
			equal(t, "the number of VMs", len(l.VMs()), 1)
		})
	}
}

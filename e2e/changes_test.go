package e2e

import (
	"net/http"
	"strings"
	"testing"

	"firstboot/e2e/harness"
	"firstboot/internal/lab/pvelab"
)

// running is BaseVM, or a variant, after its first apply.
type running struct {
	*harness.Workspace
	t   *testing.T
	lab *harness.Proxmox
}

func startRunning(t *testing.T, vm harness.Resource, edits ...func(*pvelab.Cluster)) running {
	t.Helper()
	lab := harness.StartProxmox(t, edits...)
	r := running{lab.Workspace(harness.Tofu), t, lab}
	r.Resources(vm).Apply()
	return r
}

func (r running) vm() pvelab.VMState { return r.lab.Only("web1") }

func (r running) state() harness.Instance { return r.Resource(harness.BaseAddress) }

// change applies vm in place, and asserts that the guest restarts exactly when both the test and the plan say so.
func (r running) change(vm harness.Resource, restarts bool, want map[string]string) {
	r.t.Helper()
	before := r.vm()
	result := r.Resources(vm).Apply().Says("0 added, 1 changed, 0 destroyed")
	after := r.vm()
	announced := strings.Contains(strings.ToLower(strings.Join(result.Warnings(), " ")), "restart")
	if restarted := before.PID != after.PID; restarted != restarts || announced != restarts {
		r.t.Errorf("restarted: %v, announced: %v, want %v:\n%s", restarted, announced, restarts, result.Text)
	}
	assertConfig(r.t, after, want)
}

func firstPart(value string) string {
	part, _, _ := strings.Cut(value, ",")
	return part
}

const dataDisk = `disk { slot = "scsi1" ; storage = local.storage ; size = "2G" }`

func TestChangesKeepVolumesAndMACs(t *testing.T) {
	t.Parallel()
	vm := harness.BaseVM
	r := startRunning(t, vm)
	mac, volume := firstPart(r.vm().Config["net0"]), firstPart(r.vm().Config["scsi0"])

	vm = vm.Replacing(`"10G"`, `12`).Replacing(`id     = 0`, "id = 0\ntag = 30").
		With(dataDisk, `network { id = 1 ; model = "virtio" ; bridge = local.bridge }`)
	r.change(vm, false, map[string]string{"net0": mac + ",tag=30", "scsi0": volume + ",size=12G", "scsi1": "size=2G", "net1": "virtio=*"})
	secondMAC, data := firstPart(r.vm().Config["net1"]), firstPart(r.vm().Config["scsi1"])
	r.Resources(vm.Replacing("= 12", `= "11G"`)).PlanFails("scsi0", "11G", "12G")

	vm = vm.With(`memory = 4096`).Without("cpu").With(`cores = 4`)
	r.change(vm, true, map[string]string{"memory": "4096", "cores": "4"})

	t.Log("Another spelling of the same VM, with its blocks in another order, writes nothing.")
	vm = vm.Without("disk", "network", "cores").With(`cpu { cores = 4 }`,
		`network { id = 1 ; model = "virtio" ; bridge = local.bridge } ; `+
			`network { id = 0 ; model = "virtio" ; bridge = local.bridge ; tag = 30 }`)
	disks := `disks { ide { ide2 { cloudinit { storage = local.storage } } } ; ` +
		`scsi { scsi0 { disk { storage = local.storage ; size = "12G" } } ; DATA } }`
	r.lab.WritesNothing(func() {
		r.change(vm.With(strings.Replace(disks, "DATA", `scsi1 { disk { storage = local.storage ; size = 2 } }`, 1)), false, nil)
	})
	if planned := r.state().Text("network.0.macaddr"); !strings.EqualFold("virtio="+planned, secondMAC) {
		t.Errorf("net1 has %s, and state says %s", secondMAC, planned)
	}

	t.Log("A disk that is no longer declared is detached, and one on another storage is moved.")
	vm = vm.With(strings.NewReplacer(" ; DATA", "", "local.storage ; size", "local.other_storage ; size").Replace(disks))
	r.change(vm, false, map[string]string{"scsi1": "", "unused0": data, "scsi0": "lvm:*,size=12G"})
	if unused := r.state(); unused.Text("unused_disk.0.storage")+":"+unused.Text("unused_disk.0.file") != data {
		t.Errorf("unused_disk is %v", unused.Get("unused_disk"))
	}

	r.Resources(vm.With(`target_node = local.other_node`)).Apply()
	moved := r.vm()
	if moved.Node != r.lab.OtherNode || r.state().Text("current_node") != moved.Node ||
		!strings.HasPrefix(r.state().Text("id"), moved.Node+"/qemu/") {
		t.Errorf("the VM is on %s, and its id is %s", moved.Node, r.state().Text("id"))
	}
	assertConfig(t, r.vm(), map[string]string{"net0": mac, "net1": secondMAC})
}

func TestRemovedArgumentsLeaveTheVM(t *testing.T) {
	t.Parallel()
	r := startRunning(t, harness.BaseVM.Without("cpu").With(
		`tags = "web" ; pool = "team" ; hastate = "started" ; nameserver = "192.0.2.53" ; `+
			`onboot = true ; machine = "q35" ; cpu { limit = 1 ; flags { aes = "on" } }`,
		`startup_shutdown { order = 1 } ; smbios { serial = "s" } ; vga { type = "qxl" } ; `+
			`rng {} ; network { id = 1 ; model = "virtio" ; bridge = local.bridge }`,
	), func(c *pvelab.Cluster) { c.Pools = []string{"team"} })
	if vm := r.vm(); vm.Pool != "team" || vm.HAState != "started" {
		t.Fatalf("the VM is %+v", vm)
	}
	uuid := r.state().Text("uuid")
	r.change(harness.BaseVM.Without("scsihw", "agent"), true, map[string]string{
		"tags": "", "nameserver": "", "onboot": "!1", "cpulimit": "", "cpu": "host,!flags=*",
		"startup": "", "smbios1": "uuid=" + uuid + ",!serial=*", "vga": "", "rng0": "", "net1": "",
		"machine": "q35", "scsihw": "virtio-scsi-single", "agent": "1",
	})
	if vm := r.vm(); vm.Pool != "" || vm.HAState != "" {
		t.Errorf("the VM is in pool %q, with HA state %q", vm.Pool, vm.HAState)
	}
}

func TestAutomaticRebootIsRespected(t *testing.T) {
	t.Parallel()
	vm := harness.BaseVM.With(`automatic_reboot = false`)
	r := startRunning(t, vm)
	pid := r.vm().PID

	vm = vm.With(`memory = 4096`)
	r.Resources(vm).ApplyFails("needs a restart", "memory")
	r.PlanIsEmpty()
	vm = vm.With(`memory = 3072 ; automatic_reboot_severity = "warning"`)
	r.Resources(vm).Apply().Says("Warning", "memory")
	if got := r.vm(); got.PID != pid || got.Pending["memory"] != "3072" || r.state().Text("reboot_required") != "true" {
		t.Fatalf("the VM is %+v, and reboot_required is %s", got, r.state().Text("reboot_required"))
	}
	r.change(vm.Without("automatic_reboot"), true, map[string]string{"memory": "3072"})
}

func TestCloudInitSettingsReachTheGuest(t *testing.T) {
	t.Parallel()
	r := startRunning(t, harness.BaseVM)
	vm := harness.BaseVM.With(`sshkeys = "${local.key}\n` + harness.NewKey(t) + `\n"`)
	r.change(vm, false, nil)
	r.change(vm.With(`ipconfig0 = "ip=192.0.2.77/24,gw=192.0.2.1" ; ciuser = "dev"`), true, nil)
	if host := r.state().Text("ssh_host"); host != "192.0.2.77" {
		t.Errorf("ssh_host is %q", host)
	}
	if keys := r.lab.GuestFile("web1", "/home/dev/.ssh/authorized_keys"); strings.Count(keys, "ssh-ed25519") != 2 {
		t.Errorf("the new user's keys are %q", keys)
	}
}

func TestDriftIsRepairedAndStrangersAreLeftAlone(t *testing.T) {
	t.Parallel()
	r := startRunning(t, harness.BaseVM, withForeignDisk)
	r.lab.ByHand("web1", http.MethodPut, "/config", "scsi5", foreignDisk, "tags", "backed-up", "net1", "virtio,bridge=vmbr0")
	r.PlanIsEmpty()

	r.lab.ByHand("web1", http.MethodPost, "/status/stop")
	r.lab.ByHand("web1", http.MethodPut, "/config", "delete", "net0,ide2", "cores", "1")
	if err := r.lab.MoveVM(r.vm().ID, r.lab.OtherNode); err != nil {
		t.Fatal(err)
	}
	r.Apply().Says("0 added, 1 changed, 0 destroyed")
	assertConfig(t, r.vm(), map[string]string{
		"net0": "bridge=vmbr0", "ide2": "*cloudinit", "cores": "2", "scsi5": foreignDisk, "tags": "backed-up", "net1": "virtio=*",
	})
	if vm := r.vm(); !vm.Running || vm.Node != r.lab.Node {
		t.Errorf("the VM is %+v", vm)
	}

	t.Log("A change that waits for a restart is finished.")
	r.lab.ByHand("web1", http.MethodPut, "/config", "keyboard", "de")
	r.change(harness.BaseVM, true, map[string]string{"keyboard": "de"})

	r.lab.ByHand("web1", http.MethodPost, "/status/stop")
	r.lab.ByHand("web1", http.MethodDelete, "")
	r.Plan().Says("is gone", "1 to add")
}

func TestPowerStates(t *testing.T) {
	t.Parallel()
	lab := harness.StartProxmox(t)
	cases := []struct {
		name, hcl           string
		starts, isRestarted bool
	}{
		{"stopped", `power_state = "stopped"`, false, false},
		{"running", `vm_state = "running"`, true, true},
		{"started", `vm_state = "started"`, true, false},
		{"oncreate", `oncreate = true`, true, false},
		{"not-oncreate", `oncreate = false`, false, false},
		{"ha-stopped", `hastate = "stopped"`, false, false},
	}
	var resources []harness.Resource
	for _, c := range cases {
		resources = append(resources, harness.BaseVM.Named(c.name).With(c.hcl))
	}
	w := lab.Workspace(harness.Tofu).Resources(resources...)
	w.Apply()
	for _, c := range cases {
		if lab.Only(c.name).Running != c.starts {
			t.Errorf("%s: running after creation is not %v", c.name, c.starts)
		}
		if c.starts {
			lab.ByHand(c.name, http.MethodPost, "/status/stop")
		}
	}
	w.Apply()
	for _, c := range cases {
		if lab.Only(c.name).Running != c.isRestarted {
			t.Errorf("%s: running after a stop by hand and an apply is not %v", c.name, c.isRestarted)
		}
	}
}

func TestWhatReplacesAVM(t *testing.T) {
	t.Parallel()
	base := harness.BaseVM.With(`power_state = "stopped" ; bios = "ovmf" ; ` +
		`efidisk { storage = local.storage ; efitype = "4m" } ; force_recreate_on_change_of = "1"`)
	image := `disk { slot = "scsi1" ; storage = local.storage ; image = "` + cloudImage + `" }`
	cases := map[string]struct {
		before, after harness.Resource
		action        string
	}{
		"vmid":     {base, base.With(`vmid = 777`), "delete,create"},
		"clone":    {base, base.Without("clone").With(`clone_id = 9000`), "delete,create"},
		"linked":   {base, base.With(`full_clone = false`), "delete,create"},
		"trigger":  {base, base.With(`force_recreate_on_change_of = "2"`), "delete,create"},
		"efitype":  {base, base.Replacing("4m", "2m"), "delete,create"},
		"image":    {base.With(image), base.With(strings.Replace(image, "debian-13.qcow2", "other.raw", 1)), "delete,create"},
		"template": {base.With(`template = true`), base.With(`template = false`), "delete,create"},
		"new-tpm":  {base, base.With(`tpm_state { storage = local.storage }`), "update"},
		"ssh-user": {base, base.With(`ssh_user = "ops"`), "update"},
		"any-vmid": {base, base.With(`vmid = 0`), "no-op"},
	}
	var before, after []harness.Resource
	for name, c := range cases {
		before, after = append(before, c.before.Named(name)), append(after, c.after.Named(name))
	}
	w := harness.StartProxmox(t, func(c *pvelab.Cluster) {
		c.Files = append(c.Files, pvelab.File{Volume: "local:import/other.raw", Content: "image"})
	}).Workspace(harness.Tofu)
	w.Resources(before...).Apply()
	changes := w.Resources(after...).Plan().Changes()
	for name, c := range cases {
		if action := changes["proxmox_vm_qemu."+name].Action(); action != c.action {
			t.Errorf("%s: the action is %q, want %q", name, action, c.action)
		}
	}
}

func TestForceCreateTakesOverAVM(t *testing.T) {
	t.Parallel()
	lab := harness.StartProxmox(t, func(c *pvelab.Cluster) {
		c.VMs = []pvelab.VM{{ID: 300, Name: "old", Config: map[string]string{"scsi0": "rbd:10", "serial0": "socket"}}}
	})
	volume := firstPart(lab.Only("old").Config["scsi0"])
	vm := harness.BaseVM.With(`vmid = 300`)
	w := lab.Workspace(harness.Tofu)
	w.Resources(vm).ApplyFails("300")
	w.Resources(vm.With(`force_create = true`)).Apply()
	assertConfig(t, lab.Only("web1"), map[string]string{"scsi0": volume, "memory": "2048", "ide2": "*cloudinit"})
}

func TestSkippedAddressesAreLeftOut(t *testing.T) {
	t.Parallel()
	vm := harness.BaseVM.With(`ipconfig0 = "ip=192.0.2.10/24,ip6=2001:db8::10/64"`)
	w := harness.StartProxmox(t).Workspace(harness.Tofu)
	w.Resources(vm.Named("both"), vm.Named("four").With(`skip_ipv6 = true`),
		vm.Named("six").With(`skip_ipv4 = true ; guest_agent_ready_timeout = 120`)).Apply()
	state := w.State()
	for name, want := range map[string]string{
		"both": "192.0.2.10|2001:db8::10|192.0.2.10|90",
		"four": "192.0.2.10||192.0.2.10|90",
		"six":  "|2001:db8::10|2001:db8::10|120",
	} {
		vm := state["proxmox_vm_qemu."+name]
		got := strings.Join([]string{
			vm.Text("default_ipv4_address"), vm.Text("default_ipv6_address"), vm.Text("ssh_host"), vm.Text("agent_timeout"),
		}, "|")
		if got != want {
			t.Errorf("%s has %s, want %s", name, got, want)
		}
	}
}

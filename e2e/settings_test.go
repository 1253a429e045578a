package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"firstboot/e2e/harness"
	"firstboot/internal/lab/modelguest"
)

// A new name, key, password or address reaches the guest, and runs nothing of its user-data again.

const authorizedKeys = "/home/ops/.ssh/authorized_keys"

// countingRuns adds a line to /root/runs whenever its user-data runs.
func countingRuns(vm harness.Resource) harness.Resource {
	return runningCommands(vm, `"echo run >> /root/runs"`)
}

func withKey(vm harness.Resource, key string) harness.Resource {
	return vm.With(fmt.Sprintf("sshkeys = %q", key))
}

// hasOnlyKey needs the guest's agent.
func (s site) hasOnlyKey(name, key string) {
	s.t.Helper()
	keys := s.GuestFile(name, authorizedKeys)
	if !strings.Contains(keys, strings.Fields(key)[1]) || strings.Contains(keys, strings.Fields(s.Key)[1]) {
		s.t.Errorf("the guest's keys are %q, want only %q", keys, key)
	}
}

func (s site) hasRun(times int) {
	s.t.Helper()
	if runs := s.GuestFile("web1", "/root/runs"); strings.Count(runs, "run") != times {
		s.t.Errorf("user-data has run %d times, want %d", strings.Count(runs, "run"), times)
	}
}

func TestSettingsKeepTheInstance(t *testing.T) {
	eachChannel(t, func(s site, base harness.Resource) {
		vm, key := countingRuns(base), harness.NewKey(s.t)
		s.apply(vm, "done")
		pid := s.Only("web1").PID

		vm = withKey(vm, key)
		s.apply(vm, "pending").Says("The settings wait for the next boot").Omits("will run again")
		expect(s.t, "the process", s.Only("web1").PID, fmt.Sprint(pid))
		s.doctor(0, "First boot pending")
		s.ByHand("web1", http.MethodPost, "/status/reboot")
		s.w.Run("apply", "-auto-approve").Succeeds()
		s.hasStatus("done")

		vm = vm.With(`ipconfig0 = "ip=192.0.2.77/24,gw=192.0.2.1"`, `nameserver = "192.0.2.53"`, `cipassword = "s3cret"`, "agent = 1")
		s.apply(vm, "done").Says("will restart").Omits("will run again")
		s.hasOnlyKey("web1", key)
		s.hasRun(1)
		expect(s.t, "the guest's addresses", string(s.ByHand("web1", http.MethodGet, "/agent/network-get-interfaces")), "192.0.2.77")

		s.apply(vm.Replacing("echo run", "echo  run"), "done").Says("will run again")
		s.hasRun(2)
	})
}

func TestSettingsDoNotMendAFailure(t *testing.T) {
	s := startSite(t, modelguest.Options{})
	s.apply(countingRuns(harness.BaseVM), "done")
	broken := runningCommands(harness.BaseVM, "exit 3")
	s.applyFails(broken, "status 3")
	s.applyFails(withKey(broken, harness.NewKey(t)), "status 3")
	s.applyFails(broken.With(`nameserver = "192.0.2.53"`), "status 3")
}

func TestAnImportedVMKeepsItsInstance(t *testing.T) {
	s := startSite(t, modelguest.Options{})
	vm, key := countingRuns(harness.BaseVM), harness.NewKey(t)
	s.apply(runningCommands(harness.BaseVM, "date"), "done")
	s.apply(vm, "done")
	id := s.w.Resource(harness.BaseAddress).Text("id")
	s.w.Run("state", "rm", harness.BaseAddress).Succeeds()
	s.w.Run("import", harness.BaseAddress, id).Succeeds()
	s.apply(withKey(vm, key).With(`nameserver = "192.0.2.53"`), "done")
	s.hasOnlyKey("web1", key)
	s.hasRun(1)
}

func TestAStoredVMGetsNewSettingsAsTheSameInstance(t *testing.T) {
	t.Parallel()
	lab, w := restoreStored(t)
	const instanceFile = "/var/lib/cloud/data/instance-id"
	w.Config(strings.Replace(storedFile(t, "main.tf"), "  memory ", `  cipassword = each.key == "block" ? "s3cret" : null
  nameserver = each.key == "block" ? "192.0.2.53" : null
  memory `, 1))
	before := lab.GuestFile("block", instanceFile)
	const target = `-target=proxmox_vm_qemu.vm["block"]`
	w.Run("apply", "-auto-approve", target).Succeeds().Omits("will run again")
	w.PlanIsEmpty(target)
	expect(t, "the instance id", lab.GuestFile("block", instanceFile), before)
	expect(t, "the resolver", lab.GuestFile("block", "/etc/resolv.conf"), "192.0.2.53")
	expect(t, "the status", w.Resource(`proxmox_vm_qemu.vm["block"]`).Text("first_boot_status"), "done")
}

func TestWriteOnlyUserDataStaysAtItsVersion(t *testing.T) {
	s := startSite(t, modelguest.Options{})
	configure := func(block string, more ...string) {
		s.w.Resources(`variable "text" { ephemeral = true }`,
			harness.BaseVM.With(more...).With("cloud_init {\nuser_data_wo = \"#cloud-config\\n${var.text}\"\n"+block+"\n}"))
	}
	const first, second = `-var=text=runcmd: ["echo run >> /root/runs"]`, `-var=text=bootcmd: ["echo run run run >> /root/runs"]`
	configure("user_data_wo_version = 1")
	s.w.Apply(first)

	configure("user_data_wo_version = 1", `nameserver = "192.0.2.53"`)
	s.w.Apply(second)
	s.hasStatus("done")
	s.hasRun(1)

	configure("user_data_wo_version = 1\nvendor_data = \"#cloud-config\\ntimezone: UTC\\n\"", `nameserver = "192.0.2.53"`)
	s.w.Apply(second)
	s.hasRun(2)

	configure("user_data_wo_version = 2", `power_state = "stopped"`)
	s.w.Apply(second)
	configure("user_data_wo_version = 2", `power_state = "stopped"`, `nameserver = "192.0.2.54"`)
	s.w.Run("plan", first).Fails("cannot be kept", "raise user_data_wo_version")
}

func TestProxmoxsOwnDriveSaysWhatRunsAgain(t *testing.T) {
	s := startSite(t, modelguest.Options{})
	s.apply(harness.BaseVM, "done")
	s.apply(withKey(harness.BaseVM, harness.NewKey(t)), "pending").
		Says("will run again at the next boot", "Proxmox chooses the instance id", "stay in authorized_keys")
}

func TestARerunLeavesAStaticAddressKnown(t *testing.T) {
	s := startSite(t, modelguest.Options{})
	const addresses = "${proxmox_vm_qemu.p.default_ipv4_address} ${proxmox_vm_qemu.p.ssh_host}"
	client := harness.BaseVM.Named("client").With(`cloud_init {
user_data = "#cloud-config\nwrite_files: [{path: /srv/db, content: ` + addresses + `}]\n"
on_change = "replace"
}`)
	s.w.Resources(runningCommands(harness.BaseVM, "date"), client).Apply()
	for _, test := range []struct {
		server harness.Resource
		want   string
	}{
		{runningCommands(harness.BaseVM, "hostname"), "no-op"},
		{runningCommands(harness.BaseVM, "${timestamp()}"), "no-op"},
		{runningCommands(harness.BaseVM, "date").With(`cipassword = "s3cret"`, `ipconfig0 = "ip=192.0.2.10/24,gw=192.0.2.2,ip6=dhcp"`),
			"no-op"},
		{runningCommands(harness.BaseVM, "date").With(`ipconfig0 = "ip=192.0.2.11/24"`), "delete,create"},
	} {
		if got := s.w.Resources(test.server, client).Plan().Changes()["proxmox_vm_qemu.client"].Action(); got != test.want {
			t.Errorf("the client's plan is %s, want %s, for %s", got, test.want, test.server)
		}
	}
	s.w.Resources(runningCommands(harness.BaseVM, "hostname"), client).Apply()
}

func TestACheckoutWithOtherLineEndsIsNoEdit(t *testing.T) {
	s := startSite(t, modelguest.Options{})
	const document = "#cloud-config\nruncmd:\n  - echo run >> /root/runs\n"
	for _, onChange := range []string{`on_change = "rerun"`, `on_change = "replace"`} {
		s.apply(withUserData(harness.BaseVM, document, onChange), "done")
		pid := s.Only("web1").PID
		s.apply(withUserData(harness.BaseVM, "\uFEFF"+strings.ReplaceAll(document, "\n", "\r\n"), onChange), "done")
		expect(t, "the process", s.Only("web1").PID, fmt.Sprint(pid))
	}
	s.hasRun(1)
}

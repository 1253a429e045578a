package vm_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/vm"

	"firstboot/internal/cloudinit/verdict"
	"firstboot/internal/lab/pvelab"
)

// A provider plans the status as unknown where MayChange says so, or where it is pending or failed already.
func TestAVerdictChangesOnlyWhereThePlanLeftItOpen(t *testing.T) {
	documents := func(text string, ignore bool) func(*vm.Spec) {
		return func(s *vm.Spec) { userData(text)(s); s.CloudInit.IgnoreChanges = ignore }
	}
	// Each row lists the values of one setting. The first is that of a new VM.
	settings := [][]func(*vm.Spec){
		{set(), set("name", "web2")},
		{set(), set("sshkeys", "")},
		{set(), set("memory", "1024")},
		{set(), set("tags", "a")},
		{set(), set("cipassword", "one"), set("cipassword", "two")},
		{set(), set("ipconfig0", "ip=192.0.2.11/24"), set("nameserver", "192.0.2.53")},
		{set(), set("net1", "virtio,bridge=vmbr0"), set("net1", "virtio,bridge=vmbr0", "ipconfig1", "ip=dhcp")},
		{set(), stopped, func(s *vm.Spec) { s.NoRestart = true }},
		{set(), documents("runcmd: [date]", false), documents("runcmd: [exit 1]", false), documents("runcmd: [ls]", true)},
	}
	for seed := range uint64(6) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			l, random := startLab(t), rand.New(rand.NewPCG(seed, 0))
			chosen := make([]int, len(settings))
			specOf := func(chosen []int) vm.Spec {
				spec := l.web(func(s *vm.Spec) { s.Addresses = guest.AddressWait{} })
				for i, choice := range chosen {
					settings[i][choice](&spec)
				}
				return spec
			}
			last := l.create(specOf(chosen))
			for range 15 {
				next := slices.Clone(chosen)
				for range 1 + random.IntN(3) {
					i := random.IntN(len(settings))
					next[i] = random.IntN(len(settings[i]))
				}
				result, err := l.engine().Update(l.ctx(), specOf(next), stored(t, last))
				if !result.Converged {
					says(t, err, "Stop the VM") // a refusal, before any write
					continue
				}
				before, after := last.VM.Verdict(), result.VM.Verdict()
				open := vm.MayChange(specOf(chosen), specOf(next)).Verdict || before.Status == verdict.Pending ||
					before.Status == verdict.Failed
				if !open && before != after {
					t.Errorf("from %v to %v, the verdict went from %+v to %+v", chosen, next, before, after)
				}
				if (err != nil) != (after.Status == verdict.Failed) {
					t.Errorf("from %v to %v, the verdict is %s, and the error %v", chosen, next, after.Status, err)
				}
				chosen, last = next, result
			}
		})
	}
}

func TestANewVMGetsASerialPortWhereThatGivesAVerdict(t *testing.T) {
	for name, test := range map[string]struct {
		edit func(*vm.Spec)
		want string
	}{
		"settings":         {set(), "socket"},
		"documents":        {userData("{}"), "socket"},
		"no data":          {set("ciuser", "", "sshkeys", "", "ipconfig0", ""), ""},
		"verification off": {func(s *vm.Spec) { s.FirstBoot.Verify = verdict.Off }, ""},
		"Windows":          {set("ostype", "win11"), ""},
	} {
		t.Run(name, func(t *testing.T) {
			l := startLab(t, withoutSerialPort)
			equal(t, "the serial port", l.create(l.web(test.edit, stopped)).VM.Option("serial0"), test.want)
		})
	}
}

func withoutSerialPort(c *pvelab.Cluster) { delete(c.Templates[0].Config, "serial0") }

func TestTheSerialPortCostsNoPrivilege(t *testing.T) {
	l := startLab(t, withoutSerialPort)
	l.grant(pvelab.Grant{Path: "/", Privileges: strings.Fields("VM.Allocate VM.Audit VM.Clone VM.Config.CDROM VM.Config.CPU " +
		"VM.Config.Cloudinit " +
		"VM.Config.Disk VM.Config.Memory VM.Config.Network VM.Config.Options VM.GuestAgent.FileRead VM.PowerMgmt Datastore.AllocateSpace " +
		"Datastore.Audit SDN.Use")})
	result := l.create(l.web())
	equal(t, "the verdict", result.VM.Verdict().Status, verdict.Done)
	says(t, result.Notes, "gets no serial port", "VM.Config.HWType")
}

func TestASeedGetsTheNodesResolverWhereTheVMHasNone(t *testing.T) {
	l := startLab(t)
	result := l.create(l.web(userData("{}"), set("nameserver", "192.0.2.53")))
	says(t, l.GuestFile("web1", "/etc/resolv.conf"), "nameserver 192.0.2.53", "search example.test")
	l.update(result, l.web(userData("{}"), set("citype", "configdrive2")))
	says(t, l.GuestFile("web1", "/etc/resolv.conf"), "nameserver 192.0.2.10", "search example.test")
}

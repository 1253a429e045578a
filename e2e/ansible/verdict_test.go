package ansible

import (
	"strings"
	"testing"

	"firstboot/e2e/harness"
)

func TestThreeTasks(t *testing.T) {
	t.Parallel()
	p := harness.StartProxmox(t)
	c := newController(t, p.Env()...)
	c.writeTasks(`
    - firstboot.vm.proxmox_kvm: {node: n1, clone: tpl, name: web1, user_data: &data {runcmd: [touch /srv/ok]}}
    - firstboot.vm.proxmox_kvm:
        name: web1
        update: true
        ciuser: ops
        sshkeys: "` + p.Key + `"
        ipconfig: {ipconfig0: ip=192.0.2.10/24}
        user_data: "{{ data if mended is defined else omit }}"
      vars: {data: *data}
    - firstboot.vm.proxmox_kvm: {name: web1, state: started}
      register: vm
    - assert: {that: vm.first_boot_status == "done"}`)
	c.play().fails("The settings cannot reach the guest", "Give the argument user_data here too")
	hasConfig(t, p, "web1", "ciuser", "")
	c.play("-e", "mended=1").changes(2)
	if keys := p.GuestFile("web1", "/home/ops/.ssh/authorized_keys"); !strings.Contains(keys, p.Key) {
		t.Errorf("the guest's keys are %q", keys)
	}
}

func TestARetryStaysRedAndTellsNoSecret(t *testing.T) {
	t.Parallel()
	const secret = "Tr0ub4dor"
	p := harness.StartProxmox(t)
	c := newController(t, p.Env()...)
	c.writeTasks(`
    - firstboot.vm.proxmox_kvm: {node: n1, clone: tpl, name: web1, user_data: {runcmd: [echo one]}}
    - firstboot.vm.proxmox_kvm: {name: web1, state: started, update: true, allow_restart: true,
        user_data: "{{ lookup('file', 'web.yaml') }}"}
      no_log: "{{ quiet is defined }}"
      register: vm
      ignore_errors: true
    - fail: {msg: "{{ vm.msg }}"}
      when: vm is failed`)
	c.write("web.yaml", "#cloud-config\nruncmd:\n  - echo mysql -p"+secret+" failed; ls /srv/absent\n  - echo ok\n")
	first := c.play("-vvv")
	first.fails("First boot failed", "runcmd entry 1", "/srv/absent")
	first.omits(secret)
	p.WritesNothing(func() {
		retry := c.play("-vvv", "-e", "quiet=1")
		retry.fails("Each run fails until", "sudo less /var/log/cloud-init-output.log")
		retry.omits(secret)
	})
	c.write("web.yaml", "#cloud-config\nruncmd: [echo ok]\n")
	c.play().changes(1)
}

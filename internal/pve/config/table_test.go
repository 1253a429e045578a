package config_test

import (
	"strings"
	"testing"

	"firstboot/internal/pve/config"
)

func TestAClaimIsComparedByMeaning(t *testing.T) {
	const nic = "virtio=BC:24:11:00:00:01,bridge=vmbr0,tag=5"
	for _, c := range []struct {
		key, have, claim string
		whole            bool
		// write is "-" where nothing differs.
		write string
	}{
		{"tablet", "", "true", false, "-"},
		{"tablet", "", "no", false, "0"},
		{"tags", "a;b", "B, a", false, "-"},
		{"hotplug", "", "usb,disk,network", false, "-"},
		{"cpuunits", "10000", "50000", false, "-"},
		{"description", "a\nb", "a\r\nb\r\n", false, "-"},
		{"cipassword", config.MaskedPassword, "secret", false, "-"},
		{"machine", "pc-q35-9.2+pve1", "q35", false, "-"},
		{"agent", "1", "enabled=1,type=virtio", false, "-"},
		{"net0", nic, "virtio,bridge=vmbr0", false, "-"},
		{"net0", nic, "virtio,bridge=vmbr0", true, "virtio=BC:24:11:00:00:01,bridge=vmbr0"},
		{"net0", nic, "tag=", false, "virtio=BC:24:11:00:00:01,bridge=vmbr0"},
		{"ipconfig0", "ip=192.0.2.2/24,gw=192.0.2.1", "ip=dhcp", false, "ip=dhcp"},
		{"net0", nic, "", false, ""},
	} {
		got, differs := config.VM.Apply(c.key, c.have, c.claim, c.whole)
		if !differs {
			got = "-"
		}
		if got != c.write {
			t.Errorf("%s from %q to %q writes %q, want %q", c.key, c.have, c.claim, got, c.write)
		}
	}
}

func TestWhatARunningVMTakes(t *testing.T) {
	for _, c := range []struct {
		key, from, to, hotplug string
		want                   bool
	}{
		{"onboot", "", "1", "0", true},
		{"cores", "1", "2", "cpu", false},
		{"vcpus", "1", "2", "cpu", true},
		{"memory", "1024", "2048", "", false},
		{"memory", "1024", "2048", "memory", true},
		{"tablet", "", "0", "", true},
		{"tablet", "", "0", "disk", false},
		{"balloon", "512", "0", "", false},
		{"agent", "1", "1,fstrim_cloned_disks=1", "", true},
		{"agent", "1", "0", "", false},
		{"net0", "virtio,bridge=a", "virtio,bridge=b", "0", true},
		{"net0", "virtio,bridge=a", "e1000,bridge=a", "0", false},
	} {
		running := func(key string) string { return map[string]string{"hotplug": c.hotplug}[key] }
		if got := config.VM.Hotplugs(c.key, config.Change{From: c.from, To: c.to, Running: running}); got != c.want {
			t.Errorf("%s from %q to %q with hotplug %q: %t, want %t", c.key, c.from, c.to, c.hotplug, got, c.want)
		}
	}
}

func TestABadValueIsExplained(t *testing.T) {
	for _, c := range []struct{ key, good, bad, says string }{
		{"name", "web-1.example", "web_1", "not a DNS name"},
		{"tags", "a;b", "a;b/c", `"b/c"`},
		{"nameserver", "192.0.2.1 ::1", "dns.example", "not an IP address"},
		{"boot", "order=scsi0;net0", "order=disk0", `"disk0"`},
		{"cicustom", "user=local:snippets/a.yaml", "a.yaml", "names snippets"},
		{"ipconfig3", "ip=dhcp,ip6=auto", "ip=dhcp,gw=192.0.2.1", "needs a static address"},
		{"sshkeys", "# a comment", "-----BEGIN OPENSSH PRIVATE KEY-----", "a private key"},
	} {
		if problem := config.VM.Problem(c.key, c.good); problem != "" {
			t.Errorf("%s %q is refused: %s", c.key, c.good, problem)
		}
		if problem := config.VM.Problem(c.key, c.bad); !strings.Contains(problem, c.says) {
			t.Errorf("%s %q: %q lacks %q", c.key, c.bad, problem, c.says)
		}
	}
}

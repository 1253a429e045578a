package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"firstboot/e2e/harness"
	"firstboot/internal/lab/pvelab"
)

func bpgMount(path, volume, size string) string {
	return fmt.Sprintf(`mount_point { path = %q ; volume = %q ; size = %q }`, path, volume, size)
}

func TestWhatReplacesABpgContainerIsDoneInPlace(t *testing.T) {
	t.Parallel()
	lab := harness.StartProxmox(t, withContainerTemplate)
	base := harness.BaseContainer.Replacing(`"192.0.2.10/24"`, `"dhcp"`)
	w := lab.Workspace(harness.Tofu).Resources(base.With(bpgMount("/a", "rbd", "1G")))
	w.Apply()
	c, state := lab.OnlyContainer("ct1"), w.Resource(harness.ContainerAddress)
	expect(t, "bpg's defaults", c.Config, "cores:1", "memory:512", "onboot:1", "size=4G")
	expect(t, "the outputs", fmt.Sprintln(state.Text("id"), state.Text("ipv4.eth0"), state.Text("mount_point.0.path_in_datastore")),
		"100 10.77.", "rbd:vm-100-disk-1")

	live := base.With(`pool_id = "red" ; tags = ["b", "a"]`, `memory { dedicated = 1024 }`, `cpu { cores = 2 }`,
		`network_interface { name = "eth1" }`)
	w.Resources(live.With(bpgMount("/a", "rbd", "2G"), bpgMount("/b", "rbd", "1G"))).Apply().Omits("will restart")
	expectStarts(t, lab, "ct1", 1)
	lab.Fill("ct1", "/a/file", "/b/file")

	// Without its first block, the second mount point is mp0.
	lab.ContainerByHand("ct1", http.MethodPut, "/config", "onboot", "0")
	moved := base.With(`node_name = "n2"`, bpgMount("/b", "rbd", "1G")).Replacing("[local.key]", "[]\npassword = \"secret\"")
	plan := w.Resources(moved).Plan()
	expectAction(t, plan, harness.ContainerAddress, "update")
	plan.Says("will restart", "will be detached", "The password of container 100 (ct1) cannot be changed")
	plan.Apply()
	lab.StillHas("ct1", "/b/file")
	c = lab.OnlyContainer("ct1")
	expect(t, "the defaults that came back", c.Config, "cores:1", "memory:512", "onboot:1", ":rbd:vm-100-disk-1]")
	if left := c.Pool + c.Config["net1"] + c.Config["tags"]; left != "" || c.Node != "n2" {
		t.Errorf("the container is on %s, and still has %s", c.Node, left)
	}

	w.Resources(base.With(`idmap { type = "uid" ; container_id = 0 ; host_id = 100000 ; size = 65536 }`)).
		PlanFails("An idmap cannot be set")
	w.Destroy()
	expectOnlyContainers(t, lab, "base")
}

func TestABpgCloneInherits(t *testing.T) {
	t.Parallel()
	lab := harness.StartProxmox(t, withContainerTemplate)
	clone := harness.BaseContainer.Without("unprivileged", "operating_system", "features", "disk", "network_interface").
		Replacing("user_account {\n      keys = [local.key]\n    }", "").With(`clone { vm_id = 9100 }`)
	w := lab.Workspace(harness.Tofu).Resources(clone)
	w.Apply()
	expect(t, "the clone", lab.OnlyContainer("ct1").Config, "cores:3", "The base.", "mp=/base", "bridge=vmbr0", "ip=192.0.2.10/24")
	expect(t, "its address", w.Resource(harness.ContainerAddress).Text("ipv4.eth0"), "192.0.2.10")

	// The NIC is the template's, and outlasts the block that gave it an address.
	clone = clone.Without("initialization").With(`initialization { hostname = "ct1" }`)
	w.Resources(clone).Apply()
	w.Resources(clone.With("started = false", "disk { size = 6 }")).Apply()
	expect(t, "the clone", lab.OnlyContainer("ct1").Config, "net0:name=eth0", "rootfs:rbd:", "size=6G")
}

func TestEveryArgumentOfAContainer(t *testing.T) {
	t.Parallel()
	lab := harness.StartProxmox(t, localTakes("snippets"), func(c *pvelab.Cluster) {
		c.Users = append(c.Users, pvelab.User{ID: "root@pam", Password: "secret"})
		c.Files = append(c.Files, pvelab.File{Volume: "local:snippets/hook.sh", Content: "#!/bin/sh\n"})
	})
	telmate := lxcNamed("telmate").Without("features", "rootfs", "network").With(
		`vmid = 300 ; unprivileged = false ; arch = "arm64" ; ostype = "debian" ; cores = 2 ; cpulimit = 1.5 ; cpuunits = 200 ; swap = 64`,
		`cmode = "shell" ; console = false ; tty = 1 ; nameserver = "192.0.2.53, 192.0.2.54" ; searchdomain = "example.com"`,
		`startup = "order=2,up=5" ; hookscript = "local:snippets/hook.sh" ; description = "One\r\nTwo\n" ; protection = true`,
		`onboot = true ; bwlimit = 1000 ; ignore_unpack_errors = true ; address_timeout = 0`, `timeouts { create = "5m" }`,
		`features { fuse = true ; mknod = true ; mount = "nfs;cifs" }`,
		`rootfs { storage = "lvm" ; size = "512M" ; acl = true ; quota = true ; replicate = false ; shared = true ; ro = true }`,
		`mountpoint { slot = 7 ; key = "k" ; mp = "srv/" ; storage = "rbd" ; size = "1G" ; backup = true ; acl = true }`,
		`network { name = "lan" ; bridge = "vmbr0" ; hwaddr = "bc:24:11:00:00:0a" ; ip = "192.0.2.11/24" ; gw = "192.0.2.1" ; tag = 7 ; `+
			`ip6 = "2001:db8::b/64" ; gw6 = "2001:db8::1" ; firewall = true ; mtu = 1400 ; rate = 2.5 ; trunks = "8;9" ; type = "veth" }`)
	bpg := harness.BaseContainer.Without("features", "disk", "network_interface").With(
		`vm_id = 301 ; description = "One\r\nTwo\n" ; hook_script_file_id = "local:snippets/hook.sh" ; start_on_boot = false`,
		`environment_variables = { B = "x=y z", A = "" }`, `timeout_create = 300 ; protection = true`, `wait_for_ip { ipv4 = true }`,
		`console { enabled = false ; type = "shell" ; tty_count = 1 }`, `memory { dedicated = 128 ; swap = 64 }`,
		`cpu { architecture = "arm64" ; cores = 2 ; limit = 1.5 ; units = 200 }`, `startup { order = 0 ; down_delay = 9 }`,
		`features { keyctl = true ; mount = ["nfs", "cifs"] }`, `device_passthrough { path = "/dev/dri/card0" ; gid = 44 }`,
		`disk { datastore_id = "lvm" ; size = 2 ; acl = true ; replicate = false ; mount_options = ["nosuid", "noatime"] }`,
		`mount_point { path = "/media" ; volume = "/srv/media" ; read_only = true ; shared = true }`,
		`mount_point { path = "/srv" ; volume = "rbd:2" ; backup = true }`,
		`network_interface { name = "lan" ; mac_address = "bc:24:11:00:00:0b" ; vlan_id = 7 ; mtu = 1400 ; rate_limit = 2.5 ; `+
			`firewall = true ; enabled = false ; host_managed = true }`).
		Replacing(`hostname = "ct1"`, `hostname = "bpg"
			entrypoint = "/bin/app"
			dns {
				domain  = "example.com"
				servers = ["192.0.2.53", "192.0.2.54"]
			}`)
	w := lab.Workspace(harness.Tofu).Resources(telmate, bpg)
	w.Env = append(w.Env, "PM_API_TOKEN_ID=", "PM_API_TOKEN_SECRET=", "PM_USER=root@pam", "PM_PASS=secret")
	w.Apply()
	both := []string{
		"arch:arm64", "cores:2", "cpulimit:1.5", "cpuunits:200", "swap:64", "cmode:shell", "console:0", "tty:1", "protection:1", "hook.sh",
		"nameserver:192.0.2.53 192.0.2.54", "searchdomain:example.com", "mount=cifs;nfs", "rootfs:lvm:", "acl=1", "replicate=0", "shared=1",
		"ro=1", "backup=1", "name=lan", "tag=7", "firewall=1", "mtu=1400", "rate=2.5",
	}
	expect(t, "Telmate's", lab.OnlyContainer("telmate").Config, append(both,
		"order=2,up=5", "onboot:1", "fuse=1", "mknod=1", "size=512M", "quota=1", "mp7:rbd:", "00:0A", "gw6=2001:db8::1", "trunks=8;9")...)
	expect(t, "bpg's", lab.OnlyContainer("bpg").Config, append(both, "order=0", "down=9", "keyctl=1", "env:A=\x00B=x=y z", "/bin/app",
		"dev0:/dev/dri/card0,gid=44", "noatime;nosuid", "mp0:/srv/media", "mp1:rbd:", "link_down=1", "host-managed=1")...)

	// What was declared goes again.
	w.Resources(lxcNamed("telmate").With(`vmid = 300 ; unprivileged = false`).Replacing("local.storage", `"lvm"`),
		harness.BaseContainer.With("vm_id = 301").Replacing("local.storage", `"lvm"`)).Apply()
	for _, name := range []string{"telmate", "ct1"} {
		config := lab.OnlyContainer(name).Config
		for _, key := range []string{"nameserver", "searchdomain", "startup", "hookscript", "env", "dev0", "mp0", "mp1", "mp7"} {
			if config[key] != "" {
				t.Errorf("%s still has %s: %s", name, key, config[key])
			}
		}
		expect(t, "the features of "+name, config, "features:nesting=1 ", "arch:amd64")
	}
	w.Destroy()
}

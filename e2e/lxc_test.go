package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"firstboot/e2e/harness"
	"firstboot/internal/lab/pvelab"
)

// withContainerTemplate adds "base", which has a mount point and a description of its own.
func withContainerTemplate(c *pvelab.Cluster) {
	c.Pools = []string{"red"}
	c.ContainerTemplates = []pvelab.Container{{ID: 9100, Name: "base", Config: map[string]string{
		"rootfs": "rbd:4", "mp3": "rbd:1,mp=/base", "net0": "name=eth0,bridge=vmbr0,ip=dhcp", "unprivileged": "1", "cores": "3",
		"description": "The base.",
	}}}
}

func lxcMount(slot int, path, storage, size string) string {
	return fmt.Sprintf(`mountpoint { slot = %d ; key = %q ; mp = %[2]q ; storage = %q ; size = %q }`, slot, path, storage, size)
}

func lxcNamed(name string) harness.Resource {
	return harness.BaseLXC.Replacing(`"c"`, `"`+name+`"`).With(fmt.Sprintf("hostname = %q", name))
}

func expectStarts(t *testing.T, lab *harness.Proxmox, name string, want int) {
	t.Helper()
	if c := lab.OnlyContainer(name); c.Starts != want || !c.Running || len(c.Pending) > 0 {
		t.Errorf("%s was started %d times, want %d; it runs: %v; pending: %v", name, c.Starts, want, c.Running, c.Pending)
	}
}

func expectAction(t *testing.T, plan harness.Plan, address, want string) {
	t.Helper()
	if got := plan.Changes()[address].Action(); got != want {
		t.Fatalf("the plan of %s is %s, want %s:\n%s", address, got, want, plan.Text)
	}
}

// expectOnlyContainers asserts that the lab has these finished containers, and no volume that nothing refers to.
func expectOnlyContainers(t *testing.T, lab *harness.Proxmox, names ...string) {
	t.Helper()
	var found []string
	configs := fmt.Sprint(lab.Only(lab.Template).Config)
	for _, c := range lab.Containers() {
		configs, found = configs+fmt.Sprint(c.Config), append(found, c.Name)
		if c.Config["lock"] != "" || c.Config["unused0"] != "" || strings.Contains(c.Config["description"], "marker") {
			t.Errorf("%s is unfinished: %v", c.Name, c.Config)
		}
	}
	if !slices.Equal(found, names) {
		t.Errorf("the containers are %q, want %q", found, names)
	}
	for _, volume := range lab.Volumes() {
		if !strings.Contains(volume.ID, "/debian-13") && !strings.Contains(configs, volume.ID) {
			t.Errorf("stray volume %s", volume.ID)
		}
	}
}

func TestMountPointsKeepTheirData(t *testing.T) {
	t.Parallel()
	lab := harness.StartProxmox(t)
	w := lab.Workspace(harness.Tofu).Resources(harness.BaseLXC.With(lxcMount(0, "/a", "rbd", "1G")))
	w.Apply()

	larger := harness.BaseLXC.With("memory = 512", lxcMount(0, "/a", "rbd", "2G"), lxcMount(1, "/b", "rbd", "1"))
	w.Resources(larger.Replacing("local.bridge", `"absent"`)).ApplyFails("bridge 'absent'")
	plan := w.Resources(larger).Plan()
	plan.Omits("will restart", "default_ipv4_address")
	plan.Apply()
	expectStarts(t, lab, "ct1", 1)
	lab.Fill("ct1", "/root/file", "/a/file", "/b/file")

	swapped := harness.BaseLXC.With(lxcMount(0, "/b", "lvm", "1G"), lxcMount(1, "/a", "rbd", "2G"))
	w.Resources(swapped.Replacing(`"2G"`, `"1G"`)).PlanFails("cannot shrink")
	plan = w.Resources(swapped).Plan()
	plan.Says("will restart")
	plan.Apply()
	expectStarts(t, lab, "ct1", 2)
	lab.StillHas("ct1", "/root/file", "/a/file", "/b/file")
	expect(t, "the volume in state", w.Resource(harness.LXCAddress).Text("mountpoint.0.volume"), "lvm:")

	w.Resources(harness.BaseLXC.With(lxcMount(1, "/a", "rbd", "2G"))).Apply().Says("will be detached")
	expect(t, "the detached volumes", w.Resource(harness.LXCAddress).Text("unused"), "lvm:")
	w.Resources(swapped).Apply().Says("comes back")
	lab.StillHas("ct1", "/b/file")

	w.Destroy().Says("Disks will be deleted", "rootfs: rbd:", "mp0: lvm:")
	if writes := fmt.Sprint(lab.Writes()); strings.Contains(writes, "/status/stop") {
		t.Errorf("the container was stopped hard: %s", writes)
	}
	expectOnlyContainers(t, lab)
}

func TestWhatAFailedUpdateAddedGoesWhenTheEditIsTakenBack(t *testing.T) {
	t.Parallel()
	lab := harness.StartProxmox(t)
	w := lab.Workspace(harness.Tofu).Resources(harness.BaseLXC)
	w.Apply()
	w.Resources(harness.BaseLXC.With(lxcMount(0, "/a", "rbd", "1G")).Replacing("local.bridge", `"absent"`)).ApplyFails("bridge 'absent'")
	w.Resources(harness.BaseLXC).Apply().Says("will be detached")
	w.Destroy()
	expectOnlyContainers(t, lab)
}

func TestADiskOutlastsNewNotesAndItsOwnReplacement(t *testing.T) {
	t.Parallel()
	lab := harness.StartProxmox(t)
	disk := harness.Resource("resource \"proxmox_lxc_disk\" \"d\" {\n}").
		With(`container = proxmox_lxc.c.id ; slot = 1 ; mp = "/data" ; storage = "rbd" ; size = "1G"`)
	// This forces the order that a resource with a new name gets by chance.
	w := lab.Workspace(harness.Tofu).Resources(harness.BaseLXC, disk.With("lifecycle { create_before_destroy = true }"))
	w.Apply()
	lab.Fill("ct1", "/data/file")
	lab.ContainerByHand("ct1", http.MethodPut, "/config", "description", "")
	w.Apply()
	expect(t, "the notes", lab.OnlyContainer("ct1").Config["description"], "mp=/data")

	w.Plan("-replace=proxmox_lxc_disk.d").Apply()
	lab.StillHas("ct1", "/data/file")

	lab.ContainerByHand("ct1", http.MethodPost, "/status/stop")
	lab.ContainerByHand("ct1", http.MethodPut, "/config", "mp1", "rbd:1,mp=/theirs")
	w.Resources(harness.BaseLXC).Run("apply", "-auto-approve", "-refresh=false").Succeeds()
	expect(t, "the slot that another has taken", lab.OnlyContainer("ct1").Config["mp1"], "mp=/theirs")
}

func TestACloneTakesItsSettingsInTheFirstApply(t *testing.T) {
	t.Parallel()
	lab := harness.StartProxmox(t, withContainerTemplate)
	clone := func(name, source string) harness.Resource {
		return lxcNamed(name).Without("ostemplate", "ssh_public_keys", "unprivileged").With("clone = "+source, `description = "Mine."`).
			Replacing(`"4G"`, `"6G"`).Replacing(`"192.0.2.10/24"`, "\"dhcp\"\nip6 = \"auto\"")
	}
	// No id is given, so all of them choose one at once.
	w := lab.Workspace(harness.Terraform).Resources(clone("named", `"base"`), harness.BaseVM, lxcNamed("plain"),
		clone("numbered", "9100").With(`full = true ; pool = "red" ; tags = "b,a" ; hastate = "started" ; target_node = "n2"`))
	w.Apply()
	for _, name := range []string{"named", "numbered"} {
		c, state := lab.OnlyContainer(name), w.Resource("proxmox_lxc."+name)
		expect(t, "the configuration of "+name, c.Config, "size=6G", "description:Mine.", "memory:256", "mp=/base", "unprivileged:1")
		expect(t, "the addresses of "+name, c.Addresses, state.Text("default_ipv4_address")+"/16", state.Text("default_ipv6_address")+"/64")
		expect(t, "the addresses in state", state.Text("default_ipv4_address")+state.Text("default_ipv6_address"), "10.77.", "fd77:")
	}
	c := lab.OnlyContainer("numbered")
	expect(t, "its place", fmt.Sprint(c.Node, c.Pool, c.HAState, c.Config["tags"]), "n2redstarteda;b")
	w.Destroy()
	expectOnlyContainers(t, lab, "base")
}

func TestWhatOnlyACreationTakes(t *testing.T) {
	t.Parallel()
	lab := harness.StartProxmox(t, func(c *pvelab.Cluster) {
		c.Files = append(c.Files, pvelab.File{Volume: "local:vztmpl/debian-13.1.tar.zst", Content: "newer"})
	})
	first := harness.BaseLXC.With(`password = "first secret"`)
	w := lab.Workspace(harness.Tofu).Resources(first)
	w.Apply()
	lab.Fill("ct1", "/root/file")

	second := first.With(`password = "second secret"`, fmt.Sprintf("ssh_public_keys = %q", harness.NewKey(t)))
	warnings := []string{"The password of container 100 (ct1) cannot be changed", "The SSH keys of container 100", "-replace="}
	lab.WritesNothing(func() { w.Resources(second).Apply().Says(warnings...) })
	w.PlanIsEmpty().Says(warnings...)
	lab.StillHas("ct1", "/root/file")

	w.Resources(second.With(`ostemplate = "local:vztmpl/absent.tar.zst"`)).PlanFails("must exist beforehand")
	plan := w.Resources(second.With(`ostemplate = "local:vztmpl/debian-13.1.tar.zst"`)).Plan()
	plan.Says("must be replaced", "Disks will be deleted", "rootfs: rbd:")
	plan.Apply().Omits("cannot be changed")
	expect(t, "the password", lab.OnlyContainer("ct1").Password, "second secret")
}

func TestAFetchedTemplateAndABackup(t *testing.T) {
	t.Parallel()
	mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "a template") }))
	defer mirror.Close()
	lab := harness.StartProxmox(t, localTakes("backup"))
	file := harness.Resource("resource \"proxmox_storage_iso\" \"t\" {\n}").
		With(`pve_node = "n1" ; storage = "local" ; filename = "debian-14.tar.zst" ; url = "` + mirror.URL + `"`)
	fetched := harness.BaseLXC.With("ostemplate = proxmox_storage_iso.t.id")
	w := lab.Workspace(harness.Tofu).Resources(file, fetched)
	w.Apply()
	expect(t, "the template", lab.OnlyContainer("ct1").OSTemplate, "local:vztmpl/debian-14.tar.zst")

	const archive = "local:backup/vzdump-lxc-100-a.tar.zst"
	lab.Fill("ct1", "/root/file")
	must(t, lab.AddFile(pvelab.File{Volume: archive, BackupOf: 100}))
	restored := lxcNamed("copy").Without("ssh_public_keys").With(`restore = true ; unique = true ; ostemplate = "` + archive + `"`)
	w.Resources(file, fetched, restored).Apply()
	lab.StillHas("copy", "/root/file")
}

func localTakes(content string) func(*pvelab.Cluster) {
	return func(c *pvelab.Cluster) {
		local := &c.Storages[slices.IndexFunc(c.Storages, func(s pvelab.Storage) bool { return s.Name == "local" })]
		local.Content = append(local.Content, content)
	}
}

func TestWhatNeedsRootIsRefusedAtPlan(t *testing.T) {
	t.Parallel()
	lab := harness.StartProxmox(t, func(c *pvelab.Cluster) { c.Users = append(c.Users, pvelab.User{ID: "root@pam", Password: "secret"}) })
	w := lab.Workspace(harness.Tofu).Resources(harness.BaseLXC.Replacing("nesting = true", "nesting = true\nkeyctl = true\nfuse = false").
		With(`mountpoint { slot = 0 ; key = "0" ; mp = "/media" ; storage = "/srv/media" ; volume = "/srv/media" ; size = "256G" }`))
	lab.WritesNothing(func() { w.ApplyFails("Only root@pam may set features", "Only root@pam may set mp0", "pct set") })

	w.Env = append(w.Env, "PM_API_TOKEN_ID=", "PM_API_TOKEN_SECRET=", "PM_USER=root@pam", "PM_PASS=secret")
	w.Apply()
	expect(t, "the configuration", lab.OnlyContainer("ct1").Config, "mp0:/srv/media,mp=/media", "keyctl=1")
}

func TestAContainerIsKnownWhereverItGoes(t *testing.T) {
	t.Parallel()
	lab, other := harness.StartProxmox(t, func(c *pvelab.Cluster) { c.Name = "home" }), harness.StartProxmox(t)
	w := lab.Workspace(harness.Tofu).Resources(harness.BaseLXC)
	w.Apply()
	id := lab.OnlyContainer("ct1").ID

	w.Env = other.Env()
	other.WritesNothing(func() { w.ApplyFails("container ct1", `named "home"`) })
	w.Env = lab.Env()

	lab.ContainerByHand("ct1", http.MethodPut, "/config", "description", "Notes of an administrator.")
	must(t, lab.MoveContainer(id, "n2"))
	w.Resources(harness.BaseLXC.With(`target_node = "n2"`)).Apply().Says("0 destroyed")
	expect(t, "the id", w.Resource(harness.LXCAddress).Text("id"), "n2/lxc/")

	must(t, lab.SetNodeDown("n2", true))
	w.PlanIsEmpty().Says("cannot be reached")
	must(t, lab.SetNodeDown("n2", false))

	lab.ContainerByHand("ct1", http.MethodDelete, "", "force", "1")
	_, err := lab.Do(http.MethodPost, "/nodes/n2/lxc", "vmid", fmt.Sprint(id), "hostname", "ct1", "ostemplate", harness.OSTemplate,
		"rootfs", "rbd:4", "net0", "name=eth0,bridge=vmbr0")
	must(t, err)
	must(t, lab.Settle(t.Context()))
	lab.WritesNothing(func() { w.Run("destroy", "-auto-approve", "-refresh=false").Succeeds() })
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestStartAndRestart(t *testing.T) {
	t.Parallel()
	lab := harness.StartProxmox(t)
	idle := harness.BaseLXC.Without("start")
	w := lab.Workspace(harness.Tofu).Resources(idle)
	w.Apply()
	lab.ContainerByHand("ct1", http.MethodPost, "/status/start")

	named := idle.With(`nameserver = "192.0.2.53"`)
	w.Resources(named.With("automatic_reboot = false")).Apply().Says("waits for a restart")
	expect(t, "reboot_required", w.Resource(harness.LXCAddress).Text("reboot_required"), "true")
	w.Resources(named.With("start = true")).Apply().Says("will restart")
	expectStarts(t, lab, "ct1", 2)

	w.Resources(named).Apply()
	if lab.OnlyContainer("ct1").Running {
		t.Error("the container still runs after start went from true to false")
	}
}

func TestADiskOfItsOwn(t *testing.T) {
	t.Parallel()
	const address = "proxmox_lxc_disk.d"
	lab := harness.StartProxmox(t)
	disk := harness.Resource("resource \"proxmox_lxc_disk\" \"d\" {\n}").
		With(`container = proxmox_lxc.c.id ; slot = 1 ; mp = "/data" ; storage = "rbd" ; size = "1G"`)
	w := lab.Workspace(harness.Tofu).Resources(harness.BaseLXC, disk)
	w.Apply()
	lab.Fill("ct1", "/data/file")

	moved := harness.BaseLXC.With(`target_node = "n2"`)
	disk = disk.With(`size = "2G" ; slot = 2 ; backup = true`, `mountoptions { nosuid = true ; noatime = true }`)
	plan := w.Resources(moved, disk).Plan()
	expectAction(t, plan, address, "update")
	plan.Apply()
	expect(t, "the mount point", lab.OnlyContainer("ct1").Config["mp2"], "size=2G", "backup=1", "noatime;nosuid",
		w.Resource(address).Text("id"))

	w.Run("state", "rm", address).Succeeds()
	w.Run("import", address, "n2/lxc/100/mp2").Succeeds()
	lab.WritesNothing(func() { w.Apply() })

	w.Resources(moved).Apply().Says("will be detached", "will restart")
	w.Resources(moved, disk.With(`volume = "/srv/host"`)).PlanFails("Only root@pam may set mp2")
	w.Resources(moved, disk).Apply().Says("comes back")
	lab.StillHas("ct1", "/data/file")

	plan = w.Resources(moved.With("vmid = 100"), disk).Plan("-replace=" + harness.LXCAddress)
	plan.Says(`slot = "mp2"`)
	plan.Apply()
	expect(t, "the new container", lab.OnlyContainer("ct1").Config["mp2"], "mp=/data")
	w.Destroy()
	expectOnlyContainers(t, lab)
}

func TestAnImportedContainerIsNotReplaced(t *testing.T) {
	for address, resource := range map[string]harness.Resource{
		harness.LXCAddress:       harness.BaseLXC.With(`password = "secret"`, lxcMount(0, "/a", "rbd", "1G")),
		harness.ContainerAddress: harness.BaseContainer.With(bpgMount("/a", "rbd", "1G")),
	} {
		t.Run(address, func(t *testing.T) {
			t.Parallel()
			lab := harness.StartProxmox(t, func(c *pvelab.Cluster) {
				c.Containers = []pvelab.Container{{ID: 200, Name: "ct1", Running: true, Config: map[string]string{
					"rootfs": "rbd:4", "mp0": "rbd:1,mp=/a", "mp1": "rbd:1,mp=/theirs", "memory": "256", "unprivileged": "1",
					"net0": "name=eth0,bridge=vmbr0,ip=192.0.2.10/24,tag=7", "features": "nesting=1", "nameserver": "192.0.2.53",
				}}}
			})
			adoption := harness.Resource("import {\n}").With("to = "+address, `id = "n1/200"`)
			w := lab.Workspace(harness.Tofu).Resources(resource, adoption)
			lab.WritesNothing(func() { w.Apply().Says("1 imported", "writes nothing") })
		})
	}
}

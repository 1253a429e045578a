package harness

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"

	"firstboot/internal/lab/guest"
	"firstboot/internal/lab/qemuguest"
	"firstboot/internal/pve/pveapi"
	"firstboot/internal/testenv"
)

// Cluster is a Proxmox cluster that a test knows through its API alone, so that
// it can be a real one. The test owns one VMID on it.
type Cluster struct {
	Names
	VMID int
	// Name is the name of the test's VM and seed disk.
	Name string
	// Address is the guest's own, and static, so that the bridge needs no DHCP.
	Address string

	// lowest and highest bound the VMIDs that tests may take.
	lowest, highest int

	t   *testing.T
	env []string
	api *pveapi.Client
	// vm holds the arguments that this cluster needs on every VM.
	vm []string
}

// onRealCluster reports a run of `make test-cluster`.
func onRealCluster() bool { return os.Getenv("FIRSTBOOT_CLUSTER") != "" }

// OnAnyCluster runs test on the real cluster in `make test-cluster`, and else on
// the lab: with model guests, and with real ones unless the gate is nil or skips that.
func OnAnyCluster(t *testing.T, realGuests func(testing.TB), test func(*testing.T, *Cluster)) {
	t.Parallel()
	if onRealCluster() {
		test(t, realCluster(t))
		return
	}
	for _, kind := range []guest.Kind{guest.Model, guest.QEMU} {
		if kind == guest.QEMU && realGuests == nil {
			continue
		}
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			var lab *Proxmox
			if kind == guest.Model {
				lab = StartProxmox(t)
			} else {
				realGuests(t)
				runtime, err := qemuguest.New(t.Context(), qemuguest.Options{})
				if err != nil {
					t.Fatal(err)
				}
				lab = StartProxmoxOn(t, runtime)
			}
			test(t, connect(t, lab.Names, lab.Env(), 100, 199))
		})
	}
}

// Gates for the real-guest run of OnAnyCluster.
var (
	InMakeTest       = testenv.RealGuests
	InMakeTestGuests = testenv.AllRealGuests
)

func realCluster(t *testing.T) *Cluster {
	setting := func(name string) string {
		value := os.Getenv(name)
		if value == "" {
			t.Fatalf("%s is not set: see docs/testing.md", name)
		}
		return value
	}
	var env []string
	for _, name := range []string{"PM_API_URL", "PM_API_TOKEN_ID", "PM_API_TOKEN_SECRET"} {
		env = append(env, name+"="+setting(name))
	}
	env = append(env, "PM_CA_FILE="+os.Getenv("PM_CA_FILE"), "PM_TLS_INSECURE="+cmp.Or(os.Getenv("PM_TLS_INSECURE"), "false"))
	names := Names{
		Node: setting("FIRSTBOOT_NODE"), OtherNode: os.Getenv("FIRSTBOOT_OTHER_NODE"),
		Storage: setting("FIRSTBOOT_STORAGE"), FileStorage: setting("FIRSTBOOT_FILE_STORAGE"),
		Template: setting("FIRSTBOOT_TEMPLATE"), Bridge: cmp.Or(os.Getenv("FIRSTBOOT_BRIDGE"), "vmbr0"), Key: NewKey(t),
	}
	var lowest, highest int
	if _, err := fmt.Sscanf(setting("FIRSTBOOT_VMIDS"), "%d-%d", &lowest, &highest); err != nil {
		t.Fatalf("write FIRSTBOOT_VMIDS like 7000-7099: %v", err)
	}
	c := connect(t, names, env, lowest, highest)
	if os.Getenv("FIRSTBOOT_NO_KVM") != "" {
		c.vm = append(c.vm, "kvm = false", `cpu { type = "qemu64" }`)
	}
	return c
}

// usedIDs holds the VMIDs that tests have taken: on the real cluster for all of them, and on a lab by its client.
var usedIDs sync.Map

func connect(t *testing.T, names Names, env []string, lowest, highest int) *Cluster {
	values := map[string]string{}
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		values[name] = value
	}
	insecure, _ := pveapi.ParseBool(values["PM_TLS_INSECURE"])
	api, err := pveapi.New(pveapi.Config{
		URL: values["PM_API_URL"], TokenID: values["PM_API_TOKEN_ID"], TokenSecret: values["PM_API_TOKEN_SECRET"],
		CAFile: values["PM_CA_FILE"], Insecure: insecure,
	})
	if err != nil {
		t.Fatal(err)
	}
	return (&Cluster{Names: names, lowest: lowest, highest: highest, t: t, env: env, api: api}).Another()
}

// Another returns the same cluster with a further VMID, name and address for the test.
func (c *Cluster) Another() *Cluster {
	c.t.Helper()
	for id := c.lowest; id <= c.highest; id++ {
		var key any = fmt.Sprintf("%p %d", c.api, id)
		if onRealCluster() {
			key = id
		}
		if _, used := usedIDs.LoadOrStore(key, c.api); used {
			continue
		}
		err := c.api.Get(c.t.Context(), "/cluster/nextid", pveapi.Params{"vmid": strconv.Itoa(id)}, nil)
		if err == nil {
			other := *c
			other.VMID, other.Name, other.Address = id, fmt.Sprint("firstboot-test-", id), fmt.Sprint("192.0.2.", 10+(id-c.lowest)%240)
			return &other
		}
		if !pveapi.Says(err, pveapi.AlreadyExists) {
			c.t.Fatal(err)
		}
	}
	c.t.Fatalf("no VMID from %d to %d is free", c.lowest, c.highest)
	return nil
}

// On returns the same cluster, with the test's VM on another node.
func (c *Cluster) On(node string) *Cluster {
	other := *c
	other.Node = node
	return &other
}

// Workspace returns a workspace that is signed in, and that destroys what it made when the test ends.
func (c *Cluster) Workspace(cli CLI) *Workspace {
	w := New(c.t, cli, c.env...)
	w.Write("names.tf", c.locals()+fmt.Sprintf("locals {\n  name = %q\n}\n", c.Name))
	c.t.Cleanup(func() {
		if len(w.State()) > 0 {
			w.Run("destroy", "-auto-approve").Succeeds()
		}
	})
	return w
}

// VM is BaseVM with the test's id, name, node and address, and time for an emulated guest to boot.
func (c *Cluster) VM() Resource {
	return BaseVM.Without("cpu").
		With(fmt.Sprintf("name = %q", c.Name), fmt.Sprint("vmid = ", c.VMID), fmt.Sprintf("target_node = %q", c.Node)).
		With("memory = 1024", "agent_timeout = 900").With(c.vm...).Replacing("192.0.2.10", c.Address).
		Replacing(`"10G"`, strconv.Quote(cmp.Or(os.Getenv("FIRSTBOOT_DISK_SIZE"), "10G")))
}

func (c *Cluster) get(out any, params pveapi.Params, elements ...any) {
	c.t.Helper()
	if err := c.api.Get(context.WithoutCancel(c.t.Context()), pveapi.Path(elements...), params, out); err != nil {
		c.t.Fatal(err)
	}
}

// Config returns the configuration of the test's VM.
func (c *Cluster) Config() (config map[string]pveapi.Text) {
	c.t.Helper()
	c.get(&config, nil, "nodes", c.Node, "qemu", c.VMID, "config")
	return config
}

// PID differs after each start of the test's VM, and is 0 when it is off.
func (c *Cluster) PID() int {
	c.t.Helper()
	var status struct{ PID pveapi.Int }
	c.get(&status, nil, "nodes", c.Node, "qemu", c.VMID, "status", "current")
	return int(status.PID)
}

// GuestFile returns a file of the test's guest.
func (c *Cluster) GuestFile(path string) string {
	c.t.Helper()
	var file struct{ Content string }
	c.get(&file, pveapi.Params{"file": path}, "nodes", c.Node, "qemu", c.VMID, "agent", "file-read")
	return file.Content
}

// Leftovers lists the volumes of the test's VM, and the files that bear its name or its UUID.
func (c *Cluster) Leftovers(uuid string) (volumes []string) {
	c.t.Helper()
	for _, storage := range []string{c.Storage, c.FileStorage} {
		var content []struct {
			VolID string
			VMID  pveapi.Int
		}
		c.get(&content, nil, "nodes", c.Node, "storage", storage, "content")
		for _, volume := range content {
			if int(volume.VMID) == c.VMID || strings.Contains(volume.VolID, c.Name) || strings.Contains(volume.VolID, uuid) {
				volumes = append(volumes, volume.VolID)
			}
		}
	}
	return volumes
}

// Interfaces returns the guest agent's list of network interfaces, as JSON.
func (c *Cluster) Interfaces() string {
	c.t.Helper()
	var list pveapi.Text
	c.get(&list, nil, "nodes", c.Node, "qemu", c.VMID, "agent", "network-get-interfaces")
	return string(list)
}

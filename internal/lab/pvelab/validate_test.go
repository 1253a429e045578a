package pvelab

import (
	"errors"
	"strings"
	"testing"

	"firstboot/internal/lab/modelguest"
)

func TestMistakesInAClusterAreLocated(t *testing.T) {
	user := func(u User) func(*Cluster) { return func(c *Cluster) { c.Users = []User{u} } }
	for want, edit := range map[string]func(*Cluster){
		"version: unknown version \"7\": there is 7.4, 8.0, 8.2, 8.4, 9.2": version("7"),
		"nodes: a cluster needs":                                 func(c *Cluster) { c.Nodes = nil },
		"nodes.1.name: node n1 is listed twice":                  func(c *Cluster) { c.Nodes[1].Name = "N1" },
		"storages.3.type: unknown storage type":                  withStorage(Storage{Name: "tape", Type: "tape"}),
		"storages.0.content.1: unknown content for rbd \"iso\"":  func(c *Cluster) { c.Storages[0].Content = []string{"images", "iso"} },
		"files.0.volume: add snippets to the content of storage": func(c *Cluster) { c.Files[0] = File{Volume: "local:snippets/a.yaml"} },
		"files.0.volume: \"a.iso\" is on no storage":             func(c *Cluster) { c.Files[0].Volume = "a.iso" },
		"pools.0: unknown parent pool":                           func(c *Cluster) { c.Pools = []string{"a/b"} },
		"templates.0.config.cores: \"0\": value must have a min": func(c *Cluster) { c.Templates[0].Config["cores"] = "0" },
		"templates.0.config.ram: Proxmox has no VM option":       func(c *Cluster) { c.Templates[0].Config["ram"] = "1" },
		"templates.0.config.scsi0: the cluster has no storage":   func(c *Cluster) { c.Templates[0].Config["scsi0"] = "ceph:1" },
		"templates.0: 400 Parameter verification failed.":        func(c *Cluster) { c.Templates[0].Config["scsi0"] = "local:1" },
		"vms.0.id: VM 9000 is listed twice":                      func(c *Cluster) { c.VMs = []VM{{ID: 9000}} },
		"vms.0: bridge 'vmbr1' does not exist": func(c *Cluster) {
			c.VMs = []VM{{ID: 100, Running: true, Config: config{"net0": "virtio,bridge=vmbr1"}}}
		},
		"roles.Mine.0: unknown privilege \"VM.Monitor\"":   func(c *Cluster) { c.Roles = map[string][]string{"Mine": {"VM.Monitor"}} },
		"users.0.id: \"ci\"":                               user(User{ID: "ci"}),
		"users.0.grants.0.roles.0: unknown role":           user(User{ID: "ci@pve", Grants: []Grant{{Path: "/", Roles: []string{"Boss"}}}}),
		"users.0.tokens.0.secret: a token needs a secret":  user(User{ID: "ci@pve", Tokens: []Token{{Name: "ci"}}}),
		"faults.0.path: error parsing regexp":              func(c *Cluster) { c.Faults = []Fault{{Kind: NoWorker, Path: "("}} },
		"timing.full_clone: a duration cannot be negative": func(c *Cluster) { c.Timing.FullClone = -1 },
	} {
		cluster := Default()
		edit(&cluster)
		_, err := Start(cluster, modelguest.New(modelguest.Options{}))
		if located, ok := errors.AsType[*FieldError](err); !ok || !strings.HasPrefix(located.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestAClusterStartsWithItsVMs(t *testing.T) {
	l := startLab(t, func(c *Cluster) {
		c.Pools = []string{"team"}
		c.VMs = []VM{{ID: 100, Name: "db1", Node: "n2", Pool: "team", Running: true, Config: c.Templates[0].Config}}
	})
	equal(t, "pool", l.Named("db1")[0].Pool, "team")
	l.guestFile(result)
	contains(t, l.guestFile("/etc/hostname"), "db1")
	for _, n := range l.nodes {
		contains(t, l.NodeURL(n.Name), "https://127.0.0.1:")
	}
}

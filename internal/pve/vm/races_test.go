package vm_test

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/storage"
	"firstboot/internal/pve/vm"

	"firstboot/e2e/harness"
	"firstboot/internal/cloudinit/seed"
	"firstboot/internal/lab/pvelab"
)

func TestAFileArrivesThoughItsDirectoryVanishes(t *testing.T) {
	origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, 1<<20)) }))
	t.Cleanup(origin.Close)
	create := func(edit func(*vm.Spec)) func(*lab, string) error {
		return func(l *lab, node string) error {
			_, err := l.engine().Create(l.ctx(), l.web(stopped, edit, func(s *vm.Spec) { s.Nodes = []string{node} }), nil)
			return err
		}
	}
	seedDisk := func(store string) func(*lab, string) error {
		return func(l *lab, node string) error {
			disk := storage.SeedDisk{
				Name: "web", Node: node, Storage: store, Documents: seed.Documents{UserData: []byte("#cloud-config\n{}\n")},
			}
			_, _, err := l.engine().Files.PutSeedDisk(l.ctx(), disk, "")
			return err
		}
	}
	for name, c := range map[string]struct {
		node, task, lastFile string
		put                  func(l *lab, node string) error
	}{
		"a seed":                 {"n1", "imgcopy", "local:import/last.raw", create(userData("{}"))},
		"a seed on another node": {"n2", "imgcopy", "local:import/last.raw", create(userData("{}"))},
		"a staged seed disk":     {"n2", "imgcopy", "local:import/last.raw", seedDisk("rbd")},
		"a seed disk's ISO":      {"n1", "imgcopy", "local:iso/last.iso", seedDisk("local")},
		"an image": {
			"n2", "download", "local:import/last.raw",
			create(drive("scsi1", storage.Drive{Kind: storage.Disk, Storage: "rbd", Image: origin.URL + "/data.raw"})),
		},
		"an ISO": {"n2", "imgcopy", "local:iso/last.iso", func(l *lab, node string) error {
			return l.engine().Files.PutISO(l.ctx(), storage.ISO{URL: origin.URL, Node: node, Storage: "local", Filename: "tools.iso"})
		}},
	} {
		t.Run(name, func(t *testing.T) {
			l := startLab(t, func(cluster *pvelab.Cluster) { cluster.Files = []pvelab.File{{Volume: c.lastFile, Content: "x"}} })
			release := sync.OnceFunc(l.HoldTask(c.task))
			defer release()
			transfers := func() int {
				return len(slices.DeleteFunc(l.Writes(), func(r pvelab.Request) bool {
					return !strings.HasSuffix(r.Path, "/upload") && !strings.HasSuffix(r.Path, "/download-url")
				}))
			}
			done := make(chan error, 1)
			go func() { done <- c.put(l, c.node) }()
			harness.Await(t, "the transfer", func() bool {
				return len(done) > 0 || slices.ContainsFunc(l.Requests(), func(r pvelab.Request) bool {
					return strings.Contains(r.Path, ":"+c.task+":")
				})
			})
			if _, err := l.Do("DELETE", "/nodes/"+c.node+"/storage/local/content/"+c.lastFile); err != nil {
				t.Fatal(err)
			}
			release()
			if err := <-done; err != nil {
				t.Fatal(err)
			}
			equal(t, "the number of transfers", transfers(), 2)
		})
	}
}

func TestAFailedStartGivesItsReasonAndLeaksNoDisk(t *testing.T) {
	destroy := func(l *lab, failed vm.Result) { l.destroy(failed) }
	for name, next := range map[string]func(*lab, vm.Result){
		"destroy": destroy,
		"destroy without the right to free volumes": func(l *lab, failed vm.Result) {
			l.grant(pvelab.Grant{Path: "/", Roles: []string{"PVEVMAdmin", "PVEDatastoreUser", "PVEAuditor"}})
			destroy(l, failed)
		},
		"destroy after a sound start": func(l *lab, failed vm.Result) {
			l.ByHand("web1", "POST", "/status/start")
			destroy(l, failed)
		},
		"a new seed": func(l *lab, failed vm.Result) { l.update(failed, l.web(userData("runcmd: [ls]"))) },
	} {
		t.Run(name, func(t *testing.T) {
			l := startLab(t, func(c *pvelab.Cluster) { c.Timing.Start = 100 * time.Millisecond })
			created := l.create(l.web(stopped, userData("{}")))
			l.inject(pvelab.Fault{Kind: pvelab.FailTask, Path: "/status/start$", Times: 1, Message: "no physical interface " +
				"on bridge 'vmbr0'\n" +
				"kvm: -netdev type=tap,id=net0: network script /usr/libexec/qemu-server/pve-bridge failed with status 65280\n" +
				"start failed: QEMU exited with code 1"})
			failed, err := l.engine().Update(l.ctx(), l.web(userData("{}")), stored(t, created))
			says(t, err, "no physical interface on bridge 'vmbr0'", "status 65280")
			next(l, failed)
		})
	}
}

func TestAVolumeIsFreedThoughAReplyIsLost(t *testing.T) {
	for _, kind := range []pvelab.FaultKind{pvelab.DropBefore, pvelab.DropAfter} {
		t.Run(string(kind), func(t *testing.T) {
			l := startLab(t)
			created := l.create(l.web(stopped))
			l.inject(pvelab.Fault{Kind: pvelab.StorageLock, Method: "DELETE", Path: "/qemu/100$", Times: 1})
			l.inject(pvelab.Fault{Kind: kind, Method: "DELETE", Path: "/content/", Times: 1})
			notes, err := l.engine().Destroy(l.ctx(), stored(t, created), guest.Removal{})
			if err != nil || len(notes) > 0 {
				t.Errorf("the destroy gave %v and %v", notes, err)
			}
			l.noStrays()
		})
	}
}

func TestAStorageListingThatFailsInPassingIsRepeated(t *testing.T) {
	l := startLab(t)
	l.inject(pvelab.Fault{
		Kind: pvelab.FailCall, Method: "GET", Path: "/content$", Times: 2, Message: `qemu-img: Failed to get shared "write" lock`,
	})
	if _, err := l.engine().Files.ISOExists(l.ctx(), storage.ISO{Node: "n1", Storage: "local", Filename: "tools.iso"}); err != nil {
		t.Error(err)
	}
	l.ClearLog()
	_, err := l.engine().Files.ISOExists(l.ctx(), storage.ISO{Node: "n1", Storage: "absent", Filename: "tools.iso"})
	says(t, err, "does not exist")
	equal(t, "requests, with the cluster's list", len(l.Requests()), 2)
}

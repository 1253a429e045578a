package vm_test

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"firstboot/internal/pve/cluster"
	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/storage"
	"firstboot/internal/pve/vm"

	"firstboot/e2e/harness"
	"firstboot/internal/cloudinit/verdict"
	"firstboot/internal/lab/pvelab"
	"firstboot/internal/pve/pveapi"
)

// spoiler answers in Proxmox's place, or returns false. pass lets the request take effect first.
type spoiler func(w http.ResponseWriter, r *http.Request, pass func()) bool

// behind returns an engine that reaches the lab through a reverse proxy.
func (l *lab) behind(spoil spoiler) *vm.Engine {
	l.t.Helper()
	target, _ := url.Parse(strings.TrimSuffix(l.URL(), "/api2/json"))
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport = &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !spoil(w, r, func() { proxy.ServeHTTP(httptest.NewRecorder(), r) }) {
			proxy.ServeHTTP(w, r)
		}
	}))
	l.t.Cleanup(server.Close)
	api, err := pveapi.New(pveapi.Config{URL: server.URL, TokenID: l.token.TokenID, TokenSecret: l.token.Secret})
	if err != nil {
		l.t.Fatal(err)
	}
	return vm.New(storage.New(cluster.New(api, cluster.Options{JournalDir: l.journal})))
}

// spoilWrites lets the first try of each write take effect, and garbles its reply.
func spoilWrites(status int, body string) spoiler {
	var seen sync.Map
	return func(w http.ResponseWriter, r *http.Request, pass func()) bool {
		if _, again := seen.LoadOrStore(r.Method+r.URL.Path, true); again || r.Method == http.MethodGet {
			return false
		}
		pass()
		w.WriteHeader(status)
		fmt.Fprint(w, body)
		return true
	}
}

func (l *lab) createsOne(engine *vm.Engine, spec vm.Spec) vm.Result {
	l.t.Helper()
	result, err := engine.Create(l.ctx(), spec, nil)
	if err != nil {
		l.t.Fatal(err)
	}
	equal(l.t, "the number of VMs, with the template", len(l.VMs()), 2)
	equal(l.t, "the verdict", result.VM.Verdict().Status, verdict.Done)
	l.converged(spec, result)
	return result
}

func TestAnOddReplyToAWriteMakesNothingTwice(t *testing.T) {
	for status, body := range map[int]string{200: `{"data":"UPID:n1:00`, 403: "<html>", 404: "<html>", 500: "<html>"} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			l := startLab(t)
			engine := l.behind(spoilWrites(status, body))
			if err := engine.CreatePool(l.ctx(), "team", ""); err != nil {
				t.Fatal(err)
			}
			result := l.createsOne(engine,
				l.web(userData("runcmd: [date]"), drive("scsi1", storage.Drive{Kind: storage.Disk, Storage: "rbd", Size: gib})))
			if _, err := engine.Destroy(l.ctx(), stored(t, result), guest.Removal{}); err != nil {
				t.Fatal(err)
			}
			equal(t, "the number of VMs", len(l.VMs()), 1)
			l.noStrays()
			says(t, l.behind(spoilWrites(status, body)).CreatePool(l.ctx(), "team", ""), "import it")
		})
	}
}

func TestAnOddReplyToARestoreIsFollowedByItsTask(t *testing.T) {
	const archive = "local:backup/vzdump-qemu-9000-2024_01_01-00_00_00.vma.zst"
	l := startLab(t, func(c *pvelab.Cluster) {
		c.Storages[2].Content = append(c.Storages[2].Content, "backup")
		c.VMs = []pvelab.VM{{ID: 500, Name: "db", Config: map[string]string{"scsi0": "rbd:1"}}}
		c.Files = append(c.Files, pvelab.File{Volume: archive, BackupOf: 500})
	})
	spec := vm.Spec{Spec: guest.Spec{
		Nodes: []string{"n1"}, Source: guest.Source{Archive: archive}, Options: map[string]string{"name": "copy"},
	}}
	if _, err := l.behind(spoilWrites(http.StatusInternalServerError, "<html>")).Create(l.ctx(), spec, nil); err != nil {
		t.Fatal(err)
	}
	equal(t, "the number of VMs", len(l.VMs()), 3)
}

// The outage outlasts every count of attempts, and starts at each request of a creation in turn.
func TestAnOutageOfAProxyFailsNoCreation(t *testing.T) {
	t.Parallel()
	const replies = 10
	create := func(t *testing.T, start int64) (requests int64) {
		p := harness.StartProxmox(t)
		l := &lab{Proxmox: p, t: t, token: p.Token(), journal: t.TempDir()}
		var count atomic.Int64
		l.createsOne(l.behind(func(w http.ResponseWriter, _ *http.Request, pass func()) bool {
			n := count.Add(1)
			if start == 0 || n < start || n >= start+replies {
				return false
			}
			if n == start {
				pass()
			}
			http.Error(w, "<html>", http.StatusBadGateway)
			return true
		}), l.web(userData("runcmd: [date]")))
		return count.Load()
	}
	// These mostly wait, so they run all at once.
	var runs sync.WaitGroup
	for start := range create(t, 0) {
		runs.Go(func() { t.Run(fmt.Sprint(start+1), func(t *testing.T) { create(t, start+1) }) })
	}
	runs.Wait()
}

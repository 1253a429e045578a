package pvelab

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

func TestMigration(t *testing.T) {
	l := startLab(t, withStorage(Storage{Name: "fast", Type: "zfspool", Content: []string{"images"}, Nodes: []string{"n1", "n2"}}))
	const migrate = "POST " + vm100 + "/migrate"
	l.clone("full", "1", "storage", "fast")
	l.boot()
	pid := l.state().PID
	l.fails("400 map[target:target is local node.]", migrate, "target", "n1")
	l.fails("500 can't migrate running VM without --online", migrate, "target", "n2")
	l.fails("500 storage 'fast' is not available on node 'n3'", migrate, "target", "n3", "online", "1")
	contains(t, fmt.Sprint(l.get(vm100 + "/migrate")["not_allowed_nodes"]), "n3:map[unavailable_storages:[fast]]")
	contains(t, l.taskLog(l.fails("task: migration aborted", migrate, "target", "n2", "online", "1")), "without with-local-disks option")

	toLVM := []string{"target", "n3", "online", "1", "with-local-disks", "1", "targetstorage", "lvm"}
	// The cloud-init drive is never mirrored, and ZFS streams to ZFS alone.
	contains(t, l.taskLog(l.fails("task: migration aborted", migrate, toLVM...)), "cannot migrate from storage type 'zfspool' to 'lvmthin'")
	l.ok("POST "+vm100+"/move_disk", "disk", "ide2", "storage", "lvm", "delete", "1")
	l.ok(migrate, toLVM...)
	equal(t, "pid", l.state().PID, pid)
	equal(t, "volumes", l.volumesOf100(), "n3/lvm:vm-100-cloudinit n3/lvm:vm-100-disk-0")
	l.fails("500 Configuration file 'nodes/n1/qemu-server/100.conf' does not exist", "GET "+vm100+"/config")
	contains(t, l.guestFile(result), "DataSourceNoCloud")
}

func TestALocalISOPinsItsVM(t *testing.T) {
	l := startLab(t)
	l.clone()
	upload := l.via("n2").upload("/nodes/n1/storage/local", "iso", "s.iso", seedImage("s"))
	contains(t, upload.upid(), "UPID:n2:") // the task runs where the client connected
	equal(t, "upload", l.outcome(upload), "OK")
	l.fails("400 map[upid:no such task]", "GET /nodes/n1/tasks/"+upload.upid()+"/status")
	l.ok("PUT "+vm100+"/config", "ide0", "local:iso/s.iso,media=cdrom")
	contains(t, l.taskLog(l.fails("task: migration aborted", "POST "+vm100+"/migrate", "target", "n2")), "local cdrom image")
	equal(t, "lock", l.state().Config["lock"], "")
}

func (l *lab) settle() { check(l.t, l.Settle(l.t.Context())) }

func TestHAOnlyQueuesRequests(t *testing.T) {
	l := startLab(t)
	l.clone()
	l.ok("POST /cluster/ha/resources", "sid", "vm:100")
	l.settle()
	equal(t, "started by default", l.state().Running, true)

	l.SetTiming(Timing{HALoop: time.Hour})
	stop := l.fails("OK", "POST "+vm100+"/status/stop")
	contains(t, stop.upid(), ":hastop:")
	equal(t, "still running", l.state().Running, true)
	equal(t, "wanted", l.state().HAState, "stopped")
}

func TestHAMovesAndRecoversVMs(t *testing.T) {
	l := startLab(t)
	l.clone()
	l.ok("POST /cluster/ha/resources", "sid", "100")
	l.settle()
	contains(t, l.fails("OK", "POST "+vm100+"/migrate", "target", "n3", "online", "1").upid(), ":hamigrate:")
	l.settle()
	equal(t, "node after the request", l.state().Node, "n3")

	l.ok("POST /cluster/ha/rules", "rule", "near", "type", "node-affinity", "resources", "vm:100", "nodes", "n1:2,n2:1", "strict", "1")
	l.settle()
	equal(t, "node by the rule", l.state().Node, "n1")

	check(t, l.SetNodeDown("n1", true))
	l.settle()
	equal(t, "node after the failure", l.state().Node, "n2")
	equal(t, "running", l.state().Running, true)
	equal(t, "status of the dead node", l.send("GET /version").status, 0)
	l = l.via("n3")
	l.fails("595 No route to host", "GET "+tpl+"/config")
	contains(t, fmt.Sprint(l.ok("GET /cluster/ha/status/current")), "vm:100 (n2, started)")
	l.ok("PUT /nodes/n2/qemu/100/config", "tags", "web")

	check(t, l.SetNodeDown("n2", true))
	l.fails("500 cluster not ready - no quorum?", "POST /pools", "poolid", "p")
}

func TestMoveVMKeepsTheGuest(t *testing.T) {
	l := startLab(t)
	l.clone()
	l.boot()
	pid := l.state().PID
	check(t, l.MoveVM(100, "n2"))
	equal(t, "pid", l.get("/nodes/n2/qemu/100/status/current")["pid"], any(float64(pid)))
}

func TestHAGroupsOrRules(t *testing.T) {
	old, current := startLab(t, version("8.4")), startLab(t)
	old.clone()
	old.ok("POST /cluster/ha/groups", "group", "far", "nodes", "n3")
	old.ok("POST /cluster/ha/resources", "sid", "vm:100", "group", "far")
	old.settle()
	equal(t, "node by the group", old.state().Node, "n3")
	old.fails("ha group is used by service 'vm:100'", "DELETE /cluster/ha/groups/far")
	old.fails("501", "GET /cluster/ha/rules")

	current.clone()
	current.fails("500 cannot index groups: ha groups have been migrated to rules", "GET /cluster/ha/groups")
	current.fails("invalid parameter 'group'", "POST /cluster/ha/resources", "sid", "vm:100", "group", "far")
	rule := []string{"rule", "near", "type", "node-affinity", "resources", "vm:100", "nodes", "n1"}
	current.fails("cannot use unmanaged resource(s) vm:100.", "POST /cluster/ha/rules", rule...)
	current.ok("POST /cluster/ha/resources", "sid", "vm:100", "state", "stopped")
	current.ok("POST /cluster/ha/rules", rule...)
	current.fails("non-existent node(s) n9", "PUT /cluster/ha/rules/near", "type", "node-affinity", "nodes", "n9")
	current.ok("DELETE /cluster/ha/resources/vm:100")
	equal(t, "rules left", fmt.Sprint(current.ok("GET /cluster/ha/rules")), "[]")
}

func TestReleases(t *testing.T) {
	for v, want := range map[string]struct{ body, upload, agent, offset string }{
		"8.2": {`{"data":null}`, "does not have a value in the enumeration 'iso, vztmpl'", "VM.Monitor", "400"},
		"8.4": {`"message":"Configuration file`, "OK", "VM.Monitor", "400"},
		"9.2": {`"message":"Configuration file`, "OK", "VM.GuestAgent.Audit|VM.GuestAgent.Unrestricted", "500"},
	} {
		t.Run(v, func(t *testing.T) {
			l := startLab(t, version(v))
			equal(t, "release", l.get("/version")["release"], any(v))
			contains(t, string(l.fails("500 Configuration file", "GET "+vm100+"/config").body), want.body)
			contains(t, l.outcome(l.upload("/nodes/n1/storage/local", "import", "s.raw", seedImage("s"))), want.upload)
			equal(t, "import is offered", len(l.ok("GET /nodes/n1/storage", "content", "import").([]any)), digit(want.upload == "OK"))
			l.as(must(l.AddToken("nobody@pve"))(t)).fails("(/vms/100, "+want.agent+")", "POST "+vm100+"/agent/ping")
			l.fails(want.offset, "GET "+vm100+"/agent/file-read", "file", "/x", "offset", "1")
		})
	}
}

func (l *lab) env(name string) string {
	for _, entry := range l.Env() {
		if value, found := strings.CutPrefix(entry, name+"="); found {
			return value
		}
	}
	return ""
}

func TestDownloadURL(t *testing.T) {
	l := startLab(t)
	const download = "POST /nodes/n1/storage/local/download-url"
	_, sum, _ := strings.Cut(l.env("FIRSTBOOT_LAB_IMAGE_CHECKSUM"), "sha256:")
	image := []string{"url", l.env("FIRSTBOOT_LAB_IMAGE_URL"), "content", "import", "filename", "new.qcow2"}
	checked := func(sum string) []string {
		return append([]string{"checksum-algorithm", "sha256", "checksum", sum}, image...)
	}

	l.fails("task: checksum mismatch: got '"+sum, download, checked("00")...)
	l.ok(download, checked(sum)...)
	l.ok(download, checked(sum)...)
	l.fails("task: refusing to override existing file '/var/lib/vz/import/new.qcow2'", download, image...)
	l.fails("task: decompression not supported for import", download, append(image, "compression", "gz")...)
	l.ok("POST /nodes/n1/qemu", "vmid", "100", "agent", "1", "ide2", "rbd:cloudinit", "scsi0", "rbd:0,import-from=local:import/new.qcow2")
	l.boot()
	contains(t, l.guestFile(result), "DataSourceNoCloud")

	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/missing" {
			http.NotFound(w, r)
		}
		fmt.Fprint(w, "a page")
	}))
	defer site.Close()
	l.fails("task: download failed: exit code 8", download, "url", site.URL+"/missing", "content", "iso", "filename", "a.iso")
	l.fails("Image is not in qcow2 format", download, "url", site.URL, "content", "import", "filename", "a.qcow2")
}

func TestOnlyLoopbackHostsPassTheDownloadGuard(t *testing.T) {
	for host, allowed := range map[string]bool{
		"127.0.0.1": true, "127.8.8.8": true, "::1": true, "localhost": true,
		"192.0.2.1": false, "0.0.0.0": false, "example.test": false, "localhost.example.test": false, "": false,
	} {
		_, ok := loopbackAddress(host)
		equal(t, host, ok, allowed)
	}
}

func TestCephFSTakesFilesForEveryNodeAndNoDisks(t *testing.T) {
	l := startLab(t, withStorage(Storage{Name: "cephfs", Type: "cephfs", Content: []string{"iso"}}))
	equal(t, "upload", l.outcome(l.upload("/nodes/n1/storage/cephfs", "iso", "s.iso", seedImage("s"))), "OK")
	contains(t, fmt.Sprint(l.ok("GET /nodes/n3/storage/cephfs/content")), "cephfs:iso/s.iso")
	l.fails("storage does not support content type 'images'", "PUT /storage/cephfs", "content", "iso,images")
}

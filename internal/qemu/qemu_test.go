package qemu

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

func needQEMU(t *testing.T) {
	t.Helper()
	if err := Installed(); err != nil {
		t.Skip(err)
	}
}

func emptyCache(t *testing.T) {
	t.Helper()
	for _, variable := range []string{"XDG_CACHE_HOME", "HOME", "LocalAppData"} {
		t.Setenv(variable, t.TempDir())
	}
}

func TestOneOfManyCreatesACachedFile(t *testing.T) {
	emptyCache(t)
	_, err := Cached(t.Context(), "file", "recipe", nil, func(path string) error {
		return errors.Join(os.WriteFile(path, []byte("half"), 0o600), errors.New("interrupted"))
	})
	if err == nil {
		t.Fatal("a failure went unreported")
	}

	const askers = 4
	var waiting, all sync.WaitGroup
	var created atomic.Int32
	waiting.Add(askers - 1)
	for range askers {
		all.Go(func() {
			path, err := Cached(t.Context(), "file", "recipe", func(string) { waiting.Done() }, func(path string) error {
				created.Add(1)
				waiting.Wait()
				return os.WriteFile(path, []byte("whole"), 0o600)
			})
			if content, _ := os.ReadFile(path); err != nil || string(content) != "whole" {
				t.Errorf("got %q, %v", content, err)
			}
		})
	}
	all.Wait()
	if created.Load() != 1 {
		t.Errorf("it was created %d times", created.Load())
	}
}

// bootableImage halts as soon as it is booted.
func bootableImage() []byte {
	image := make([]byte, 1<<20)
	copy(image, "\xf4\xeb\xfd")
	copy(image[510:], "\x55\xaa")
	return image
}

func TestImagesByURL(t *testing.T) {
	needQEMU(t)
	emptyCache(t)
	var downloads atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/good":
			downloads.Add(1)
			_, _ = w.Write(bootableImage())
		case "/short":
			w.Header().Set("Content-Length", "2000000")
			_, _ = w.Write(bootableImage())
		case "/page":
			fmt.Fprint(w, "<html>Sign in</html>")
		default:
			http.NotFound(w, r)
		}
	}))
	defer server.Close()
	for range 2 {
		if disk, err := Image(t.Context(), server.URL+"/good", nil); err != nil || disk.Format != "raw" || disk.Size != 1<<20 {
			t.Errorf("got %+v, %v", disk, err)
		}
	}
	if downloads.Load() != 1 {
		t.Errorf("it was downloaded %d times", downloads.Load())
	}
	for source, want := range map[string]string{
		server.URL + "/short":             "unexpected EOF",
		server.URL + "/page":              "no BIOS boot sector",
		server.URL + "/gone?token=secret": "/gone: 404 Not Found",
		"no-such.qcow2":                   "no-such.qcow2",
	} {
		if _, err := Image(t.Context(), source, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", source, err, want)
		}
	}
}

func TestGuestsHaveNoRouteUnlessAsked(t *testing.T) {
	for network, want := range map[bool]string{false: "restrict=on", true: "restrict=off"} {
		line := strings.Join(Config{NICs: make([]NIC, 2), Network: network}.board(), " ")
		if strings.Count(line, want) != 2 {
			t.Errorf("network %v: %s", network, line)
		}
	}
}

func TestDrivesOfARunningMachine(t *testing.T) {
	needQEMU(t)
	ctx, dir := t.Context(), filepath.Join(t.TempDir(), "a,b c")
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	check(os.Mkdir(dir, 0o700))
	overlay := func(below Disk, name string, size int64) Disk {
		disk, err := below.Overlay(ctx, filepath.Join(dir, name), size)
		check(err)
		return disk
	}
	root, disc := Slot{Bus: SCSI}, Slot{Bus: SATA, Index: 5}
	first := overlay(Disk{}, "first", 1<<20)
	vm, err := Start(ctx, Config{
		MemoryMiB: 32,
		NICs:      make([]NIC, 1),
		Drives:    []Drive{{Slot: root, Disk: first, Serial: "a,b"}, {Slot: disc, CDROM: true}},
	})
	check(err)
	defer vm.Kill()
	check(vm.Pause(ctx))

	if _, err := Start(ctx, Config{Drives: []Drive{{Slot: root, Disk: first}}}); err == nil || !strings.Contains(err.Error(), "lock") {
		t.Errorf("a second machine on the same disk: %v", err)
	}
	second := overlay(first, "second", 1<<20)
	check(vm.Divert(ctx, root, second))
	check(vm.Resize(ctx, root, 2<<20))
	check(vm.Unplug(ctx, root))
	// Only an image that QEMU has closed can be plugged in again.
	check(vm.Plug(ctx, Drive{Slot: root, Disk: second}))
	for _, medium := range []Disk{first, first, {}} {
		check(vm.ChangeMedium(ctx, disc, medium))
	}
	vm.Kill()
	if err := vm.Reset(ctx); !errors.Is(err, ErrStopped) {
		t.Errorf("resetting a machine that is off: %v", err)
	}
	check(second.Convert(ctx, filepath.Join(dir, "flat"), "raw"))
	if flat, err := Inspect(ctx, filepath.Join(dir, "flat"), "raw"); err != nil || flat.Size != 2<<20 {
		t.Errorf("got %+v, %v", flat, err)
	}
}

func TestAnAgentThatStartsLateRunsNoStaleCommand(t *testing.T) {
	ours, theirs := net.Pipe()
	defer theirs.Close()
	vm := &VM{agent: newChannel(ours)}
	requests := bufio.NewReader(theirs)
	next := func() (request struct {
		Execute string
		ID      int
	},
	) {
		line, _ := requests.ReadString('\n')
		_ = json.Unmarshal([]byte(strings.TrimPrefix(line, "\xff")), &request)
		return request
	}

	impatient, giveUp := context.WithCancel(t.Context())
	go func() {
		stale := next()
		giveUp()
		fresh := next()
		fmt.Fprintf(theirs, "\xff{\"return\": 1, \"id\": %d}\n{\"cut sho\xff{\"return\": 1, \"id\": %d}\n", stale.ID, fresh.ID)
		command := next()
		fmt.Fprintf(theirs, "{\"return\": %q, \"id\": %d}\n", stale.Execute+" "+command.Execute, command.ID)
	}()
	if _, err := vm.Agent(impatient, "guest-shutdown", nil); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	if reply, err := vm.Agent(t.Context(), "guest-ping", nil); err != nil || string(reply) != `"guest-sync-delimited guest-ping"` {
		t.Errorf("got %s, %v", reply, err)
	}
}

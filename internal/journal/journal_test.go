package journal_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"firstboot/internal/journal"
)

type progress struct{ VMID int }

func begin(t *testing.T, dir, key string) (*journal.Entry, progress) {
	t.Helper()
	var p progress
	entry, err := journal.New(dir).Begin(key, &p)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(entry.Close)
	return entry, p
}

func TestAnAbandonedEntryIsResumedOnce(t *testing.T) {
	dir := t.TempDir()
	first, _ := begin(t, dir, "web")
	if err := first.Save(progress{100}); err != nil {
		t.Fatal(err)
	}
	if twin, _ := begin(t, dir, "web"); twin.Resumed || twin.Marker == first.Marker {
		t.Fatal("took an entry that a live run holds")
	}
	first.Close()
	if other, _ := begin(t, dir, "db"); other.Resumed {
		t.Fatal("took the entry of another VM")
	}

	second, p := begin(t, dir, "web")
	if !second.Resumed || second.Marker != first.Marker || p.VMID != 100 {
		t.Fatalf("resumed %+v with %+v", second, p)
	}
	if !journal.New(dir).Knows(first.Marker) {
		t.Error("the marker is not known while its entry exists")
	}
	if err := second.Finish(); err != nil {
		t.Fatal(err)
	}
	if third, _ := begin(t, dir, "web"); third.Resumed || journal.New(dir).Knows(first.Marker) {
		t.Error("a finished entry came back")
	}
}

func TestADamagedEntryNamesItsFile(t *testing.T) {
	dir := t.TempDir()
	entry, _ := begin(t, dir, "web")
	if err := entry.Save(progress{100}); err != nil {
		t.Fatal(err)
	}
	entry.Close()
	files, _ := filepath.Glob(filepath.Join(dir, "*.json"))
	if err := os.WriteFile(files[0], []byte("{"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := journal.New(dir).Begin("web", &progress{}); err == nil || !strings.Contains(err.Error(), files[0]) {
		t.Fatalf("got %v", err)
	}
}

func TestANewerEntryIsRefused(t *testing.T) {
	dir := t.TempDir()
	entry, _ := begin(t, dir, "web")
	if err := entry.Save(map[string]any{"version": journal.Version + 1, "VMID": "another shape"}); err != nil {
		t.Fatal(err)
	}
	entry.Close()
	if _, err := journal.New(dir).Begin("web", &progress{}); err == nil || !strings.Contains(err.Error(), "a newer firstboot") {
		t.Fatalf("got %v", err)
	}
}

func TestAnUnwritableDirectoryIsNoError(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	entry, _ := begin(t, filepath.Join(file, "journal"), "web")
	if saved, finished := entry.Save(progress{100}), entry.Finish(); saved != nil || finished != nil || entry.Marker == "" {
		t.Fatalf("got %v and %v for %+v", saved, finished, entry)
	}
}

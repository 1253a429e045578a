package vm

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestProbesAreLimitedAcrossEngines(t *testing.T) {
	dir := t.TempDir()
	// Each call has queues of its own, as a fork has, and gives up if it must wait.
	enter := func(dir, node string, expected, want bool) (leave func()) {
		t.Helper()
		p := newProbes("https://pve.example:8006")
		p.dir = dir
		limit := time.Minute
		if !want {
			limit = 20 * time.Millisecond
		}
		ctx, cancel := context.WithTimeout(t.Context(), limit)
		defer cancel()
		leave, err := p.enter(ctx, node, expected)
		if (err == nil) != want {
			t.Fatalf("admitted: %v, want %v", err == nil, want)
		}
		return leave
	}
	leave := enter(dir, "n1", false, true)
	defer enter(dir, "n1", false, true)()
	enter(dir, "n1", false, false)
	enter(dir, "n1", true, true)()
	enter(dir, "n2", false, true)()
	leave()
	defer enter(dir, "n1", false, true)()

	slots, _ := filepath.Glob(filepath.Join(dir, "*"))
	for _, slot := range slots {
		if err := os.Chtimes(slot, time.Time{}, time.Now().Add(-2*stalledProbe)); err != nil {
			t.Fatal(err)
		}
	}
	enter(dir, "n1", false, true)()
	enter(filepath.Join(slots[0], "unwritable"), "n1", false, true)()
}

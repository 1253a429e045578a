package pve

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"firstboot/internal/diag"
	"firstboot/internal/journal"
	"firstboot/internal/pve/pveapi"
)

const (
	defaultTaskTimeout = 20 * time.Minute
	// cleanupTimeout bounds the tidying that follows an error or a cancellation.
	cleanupTimeout = 30 * time.Second
)

// Options tune an Engine.
type Options struct {
	// JournalDir is where creations are noted, so that a killed one can be finished.
	JournalDir string
	// Parallel limits how many VMs are changed at once; 0 leaves that to the caller.
	Parallel int
	// TaskTimeout bounds the wait for one step, or for one lock.
	TaskTimeout time.Duration
	Log         *slog.Logger
}

// Engine manages the VMs of one cluster during one run. It is safe for concurrent use.
type Engine struct {
	api         *pveapi.Client
	lists       *lists
	journal     *journal.Journal
	log         *slog.Logger
	taskTimeout time.Duration
	parallel    *semaphore.Weighted
	probes      *probes
	// exclusive serialises work on one shared thing: an image to download, an HA rule.
	exclusive *pveapi.Gates
	claims    claims
	// seedDisks holds the documents of those built in this run, by stamp, to keep them out of guests' quoted output.
	seedDisks sync.Map
	// vanishedRules are HA rules that Proxmox deleted together with their last VM in this run.
	vanishedRules  sync.Map
	groupsMigrated atomic.Bool
}

// New returns an engine for the cluster behind api.
func New(api *pveapi.Client, options Options) *Engine {
	e := &Engine{
		api:         api,
		lists:       &lists{api: api},
		journal:     journal.New(options.JournalDir),
		log:         cmp.Or(options.Log, slog.New(slog.DiscardHandler)),
		taskTimeout: cmp.Or(options.TaskTimeout, defaultTaskTimeout),
		probes:      newProbes(api.URL()),
		exclusive:   pveapi.NewGates(1),
	}
	if options.Parallel > 0 {
		e.parallel = semaphore.NewWeighted(int64(options.Parallel))
	}
	api.GuardWrites(e.requireSupported)
	return e
}

// Result is what an apply did. It is meaningful beside an error too.
type Result struct {
	// VM is the VM as last seen, or nil if none exists.
	VM *VM
	// Steps are those that were done.
	Steps []Step
	// Planned are the notes that a preview would have given; Notes arose while applying.
	Planned, Notes []diag.Message
	// Converged is set when every step was done, so that an error is the verdict's.
	Converged bool
	// RestartNeeded is set when a change has not reached the running guest.
	RestartNeeded bool
	// Judged is set when the first-boot policy has had its say. The verdict is the VM's.
	Judged    bool
	Addresses Addresses
}

// takeTurn waits until the user's limit on parallel work allows one more VM.
func (e *Engine) takeTurn(ctx context.Context) (done func(), err error) {
	if e.parallel == nil {
		return func() {}, nil
	}
	if err := e.parallel.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	return func() { e.parallel.Release(1) }, nil
}

// bounded limits the wait for one step.
func (e *Engine) bounded(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, e.taskTimeout, fmt.Errorf("no result within the task timeout of %s", e.taskTimeout))
}

// afterwards returns a context for tidying up, which outlives a cancelled ctx for a short while.
func afterwards(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
}

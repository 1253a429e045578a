package pve

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"firstboot/internal/poll"
	"firstboot/internal/pve/pveapi"
)

// A front door without state may finish, on any machine, a creation that another
// run began. So its marker is a lease: it names a term, within which a live run
// renews it, and it says when that run has ended. No two clocks are compared.
// Whoever takes the creation over writes a new marker, which stops a run that was only stalled.

const (
	longestTerm = time.Minute
	// leaseEnded takes the place of the count of renewals.
	leaseEnded = "ended"
)

// ErrNotOurs means that a VM's creation may be another run's.
var ErrNotOurs = errors.New("another run is creating it")

var leasedMarker = regexp.MustCompile(`^[[:alnum:]]+_lease([0-9]{1,4})$`)

// entryOf is the journal's name for a marker.
func entryOf(marker string) string {
	name, _, _ := strings.Cut(marker, "_")
	return name
}

// termOf is 0 for a marker that is no lease.
func termOf(marker string) time.Duration {
	match := leasedMarker.FindStringSubmatch(marker)
	if match == nil {
		return 0
	}
	seconds, _ := strconv.Atoi(match[1]) // digits
	return time.Duration(seconds) * time.Second
}

func (r *run) term() time.Duration { return max(min(longestTerm, r.taskTimeout), time.Second) }

// markerFor returns the marker of an entry in the journal.
func (r *run) markerFor(entry string) string {
	if !r.spec.Stateless {
		return entry
	}
	return fmt.Sprintf("%s_lease%d", entry, int(r.term().Seconds()))
}

// keepLease renews the VM's lease until stop is called. The context ends when another run has taken it.
func (r *run) keepLease(ctx context.Context) (_ context.Context, stop func()) {
	ref := r.vm.Ref
	term := termOf(ref.Record.Marker)
	if term == 0 || r.vm.description.lease == leaseEnded {
		return ctx, func() {}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for pace := (poll.Backoff{Min: term / 4, Max: term / 4}); pace.Pause(ctx) == nil; {
			if r.renew(ctx, ref) {
				cancel(ErrNotOurs)
			}
		}
	}()
	return ctx, func() { cancel(nil); <-stopped }
}

// renew ignores failures: the next turn may succeed, and the lock or task that is in its way is a sign of life too.
func (e *Engine) renew(ctx context.Context, ref Ref) (lost bool) {
	vm, err := e.look(ctx, ref, time.Time{})
	if err != nil || vm.Lock != "" || !vm.Unfinished {
		return false
	}
	notes := vm.description
	if notes.marker != ref.Record.Marker {
		return true
	}
	renewals, _ := strconv.Atoi(notes.lease) // none at first
	notes.lease = strconv.Itoa(renewals + 1)
	_ = e.api.Do(ctx, http.MethodPut, vm.path("config"), pveapi.Params{"description": notes.String(), "digest": vm.digest}, nil)
	return false
}

// superseded reports a creation whose VM now carries another run's marker.
func (r *run) superseded() bool {
	return r.creating && r.vm.Record.Marker != "" && r.vm.Unfinished && r.vm.description.marker != r.vm.Record.Marker
}

// awaitLapse returns nil once the run that holds the lease has ended, or the VM has been still for a whole term.
func (r *run) awaitLapse(ctx context.Context) error {
	held := r.vm.description
	term := termOf(held.marker)
	if term == 0 {
		return fmt.Errorf("%w, or was interrupted", ErrNotOurs)
	}
	digest, since := r.vm.digest, time.Now()
	return poll.Until(ctx, func() (bool, error) {
		switch now := r.vm.description; {
		case now.marker == held.marker && now.lease == leaseEnded:
			return true, nil
		case now.marker != held.marker || now.lease != held.lease:
			return false, ErrNotOurs
		case r.vm.digest != digest:
			digest, since = r.vm.digest, time.Now()
		case time.Since(since) > term:
			if busy, err := r.outwaitWork(ctx); !busy || err != nil {
				return true, err
			}
			since = time.Now()
		}
		return false, r.lookAgain(ctx)
	})
}

// outwaitWork waits for what could have kept a live run from renewing its lease, and reports whether there was any.
func (r *run) outwaitWork(ctx context.Context) (bool, error) {
	ctx, cancel := r.bounded(ctx)
	defer cancel()
	if r.vm.Lock != "" && !r.vm.Hibernated() && !r.spec.SkipLock {
		if err := r.awaitUnlock(ctx); !errors.Is(err, errLookAgain) {
			return false, err
		}
		return true, nil
	}
	tasks, err := r.api.ActiveTasks(ctx, r.vm.Node, r.vm.VMID)
	busy := false
	for _, task := range tasks {
		busy = busy || strings.HasPrefix(task.Type(), "qm") || task.Type() == "resize"
	}
	r.awaitTasks(ctx, tasks)
	return busy, errors.Join(err, context.Cause(ctx))
}

// takeLease puts this run's marker in the place of the one that was last seen.
func (r *run) takeLease(ctx context.Context, marker string) error {
	held := r.vm.description
	err := r.writeNotes(ctx, func(notes description) (description, error) {
		if notes.marker != marker && (notes.marker != held.marker || notes.lease != held.lease) {
			return notes, ErrNotOurs
		}
		notes.marker, notes.lease = marker, ""
		return notes, nil
	})
	if err != nil {
		return err
	}
	r.vm.Record.Marker = marker
	return r.lookAgain(ctx)
}

// noteSeed records a seed in the notes as soon as it is attached. A run without
// the journal would take it for the template's, and restart the guest for another.
func (r *run) noteSeed(ctx context.Context) error {
	seed, noted := r.vm.Record.Seed, r.vm.description.seed
	if seed == nil || seed.Content != "" || noted != nil && noted.Stamp == seed.Stamp {
		return nil
	}
	if err := r.lookAgain(ctx); err != nil {
		return err
	}
	return r.writeNotes(ctx, func(notes description) (description, error) {
		if r.superseded() {
			return notes, ErrNotOurs
		}
		notes.seed = seed
		return notes, nil
	})
}

// endLease puts into the notes all that a run on any machine needs to finish
// the creation at once, and reports whether it could.
func (r *run) endLease(ctx context.Context) bool {
	ctx, cancel := afterwards(ctx)
	defer cancel()
	if r.lookAgain(ctx) != nil || !r.vm.Unfinished || r.vm.Lock != "" && !r.spec.SkipLock {
		return false
	}
	if r.result.Converged {
		r.noteDelivery()
	}
	return r.writeNotes(ctx, func(notes description) (description, error) {
		if r.superseded() || !r.vm.Unfinished {
			return notes, ErrNotOurs
		}
		final := r.finalDescription()
		if final.marker, final.lease = notes.marker, leaseEnded; !r.result.Converged {
			final.verdict = notes.verdict
		}
		return final, nil
	}) == nil
}

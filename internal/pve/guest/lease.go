package guest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"firstboot/internal/journal"
	"firstboot/internal/poll"
	"firstboot/internal/pve/cluster"
	"firstboot/internal/pve/pveapi"
)

// Where the Record is kept in the notes, a run may finish, on any machine, a creation that another
// run began. So the marker is a lease: it names a term, within which a live run
// renews it, and it says when that run has ended. No two clocks are compared.
// Whoever takes the creation over writes a new marker, which stops a run that was only stalled.

const (
	longestTerm = time.Minute
	// leaseEnded takes the place of the count of renewals.
	leaseEnded = "ended"
)

// ErrNotOurs means that a guest's creation may be another run's.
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

func (r *Run) term() time.Duration { return max(min(longestTerm, r.TaskTimeout), time.Second) }

// markerFor returns the marker of an entry in the journal.
func (r *Run) markerFor(entry string) string {
	if r.Spec.Store == InState {
		return entry
	}
	return fmt.Sprintf("%s_lease%d", entry, int(r.term().Seconds()))
}

// keepLease renews the guest's lease until stop is called. The context ends when another run has taken it.
func (r *Run) keepLease(ctx context.Context) (_ context.Context, stop func()) {
	ref := r.Guest.Ref
	term := termOf(ref.Record.Marker)
	if term == 0 || r.Guest.Notes.lease == leaseEnded {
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
	g, err := e.Look(ctx, ref, time.Time{})
	if err != nil || g.Lock != "" || !g.Unfinished {
		return false
	}
	notes := g.Notes
	if notes.Marker != ref.Record.Marker {
		return true
	}
	renewals, _ := strconv.Atoi(notes.lease) // none at first
	notes.lease = strconv.Itoa(renewals + 1)
	_ = e.API.Do(ctx, http.MethodPut, g.Path("config"), pveapi.Params{"description": notes.String(), "digest": g.Digest}, nil)
	return false
}

// superseded reports a creation whose guest now carries another run's marker.
func (r *Run) superseded() bool {
	return r.Creating && r.Guest.Record.Marker != "" && r.Guest.Unfinished && r.Guest.Notes.Marker != r.Guest.Record.Marker
}

// awaitLapse returns nil once the run that holds the lease has ended, or the guest has been still for a whole term.
func (r *Run) awaitLapse(ctx context.Context) error {
	held := r.Guest.Notes
	term := termOf(held.Marker)
	if term == 0 {
		return fmt.Errorf("%w, or was interrupted", ErrNotOurs)
	}
	digest, since := r.Guest.Digest, time.Now()
	return poll.Until(ctx, func() (bool, error) {
		switch now := r.Guest.Notes; {
		case now.Marker == held.Marker && now.lease == leaseEnded:
			return true, nil
		case now.Marker != held.Marker || now.lease != held.lease:
			return false, ErrNotOurs
		case r.Guest.Digest != digest:
			digest, since = r.Guest.Digest, time.Now()
		case time.Since(since) > term:
			if busy, err := r.outwaitWork(ctx); !busy || err != nil {
				return true, err
			}
			since = time.Now()
		}
		return false, r.LookAgain(ctx)
	})
}

// outwaitWork waits for what could have kept a live run from renewing its lease, and reports whether there was any.
func (r *Run) outwaitWork(ctx context.Context) (bool, error) {
	ctx, cancel := r.WithTaskTimeout(ctx)
	defer cancel()
	if r.mustAwaitUnlock() {
		if err := r.awaitUnlock(ctx); !errors.Is(err, cluster.ErrLookAgain) {
			return false, err
		}
		return true, nil
	}
	tasks, err := r.API.ActiveTasks(ctx, r.Guest.Node, r.Guest.VMID)
	busy := false
	for _, task := range tasks {
		busy = busy || strings.HasPrefix(task.Type(), r.Kind.Tasks) || task.Type() == "resize" || task.Type() == "move_volume"
	}
	r.AwaitTasks(ctx, tasks)
	return busy, errors.Join(err, context.Cause(ctx))
}

// takeLease puts this run's marker in the place of the one that was last seen.
func (r *Run) takeLease(ctx context.Context, marker string) error {
	held := r.Guest.Notes
	err := r.WriteNotes(ctx, func(notes Notes) (Notes, error) {
		if notes.Marker != marker && (notes.Marker != held.Marker || notes.lease != held.lease) {
			return notes, ErrNotOurs
		}
		notes.Marker, notes.lease = marker, ""
		return notes, nil
	})
	if err != nil {
		return err
	}
	r.Guest.Record.Marker = marker
	return r.LookAgain(ctx)
}

// noteSeed records a seed in the notes as soon as it is attached. A run without
// the journal would take it for the template's, and restart the guest for another.
func (r *Run) noteSeed(ctx context.Context) error {
	seed, noted := r.Guest.Record.Seed, r.Guest.Notes.Seed
	if seed == nil || seed.Content != "" || noted != nil && noted.Stamp == seed.Stamp {
		return nil
	}
	if err := r.LookAgain(ctx); err != nil {
		return err
	}
	return r.WriteNotes(ctx, func(notes Notes) (Notes, error) {
		if r.superseded() {
			return notes, ErrNotOurs
		}
		notes.Seed = seed
		return notes, nil
	})
}

// endLease puts into the notes all that a run on any machine needs to finish
// the creation at once, and reports whether it could.
func (r *Run) endLease(ctx context.Context) bool {
	ctx, cancel := cluster.CleanupContext(ctx)
	defer cancel()
	if r.LookAgain(ctx) != nil || !r.Guest.Unfinished || r.Guest.Lock != "" && !r.skipsLock() {
		return false
	}
	if r.Result.Converged {
		r.Driver.NoteDelivery()
	}
	return r.WriteNotes(ctx, func(notes Notes) (Notes, error) {
		if r.superseded() || !r.Guest.Unfinished {
			return notes, ErrNotOurs
		}
		final := r.finalNotes()
		final.Marker, final.lease = notes.Marker, leaseEnded
		if !r.Result.Converged {
			final.Verdict = notes.Verdict
		}
		return final, nil
	}) == nil
}

// inherit makes an unfinished creation this run's. An entry in the journal
// that nobody holds shows that its run is dead, which saves waiting for the lease to lapse.
func (r *Run) inherit(ctx context.Context, marker string) error {
	var noted progress
	earlier, err := r.Journal.Resume(entryOf(r.Guest.Notes.Marker), &noted)
	if errors.Is(err, journal.ErrHeld) {
		return ErrNotOurs
	} else if err != nil {
		return err
	}
	if earlier != nil {
		defer earlier.Close()
	}
	known := earlier != nil && noted.VMID == r.Guest.VMID
	if known && r.Guest.Notes.lease != leaseEnded {
		r.Guest.Record = noted.ref().Record
		err = r.LookAgain(ctx)
	} else {
		err = r.inheritFromNotes(ctx)
	}
	if err == nil && (r.superseded() || !r.Guest.Unfinished) {
		err = ErrNotOurs
	}
	if err == nil {
		err = r.pickUp(ctx)
	}
	if err != nil {
		return err
	}
	// To ask for a verdict again takes no lease.
	if plan, err := r.plan(ctx); err != nil || len(plan.Steps) == 0 && r.Guest.Notes.lease == leaseEnded {
		return err
	}
	if err := r.takeLease(ctx, marker); err != nil {
		return err
	}
	err = r.checkpoint()
	if known {
		err = errors.Join(err, earlier.Finish())
	}
	return err
}

// inheritFromNotes waits for the lease to lapse, during which the notes may change, and then takes the Record from them.
func (r *Run) inheritFromNotes(ctx context.Context) error {
	if err := r.awaitLapse(ctx); err != nil {
		return err
	}
	g := r.Guest
	g.Record = Record{UUID: g.Record.UUID, Cluster: g.Record.Cluster, Marker: g.Notes.Marker}
	g.Record.BlankDisk = r.Spec.Source == Source{} && HasBlankDisk(nil, r.Spec.Drives)
	return identify(g)
}

// leavesMarker reports a run that is not the creation, and must not cut it short. One that has
// had its boot, or whose guest is given another name, is over.
func (r *Run) leavesMarker() bool {
	renamed := r.Result.Changed(func(key string) bool { return key == r.Kind.NameKey })
	booted := r.Guest.Notes.lease == leaseEnded && r.Guest.Notes.Verdict.Status != ""
	return r.keepsMarker || r.Spec.Store == InNotes && !r.Creating && !renamed && !booted
}

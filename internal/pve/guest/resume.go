package guest

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"firstboot/internal/fingerprint"
	"firstboot/internal/journal"
)

// progress is a creation's entry in the journal. In version 1 the Record names no cluster.
type progress struct {
	Version int    `json:"version"`
	VMID    int    `json:"vmid"`
	Node    string `json:"node"`
	Record  Record `json:"record"`
	// Unmarking is set just before the write that takes the marker off.
	Unmarking bool `json:"unmarking,omitempty"`
	// Tracked is set once the guest has been seen in state, as after an import.
	Tracked bool `json:"tracked,omitempty"`
}

func (p progress) ref() Ref {
	record := p.Record
	record.Password = "" // version 1 kept it
	return Ref{p.VMID, p.Node, record}
}

// saveIn leaves out all that is derived from a password or a document.
func (p progress) saveIn(entry *journal.Entry) error {
	p.Version, p.Record.Password, p.Record.Origin, p.Record.Verdict.Detail = journal.Version, "", nil, ""
	if p.Record.Seed != nil {
		seed := *p.Record.Seed
		seed.Content, seed.Labels = "", ""
		p.Record.Seed = &seed
	}
	return entry.Save(p)
}

func (r *Run) journalKey() string {
	name, source := r.Kind.JournalTag+r.Spec.Options[r.Kind.NameKey], r.Spec.Source
	return fingerprint.Of(name, strconv.Itoa(r.Spec.VMID), source.Name, strconv.Itoa(source.VMID))
}

// note writes the creation's progress to the journal.
func (r *Run) note(entry *journal.Entry, unmarking bool) error {
	return progress{VMID: r.Guest.VMID, Node: r.Guest.Node, Record: r.Guest.Record, Unmarking: unmarking}.saveIn(entry)
}

// noteUnmarking is the last word of a creation in the journal.
func (r *Run) noteUnmarking() {
	if entry := r.Journal.Opened(entryOf(r.Guest.Record.Marker)); entry != nil && r.Spec.Store == InState {
		_ = r.note(entry, true) // plain data always encodes
		r.checkpoint = func() error { return nil }
	}
}

// findInterrupted returns the entry of this cluster that a killed run left, or a new one.
// It sets r.Guest if that run's guest is still to be finished.
func (r *Run) findInterrupted(ctx context.Context, cluster string) (*journal.Entry, progress, error) {
	for _, marker := range r.Journal.Markers(r.journalKey()) {
		var noted progress
		entry, err := r.Journal.Resume(marker, &noted)
		if err != nil && !errors.Is(err, journal.ErrHeld) {
			return nil, noted, err
		}
		if entry == nil {
			continue
		}
		if noted.Tracked || noted.Record.Cluster != "" && noted.Record.Cluster != cluster {
			entry.Close()
			continue
		}
		g, err := r.findNoted(ctx, noted)
		switch {
		case err != nil:
			entry.Close()
			return nil, noted, fmt.Errorf("looking for %s %d, whose creation was interrupted: %w", r.Kind.Noun, noted.VMID, err)
		case g == nil && noted.Record.Cluster == "" && r.Spec.Store == InState:
			entry.Close() // it may be another cluster's
		case g == nil && noted.Record.UUID == "" && noted.Record.Marker != "":
			return entry, noted, nil // its request may yet arrive
		case g != nil && r.mayResume(g, noted):
			r.Guest = g
			return entry, noted, nil
		default:
			_ = entry.Finish() // it never fails
		}
	}
	return r.Journal.Start(r.journalKey()), progress{}, nil
}

// findNoted returns nil only for a guest that is known not to be there.
func (e *Engine) findNoted(ctx context.Context, noted progress) (*Guest, error) {
	switch {
	case noted.VMID == 0 || noted.Record.Marker == "":
		return nil, nil
	case noted.Record.UUID == "":
		return e.claimed(ctx, noted.ref())
	}
	g, err := e.Look(ctx, noted.ref(), time.Time{})
	if errors.Is(err, ErrGone) {
		return nil, nil
	}
	return g, err
}

// mayResume asks the guest. One that has lost its marker, or has been given another name, is being kept by someone.
func (r *Run) mayResume(g *Guest, noted progress) bool {
	if name := r.Spec.Options[r.Kind.NameKey]; name != "" && !strings.EqualFold(name, g.Name()) {
		return false
	}
	if g.Unfinished {
		return g.Notes.Marker == noted.Record.Marker && g.Notes.lease != leaseEnded
	}
	return noted.Unmarking
}

// pickUp makes ready to go on with r.Guest.
func (r *Run) pickUp(ctx context.Context) error {
	r.Booted = r.Guest.Power == Running
	if err := r.ReadPlacement(ctx, r.Guest, time.Now()); err != nil {
		return err
	}
	return r.Driver.PickUp(ctx)
}

// refuseToChange lets a run that was killed just as it took the marker off hand
// its guest over, but only as it is: without the marker, nothing may be written to it.
func (r *Run) refuseToChange(ctx context.Context) error {
	plan, err := r.plan(ctx)
	if err != nil || len(plan.Steps) == 0 {
		return err
	}
	const problem = "a run was killed just as it finished %s, which is no longer as declared. Either %s"
	return fmt.Errorf(problem, r.Guest, r.Guest.howToAdoptOrDelete())
}

// Track tells the journal that the front door has the guest in hand, so that no creation takes it for its own: an import writes
// nothing, and so leaves the marker on. It also rids the journal and the record of what version 1 kept of a password.
func (e *Engine) Track(g *Guest) {
	g.Record.saltPassword()
	e.scrubJournal()
	isStale := func(p progress) bool { return p.isOf(g) && (!p.Tracked || !g.Unfinished) }
	e.amendJournal(isStale, func(entry *journal.Entry, p progress) error {
		if !g.Unfinished {
			return entry.Finish()
		}
		p.Tracked = true
		return p.saveIn(entry)
	})
}

// Forget removes what the journal says of a guest that has been deleted.
func (e *Engine) Forget(g *Guest) {
	e.amendJournal(func(p progress) bool { return p.isOf(g) }, func(entry *journal.Entry, _ progress) error { return entry.Finish() })
}

func (p progress) isOf(g *Guest) bool {
	return p.VMID == g.VMID && (g.answersTo(p.Record.UUID) || g.Unfinished && p.Record.Marker == g.Notes.Marker)
}

// scrubJournal takes the password's hash out of entries of version 1. Their
// seed's fingerprint goes with the entry, since nothing else says what that seed holds.
func (e *Engine) scrubJournal() {
	e.amendJournal(func(p progress) bool { return p.Record.Password != "" }, func(entry *journal.Entry, p progress) error {
		p.Record.Password = ""
		return entry.Save(p)
	})
}

// amendJournal passes over entries that a live run holds, or that cannot be read.
func (e *Engine) amendJournal(concerns func(progress) bool, amend func(*journal.Entry, progress) error) {
	for _, marker := range e.Journal.Markers("") {
		var seen, noted progress
		if !e.Journal.Peek(marker, &seen) || !concerns(seen) {
			continue
		}
		if entry, _ := e.Journal.Resume(marker, &noted); entry != nil {
			_ = amend(entry, noted) // plain data always encodes
			entry.Close()
		}
	}
}

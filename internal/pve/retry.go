package pve

import (
	"cmp"
	"context"
	"errors"
	"time"

	"firstboot/internal/poll"
	"firstboot/internal/pve/pveapi"
)

const (
	// maxLostReplies bounds the retries of one step after faults of the connection.
	maxLostReplies = 8
	// maxVanishings is generous, since each one means that another upload has come and gone.
	maxVanishings = 30
	// Ceph forgets a dead client after 30 seconds. One that stays for much longer is alive.
	watcherLimit = 2 * time.Minute
)

// retrier decides whether a failed request is worth another look.
type retrier struct {
	backoff poll.Backoff
	since   time.Time
	lost    int
	// outage is when a proxy first failed in Proxmox's place.
	outage time.Time
	// watched is when an image was first found open.
	watched    time.Time
	vanishings int
}

// after returns nil, following a pause, when the caller should look and try again.
func (t *retrier) after(ctx context.Context, e *Engine, err error) error {
	if t.since.IsZero() {
		t.since, t.backoff = time.Now(), poll.Backoff{Min: 50 * time.Millisecond, Max: 2 * time.Second}
	}
	switch {
	case ctx.Err() != nil:
		return err
	case errors.Is(err, errLookAgain):
		return nil
	case pveapi.Outage(err):
		if t.outage.IsZero() {
			t.outage = time.Now()
		} else if time.Since(t.outage) > pveapi.OutageLimit {
			return err
		}
	case pveapi.Unanswered(err) || pveapi.NoSuchVM(err):
		if t.lost++; t.lost > maxLostReplies {
			return err
		}
	case pveapi.DirectoryVanished(err):
		if t.vanishings++; t.vanishings > maxVanishings {
			return err
		}
	case pveapi.Watched(err):
		if t.watched = cmp.Or(t.watched, time.Now()); time.Since(t.watched) > watcherLimit {
			return err
		}
	case !pveapi.Busy(err) || time.Since(t.since) > e.taskTimeout:
		return err
	}
	if t.backoff.Pause(ctx) != nil {
		return err
	}
	t.backoff.Min = min(2*t.backoff.Min, t.backoff.Max)
	return nil
}

// persist repeats a request that is safe to repeat, until it gets a lasting answer.
func (e *Engine) persist(ctx context.Context, request func() error) error {
	defer e.lists.noteChange()
	for retry := (retrier{}); ; {
		err := request()
		if err == nil {
			return nil
		}
		if err := retry.after(ctx, e, err); err != nil {
			return e.Explain(err)
		}
	}
}

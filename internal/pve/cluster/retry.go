package cluster

import (
	"cmp"
	"context"
	"errors"
	"time"

	"firstboot/internal/poll"
	"firstboot/internal/pve/pveapi"
)

// ErrLookAgain asks for a fresh plan.
var ErrLookAgain = errors.New("it changed meanwhile")

const (
	// maxLostReplies bounds the retries of one step after faults of the connection.
	maxLostReplies = 8
	// maxVanishings is generous, since each one means that another upload has come and gone.
	maxVanishings = 30
	// Ceph forgets a dead client after 30 seconds. One that stays for much longer is alive.
	watcherLimit = 2 * time.Minute
)

// Retrier decides whether a failed request is worth another look.
type Retrier struct {
	backoff poll.Backoff
	since   time.Time
	lost    int
	// outage is when a proxy first failed in Proxmox's place.
	outage time.Time
	// watched is when an image was first found open.
	watched    time.Time
	vanishings int
}

// After returns nil, following a pause, when the caller should look and try again.
func (r *Retrier) After(ctx context.Context, c *Client, err error) error {
	if r.since.IsZero() {
		r.since, r.backoff = time.Now(), poll.Backoff{Min: 50 * time.Millisecond, Max: 2 * time.Second}
	}
	var givesUp bool
	switch {
	case ctx.Err() != nil:
		return err
	case errors.Is(err, ErrLookAgain):
		return nil
	case pveapi.Outage(err):
		r.outage = cmp.Or(r.outage, time.Now())
		givesUp = time.Since(r.outage) > pveapi.OutageLimit
	case pveapi.Unanswered(err) || pveapi.Says(err, pveapi.NoSuchGuest):
		r.lost++
		givesUp = r.lost > maxLostReplies
	case pveapi.DirectoryVanished(err):
		r.vanishings++
		givesUp = r.vanishings > maxVanishings
	case pveapi.Says(err, pveapi.Watched):
		r.watched = cmp.Or(r.watched, time.Now())
		givesUp = time.Since(r.watched) > watcherLimit
	default:
		givesUp = !pveapi.Busy(err) || time.Since(r.since) > c.TaskTimeout
	}
	if givesUp || r.backoff.Pause(ctx) != nil {
		return err
	}
	r.backoff.Min = min(2*r.backoff.Min, r.backoff.Max)
	return nil
}

// Retry repeats a request that is safe to repeat, until it gets a lasting answer.
func (c *Client) Retry(ctx context.Context, request func() error) error {
	defer c.Lists.NoteChange()
	for retry := (Retrier{}); ; {
		if err := request(); err == nil || retry.After(ctx, c, err) != nil {
			return c.Explain(err)
		}
	}
}

package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"firstboot/internal/poll"
	"firstboot/internal/pve/pveapi"
)

var (
	// ErrLookAgain asks for a fresh plan.
	ErrLookAgain = errors.New("it changed meanwhile")
	// ErrUnreachable means that a thing may well exist, but cannot be read now.
	ErrUnreachable = errors.New("it cannot be read")
	// ErrHidden is ErrUnreachable for want of a privilege.
	ErrHidden = fmt.Errorf("%w with these credentials", ErrUnreachable)
)

// AwaitTasks ignores how the tasks end: the next look shows what they did.
func (c *Client) AwaitTasks(ctx context.Context, tasks []pveapi.UPID) {
	ctx, cancel := c.WithTaskTimeout(ctx)
	defer cancel()
	for _, task := range tasks {
		// A console stays open for as long as someone watches it.
		if !slices.Contains([]string{"vncproxy", "termproxy", "spiceproxy"}, task.Type()) {
			_, _ = c.API.Wait(ctx, task)
		}
	}
}

// Unreachable marks a failure to read a thing that may well exist.
func (c *Client) Unreachable(what string, err error) error {
	if pveapi.Forbidden(err) || pveapi.Unanswered(err) || pveapi.Says(err, pveapi.StorageOffline, pveapi.UnknownNode) {
		return fmt.Errorf("%s: %w: %w", what, ErrUnreachable, c.Explain(err))
	}
	return err
}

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
func (t *Retrier) After(ctx context.Context, c *Client, err error) error {
	if t.since.IsZero() {
		t.since, t.backoff = time.Now(), poll.Backoff{Min: 50 * time.Millisecond, Max: 2 * time.Second}
	}
	var givesUp bool
	switch {
	case ctx.Err() != nil:
		return err
	case errors.Is(err, ErrLookAgain):
		return nil
	case pveapi.Outage(err):
		t.outage = cmp.Or(t.outage, time.Now())
		givesUp = time.Since(t.outage) > pveapi.OutageLimit
	case pveapi.Unanswered(err) || pveapi.Says(err, pveapi.NoSuchGuest):
		t.lost++
		givesUp = t.lost > maxLostReplies
	case pveapi.DirectoryVanished(err):
		t.vanishings++
		givesUp = t.vanishings > maxVanishings
	case pveapi.Says(err, pveapi.Watched):
		t.watched = cmp.Or(t.watched, time.Now())
		givesUp = time.Since(t.watched) > watcherLimit
	default:
		givesUp = !pveapi.Busy(err) || time.Since(t.since) > c.TaskTimeout
	}
	if givesUp || t.backoff.Pause(ctx) != nil {
		return err
	}
	t.backoff.Min = min(2*t.backoff.Min, t.backoff.Max)
	return nil
}

// Retry repeats a request that is safe to repeat, until it gets a lasting answer.
func (c *Client) Retry(ctx context.Context, request func() error) error {
	defer c.Lists.NoteChange()
	for retry := (Retrier{}); ; {
		err := request()
		if err == nil {
			return nil
		}
		if err := retry.After(ctx, c, err); err != nil {
			return c.Explain(err)
		}
	}
}

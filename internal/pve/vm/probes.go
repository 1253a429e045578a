package vm

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"firstboot/internal/fingerprint"
	"firstboot/internal/poll"
	"firstboot/internal/pve/pveapi"
)

const (
	// A call to an agent that is not there holds one of a node's three workers
	// for three seconds, so one worker is left for other requests.
	probesPerNode = 2
	// stalledProbe is longer than any request may take, so whoever holds a slot for that long is suspended.
	stalledProbe = 90 * time.Second
)

// probes limits the calls to agents that have not answered yet. The limit holds for
// all of a user's processes, such as Ansible's forks, by a lock file for each slot.
type probes struct {
	// dir is "" where there is none. Then, as when it cannot be written, the limit is this process's alone.
	dir, cluster string
	// The queues keep this process's calls in order, which lock files do not.
	doubtful, expected *pveapi.Gates
}

func newProbes(cluster string) *probes {
	p := &probes{cluster: cluster, doubtful: pveapi.NewGates(probesPerNode), expected: pveapi.NewGates(1)}
	if cache, err := os.UserCacheDir(); err == nil {
		p.dir = filepath.Join(cache, "firstboot", "probes")
	}
	return p
}

// enter waits for a slot on the node. A call that is expected to be answered
// has one more to choose from, so that it does not wait for guests that are still booting.
func (p *probes) enter(ctx context.Context, node string, expected bool) (leave func(), err error) {
	queue, first := p.doubtful, 1
	if expected {
		queue, first = p.expected, 0
	}
	leaveQueue, err := queue.Enter(ctx, node)
	if err != nil || p.dir == "" || os.MkdirAll(p.dir, 0o700) != nil {
		return leaveQueue, err
	}
	// A steady pace gives a call that has waited for long the same chance as a new one.
	for pace := (poll.Backoff{Min: 50 * time.Millisecond, Max: 50 * time.Millisecond}); ; {
		if release := p.takeSlot(node, first); release != nil {
			return func() { release(); leaveQueue() }, nil
		}
		if err := pace.Pause(ctx); err != nil {
			leaveQueue()
			return nil, err
		}
	}
}

// takeSlot returns nil when all are taken.
func (p *probes) takeSlot(node string, first int) (release func()) {
	for slot, last := first, probesPerNode; slot <= last; slot++ {
		// Lock files cannot be removed safely, so short names bound their number.
		lock := flock.New(filepath.Join(p.dir, fmt.Sprintf("%.3s-%d", fingerprint.Of(p.cluster, node), slot)))
		if locked, err := lock.TryLock(); locked || err != nil {
			_ = os.Chtimes(lock.Path(), time.Time{}, time.Now()) // at worst, the slot is taken for a stalled one
			return func() { _ = lock.Close() }
		}
		if file, err := os.Stat(lock.Path()); err == nil && time.Since(file.ModTime()) > stalledProbe {
			last++
		}
	}
	return nil
}

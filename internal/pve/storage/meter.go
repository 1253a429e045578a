package storage

import (
	"context"
	"io"
	"log/slog"
	"sync"
	"time"
)

const progressPeriod = 10 * time.Second

// meter logs how far a transfer has come, and ends it when its context does.
type meter struct {
	ctx    context.Context
	logger *slog.Logger
	what   string
	// total is -1 where it is not known.
	total int64

	mu     sync.Mutex
	done   int64
	logged time.Time
}

func (f *Files) newMeter(ctx context.Context, what string, total int64) *meter {
	m := &meter{ctx: ctx, logger: f.Log, what: what, total: total}
	m.log()
	return m
}

func (m *meter) log() {
	m.logged = time.Now()
	m.logger.InfoContext(m.ctx, m.what, "bytes", m.done, "of", m.total)
}

func (m *meter) reach(position int64) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.done = position
	if time.Since(m.logged) > progressPeriod {
		m.log()
	}
	return context.Cause(m.ctx)
}

// Write counts the bytes of a stream.
func (m *meter) Write(data []byte) (int, error) { return len(data), m.reach(m.done + int64(len(data))) }

// metered counts the bytes of an upload, which a retry reads again from the start.
type metered struct {
	io.ReaderAt
	meter *meter
}

func (m metered) ReadAt(buffer []byte, offset int64) (int, error) {
	if err := m.meter.reach(offset); err != nil {
		return 0, err
	}
	return m.ReaderAt.ReadAt(buffer, offset)
}

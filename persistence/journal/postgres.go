package journal

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"
)

const (
	// minAppendInterval keeps a node to 1,000 commits a second, however many requests it serves.
	minAppendInterval = time.Millisecond

	// An attempt that hangs is given up, and the next, on a new connection, gets twice as long.
	firstAppendTimeout = 2 * time.Second
	maxAppendTimeout   = 30 * time.Second
	appendRetry        = 50 * time.Millisecond
)

// Table is where a Postgres journal keeps its frames.
type Table interface {
	// AppendFrame commits a frame, unless the timeline is fenced. It is safe to repeat.
	AppendFrame(ctx context.Context, timeline string, segment, number int64, records []byte) (fenced bool, err error)
	// DeleteFrames deletes a timeline's frames, up to and including those of a segment.
	DeleteFrames(ctx context.Context, timeline string, segment int64) error
}

// PostgresConfig sets up a Postgres journal.
type PostgresConfig struct {
	Table        Table
	Timeline     string
	Segment      int64         // the first to write
	After        LSN           // the last of the node's earlier timeline, if it had one
	StallTimeout time.Duration // WaitDurable gives up on a commit that takes longer
	Logger       *slog.Logger
}

// Postgres is the Journal that lives in a Table.
//
// A frame that Append has taken is never taken back, since its records are in memory already.
// It is sent until it commits, or until the timeline is fenced, which ends the journal. While it
// cannot commit, those who wait are told that its outcome is unknown, and Append takes no more.
type Postgres struct {
	groupCommit
	table    Table
	timeline string
	logger   *slog.Logger
	ctx      context.Context // ends at Close
	cancel   context.CancelFunc
}

// StartPostgres begins to write a timeline that the table has been told of.
func StartPostgres(config PostgresConfig) *Postgres {
	p := &Postgres{table: config.Table, timeline: config.Timeline, logger: config.Logger}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	p.write, p.onFailure, p.stallTimeout, p.minInterval = p.writeFrame, func(error) {}, config.StallTimeout, minAppendInterval
	p.start(config.Segment, config.After)
	return p
}

// Timeline implements Journal.
func (p *Postgres) Timeline() string { return p.timeline }

// Append implements Journal.
func (p *Postgres) Append(key uint8, record []byte) (LSN, error) {
	stripe := p.stripes.Of(key)
	stripe.Lock()
	defer stripe.Unlock()
	if err := p.currentTrouble(); err != nil {
		return 0, err
	}
	return p.add(key, record), nil
}

// AwaitRoom implements Journal. A table needs no room made in it.
func (p *Postgres) AwaitRoom() bool { return false }

// Rotate implements Journal.
func (p *Postgres) Rotate(outer sync.Locker, done func(last LSN)) {
	outer.Lock()
	defer outer.Unlock()
	p.stripes.Lock()
	defer p.stripes.Unlock()
	if p.filling.started.Load() {
		p.closeFrame(false)
	}
	p.segment++
	done(p.latest())
}

func (p *Postgres) writeFrame(f *frame) error {
	timeout := firstAppendTimeout
	for attempt := 1; p.ctx.Err() == nil; attempt++ {
		ctx, cancel := context.WithTimeout(p.ctx, timeout)
		fenced, err := p.table.AppendFrame(ctx, p.timeline, f.segment, int64(f.lsn), f.bytes[headerSize:])
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			timeout = min(2*timeout, maxAppendTimeout)
		}
		cancel()
		switch {
		case err == nil && fenced:
			return ErrFenced
		case err == nil:
			return nil
		case attempt == 1:
			continue // one broken connection, or one lost answer, is not an outage
		case attempt == 2:
			p.logger.Error("cannot append to the journal in Postgres; writes are refused until it works again", "error", err)
			p.stall(f)
		}
		time.Sleep(appendRetry)
	}
	return ErrClosed
}

// Trim implements Journal.
func (p *Postgres) Trim(ctx context.Context, segment int64) error {
	return p.table.DeleteFrames(ctx, p.timeline, segment)
}

// Abandon ends a journal that is known to be fenced, and returns its last LSN.
func (p *Postgres) Abandon() LSN {
	p.end(ErrFenced)
	p.cancel()
	<-p.stopped
	return p.lastLSN()
}

// Close implements Journal. A frame that cannot commit is dropped: nobody was told that it had.
func (p *Postgres) Close() error {
	_ = p.finish()
	p.Abandon()
	return nil
}

// Package writebehind holds accepted writes between the journal and Postgres: it keeps them
// pending in memory, flushes them, replays them after a crash, and merges them into reads.
package writebehind

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"footprints/internal/visit"
	"footprints/persistence"
	"footprints/persistence/changes"
	"footprints/persistence/journal"
)

// mostSegmentBytes is the size at which a flush comes early, unless the journal as a whole is small.
const mostSegmentBytes = 128 << 20

// ErrFull means that the unflushed writes have reached their bound.
var ErrFull = errors.New("the journal is full, because Postgres is down or not keeping up")

// Config sets up a Log.
type Config struct {
	Store       *persistence.Store
	Feed        *changes.Feed
	Dir         *journal.Dir
	MaxBytes    int64                // of unflushed writes
	Patience    time.Duration        // with a slow sync
	ClusterTime func() time.Duration // reads the steady clock
	Logger      *slog.Logger
	OnFailure   func(error) // the journal's disk failed, and the process must stop
}

// Log is safe for concurrent use.
type Log struct {
	Config
	journal  *journal.Journal
	life     context.Context // ends at Close
	end      context.CancelFunc
	flushing chan struct{} // held by the one flush that may run
	crowded  chan struct{}
	applied  atomic.Int64 // the Checkpoint that Postgres last confirmed
	wentBack atomic.Bool  // Postgres has lost writes that it confirmed, and nobody has been told yet

	mu      sync.Mutex
	open    *segment
	sealed  []*segment // oldest first
	scratch []byte
	relief  chan struct{} // closes when a flush cuts the open segment, or fails
	stats   FlushStats
}

// Open replays what an earlier run left in the journal, and starts a new segment.
func Open(ctx context.Context, config Config) (*Log, error) {
	l := &Log{Config: config, flushing: make(chan struct{}, 1), crowded: make(chan struct{}, 1), relief: make(chan struct{})}
	next, err := l.replay(ctx)
	if err != nil {
		return nil, fmt.Errorf("replaying the journal: %w", err)
	}
	// The old segments go only once the new one exists: its number is the record of how far we had come.
	if l.journal, err = journal.Start(l.Dir, next, l.Patience, l.OnFailure); err != nil {
		return nil, err
	}
	if err := l.Dir.RemoveLeft(); err != nil {
		return nil, errors.Join(err, l.journal.Close())
	}
	l.open = newSegment(next, 0)
	l.life, l.end = context.WithCancel(context.WithoutCancel(ctx))
	return l, nil
}

// Append accepts a write, unless there is no room for it. The caller must Wait before it answers.
func (l *Log) Append(key visit.SpaceKey, r *Record) (journal.LSN, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.unflushedBytes() >= l.MaxBytes {
		return 0, ErrFull
	}
	l.scratch = r.appendTo(l.scratch[:0])
	lsn, err := l.journal.Append(l.scratch)
	if err != nil {
		return 0, err
	}
	l.open.add(key, l.scratch, r.Version)
	l.open.last = lsn
	if l.isCrowded() {
		select {
		case l.crowded <- struct{}{}:
		default:
		}
	}
	return lsn, nil
}

// Wait returns once the lsn's write, and every one before it, is on disk.
func (l *Log) Wait(lsn journal.LSN) error { return l.journal.Wait(lsn) }

// Crowded signals that enough is pending to flush ahead of time.
func (l *Log) Crowded() <-chan struct{} { return l.crowded }

// Pace holds a bulk writer back, for at most patience, while flushes are working but behind.
// Bulk writers so slow to Postgres's pace, and leave the rest of the journal to everyone else.
func (l *Log) Pace(patience time.Duration) {
	l.mu.Lock()
	behind, relief := l.isCrowded() && !l.stats.Failing, l.relief
	l.mu.Unlock()
	if behind {
		select {
		case <-relief:
		case <-time.After(patience):
		}
	}
}

// Orphan says that the node has given up a partition, which the pending writes may belong to.
func (l *Log) Orphan() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.sealed {
		s.orphaned.Store(true)
	}
	l.open.orphaned.Store(l.open.bytes > 0)
}

// Applied is the Checkpoint that Postgres last confirmed.
func (l *Log) Applied() persistence.Checkpoint { return persistence.Checkpoint(l.applied.Load()) }

// Compare looks for a restore from a backup. confirmed is what Applied said before Postgres was asked, and found is its answer.
// Each flush has to look too, since it moves the Checkpoint past the evidence.
func (l *Log) Compare(confirmed, found persistence.Checkpoint) {
	if found < confirmed && l.applied.CompareAndSwap(int64(confirmed), int64(found)) {
		l.wentBack.Store(true)
	}
}

// WentBack reports, once for each time, that the database was found to lack writes that this journal had flushed to it.
func (l *Log) WentBack() bool { return l.wentBack.Swap(false) }

// Backlog describes the writes that Postgres does not have yet.
type Backlog struct {
	Bytes, MaxBytes int64
	Age             time.Duration // of the oldest
	FlushStats
}

// FlushStats counts the flushes that had something to write.
type FlushStats struct {
	Flushes, Failures int64
	FlushTime         time.Duration
	Failing           bool // the latest one failed
}

// Backlog reports on the unflushed writes.
func (l *Log) Backlog() Backlog {
	l.mu.Lock()
	defer l.mu.Unlock()
	b := Backlog{Bytes: l.unflushedBytes(), MaxBytes: l.MaxBytes, FlushStats: l.stats}
	if len(l.sealed) > 0 {
		b.Age = time.Since(l.sealed[0].since)
	} else if b.Bytes > 0 {
		b.Age = time.Since(l.open.since)
	}
	return b
}

// Close stops any flush and syncs the journal. What is still unflushed waits there for the next Open.
func (l *Log) Close() error {
	l.end()
	l.flushing <- struct{}{}
	return l.journal.Close()
}

// These need mu.

func (l *Log) isCrowded() bool { return l.open.bytes >= min(l.MaxBytes/4, mostSegmentBytes) }

func (l *Log) unflushedBytes() int64 {
	bytes := l.open.bytes
	for _, s := range l.sealed {
		bytes += s.bytes
	}
	return bytes
}

func (l *Log) relieve() {
	close(l.relief)
	l.relief = make(chan struct{})
}

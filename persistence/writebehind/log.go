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

	"footprints/internal/striped"
	"footprints/internal/visit"
	"footprints/persistence"
	"footprints/persistence/changes"
	"footprints/persistence/journal"
)

// ErrFull means that the unflushed writes have reached their bound.
var ErrFull = errors.New("the journal is full, because Postgres is down or not keeping up")

// Config sets up a Log.
type Config struct {
	Store        *persistence.Store
	Feed         *changes.Feed
	Dir          *journal.Dir // nil keeps the journal in Postgres
	Incarnation  string       // of this process
	MaxBytes     int64        // of unflushed writes
	StallTimeout time.Duration
	ClusterTime  func() time.Duration
	Logger       *slog.Logger
	OnFailure    func(error) // the journal's disk failed or is gone, and the process must stop
}

// Log is safe for concurrent use.
type Log struct {
	Config
	id, database string
	frames       *persistence.Frames
	current      atomic.Pointer[journal.Journal] // replaced under every stripe

	ctx    context.Context // ends at Close
	cancel context.CancelFunc

	flushing   chan struct{} // held by the one flush that may run
	recovering chan struct{} // held by the one Recover that may run
	crowded    chan struct{}
	untrimmed  int64 // the latest segment that is applied but not yet deleted, or zero; flushing guards it

	applied  atomic.Int64 // the Checkpoint that Postgres last confirmed
	wentBack atomic.Bool  // Postgres has lost writes that it confirmed, and nobody has been told yet

	// segments holds the unflushed ones, oldest first and the open one last. Only the holder of
	// flushing replaces the list, and it holds every stripe too when the open segment changes.
	segments atomic.Pointer[[]*segment]
	progress atomic.Int64 // how many of the oldest segment's bytes the running flush has applied
	failing  atomic.Bool  // see FlushStats

	// A partition's stripe guards its part of each segment, and its item of recovered.
	recovered [visit.Partitions]bool
	stripes   striped.Mutex

	mu    sync.Mutex // guards stats and orders confirm; no visit takes it
	stats FlushStats
}

// Open replays what an earlier process left in a disk journal, and starts a new timeline.
// The Postgres journal starts with the first Recover.
func Open(ctx context.Context, config Config) (*Log, error) {
	l := newLog(config)
	l.ctx, l.cancel = context.WithCancel(context.WithoutCancel(ctx))
	l.Store.Identify(l.id, l.Incarnation)
	open := l.openPostgres
	if l.Dir != nil {
		open = l.openDisk
	}
	if err := open(ctx); err != nil {
		l.cancel()
		return nil, err
	}
	return l, nil
}

func newLog(config Config) *Log {
	l := &Log{
		Config: config, id: journal.NewID(), frames: config.Store.Frames(),
		flushing: make(chan struct{}, 1), recovering: make(chan struct{}, 1), crowded: make(chan struct{}, 1),
	}
	l.setSegments(&segment{number: 1})
	if l.Dir != nil {
		l.id, l.database = l.Dir.ID(), l.Dir.Database()
	}
	return l
}

// ID names the node: for as long as its disk journal lives, or else for this process only.
func (l *Log) ID() string { return l.id }

// Database is the id of the database that the Log writes to.
func (l *Log) Database() string { return l.database }

func (l *Log) journal() journal.Journal { return *l.current.Load() }

func (l *Log) setJournal(j journal.Journal) { l.current.Store(&j) }

func (l *Log) timeline() string { return l.journal().Timeline() }

func (l *Log) unflushedSegments() []*segment { return *l.segments.Load() }

func (l *Log) setSegments(segments ...*segment) { l.segments.Store(&segments) }

func (l *Log) openSegment() *segment {
	segments := l.unflushedSegments()
	return segments[len(segments)-1]
}

// lock takes a partition's stripe, and returns it to be unlocked.
func (l *Log) lock(p visit.Partition) *sync.Mutex {
	stripe := l.stripes.Of(uint8(p))
	stripe.Lock()
	return stripe
}

// Append accepts a write. After an error nothing has changed. Otherwise the write may take effect
// whatever happens next, and the caller must call WaitDurable before it says that it has.
func (l *Log) Append(key visit.SpaceKey, r *visit.Record) (journal.LSN, error) {
	buffer := recordBuffers.Get().(*[]byte)
	defer recordBuffers.Put(buffer)
	*buffer = appendRecord((*buffer)[:0], r)
	for {
		lsn, err := l.tryAppend(key, *buffer, r)
		if !errors.Is(err, journal.ErrNoSpace) || !l.journal().AwaitRoom() {
			return lsn, err
		}
	}
}

var recordBuffers = sync.Pool{New: func() any { return new([]byte) }}

// tryAppend holds its stripe across both copies, so that no rotation comes between the journal's and memory's.
// Appends on other stripes may pass the check of MaxBytes together, and so exceed it by one record each.
func (l *Log) tryAppend(key visit.SpaceKey, encoded []byte, r *visit.Record) (journal.LSN, error) {
	p := key.Partition()
	defer l.lock(p).Unlock()
	switch {
	case l.Dir == nil && !l.recovered[p]:
		return 0, journal.ErrFenced
	case l.unflushedBytes() >= l.MaxBytes:
		return 0, ErrFull
	}
	lsn, err := l.journal().Append(uint8(p), encoded)
	if err != nil {
		return 0, err
	}
	open := l.openSegment()
	open.add(key, encoded, r)
	open.parts[p].last = lsn
	if l.isCrowded() {
		select {
		case l.crowded <- struct{}{}:
		default:
		}
	}
	return lsn, nil
}

// WaitDurable returns once the write with that LSN, and every one before it, would survive a crash.
// After an error the write may or may not.
func (l *Log) WaitDurable(ctx context.Context, lsn journal.LSN) error {
	return l.journal().WaitDurable(ctx, lsn)
}

// IsDurable reports whether WaitDurable would return at once, with no error.
func (l *Log) IsDurable(lsn journal.LSN) bool { return l.journal().IsDurable(lsn) }

// Applied is the Checkpoint that Postgres last confirmed.
func (l *Log) Applied() persistence.Checkpoint { return persistence.Checkpoint(l.applied.Load()) }

// confirm raises Applied. Slices commit in any order.
func (l *Log) confirm(checkpoint persistence.Checkpoint) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.applied.Store(max(l.applied.Load(), int64(checkpoint)))
}

// Compare looks for a restore from a backup. confirmed is what Applied said before Postgres was asked, and found is its answer.
// Each flush has to look too, since it moves the Checkpoint past the evidence.
func (l *Log) Compare(confirmed, found persistence.Checkpoint) {
	if found < confirmed && l.applied.CompareAndSwap(int64(confirmed), int64(found)) {
		l.wentBack.Store(true)
	}
}

// WentBack reports, once for each time, that the database was found to lack writes that this node had flushed to it.
func (l *Log) WentBack() bool { return l.wentBack.Swap(false) }

// Close stops any flush and commits the journal. What is still unflushed waits there to be replayed.
func (l *Log) Close() error {
	l.cancel()
	l.recovering <- struct{}{}
	l.flushing <- struct{}{}
	if err := l.journal().Close(); err != nil {
		return fmt.Errorf("closing the journal: %w", err)
	}
	if l.Dir == nil && l.Backlog().Bytes == 0 {
		ctx, cancel := context.WithTimeout(context.Background(), l.StallTimeout)
		defer cancel()
		_ = l.Store.EndTimeline(ctx, l.timeline()) // or else whoever next fences an expired node does it
	}
	return nil
}

// acquire takes a lock that is a channel with room for one.
func acquire(ctx context.Context, lock chan<- struct{}) error {
	select {
	case lock <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

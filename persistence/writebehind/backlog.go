package writebehind

import (
	"context"
	"time"
)

const (
	// maxSegmentBytes is the size at which a flush comes early, unless the journal as a whole is small.
	maxSegmentBytes = 192 << 20
	// halfwayDelay is what a bulk writer waits when the backlog is halfway from that size to its ceiling.
	halfwayDelay = 50 * time.Millisecond
	// overdueAfter is when a flush has run into the time of the next, at the default interval.
	overdueAfter = 5 * time.Second
)

// Backlog describes the writes that the tables do not have yet.
type Backlog struct {
	Bytes, MaxBytes int64
	Age             time.Duration // of the oldest
	FlushStats
}

// FlushStats counts the flushes that had something to write.
type FlushStats struct {
	Flushes, Failures int64
	FlushTime         time.Duration
	Failing           bool // the latest one failed, or has had to start again
}

// Backlog reports on the unflushed writes. It waits for appends that are under way, so it counts
// every record that the journal has taken. That takes every stripe, which a visit must not do.
func (l *Log) Backlog() Backlog {
	l.stripes.Lock()
	defer l.stripes.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	b := Backlog{Bytes: l.unflushedBytes(), MaxBytes: l.MaxBytes, FlushStats: l.stats}
	b.Failing = l.failing.Load()
	if since := l.unflushedSegments()[0].since.Load(); since != nil {
		b.Age = time.Since(*since)
	}
	return b
}

// Crowded signals that enough is pending to flush ahead of time.
func (l *Log) Crowded() <-chan struct{} { return l.crowded }

// Pace holds a bulk writer back while flushes are working but behind, for at most maxDelay.
// Bulk writers so slow to Postgres's rate, and leave the rest of the journal to everyone else.
func (l *Log) Pace(ctx context.Context, maxDelay time.Duration) {
	delay := l.delay()
	if delay == 0 || l.failing.Load() {
		return
	}
	select {
	case <-time.After(min(delay, maxDelay)):
	case <-ctx.Done():
	}
}

func (l *Log) delay() time.Duration {
	return backpressure(l.unflushedBytes()-l.progress.Load(), l.flushThreshold())
}

// isFallingBehind reports whether the running flush is overdue, holds bulk writers back noticeably, or has a failed one to make up for.
func (l *Log) isFallingBehind(flushingFor time.Duration) bool {
	return flushingFor > overdueAfter || l.delay() > halfwayDelay/2 || l.failing.Load()
}

// backpressure grows smoothly from nothing at the threshold, and steeply near the ceiling. The
// backlog therefore settles where writers add as much as flushes take away, with every writer waiting a little.
func backpressure(backlog, threshold int64) time.Duration {
	// Memory holds a segment until all of it is applied, so up to twice the backlog: 7/8 of the bound.
	ceiling := threshold * 7 / 4
	if backlog <= threshold {
		return 0
	}
	room := max(ceiling-backlog, threshold/64, 1)
	return time.Duration(float64(halfwayDelay) * float64(backlog-threshold) / float64(room))
}

func (l *Log) flushThreshold() int64 { return min(l.MaxBytes/4, maxSegmentBytes) }

func (l *Log) isCrowded() bool { return l.openSegment().bytes.Load() >= l.flushThreshold() }

func (l *Log) unflushedBytes() (bytes int64) {
	for _, s := range l.unflushedSegments() {
		bytes += s.bytes.Load()
	}
	return bytes
}

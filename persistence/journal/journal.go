// Package journal is the local append-only log that makes writing behind safe. It stores opaque
// records in checksummed frames, many records to a sync, in files called segments.
package journal

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// ErrStalled means that a sync has been running for longer than callers can wait.
var ErrStalled = errors.New("the journal's disk is not answering")

// LSN stands for one frame. Tickets rise, and the zero LSN is always synced.
type LSN uint64

// frame collects the records of one sync.
type frame struct {
	lsn     LSN
	segment *segment
	offset  int64
	bytes   []byte
	last    bool
}

// Journal appends to the newest segment of a Dir.
type Journal struct {
	dir       *Dir
	patience  time.Duration
	onFailure func(error)
	synced    atomic.Uint64 // the latest LSN that is on disk
	work      chan struct{}
	stopped   chan struct{}

	mu       sync.Mutex
	open     *segment
	issued   LSN
	filling  *frame   // nil when no record is waiting for a frame to close
	closed   []*frame // waiting for the writer
	spare    []byte
	waiters  [2]sync.Cond // by the parity of the lsn, so that a sync wakes only its own
	waiting  [2]int
	wanted   int // callers, at which gathered is closed
	gathered chan struct{}
	trouble  error // ErrStalled while it lasts, or the failure that ended the journal
}

// Start opens a new segment. Wait gives up on a sync that takes longer than patience. onFailure is
// called if a write or sync fails: memory is then ahead of the disk, and the process must stop.
func Start(dir *Dir, segment int64, patience time.Duration, onFailure func(error)) (*Journal, error) {
	open, err := dir.createSegment(segment)
	if err != nil {
		return nil, err
	}
	j := &Journal{
		dir: dir, patience: patience, onFailure: onFailure, open: open,
		work: make(chan struct{}, 1), stopped: make(chan struct{}),
	}
	j.waiters[0].L, j.waiters[1].L = &j.mu, &j.mu
	go j.writeFrames()
	return j, nil
}

// Append takes a copy of record and returns at once. After an error nothing was taken.
func (j *Journal) Append(record []byte) (LSN, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.trouble != nil {
		return 0, j.trouble
	}
	// One header for the record's frame, and one so that Cut always has room.
	if err := j.open.reserve(len(record) + 2*headerSize); err != nil {
		return 0, fmt.Errorf("the journal cannot grow: %w", err)
	}
	f := j.fillingFrame()
	f.bytes = append(f.bytes, record...)
	j.open.size += int64(len(record))
	return f.lsn, nil
}

func (j *Journal) fillingFrame() *frame {
	if j.filling == nil {
		j.issued++
		j.filling = &frame{lsn: j.issued, segment: j.open, offset: j.open.size, bytes: append(j.spare, zeros[:headerSize]...)}
		j.spare = nil
		j.open.size += headerSize
		select {
		case j.work <- struct{}{}:
		default:
		}
	}
	return j.filling
}

// Wait returns once the lsn's frame, and every frame before it, is on disk.
// After an error the frame may or may not get there.
func (j *Journal) Wait(lsn LSN) error {
	if LSN(j.synced.Load()) >= lsn {
		return nil
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.waiting[lsn%2]++; j.gathered != nil && j.waiting[lsn%2] >= j.wanted {
		close(j.gathered)
		j.gathered = nil
	}
	for LSN(j.synced.Load()) < lsn {
		if j.trouble != nil {
			return j.trouble
		}
		j.waiters[lsn%2].Wait()
	}
	return nil
}

// Cut ends the open segment, which must hold a record, and opens the next. It holds outer while it
// does, and calls done under it, so that the caller can keep its own view in step with Append.
// Only one goroutine at a time may call Cut.
func (j *Journal) Cut(outer sync.Locker, done func(last LSN)) error {
	next, err := j.dir.createSegment(j.open.number + 1)
	if err != nil {
		return err
	}
	outer.Lock()
	defer outer.Unlock()
	j.mu.Lock()
	defer j.mu.Unlock()
	f := j.fillingFrame()
	f.last = true
	j.closed, j.filling, j.open = append(j.closed, f), nil, next
	done(f.lsn)
	return nil
}

// Close syncs what was appended and stops. Later calls to Append fail.
func (j *Journal) Close() error {
	j.mu.Lock()
	last := j.issued
	j.mu.Unlock()
	if err := j.Wait(last); err != nil {
		return err
	}
	j.mu.Lock()
	j.setTrouble(errors.New("the journal is closed"))
	close(j.work)
	j.mu.Unlock()
	<-j.stopped
	return j.open.file.Close()
}

// setTrouble needs mu. A failure is final; only a stall passes.
func (j *Journal) setTrouble(err error) {
	if j.trouble == nil || errors.Is(j.trouble, ErrStalled) {
		j.trouble = err
		j.waiters[0].Broadcast()
		j.waiters[1].Broadcast()
	}
}

package journal

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// DiskConfig sets up a Disk.
type DiskConfig struct {
	Dir          *Dir
	Segment      int64         // the first to write
	StallTimeout time.Duration // WaitDurable gives up on a sync that takes longer
	// OnFailure is called if a write or sync fails. Memory is then ahead of the disk, and the process must stop.
	OnFailure func(error)
	// OnRemoved is called when the folder is found to be gone. Only memory has the unflushed records then.
	OnRemoved func()
}

// Disk is the Journal that lives in a Dir.
type Disk struct {
	groupCommit
	dir       *Dir
	onRemoved func()
	trimmed   int64

	removed atomic.Bool
	open    atomic.Pointer[segmentFile] // it changes only under every stripe
	// unsynced has the open segment, and those whose last frame is still to be written. groupCommit.mu guards it.
	unsynced map[int64]*segmentFile

	allocating sync.Mutex // held while a file is created or grown
	needRoom   chan struct{}
	room       atomic.Pointer[roomRequest] // nil unless an allocation is under way
	isFull     atomic.Bool                 // the latest allocation failed
}

// StartDisk begins to write the Dir's timeline.
func StartDisk(config DiskConfig) (*Disk, error) {
	d := &Disk{dir: config.Dir, onRemoved: config.OnRemoved, trimmed: config.Segment - 1, needRoom: make(chan struct{}, 1)}
	first := newSegmentFile(config.Segment, minHeadroom)
	d.open.Store(first)
	d.unsynced = map[int64]*segmentFile{config.Segment: first}
	// A file with no room in it does not stop the start: the node can still answer reads.
	if err := d.allocate(first); first.file == nil {
		return nil, err
	}
	d.write, d.onFailure, d.stallTimeout = d.writeFrame, config.OnFailure, config.StallTimeout
	d.onClose = func() { d.open.Load().size.Add(headerSize) }
	d.start(config.Segment, 0)
	go d.keepRoom()
	return d, nil
}

// Timeline implements Journal.
func (d *Disk) Timeline() string { return d.dir.Timeline() }

// Append implements Journal.
func (d *Disk) Append(key uint8, record []byte) (LSN, error) {
	stripe := d.stripes.Of(key)
	stripe.Lock()
	defer stripe.Unlock()
	if err := d.currentTrouble(); err != nil {
		return 0, err
	}
	if d.removed.Load() {
		return 0, ErrRemoved
	}
	fits, isLow := d.open.Load().reserve(int64(len(record)))
	if isLow {
		d.requestRoom()
	}
	if !fits {
		return 0, ErrNoSpace
	}
	return d.add(key, record), nil
}

// Rotate implements Journal. It cannot fail, so that no state of the disk keeps memory from being flushed.
func (d *Disk) Rotate(outer sync.Locker, done func(last LSN)) {
	open := d.open.Load()
	next := newSegmentFile(open.number+1, headroomAfter(open.size.Load()/4))
	_ = d.allocate(next) // after an error it has no room, so Append asks for some and is refused
	d.checkPresent(d.dir.hasIdentity())
	d.mu.Lock()
	d.unsynced[next.number] = next
	d.mu.Unlock()

	outer.Lock()
	defer outer.Unlock()
	d.stripes.Lock()
	defer d.stripes.Unlock()
	d.closeFrame(true)
	d.segment = next.number
	d.open.Store(next)
	done(d.latest())
}

func (d *Disk) writeFrame(f *frame) error {
	d.mu.Lock()
	s := d.unsynced[f.segment]
	if f.last {
		delete(d.unsynced, f.segment)
	}
	d.mu.Unlock()

	finishFrame(f.bytes, s.seed, s.written, f.last)
	_, err := s.file.WriteAt(f.bytes, s.written)
	if err == nil {
		err = s.file.Sync()
	}
	s.written += int64(len(f.bytes))
	d.checkPresent(d.dir.holds(s))
	if err == nil && f.last {
		err = s.file.Close()
	}
	if err != nil {
		return fmt.Errorf("the journal could not be synced: %w", err)
	}
	return nil
}

// checkPresent stops taking records once the folder is gone: writes to a deleted file succeed, and keep nothing.
func (d *Disk) checkPresent(present bool) {
	if present {
		return
	}
	d.stripes.Lock() // so that the flush which follows finds every record that was taken
	d.removed.Store(true)
	d.stripes.Unlock()
	d.onRemoved()
}

// Trim implements Journal.
func (d *Disk) Trim(_ context.Context, segment int64) error {
	if !d.dir.hasIdentity() {
		return nil // whatever is at that path now is not this journal
	}
	for ; d.trimmed < segment; d.trimmed++ {
		if err := d.dir.remove(d.trimmed + 1); err != nil {
			return err
		}
	}
	return nil
}

// Close implements Journal.
func (d *Disk) Close() error {
	if err := d.finish(); err != nil {
		return err // a sync may still be running
	}
	<-d.stopped
	d.allocating.Lock()
	defer d.allocating.Unlock()
	if file := d.open.Load().file; file != nil {
		return file.Close()
	}
	return nil
}

package journal

import (
	"context"
	"fmt"
	"sync"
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

	allocating sync.Mutex // held while a file is created or grown
	needRoom   chan struct{}

	// groupCommit.mu guards the rest.
	open     *segmentFile
	unsynced map[int64]*segmentFile // open, and those whose last frame is still to be written
	removed  bool
	room     roomRequest
}

// StartDisk begins to write the Dir's timeline.
func StartDisk(config DiskConfig) (*Disk, error) {
	d := &Disk{dir: config.Dir, onRemoved: config.OnRemoved, trimmed: config.Segment - 1, needRoom: make(chan struct{}, 1)}
	d.open = &segmentFile{number: config.Segment, headroom: minHeadroom}
	d.unsynced = map[int64]*segmentFile{config.Segment: d.open}
	// A file with no room in it does not stop the start: the node can still answer reads.
	if err := d.allocate(d.open); d.open.file == nil {
		return nil, err
	}
	d.write, d.onFailure, d.stallTimeout = d.writeFrame, config.OnFailure, config.StallTimeout
	d.start(config.Segment, 0)
	go d.keepRoom()
	return d, nil
}

// Timeline implements Journal.
func (d *Disk) Timeline() string { return d.dir.Timeline() }

// Append implements Journal.
func (d *Disk) Append(record []byte) (LSN, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case d.trouble != nil:
		return 0, d.trouble
	case d.removed:
		return 0, ErrRemoved
	}
	// One header is for the record's frame, and one so that Rotate always has room.
	s, needed := d.open, int64(len(record)+2*headerSize)
	if s.size+needed > s.allocated {
		s.headroom = max(s.headroom, needed)
		d.requestRoom()
		return 0, ErrNoSpace
	}
	if d.filling == nil {
		s.size += headerSize
	}
	s.size += int64(len(record))
	if s.isLow() {
		d.requestRoom()
	}
	return d.add(record), nil
}

// Rotate implements Journal. It cannot fail, so that no state of the disk keeps memory from being flushed.
func (d *Disk) Rotate(outer sync.Locker, done func(last LSN)) {
	d.mu.Lock()
	next := &segmentFile{number: d.segment + 1, headroom: headroomAfter(d.open.size / 4)}
	d.mu.Unlock()
	_ = d.allocate(next) // after an error it has no room, so Append asks for some and is refused
	d.checkPresent(d.dir.hasIdentity())

	outer.Lock()
	defer outer.Unlock()
	d.mu.Lock()
	defer d.mu.Unlock()
	last := d.add(nil)
	d.filling.last = true
	d.filling, d.segment, d.open, d.unsynced[next.number] = nil, next.number, next, next
	done(last)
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
	d.mu.Lock()
	d.removed = true
	d.mu.Unlock()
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
	if d.open.file == nil {
		return nil
	}
	return d.open.file.Close()
}

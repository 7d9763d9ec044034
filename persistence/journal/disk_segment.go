package journal

import (
	"errors"
	"io/fs"
	"time"
)

// Space is allocated ahead of the records, by a goroutine of its own. Append takes only what fits,
// so a full disk refuses a record before anything has changed, and Append never touches the disk.
const (
	minHeadroom = 64 << 10
	maxHeadroom = 2 << 20

	// maxRoomWait is how long callers wait for one allocation, when a burst has used up the headroom.
	maxRoomWait = time.Second
	// allocateRetry is how soon room is looked for again on a full disk.
	allocateRetry = 50 * time.Millisecond
)

func headroomAfter(size int64) int64 { return min(max(size, minHeadroom), maxHeadroom) }

// segmentFile is a segment that is being written.
type segmentFile struct {
	number int64

	// These are set before allocated first rises above zero, and then do not change.
	file File
	info fs.FileInfo
	seed uint32

	written int64 // only the committing goroutine uses it

	// groupCommit.mu guards the rest.
	size      int64 // of its frames, written or not
	allocated int64
	headroom  int64 // how far allocated should be ahead of size
}

func (s *segmentFile) isLow() bool { return s.allocated-s.size < s.headroom/2 }

// roomRequest is the allocation that is under way, if done is not nil.
type roomRequest struct {
	done    chan struct{}
	since   time.Time
	failing bool // the latest attempt failed
}

// requestRoom needs mu.
func (d *Disk) requestRoom() {
	if d.room.done == nil {
		d.room.done, d.room.since = make(chan struct{}), time.Now()
		signal(d.needRoom)
	}
}

// AwaitRoom implements Journal.
func (d *Disk) AwaitRoom() bool {
	d.mu.Lock()
	room := d.room
	d.mu.Unlock()
	switch {
	case room.failing:
		return false
	case room.done == nil:
		return true
	}
	select {
	case <-room.done:
		return true
	case <-time.After(maxRoomWait - time.Since(room.since)):
		return false
	}
}

// keepRoom grows the open segment whenever Append asks, and goes on trying while the disk is full.
func (d *Disk) keepRoom() {
	var retry <-chan time.Time
	for {
		select {
		case <-d.stopped:
			return
		case <-d.needRoom:
		case <-retry:
		}
		d.mu.Lock()
		s := d.open
		d.mu.Unlock()
		err := d.allocate(s)

		d.mu.Lock()
		if d.room.done != nil {
			close(d.room.done)
		}
		// A segment that was rotated meanwhile may have been closed, which says nothing about the disk.
		d.room, retry = roomRequest{failing: err != nil && s == d.open}, nil
		if d.room.failing {
			retry = time.After(allocateRetry)
		}
		d.mu.Unlock()
	}
}

// allocate creates the segment's file if need be, and tops up its headroom.
func (d *Disk) allocate(s *segmentFile) error {
	d.allocating.Lock()
	defer d.allocating.Unlock()
	if s.file == nil {
		if err := d.dir.create(s); err != nil {
			return err
		}
	}
	d.mu.Lock()
	s.headroom = max(s.headroom, headroomAfter(s.size))
	from, to := s.allocated, s.size+s.headroom
	d.mu.Unlock()
	if from >= to {
		return nil
	}
	n, err := s.file.Allocate(from, int(to-from))

	d.mu.Lock()
	defer d.mu.Unlock()
	s.allocated += int64(n)
	return err
}

// create makes the segment's file. It can only exist already if it is empty, since numbers are never reused.
func (d *Dir) create(s *segmentFile) error {
	if !d.hasIdentity() {
		return ErrRemoved
	}
	file, err := d.FS.Create(d.segmentPath(s.number))
	if err != nil {
		return err
	}
	info, err := file.Stat()
	if err = errors.Join(err, syncDir(d.path)); err != nil {
		return errors.Join(err, file.Close())
	}
	s.file, s.info, s.seed = file, info, seedOf(d.Timeline(), s.number)
	return nil
}

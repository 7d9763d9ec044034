package journal

import (
	"errors"
	"io/fs"
	"sync/atomic"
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

	size      atomic.Int64 // of its records, written or not, and the headers of its closed frames
	allocated atomic.Int64
	headroom  atomic.Int64 // how far allocated should be ahead of size
}

func newSegmentFile(number, headroom int64) *segmentFile {
	s := &segmentFile{number: number}
	s.headroom.Store(headroom)
	return s
}

// reserve takes room for a record if it fits, and says whether more should be allocated.
// It leaves room for two headers: that of the record's frame, and one so that Rotate always has room.
func (s *segmentFile) reserve(bytes int64) (fits, isLow bool) {
	needed := bytes + 2*headerSize
	for {
		size := s.size.Load()
		free := s.allocated.Load() - size
		if needed > free {
			s.raiseHeadroom(needed)
			return false, true
		}
		if s.size.CompareAndSwap(size, size+bytes) {
			return true, free-bytes < s.headroom.Load()/2
		}
	}
}

// raiseHeadroom returns the new headroom.
func (s *segmentFile) raiseHeadroom(atLeast int64) int64 {
	for {
		old := s.headroom.Load()
		if old >= atLeast || s.headroom.CompareAndSwap(old, atLeast) {
			return max(old, atLeast)
		}
	}
}

// roomRequest is an allocation that is under way.
type roomRequest struct {
	done  chan struct{}
	since time.Time
}

func (d *Disk) requestRoom() {
	if d.room.Load() == nil && d.room.CompareAndSwap(nil, &roomRequest{make(chan struct{}), time.Now()}) {
		signal(d.needRoom)
	}
}

// AwaitRoom implements Journal.
func (d *Disk) AwaitRoom() bool {
	room := d.room.Load()
	switch {
	case d.isFull.Load():
		return false
	case room == nil:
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
		s := d.open.Load()
		// A segment that was rotated meanwhile may have been closed, which says nothing about the disk.
		failed := d.allocate(s) != nil && s == d.open.Load()
		d.isFull.Store(failed)
		if room := d.room.Swap(nil); room != nil {
			close(room.done)
		}
		retry = nil
		if failed {
			retry = time.After(allocateRetry)
		}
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
	size := s.size.Load()
	from, to := s.allocated.Load(), size+s.raiseHeadroom(headroomAfter(size))
	if from >= to {
		return nil
	}
	n, err := s.file.Allocate(from, int(to-from))
	s.allocated.Add(int64(n))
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

package journal

import (
	"errors"
	"fmt"
	"time"
)

const (
	// A sync costs as much CPU as several requests, so under load the writer lingers to share it
	// among more of them. Fewer callers than crowd to a sync is not load, and pays no delay.
	crowd  = 4
	linger = 500 * time.Microsecond

	mostSpare = 1 << 20
)

// writeFrames is the only goroutine that writes frames, so they reach the disk in ticket order.
func (j *Journal) writeFrames() {
	defer close(j.stopped)
	var writing Ticket // guarded by mu
	stall := time.AfterFunc(j.patience, func() {
		j.mu.Lock()
		defer j.mu.Unlock()
		if writing > Ticket(j.synced.Load()) {
			j.setTrouble(ErrStalled)
		}
	})
	defer stall.Stop()

	callers := 0
	for range j.work {
		for {
			if callers >= crowd {
				time.Sleep(linger)
			}
			j.mu.Lock()
			f := j.nextFrame()
			if f != nil {
				writing = f.ticket
			}
			j.mu.Unlock()
			if f == nil {
				callers = 0
				break
			}
			stall.Reset(j.patience)
			if err := f.write(); err != nil {
				j.fail(fmt.Errorf("the journal could not be synced: %w", err))
				return
			}
			callers = j.release(f)
		}
	}
}

// nextFrame needs mu.
func (j *Journal) nextFrame() (f *frame) {
	if len(j.closed) > 0 {
		f, j.closed = j.closed[0], j.closed[1:]
	} else {
		f, j.filling = j.filling, nil
	}
	return f
}

func (f *frame) write() error {
	finishFrame(f.bytes, f.segment.seed, f.offset, f.last)
	if _, err := f.segment.file.WriteAt(f.bytes, f.offset); err != nil {
		return err
	}
	if err := datasync(f.segment.file); err != nil || !f.last {
		return err
	}
	return f.segment.file.Close()
}

// release wakes those who wait for f, and returns how many they are.
func (j *Journal) release(f *frame) (callers int) {
	j.mu.Lock()
	j.synced.Store(uint64(f.ticket))
	if errors.Is(j.trouble, ErrStalled) {
		j.trouble = nil
	}
	if cap(f.bytes) <= mostSpare {
		j.spare = f.bytes[:0]
	}
	callers, j.waiting[f.ticket%2] = j.waiting[f.ticket%2], 0
	j.mu.Unlock()
	j.waiters[f.ticket%2].Broadcast()
	return callers
}

func (j *Journal) fail(err error) {
	j.mu.Lock()
	j.setTrouble(err)
	j.mu.Unlock()
	j.onFailure(err)
}

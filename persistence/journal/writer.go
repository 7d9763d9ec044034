package journal

import (
	"errors"
	"fmt"
	"runtime"
	"time"
)

const (
	// A sync costs as much CPU as several requests. So when a crowd of callers was about at the last
	// one, the writer waits until most of that many are here again, but no longer than linger.
	// Fewer callers than a crowd is not load, and pays no delay.
	crowd  = 12
	linger = 1500 * time.Microsecond

	mostSpare = 1 << 20
)

// writeFrames is the only goroutine that writes frames, so they reach the disk in lsn order.
func (j *Journal) writeFrames() {
	defer close(j.stopped)
	var writing LSN // guarded by mu
	stall := time.AfterFunc(j.patience, func() {
		j.mu.Lock()
		defer j.mu.Unlock()
		if writing > LSN(j.synced.Load()) {
			j.setTrouble(ErrStalled)
		}
	})
	defer stall.Stop()

	callers, impatient := 0, time.NewTimer(linger)
	for range j.work {
		for {
			if callers >= crowd {
				j.gather(callers-callers/8, impatient)
			} else {
				runtime.Gosched() // callers that are ready to run join this sync; with none it costs nothing
			}
			j.mu.Lock()
			f := j.nextFrame()
			if f != nil {
				writing = f.lsn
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

// gather returns once that many callers wait for the next frame, or the time to linger is up.
func (j *Journal) gather(callers int, impatient *time.Timer) {
	gathered := make(chan struct{})
	j.mu.Lock()
	next := LSN(j.synced.Load()) + 1
	enough := j.waiting[next%2] >= callers
	j.wanted, j.gathered = callers, gathered
	j.mu.Unlock()
	if !enough {
		impatient.Reset(linger)
		select {
		case <-gathered:
		case <-impatient.C:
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

// release wakes those who wait for f, and returns how many callers there are, those for the next frame included.
func (j *Journal) release(f *frame) (callers int) {
	j.mu.Lock()
	j.synced.Store(uint64(f.lsn))
	if errors.Is(j.trouble, ErrStalled) {
		j.trouble = nil
	}
	if cap(f.bytes) <= mostSpare {
		j.spare = f.bytes[:0]
	}
	callers, j.waiting[f.lsn%2], j.gathered = j.waiting[0]+j.waiting[1], 0, nil
	j.mu.Unlock()
	j.waiters[f.lsn%2].Broadcast()
	return callers
}

func (j *Journal) fail(err error) {
	j.mu.Lock()
	j.setTrouble(err)
	j.mu.Unlock()
	j.onFailure(err)
}

package load

import (
	"encoding/binary"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

func (r *run) interval() time.Duration { return time.Second / time.Duration(r.plan.Rate) }

// pace releases each request when it is due. It reads a timerfd because an idle Go runtime rounds
// its own sleeps up to a millisecond, which would be charged to the server as latency.
func (r *run) pace() error {
	defer close(r.due)
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return err
	}
	timer := os.NewFile(uintptr(fd), "timerfd")
	defer func() { _ = timer.Close() }()

	// Request n is due at start + n intervals, so the start is the moment the timer is armed.
	every := unix.NsecToTimespec(r.interval().Nanoseconds())
	r.start = time.Now()
	if err := unix.TimerfdSettime(fd, 0, &unix.ItimerSpec{Interval: every, Value: every}, nil); err != nil {
		return err
	}
	var ticks [8]byte
	for left := r.plan.Requests; left > 0 && !r.over.Load(); {
		if _, err := timer.Read(ticks[:]); err != nil {
			return err
		}
		for n := binary.NativeEndian.Uint64(ticks[:]); n > 0 && left > 0; n, left = n-1, left-1 {
			r.due <- struct{}{}
		}
	}
	return nil
}

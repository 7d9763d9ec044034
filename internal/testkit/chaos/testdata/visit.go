package visit

import (
	"bytes"
	"runtime/debug"
	"time"

	"footprints/internal/testkit/chaos/switches"
)

func SystemClock() Clock {
	clock, board := original_SystemClock(), switches.Own()
	return func() (Time, time.Duration) {
		if board.PanicInTurn.On.Load() && bytes.Contains(debug.Stack(), []byte("actors.(*space).")) && board.PanicInTurn.HitOnce() {
			panic("injected")
		}
		wall, monotonic := clock()
		return wall + Time(board.Skew.Load()), monotonic
	}
}

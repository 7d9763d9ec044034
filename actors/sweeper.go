package actors

import (
	"context"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"footprints/persistence"
)

const (
	sweepStepTimeout = 10 * time.Second
	// maxSweepPause is the longest wait between steps that fail, or find everything locked.
	maxSweepPause = 200 * time.Millisecond
)

// sweeper carries forward the erasures, hides and returns of members that have been committed.
// It works for all of a node's requests at once, and goes on after they have stopped waiting.
type sweeper struct {
	store  *persistence.Store
	logger *slog.Logger
	woken  chan struct{}
	latest atomic.Pointer[sweepReport]
}

// sweepReport is the outcome of one step.
type sweepReport struct {
	persistence.SweepProgress
	replaced chan struct{}
}

func newSweeper(store *persistence.Store, logger *slog.Logger) *sweeper {
	s := &sweeper{store: store, logger: logger, woken: make(chan struct{}, 1)}
	s.latest.Store(&sweepReport{replaced: make(chan struct{})})
	return s
}

// resume takes up the sweeps that another process, or a failure, has left unfinished.
func (s *sweeper) resume(ctx context.Context) error {
	found, err := s.store.HasSweeps(ctx)
	if found {
		signal(s.woken)
	}
	return err
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (s *sweeper) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.woken:
			s.finishAll(ctx)
		}
	}
}

func (s *sweeper) finishAll(ctx context.Context) {
	for pause := time.Duration(0); ; {
		select {
		case <-ctx.Done():
			return
		case <-s.woken:
		case <-time.After(pause):
		}
		limited, cancel := context.WithTimeout(ctx, sweepStepTimeout)
		progress, err := s.store.SweepStep(limited)
		cancel()
		if err == nil {
			close(s.latest.Swap(&sweepReport{progress, make(chan struct{})}).replaced)
		}
		switch {
		case err == nil && len(progress.Pending) == 0:
			return
		case err == nil && progress.Moved:
			pause = 0
		case err != nil && pause == maxSweepPause:
			s.logger.Debug("a sweep failed, and will be tried again after the next flush", "error", err)
			return
		default:
			pause = min(max(2*pause, time.Millisecond), maxSweepPause)
		}
	}
}

// await waits for the sweeps of some changes, and returns a version from which on they have all taken effect.
func (s *sweeper) await(ctx context.Context, deadline time.Time, changes persistence.Committed) (version int64, done bool) {
	if len(changes.Sweeps) == 0 {
		return changes.Version, true
	}
	timeout := time.NewTimer(time.Until(deadline))
	defer timeout.Stop()
	report := s.latest.Load()
	signal(s.woken)
	for {
		select {
		case <-report.replaced:
		case <-timeout.C:
			return 0, false
		case <-ctx.Done():
			return 0, false
		}
		report = s.latest.Load()
		isPending := func(sweep int64) bool {
			_, found := slices.BinarySearch(report.Pending, sweep)
			return found
		}
		if report.Version >= changes.Version && !slices.ContainsFunc(changes.Sweeps, isPending) {
			return report.Version, true
		}
	}
}

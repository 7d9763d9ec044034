// Package query bounds the requests that wait for Postgres, and turns their failures into refusals that name the cause.
package query

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"footprints/internal/visit"
	"footprints/persistence"
	"footprints/persistence/journal"
)

// maxWaiting bounds each priority apart, so that users' queries crowd out neither visits nor what memory can answer.
const maxWaiting = 512

// The refusals.
var (
	ErrPostgresDown = visit.Errorf(visit.Unavailable, "this needs Postgres, which is not answering")
	ErrBusy         = visit.Errorf(visit.Unavailable, "the server has more queries waiting than its connections to Postgres can serve")
	ErrJournal      = visit.Errorf(visit.Unavailable, "the journal has not confirmed the latest writes")
	ErrLate         = visit.Errorf(visit.Unavailable, "the request ran out of time before its turn")

	errSlow = visit.Errorf(visit.Unavailable, "Postgres did not finish the query within the request's time")
)

// Gate is safe for concurrent use.
type Gate struct {
	isDown  func() bool
	logger  *slog.Logger
	waiting [2]*semaphore.Weighted // by priority
	rareLog rate.Sometimes
}

// NewGate makes a Gate that refuses at once while isDown reports an outage.
func NewGate(isDown func() bool, logger *slog.Logger) *Gate {
	return &Gate{
		isDown: isDown, logger: logger, rareLog: rate.Sometimes{Interval: 5 * time.Second},
		waiting: [...]*semaphore.Weighted{semaphore.NewWeighted(maxWaiting), semaphore.NewWeighted(maxWaiting)},
	}
}

// Run calls fn, which needs Postgres. Its error is a *visit.Error that says that nothing happened.
func (g *Gate) Run(ctx context.Context, deadline time.Time, priority persistence.Priority, fn func(context.Context) error) error {
	switch {
	case g.isDown():
		return ErrPostgresDown
	case ctx.Err() != nil || time.Until(deadline) <= 0:
		return ErrLate
	case !g.waiting[priority].TryAcquire(1):
		return ErrBusy
	}
	defer g.waiting[priority].Release(1)
	limited, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	err := fn(limited)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ErrLate
	}
	g.rareLog.Do(func() { g.logger.Warn("a query failed", "error", err) })
	switch {
	case g.isDown():
		return ErrPostgresDown
	case errors.Is(err, persistence.ErrBusy):
		return ErrBusy
	case errors.Is(err, journal.ErrStalled), errors.Is(err, journal.ErrFenced):
		return ErrJournal
	case limited.Err() != nil:
		return errSlow
	}
	return ErrPostgresDown
}

package persistence

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
)

// ErrBusy marks work that never began, because all the connections for its kind stayed in use until its deadline.
var ErrBusy = errors.New("every connection to Postgres is in use")

// pool is the connections for one kind of work.
type pool struct {
	*pgxpool.Pool
	newestVersion *atomic.Int64 // the Store's
}

// acquire tells a wait behind other work from a wait for Postgres to accept a new connection.
func (p *pool) acquire(ctx context.Context) (*pgxpool.Conn, error) {
	conn, err := p.Acquire(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		if stat := p.Stat(); stat.ConstructingConns() == 0 && stat.AcquiredConns() > 0 {
			return nil, fmt.Errorf("%w: %w", ErrBusy, err)
		}
	}
	return conn, err
}

// dropIdle closes the connections that are not in use. Unlike Reset, it spares those that are still being made:
// when connecting takes longer than a renewal may, one of them is the only way back.
func (p *pool) dropIdle() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	for _, conn := range p.AcquireAllIdle(ctx) {
		_ = conn.Conn().Close(ctx)
		conn.Release()
	}
}

// noteRenewal drops the idle connections once at the start of each outage, which renewals are the first to notice.
// No connection from before the outage should fail a request after it, and those made since then must be kept.
func (s *Store) noteRenewal(err error) {
	if wasFailing := s.renewalFailing.Swap(err != nil); err != nil && !wasFailing {
		for _, p := range s.pools() {
			p.dropIdle()
		}
	}
}

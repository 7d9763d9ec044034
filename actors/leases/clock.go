package leases

import (
	"sync/atomic"
	"time"

	"footprints/internal/visit"
)

// Clock is the cluster monotonic clock, which limits and idempotency keys run on. All nodes share it, and no step of
// a wall clock moves it: each node carries it forward by its own monotonic clock, and reports it when it renews.
// It is safe for concurrent use.
type Clock struct {
	local  visit.Clock
	offset atomic.Int64
}

// NewClock starts from a reading of persistence.Store.ClusterTime.
func NewClock(local visit.Clock, clusterTime time.Duration) *Clock {
	c := &Clock{local: local}
	c.advanceTo(clusterTime)
	return c
}

// Now reads the wall clock and the cluster monotonic clock together.
func (c *Clock) Now() (wall visit.Time, cluster time.Duration) {
	wall, monotonic := c.local()
	return wall, monotonic + time.Duration(c.offset.Load())
}

// Wall reads the wall clock.
func (c *Clock) Wall() visit.Time {
	wall, _ := c.local()
	return wall
}

// ClusterTime reads the cluster monotonic clock.
func (c *Clock) ClusterTime() time.Duration {
	_, cluster := c.Now()
	return cluster
}

// advanceTo catches up with a node that is ahead. It is for one goroutine.
func (c *Clock) advanceTo(clusterTime time.Duration) {
	c.offset.Add(int64(max(clusterTime-c.ClusterTime(), 0)))
}

// Package window limits visits over a sliding window. Times are readings of a clock that never steps.
package window

import "time"

// Shape divides a window into sub-windows, called slots.
//
// A visit counts for the rest of its own slot and for Buckets whole slots after it. That is at
// least a window, so no burst across an edge beats the limit, and at most one slot more.
type Shape struct {
	width   time.Duration
	buckets int64
}

// NewShape splits window into buckets slots.
func NewShape(window time.Duration, buckets int) Shape {
	n := time.Duration(buckets)
	return Shape{width: (window + n - 1) / n, buckets: int64(buckets)}
}

func (s Shape) slot(now time.Duration) int64 { return int64(now / s.width) }

func (s Shape) expiryOf(slot int64) time.Duration { return time.Duration(slot+s.buckets+1) * s.width }

// Expiry is when a visit accepted at now stops counting.
func (s Shape) Expiry(now time.Duration) time.Duration { return s.expiryOf(s.slot(now)) }

// Span is the longest that a visit counts.
func (s Shape) Span() time.Duration { return s.expiryOf(0) }

// Ring counts visits, one counter a slot. Only its own actor touches it. The zero Ring is empty.
type Ring struct {
	counts []uint32
	newest int64 // the latest slot seen
	sum    int
}

// Bytes is the memory held outside the Ring itself.
func (r *Ring) Bytes() int { return 4 * cap(r.counts) }

// Used is how many visits count at now.
func (r *Ring) Used(s Shape, now time.Duration) int {
	r.advance(s, now)
	return r.sum
}

// Wait is how long until fewer than limit visits count: zero when there is room now, or limit is zero.
func (r *Ring) Wait(s Shape, limit int, now time.Duration) time.Duration {
	left := r.Used(s, now)
	if limit == 0 || left < limit {
		return 0
	}
	for slot := r.newest - s.buckets; ; slot++ {
		if left -= int(*r.counter(slot)); left < limit {
			return s.expiryOf(slot) - now
		}
	}
}

// Add counts one visit.
func (r *Ring) Add(s Shape, now time.Duration) { r.Restore(s, s.Expiry(now), 1, now) }

// Restore counts visits that were accepted earlier and stop counting at expiry.
func (r *Ring) Restore(s Shape, expiry time.Duration, visits int, now time.Duration) {
	if expiry <= now {
		return
	}
	r.advance(s, now)
	if r.counts == nil {
		r.counts = make([]uint32, s.buckets+1)
	}
	// Rounded up, in case the shape has changed since.
	slot := s.slot(expiry+s.width-1) - s.buckets - 1
	*r.counter(min(max(slot, r.newest-s.buckets), r.newest)) += uint32(visits)
	r.sum += visits
}

// Refund takes back a visit that stops counting at expiry, if there is one.
func (r *Ring) Refund(s Shape, expiry, now time.Duration) {
	slot := s.slot(expiry) - s.buckets - 1
	if r.Used(s, now) > 0 && r.newest-s.buckets <= slot && slot <= r.newest && *r.counter(slot) > 0 {
		*r.counter(slot)--
		r.sum--
	}
}

func (r *Ring) counter(slot int64) *uint32 {
	n := int64(len(r.counts))
	return &r.counts[(slot+n)%n]
}

func (r *Ring) advance(s Shape, now time.Duration) {
	slot := s.slot(now)
	for r.newest < slot && r.sum > 0 {
		r.newest++
		oldest := r.counter(r.newest)
		r.sum -= int(*oldest)
		*oldest = 0
	}
	r.newest = max(r.newest, slot)
}

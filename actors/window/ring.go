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
//
// A visit reads and writes only the Ring itself. The earlier counters are elsewhere in memory, and are needed once a slot.
type Ring struct {
	earlier []uint32 // nil until a slot ends with visits that still count
	newest  int64    // the latest slot seen
	sum     int
	current uint32 // the counter of the newest slot
	age     int32  // how many slots before that the oldest counted visit came
}

// Bytes is the memory held outside the Ring itself.
func (r *Ring) Bytes() int { return 4 * cap(r.earlier) }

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
	for slot := r.oldest(); ; slot++ {
		if left -= int(*r.counter(s, slot)); left < limit {
			return s.expiryOf(slot) - now
		}
	}
}

// ResetAfter is how long until the oldest visit stops counting, or zero if none counts.
func (r *Ring) ResetAfter(s Shape, now time.Duration) time.Duration {
	if r.Used(s, now) == 0 {
		return 0
	}
	return s.expiryOf(r.oldest()) - now
}

// Add counts one visit.
func (r *Ring) Add(s Shape, now time.Duration) { r.Restore(s, s.Expiry(now), 1, now) }

// Restore counts visits that were accepted earlier and stop counting at expiry.
func (r *Ring) Restore(s Shape, expiry time.Duration, visits int, now time.Duration) {
	if expiry <= now || visits == 0 {
		return
	}
	r.advance(s, now)
	// Rounded up, in case the shape has changed since.
	slot := s.slot(expiry+s.width-1) - s.buckets - 1
	age := min(max(r.newest-slot, 0), s.buckets)
	*r.counter(s, r.newest-age) += uint32(visits)
	r.sum, r.age = r.sum+visits, max(r.age, int32(age))
}

// Refund takes back a visit that stops counting at expiry, if there is one.
func (r *Ring) Refund(s Shape, expiry, now time.Duration) {
	slot := s.slot(expiry) - s.buckets - 1
	if r.Used(s, now) > 0 && r.oldest() <= slot && slot <= r.newest && *r.counter(s, slot) > 0 {
		*r.counter(s, slot)--
		r.sum--
		r.skipEmptySlots(s)
	}
}

func (r *Ring) oldest() int64 { return r.newest - int64(r.age) }

func (r *Ring) counter(s Shape, slot int64) *uint32 {
	if slot == r.newest {
		return &r.current
	}
	if r.earlier == nil {
		r.earlier = make([]uint32, s.buckets)
	}
	return &r.earlier[(slot+s.buckets)%s.buckets]
}

func (r *Ring) advance(s Shape, now time.Duration) {
	slot := s.slot(now)
	if slot <= r.newest {
		return
	}
	if r.sum == 0 || slot-r.newest > s.buckets {
		*r = Ring{newest: slot}
		return
	}
	r.age = int32(min(slot-r.oldest(), s.buckets))
	for ; r.newest < slot; r.newest++ {
		// The slot that ends takes over the counter of the one that expires.
		expired := r.counter(s, r.newest-s.buckets)
		r.sum -= int(*expired)
		*expired, r.current = r.current, 0
	}
	r.skipEmptySlots(s)
}

func (r *Ring) skipEmptySlots(s Shape) {
	for r.age > 0 && *r.counter(s, r.oldest()) == 0 {
		r.age--
	}
}

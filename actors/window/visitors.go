package window

import (
	"slices"
	"time"

	"footprints/internal/visit"
)

// scanLimit is the longest log that is quicker to scan than to keep counts for.
const scanLimit = 256

// Visitors limits each visitor of one space. Only its space's actor touches it. The zero value is empty.
//
// It logs who came in each slot. Most spaces get fewer visits in a window than one visitor may
// make, and never need to look anyone up.
type Visitors struct {
	slots  []slotLog // oldest first
	logged int
	counts map[visit.VisitorKey]int32 // only while the log is long
}

type slotLog struct {
	expiry   time.Duration
	visitors []visit.VisitorKey
}

// Bytes estimates the memory held outside the Visitors itself.
func (v *Visitors) Bytes() int { return 32*cap(v.slots) + 12*v.logged + 32*len(v.counts) }

// Wait is how long until the visitor has fewer than limit visits that count: zero when there is room now.
func (v *Visitors) Wait(visitor visit.VisitorKey, limit int, now time.Duration) time.Duration {
	v.Expire(now)
	if limit == 0 || v.logged < limit || (v.logged > scanLimit && v.count(visitor) < limit) {
		return 0
	}
	// There is room once the visitor's limit-th latest visit expires.
	for _, slot := range slices.Backward(v.slots) {
		for _, key := range slot.visitors {
			if key == visitor {
				limit--
			}
		}
		if limit <= 0 {
			return slot.expiry - now
		}
	}
	return 0
}

// Add counts one visit until expiry.
func (v *Visitors) Add(visitor visit.VisitorKey, expiry time.Duration) {
	if n := len(v.slots); n == 0 || v.slots[n-1].expiry < expiry {
		v.slots = append(v.slots, slotLog{expiry: expiry})
	}
	last := &v.slots[len(v.slots)-1]
	last.visitors = append(last.visitors, visitor)
	v.logged++
	if v.counts != nil {
		v.counts[visitor]++
	}
}

// Expire forgets the visits that no longer count.
func (v *Visitors) Expire(now time.Duration) {
	for len(v.slots) > 0 && v.slots[0].expiry <= now {
		if v.logged -= len(v.slots[0].visitors); v.logged == 0 {
			*v = Visitors{}
			return
		}
		if v.logged <= scanLimit {
			v.counts = nil
		} else if v.counts != nil {
			v.uncount(v.slots[0].visitors)
		}
		v.slots[0] = slotLog{}
		v.slots = v.slots[1:]
	}
}

func (v *Visitors) uncount(visitors []visit.VisitorKey) {
	for _, key := range visitors {
		if v.counts[key]--; v.counts[key] == 0 {
			delete(v.counts, key)
		}
	}
}

func (v *Visitors) count(visitor visit.VisitorKey) int {
	if v.counts == nil {
		v.counts = map[visit.VisitorKey]int32{}
		for _, slot := range v.slots {
			for _, key := range slot.visitors {
				v.counts[key]++
			}
		}
	}
	return int(v.counts[visitor])
}

package visit

import (
	"cmp"
	"encoding/binary"
	"errors"
	"slices"
)

// Tally counts visits by time slot. Sorted, it holds each slot once, rising.
type Tally []Count

// Count is the visits in one slot of a Tally.
type Count struct{ Slot, Visits int64 }

// Add counts visits in slot. It may leave t unsorted.
func (t *Tally) Add(slot, visits int64) {
	if last := len(*t) - 1; last >= 0 && (*t)[last].Slot == slot {
		(*t)[last].Visits += visits
		return
	}
	*t = append(*t, Count{slot, visits})
}

// Sorted sorts t in place and adds up equal slots.
func (t Tally) Sorted() Tally {
	slices.SortFunc(t, func(a, b Count) int { return cmp.Compare(a.Slot, b.Slot) })
	merged := t[:0]
	for _, c := range t {
		merged.Add(c.Slot, c.Visits)
	}
	return merged
}

// Pack encodes a sorted Tally as pairs of varints: the distance from the slot before, and the visits.
func (t Tally) Pack() []byte {
	packed := make([]byte, 0, 12+3*len(t))
	var previous int64
	for _, c := range t {
		packed = binary.AppendUvarint(packed, uint64(c.Slot-previous))
		packed = binary.AppendUvarint(packed, uint64(c.Visits))
		previous = c.Slot
	}
	return packed
}

// AppendPacked decodes what Pack made onto the end of t.
func (t Tally) AppendPacked(packed []byte) (Tally, error) {
	var slot int64
	for len(packed) > 0 {
		step, n := binary.Uvarint(packed)
		visits, m := binary.Uvarint(packed[max(n, 0):])
		if n <= 0 || m <= 0 {
			return nil, errors.New("a stored tally is damaged")
		}
		slot += int64(step)
		t = append(t, Count{slot, int64(visits)})
		packed = packed[n+m:]
	}
	return t, nil
}

// Histogram adds up minutes between edges: bucket i holds Edges[i] <= t < Edges[i+1].
type Histogram struct {
	Edges  []Time // rising, on whole minutes
	Visits []int64
}

// NewHistogram starts with every bucket at zero.
func NewHistogram(edges []Time) Histogram {
	return Histogram{Edges: edges, Visits: make([]int64, len(edges)-1)}
}

// Add counts a Tally of minutes, leaving out those outside the edges.
func (h Histogram) Add(minutes Tally) {
	for _, c := range minutes {
		if bucket, ok := h.bucketOf(Time(c.Slot * 60e6)); ok {
			h.Visits[bucket] += c.Visits
		}
	}
}

// AddVisitor counts one for each bucket in which the entry's visitor came, and reports whether there was any.
// The edges must lie on quarter-hours.
func (h Histogram) AddVisitor(e *Entry) bool {
	last := -1
	for quarter := range e.AllQuarters() {
		if bucket, ok := h.bucketOf(StartOfQuarter(quarter)); ok && bucket != last {
			h.Visits[bucket]++
			last = bucket
		}
	}
	return last >= 0
}

func (h Histogram) bucketOf(t Time) (bucket int, ok bool) {
	above, _ := slices.BinarySearch(h.Edges, t+1)
	return above - 1, above > 0 && above < len(h.Edges)
}

package visit

import (
	"encoding/binary"
	"iter"
	"slices"
	"time"
)

const (
	// Quarter is the unit on whose edges the days of every time zone start.
	Quarter = 15 * time.Minute
	// QuartersKept is how far back an entry remembers the quarter-hours of its visits.
	QuartersKept = 90 * Day
)

// Quarter numbers the quarter-hour that holds t.
func (t Time) Quarter() int64 { return int64(t) / Quarter.Microseconds() }

// StartOfQuarter reverses Time.Quarter.
func StartOfQuarter(quarter int64) Time { return Time(quarter * Quarter.Microseconds()) }

// Quarters lists the quarter-hours in which a visitor came before that of their latest visit.
// It runs backwards, with a varint for the distance from each to the one before. Most are empty.
type Quarters string

// AllQuarters yields the quarter-hours of the entry's visits, newest first.
func (e *Entry) AllQuarters() iter.Seq[int64] {
	return func(yield func(int64) bool) {
		quarter, rest := e.At.Quarter(), []byte(e.Quarters)
		for yield(quarter) {
			distance, n := binary.Uvarint(rest)
			if n <= 0 {
				return
			}
			quarter, rest = quarter-int64(distance), rest[n:]
		}
	}
}

// UnionOfQuarters returns the Quarters of the entry that merges two of one visitor.
func UnionOfQuarters(a, b *Entry) Quarters {
	if a.At.Quarter() == b.At.Quarter() && (a.Quarters == "" || b.Quarters == "") {
		return a.Quarters + b.Quarters
	}
	all := slices.AppendSeq(slices.AppendSeq(make([]int64, 0, 16), a.AllQuarters()), b.AllQuarters())
	slices.Sort(all)
	all = slices.Compact(all)
	// The extra day covers a latest visit that a fast clock stamped.
	oldest := max(a.At, b.At).Add(-QuartersKept - Day).Quarter()
	packed := make([]byte, 0, 32)
	for i := len(all) - 1; i > 0 && all[i-1] >= oldest; i-- {
		packed = binary.AppendUvarint(packed, uint64(all[i]-all[i-1]))
	}
	return Quarters(packed)
}

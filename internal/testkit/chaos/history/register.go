package history

import (
	"slices"
	"time"
)

// certainty says whether something holds in every order of the operations that their times allow, and whether in any.
type certainty struct{ must, may bool }

// register is the writes to one value, such as a member's state, of which the last to take effect wins.
type register []*write

// holds says whether, from one time until another, the value comes from a write of one of the kinds.
func (r register) holds(from, until time.Duration, kinds ...Kind) certainty {
	const beforeAll = -1
	c := certainty{must: r.replaced(beforeAll, from)}
	for _, w := range r {
		if w.start <= until && !r.replaced(w.end, from) {
			matches := slices.Contains(kinds, w.Kind)
			c.must, c.may = c.must && matches, c.may || matches
		}
	}
	return c
}

// replaced reports whether a value that was written by one time has surely given way to another by a later time.
func (r register) replaced(written, by time.Duration) bool {
	return slices.ContainsFunc(r, func(w *write) bool { return w.start > written && w.answered < by })
}

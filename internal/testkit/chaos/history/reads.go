package history

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// bounds is how many of something a read must and may show.
type bounds struct{ min, max int64 }

func (b *bounds) add(must, may bool, repeats int64) {
	if must {
		b.min++
	}
	if may {
		b.max += 1 + repeats
	}
}

// expectation is what a read can show of one visitor.
type expectation struct {
	hidden      certainty
	visits      bounds
	lastArrival time.Duration // no visit that it may show, backfills aside, came after this
	latest      *write        // of those that it must show
	highest     int64         // no entry can have a later time
}

func (s *space) checkRead(op *Op) {
	r := op.Reading
	if op.Kind == Page || op.Kind == Lookup {
		s.checkPage(op)
		return
	}
	var total, anonymous, unique bounds
	for _, w := range s.visits {
		must, may := w.mustShow(w.counted, op), w.mayShow(w.counted, op)
		total.add(must, may, w.repeats)
		anonymous.add(must && (w.Visitor == "" || w.incognito.must), may && (w.Visitor == "" || w.incognito.may), w.repeats)
	}
	s.checkCount(op, "the total", r.Total, total)
	if op.Kind == Counts {
		return
	}
	for _, e := range s.expect(op) {
		unique.add(e.latest != nil && !e.hidden.may, !e.hidden.must, 0)
	}
	s.checkCount(op, "anonymous_visits", r.Anonymous, anonymous)
	s.checkCount(op, "unique_visitors", r.Unique, unique)
	switch seen := s.seenAt(op); {
	case r.SeenAt < seen.min:
		s.report(Lost, op, "seen_at is %d, after a mark at %d", r.SeenAt, seen.min)
	case r.SeenAt > seen.max:
		s.report(Invented, op, "seen_at is %d, and no mark that stands is past %d", r.SeenAt, seen.max)
	}
}

func (s *space) checkCount(op *Op, what string, got int64, want bounds) {
	switch {
	case got < want.min:
		s.report(Lost, op, "%s is %d, and must be at least %d", what, got, want.min)
	case got > want.max:
		s.report(Doubled, op, "%s is %d, and can be at most %d", what, got, want.max)
	}
}

func (s *space) seenAt(op *Op) (seen bounds) {
	for _, w := range s.marks {
		if w.mustShow(w.counted, op) {
			seen.min = max(seen.min, w.Date)
		}
		if w.mayShow(w.counted, op) {
			seen.max = max(seen.max, w.Date)
		}
	}
	return seen
}

func (s *space) expect(op *Op) map[string]*expectation {
	expected := map[string]*expectation{}
	for _, w := range s.visits {
		if w.Visitor == "" || op.Kind == Lookup && w.Visitor != op.Visitor || w.incognito.must || !w.mayShow(w.listed, op) {
			continue
		}
		e := expected[w.Visitor]
		if e == nil {
			e = &expectation{hidden: s.states[w.Visitor].holds(op.Call, op.Return, Hide, Ban)}
			expected[w.Visitor] = e
		}
		must := w.mustShow(w.listed, op) && !w.incognito.may
		e.visits.add(must, true, w.repeats)
		if !w.Backfill {
			e.lastArrival = max(e.lastArrival, w.end)
		}
		e.highest = max(e.highest, cmp.Or(w.exactTime(), math.MaxInt64))
		if must && (e.latest == nil || w.minTime() > e.latest.minTime()) {
			e.latest = w
		}
	}
	return expected
}

// minTime is zero for a visit whose stamp the caller never heard.
func (w *write) minTime() int64 { return cmp.Or(w.Date, w.at) }

// exactTime is also zero for one that may have been stamped twice.
func (w *write) exactTime() int64 {
	if len(w.effective) > 1 {
		return w.Date
	}
	return w.minTime()
}

func (s *space) checkPage(op *Op) {
	r, expected := op.Reading, s.expect(op)
	listed := map[string]bool{}
	for i, entry := range r.Entries {
		if listed[entry.Visitor] {
			s.report(Doubled, op, "%s is listed twice", entry.Visitor)
		}
		listed[entry.Visitor] = true
		s.checkEntry(op, entry, expected[entry.Visitor])
		if i > 0 {
			s.checkOrder(op, r.Entries[i-1], entry)
		}
		s.checkName(op, entry)
		s.checkNew(op, entry, expected[entry.Visitor])
	}
	for visitor, e := range expected {
		switch {
		case listed[visitor] || e.latest == nil || e.hidden.may:
		case r.After != 0 && e.highest >= r.After: // on an earlier page
		case op.Kind == Page && len(r.Entries) == 0 && r.After == 0:
			s.report(EmptyList, op, "it lacks %s", e.latest)
			return
		case r.More && len(r.Entries) > 0 && e.latest.minTime() <= r.Entries[len(r.Entries)-1].At: // on a later one
		default:
			s.report(Lost, op, "it lacks %s", e.latest)
		}
	}
}

func (s *space) checkEntry(op *Op, entry Entry, e *expectation) {
	switch w := s.byID[entry.Write]; {
	case w == nil || w.Kind != Visit || w.Visitor != entry.Visitor || w.Visitor == "" || op.Kind == Lookup && w.Visitor != op.Visitor:
		s.report(Invented, op, "it shows %+v, which nobody sent", entry)
	case w.start > op.Return:
		s.report(Invented, op, "it shows %s", w)
	case !w.mayShow(w.listed, op):
		s.report(Resurrected, op, "it shows %s, removed by %v", w, w.listed.goneFrom)
	case w.incognito.must || e.hidden.must:
		s.report(Exposed, op, "it shows %s", w)
	case w.exactTime() != 0 && entry.At != w.exactTime():
		s.report(Misordered, op, "it shows %s with time %d, not %d", w, entry.At, w.exactTime())
	case e.latest != nil && entry.At < e.latest.minTime():
		s.report(Lost, op, "it shows %s in place of %s", w, e.latest)
	case entry.Count != 0:
		s.checkCount(op, "the visit_count of "+entry.Visitor, entry.Count, e.visits)
	}
}

// checkName wants the name of the latest rename, or that of the visit if there is none since the last erasure.
func (s *space) checkName(op *Op, entry Entry) {
	names := s.names[entry.Visitor]
	if entry.Name == entry.Write {
		if names.holds(op.Call, op.Return, Rename).must {
			s.report(Lost, op, "%s has the name of a visit, after a rename", entry.Visitor)
		}
		return
	}
	switch w := s.byID[entry.Name]; {
	case w == nil || w.Kind != Rename || w.Visitor != entry.Visitor || w.start > op.Return:
		s.report(Invented, op, "it shows %+v, with a name that is not theirs", entry)
	case names.replaced(w.end, op.Call):
		s.report(Resurrected, op, "it shows the name of %s", w)
	}
}

// checkNew holds a backfill to its date, and any other visit also to whether it arrived before a mark or after.
func (s *space) checkNew(op *Op, entry Entry, e *expectation) {
	w := s.byID[entry.Write]
	if w == nil || e == nil {
		return
	}
	if entry.New {
		if i := slices.IndexFunc(s.marks, func(mark *write) bool {
			return mark.mustShow(mark.counted, op) && mark.Date >= entry.At && mark.start > e.lastArrival && s.isFurthest(mark)
		}); i >= 0 {
			s.report(Lost, op, "%s is new, after %s", w, s.marks[i])
		}
		return
	}
	reached, followed := false, w.Backfill
	for _, mark := range s.marks {
		if mark.mayShow(mark.counted, op) {
			reached, followed = reached || mark.Date >= entry.At, followed || mark.end >= w.start
		}
	}
	if !reached || !followed {
		s.report(Invented, op, "%s is not new, and no mark that stands explains it", w)
	}
}

// isFurthest reports whether no earlier mark reaches further. Late visits are cleared
// together, by a mark that reaches them all, which only such a mark is sure to do.
func (s *space) isFurthest(mark *write) bool {
	return !slices.ContainsFunc(s.marks, func(other *write) bool { return other.start <= mark.end && other.Date > mark.Date })
}

// checkOrder holds stamped visits to the order in which they were accepted, whatever the clocks did.
func (s *space) checkOrder(op *Op, above, below Entry) {
	a, b := s.byID[above.Write], s.byID[below.Write]
	switch {
	case above.At < below.At:
		s.report(Misordered, op, "%+v is above %+v", above, below)
	case a == nil || b == nil || a.Date != 0 || b.Date != 0:
	case a.answered != never && a.end < b.start:
		s.report(Misordered, op, "%s is above %s", a, b)
	}
}

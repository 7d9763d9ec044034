package history

import (
	"cmp"
	"math"
)

// bounds is how many of something a read must and may show.
type bounds struct{ least, most int64 }

func (b *bounds) add(must, may bool) {
	if must {
		b.least++
	}
	if may {
		b.most++
	}
}

// expectation is what a read can show of one visitor.
type expectation struct {
	visits  bounds
	latest  *write // of those that it must show
	highest int64  // no entry can have a later time
}

func (s *space) checkRead(op *Op) {
	r := op.Reading
	if op.Kind == Page {
		s.checkPage(op)
		return
	}
	var total, anonymous, unique bounds
	for _, w := range s.visits {
		must, may := w.mustShow(w.counted, op), w.mayShow(w.counted, op)
		total.add(must, may)
		if w.Visitor == "" {
			anonymous.add(must, may)
		}
	}
	s.checkCount(op, "the total", r.Total, total)
	if op.Kind == Counts {
		return
	}
	for _, e := range s.expect(op) {
		unique.add(e.visits.least > 0, e.visits.most > 0)
	}
	s.checkCount(op, "anonymous_visits", r.Anonymous, anonymous)
	s.checkCount(op, "unique_visitors", r.Unique, unique)
	switch seen := s.seenAt(op); {
	case r.SeenAt < seen.least:
		s.report(Lost, op, "seen_at is %d, after a mark at %d", r.SeenAt, seen.least)
	case r.SeenAt > seen.most:
		s.report(Invented, op, "seen_at is %d, and no mark that stands is past %d", r.SeenAt, seen.most)
	}
}

func (s *space) checkCount(op *Op, what string, got int64, want bounds) {
	switch {
	case got < want.least:
		s.report(Lost, op, "%s is %d, and must be at least %d", what, got, want.least)
	case got > want.most:
		s.report(Doubled, op, "%s is %d, and can be at most %d", what, got, want.most)
	}
}

func (s *space) seenAt(op *Op) (seen bounds) {
	for _, w := range s.marks {
		if w.mustShow(w.counted, op) {
			seen.least = max(seen.least, w.Date)
		}
		if w.mayShow(w.counted, op) {
			seen.most = max(seen.most, w.Date)
		}
	}
	return seen
}

func (s *space) expect(op *Op) map[string]*expectation {
	expected := map[string]*expectation{}
	for _, w := range s.visits {
		if w.Visitor == "" || !w.mayShow(w.listed, op) {
			continue
		}
		e := expected[w.Visitor]
		if e == nil {
			e = &expectation{}
			expected[w.Visitor] = e
		}
		must := w.mustShow(w.listed, op)
		e.visits.add(must, true)
		e.highest = max(e.highest, cmp.Or(w.exactTime(), math.MaxInt64))
		if must && (e.latest == nil || w.leastTime() > e.latest.leastTime()) {
			e.latest = w
		}
	}
	return expected
}

// leastTime is zero for a visit whose stamp the caller never heard.
func (w *write) leastTime() int64 { return cmp.Or(w.Date, w.at) }

// exactTime is also zero for one that may have been stamped twice.
func (w *write) exactTime() int64 {
	if len(w.effective) > 1 {
		return w.Date
	}
	return w.leastTime()
}

func (s *space) checkPage(op *Op) {
	r, expected, seen := op.Reading, s.expect(op), s.seenAt(op)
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
		if entry.New && entry.At <= seen.least {
			s.report(Lost, op, "%s is new at %d, after a mark at %d", entry.Visitor, entry.At, seen.least)
		} else if !entry.New && entry.At > seen.most {
			s.report(Invented, op, "%s is not new at %d, and no mark that stands is past %d", entry.Visitor, entry.At, seen.most)
		}
	}
	for visitor, e := range expected {
		switch {
		case listed[visitor] || e.latest == nil:
		case r.After != 0 && e.highest >= r.After: // on an earlier page
		case len(r.Entries) == 0 && r.After == 0:
			s.report(EmptyList, op, "it lacks %s", e.latest)
			return
		case r.More && len(r.Entries) > 0 && e.latest.leastTime() <= r.Entries[len(r.Entries)-1].At: // on a later one
		default:
			s.report(Lost, op, "it lacks %s", e.latest)
		}
	}
}

func (s *space) checkEntry(op *Op, entry Entry, e *expectation) {
	switch w := s.byID[entry.Write]; {
	case w == nil || w.Kind != Visit || w.Visitor != entry.Visitor || w.Visitor == "":
		s.report(Invented, op, "it shows %+v, which nobody sent", entry)
	case w.start > op.Return:
		s.report(Invented, op, "it shows %s", w)
	case !w.mayShow(w.listed, op):
		s.report(Resurrected, op, "it shows %s, removed by %v", w, w.listed.goneFrom)
	case w.exactTime() != 0 && entry.At != w.exactTime():
		s.report(Misordered, op, "it shows %s with time %d, not %d", w, entry.At, w.exactTime())
	case e.latest != nil && entry.At < e.latest.leastTime():
		s.report(Lost, op, "it shows %s in place of %s", w, e.latest)
	case entry.Count != 0:
		s.checkCount(op, "the visit_count of "+entry.Visitor, entry.Count, e.visits)
	}
}

// checkOrder holds stamped visits to the order in which they were accepted, whatever the clocks did.
func (s *space) checkOrder(op *Op, above, below Entry) {
	a, b := s.byID[above.Write], s.byID[below.Write]
	switch {
	case above.At < below.At:
		s.report(Misordered, op, "%+v is above %+v", above, below)
	case a == nil || b == nil || a.Date != 0 || b.Date != 0:
	case a.answered != never && a.end < b.start && !a.hidden(b.start, b.end):
		s.report(Misordered, op, "%s is above %s", a, b)
	}
}

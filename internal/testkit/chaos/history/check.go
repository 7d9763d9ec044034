package history

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"
)

const never = time.Duration(math.MaxInt64)

// write is all the attempts at one write.
type write struct {
	*Op              // the first that may have taken effect, or else the first
	effective  []*Op // those that may have
	start, end time.Duration
	answered   time.Duration // when the caller first knew that it had, or never
	at         int64         // the time that it was answered with, if any

	listed, counted fate
	// Of a visit: whether its visitor was hidden when it came, which makes it anonymous.
	incognito certainty
	// repeats counts the attempts at a visit that came so late that its visit_id may have been forgotten.
	repeats int64
}

// fate is how removals bear on a write.
type fate struct {
	safeUntil time.Duration // no removal can have covered it before this
	goneFrom  time.Duration // one has, by this
}

// space is the history of one space, with the site-wide changes to its visitors.
type space struct {
	*History
	verdict       *Verdict
	attempts      []*Op // at visits
	reads         []*Op
	visits        []*write
	marks         []*write
	byID          map[int64]*write
	changes       map[string][]*write // removals and blocks by visitor; erasures of the space are under ""
	states, names map[string]register // by visitor
}

// Check goes through the history one space at a time.
func (h *History) Check() *Verdict {
	bySpace, siteWide := map[string][]*Op{}, map[string][]*Op{}
	for _, op := range h.Ops {
		if op.Kind.IsSiteWide() {
			siteWide[op.Visitor] = append(siteWide[op.Visitor], op)
		} else {
			bySpace[op.Space] = append(bySpace[op.Space], op)
		}
	}
	verdict := &Verdict{}
	for _, id := range slices.Sorted(maps.Keys(bySpace)) {
		ops, met := bySpace[id], map[string]bool{}
		for _, op := range bySpace[id] {
			if !met[op.Visitor] {
				ops, met[op.Visitor] = append(ops, siteWide[op.Visitor]...), true
			}
		}
		s := h.newSpace(verdict, ops)
		for _, op := range s.reads {
			s.checkRead(op)
		}
		s.checkAnswers()
		s.checkLimit()
		s.linearize()
	}
	slices.SortStableFunc(verdict.Violations, func(a, b Violation) int { return cmp.Compare(a.Op.Return, b.Op.Return) })
	return verdict
}

func (h *History) newSpace(verdict *Verdict, ops []*Op) *space {
	s := &space{
		History: h, verdict: verdict, byID: map[int64]*write{}, changes: map[string][]*write{},
		states: map[string]register{}, names: map[string]register{},
	}
	slices.SortStableFunc(ops, func(a, b *Op) int { return cmp.Compare(a.Call, b.Call) })
	for _, op := range ops {
		if !op.Kind.IsRead() {
			s.addAttempt(op)
		} else if op.Outcome == Done {
			s.reads = append(s.reads, op)
		}
	}
	for _, w := range slices.Concat(s.visits, s.marks) {
		w.listed, w.counted = w.fateUnder(s.changesOf(w.Visitor)), w.fateUnder(s.changes[""])
		w.incognito = s.states[w.Visitor].holds(w.start, w.end, Hide)
	}
	return s
}

func (s *space) addAttempt(op *Op) {
	w := s.byID[op.Write]
	if w == nil {
		w = &write{Op: op, start: never, answered: never}
		s.byID[op.Write] = w
		switch op.Kind {
		case Visit:
			s.visits = append(s.visits, w)
		case Seen:
			s.marks = append(s.marks, w)
		case Hide, Ban, Show:
			s.states[op.Visitor] = append(s.states[op.Visitor], w)
		case Rename:
			s.names[op.Visitor] = append(s.names[op.Visitor], w)
		case EraseVisitor:
			s.names[op.Visitor] = append(s.names[op.Visitor], w)
			fallthrough
		default:
			s.changes[op.Visitor] = append(s.changes[op.Visitor], w)
		}
	}
	if op.Kind == Visit {
		s.attempts = append(s.attempts, op)
	}
	if op.Outcome == Done || op.Outcome == Unknown {
		if s.keyMayHaveExpired(w, op) {
			w.repeats++
		}
		w.effective = append(w.effective, op)
		w.Op, w.start, w.end = w.effective[0], w.effective[0].Call, max(w.end, s.endOf(op))
		w.at = cmp.Or(w.at, op.At)
	}
	if op.Outcome == Done || op.Outcome == Duplicate && w.answered == never && w.start != never {
		w.answered, w.end = min(w.answered, op.Return), op.Return
	}
}

// keyMayHaveExpired reports whether an attempt at a visit can have come after the dedupe window of an earlier one.
func (s *space) keyMayHaveExpired(w *write, op *Op) bool {
	return op.Kind == Visit && w.start < op.Call && op.Return-w.start > s.DedupeWindow-s.ClockError
}

// endOf is the latest time at which an attempt can take effect.
func (s *space) endOf(op *Op) time.Duration {
	if op.Outcome == Unknown {
		return max(op.Return+s.InFlight, op.ReplayedAt)
	}
	return op.Return
}

// changesOf lists the changes that bear on a visitor's entry.
func (s *space) changesOf(visitor string) []*write {
	if visitor == "" {
		return s.changes[""]
	}
	return slices.Concat(s.changes[""], s.changes[visitor])
}

func (w *write) fateUnder(changes []*write) fate {
	f := fate{never, never}
	for _, c := range changes {
		if c.Kind == Unblock {
			continue
		}
		if c.end >= w.start {
			f.safeUntil = min(f.safeUntil, c.start)
		}
		if c.start > w.end {
			f.goneFrom = min(f.goneFrom, c.answered)
		}
	}
	return f
}

func (w *write) mustShow(f fate, read *Op) bool {
	return (w.answered < read.Call || w.Write == read.Follows) && read.Return < f.safeUntil
}

func (w *write) mayShow(f fate, read *Op) bool {
	return w.start <= read.Return && read.Call <= f.goneFrom
}

func (s *space) report(breach Breach, op *Op, format string, args ...any) {
	s.verdict.Violations = append(s.verdict.Violations, Violation{breach, op, fmt.Sprintf(format, args...)})
}

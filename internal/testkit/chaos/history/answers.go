package history

import "slices"

// checkAnswers holds the answer to each visit to the writes before it.
func (s *space) checkAnswers() {
	for _, op := range s.attempts {
		w := s.byID[op.Write]
		if op.Outcome >= Refused {
			continue
		}
		if op.Outcome == Duplicate {
			if w.start >= op.Call {
				s.report(Invented, op, "no earlier attempt can have been recorded")
			}
			continue
		}
		if w.answered < op.Call && !s.keyMayHaveExpired(w, op) {
			s.report(Doubled, op, "its visit_id was answered at %v", w.answered)
		}
		changes := s.changesOf(op.Visitor)
		mustBlock, mayBlock := blockedDuring(op, changes)
		banned, hidden := s.states[op.Visitor].holds(op.Call, op.Return, Ban), s.states[op.Visitor].holds(op.Call, op.Return, Hide)
		mustErase, mayErase := false, false
		for _, c := range changes {
			if op.Date != 0 && c.Kind != Unblock {
				// A hidden member's visit is anonymous, so only an erasure of the space is sure to cover it.
				covers := c.Kind == EraseSpace || !hidden.may
				mustErase, mayErase = mustErase || covers && c.answered < op.Call, mayErase || c.start <= op.Return
			}
		}
		switch {
		case op.Outcome == Done && mustBlock:
			s.report(Resurrected, op, "the visitor was blocked")
		case op.Outcome == Done && banned.must:
			s.report(Resurrected, op, "the visitor was banned")
		case op.Outcome == Done && mustErase:
			s.report(Resurrected, op, "it is dated before a removal that covers it")
		case op.Outcome == Blocked && !mayBlock, op.Outcome == Erased && !mayErase, op.Outcome == Banned && !banned.may:
			s.report(Invented, op, "no change that stands explains it")
		}
	}
}

func blockedDuring(op *Op, changes []*write) (must, may bool) {
	for _, block := range changes {
		if block.Kind != Block || block.start > op.Return {
			continue
		}
		mayBeLifted, lifted := false, false
		for _, lift := range changes {
			if lift.Kind == Unblock || lift.Kind == EraseSpace {
				mayBeLifted = mayBeLifted || lift.end >= block.start && lift.start <= op.Return
				lifted = lifted || lift.start > block.end && lift.answered < op.Call
			}
		}
		must, may = must || block.answered < op.Call && !mayBeLifted, may || !lifted
	}
	return must, may
}

// checkLimit counts the visits that surely lie within one window, and those that could explain a refusal.
func (s *space) checkLimit() {
	counting := slices.DeleteFunc(slices.Clone(s.attempts), func(op *Op) bool {
		return op.Backfill || op.Outcome != Done && op.Outcome != Unknown
	})
	for _, op := range s.attempts {
		count := 0
		switch {
		case op.Outcome == Done && !op.Backfill:
			from := op.Return - s.Window
			for _, other := range counting {
				if other.Outcome == Done && other.Call > from && other.Return <= op.Return {
					count++
				}
			}
			if count > s.SpaceLimit {
				s.report(OverLimit, op, "%d visits were accepted in the window that ends with it", count)
			}
		case op.Outcome == SpaceLimited:
			for _, other := range counting {
				if other.Call <= op.Return && s.endOf(other) >= op.Call-s.Window-s.SubWindow-s.ClockError {
					count++
				}
			}
			if count < s.SpaceLimit {
				s.report(HeldBack, op, "at most %d visits can still count", count)
			}
		}
	}
}

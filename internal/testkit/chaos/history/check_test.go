package history

import (
	"slices"
	"testing"
	"time"

	"footprints/internal/visit"
)

// In these histories times are small numbers, an operation takes one unit, and a visit's number is also its stamp.

func op(at time.Duration, kind Kind, write int64, visitor string, outcome Outcome) *Op {
	o := &Op{Kind: kind, Outcome: outcome, Write: write, Space: "bob", Visitor: visitor, Call: at, Return: at + 1}
	if kind == Visit && outcome == Done {
		o.At = write
	}
	return o
}

func visited(at time.Duration, write int64, visitor string) *Op {
	return op(at, Visit, write, visitor, Done)
}

func changed(at time.Duration, kind Kind, visitor string) *Op {
	return op(at, kind, 1000+int64(at), visitor, Done)
}

func read(at time.Duration, kind Kind, r Reading) *Op {
	o := op(at, kind, 0, "", Done)
	o.Reading = &r
	return o
}

func page(at time.Duration, entries ...Entry) *Op { return read(at, Page, Reading{Entries: entries}) }

func counted(at time.Duration, total int64) *Op { return read(at, Counts, Reading{Total: total}) }

func entry(visitor string, write, count int64) Entry {
	return Entry{Visitor: visitor, Write: write, At: write, Count: count, New: true}
}

func (op *Op) until(end time.Duration) *Op { op.Return = end; return op }

func (op *Op) dated(date int64) *Op { op.Date, op.At = date, min(op.At, date); return op }

func TestCheck(t *testing.T) {
	ann, annAgain, cy := visited(0, 1, "ann"), visited(2, 2, "ann"), visited(4, 3, "cy")
	inDoubt := op(0, Visit, 1, "ann", Unknown)
	gap := Gap{Partition: visit.KeyOfSpace("bob").Partition(), Flushed: 0, From: 5, Until: 20}
	elsewhere, afterFlush := gap, gap
	elsewhere.Partition++
	afterFlush.Flushed = 3
	burst := []*Op{ann, annAgain, cy}

	for name, c := range map[string]struct {
		ops  []*Op
		gaps []Gap
		want Breach
	}{
		"a faithful list":              {ops: append(burst, page(9, entry("cy", 3, 1), entry("ann", 2, 2)), counted(9, 3))},
		"a visitor missing":            {ops: []*Op{ann, cy, page(9, entry("cy", 3, 1))}, want: Lost},
		"a visitor on a later page":    {ops: []*Op{ann, cy, read(9, Page, Reading{Entries: []Entry{entry("cy", 3, 1)}, More: true})}},
		"a visitor skipped by a page":  {ops: []*Op{ann, cy, read(9, Page, Reading{Entries: []Entry{entry("ann", 1, 1)}, More: true})}, want: Lost},
		"a visitor on an earlier page": {ops: []*Op{ann, cy, read(9, Page, Reading{Entries: []Entry{entry("ann", 1, 1)}, After: 3})}},
		"a revisit missing":            {ops: []*Op{ann, annAgain, page(9, entry("ann", 1, 0))}, want: Lost},
		"a total too low":              {ops: []*Op{ann, cy, counted(9, 1)}, want: Lost},
		"an anonymous visit missing":   {ops: []*Op{visited(0, 1, ""), read(9, Stats, Reading{Total: 1})}, want: Lost},
		"a seen mark missing":          {ops: []*Op{changed(0, Seen, "").dated(7), read(9, Stats, Reading{})}, want: Lost},
		"an empty list":                {ops: []*Op{ann, page(9)}, want: EmptyList},
		"a read beside the visit":      {ops: []*Op{visited(0, 1, "ann").until(9), page(2), page(4, entry("ann", 1, 1))}},
		"a visit that comes and goes":  {ops: []*Op{visited(0, 1, "ann").until(9), page(2, entry("ann", 1, 1)), page(4)}, want: Inconsistent},
		"a changed time":               {ops: []*Op{ann, page(9, Entry{Visitor: "ann", Write: 1, At: 2, New: true})}, want: Misordered},
		"stamps against the order":     {ops: []*Op{visited(0, 2, "ann"), visited(2, 1, "cy"), page(9, entry("ann", 2, 1), entry("cy", 1, 1))}, want: Misordered},

		"a total too high":              {ops: []*Op{ann, counted(9, 2)}, want: Doubled},
		"a visit_count too high":        {ops: []*Op{ann, page(9, entry("ann", 1, 2))}, want: Doubled},
		"a visit_id recorded twice":     {ops: []*Op{ann, visited(2, 1, "ann")}, want: Doubled},
		"a retry counted once":          {ops: []*Op{inDoubt, visited(2, 1, "ann"), counted(9, 1)}},
		"a retry counted twice":         {ops: []*Op{inDoubt, visited(2, 1, "ann"), counted(9, 2)}, want: Doubled},
		"a doubt that goes either way":  {ops: []*Op{inDoubt, op(0, Visit, 2, "cy", Unknown), counted(9, 1)}},
		"a duplicate that is not there": {ops: []*Op{inDoubt, op(2, Visit, 1, "ann", Duplicate), counted(9, 0)}, want: Lost},
		"a duplicate of nothing":        {ops: []*Op{op(2, Visit, 1, "ann", Duplicate)}, want: Invented},
		"a 503 that is listed":          {ops: []*Op{op(0, Visit, 1, "ann", Refused), page(9, entry("ann", 1, 1))}, want: Invented},
		"a 429 that is counted":         {ops: []*Op{op(0, Visit, 1, "ann", VisitorLimited), counted(9, 1)}, want: Doubled},
		"a 503 that removed":            {ops: []*Op{ann, op(2, Remove, 9, "ann", Refused), page(9)}, want: EmptyList},

		"a removal":                   {ops: []*Op{ann, changed(2, Remove, "ann"), page(9), counted(9, 1)}},
		"a removed visitor back":      {ops: []*Op{ann, changed(2, Remove, "ann"), page(9, entry("ann", 1, 1))}, want: Resurrected},
		"an erased visitor back":      {ops: []*Op{ann, changed(2, EraseVisitor, "ann"), page(9, entry("ann", 1, 1))}, want: Resurrected},
		"an erased space's total":     {ops: []*Op{ann, changed(2, EraseSpace, ""), counted(9, 1)}, want: Doubled},
		"a visit after a removal":     {ops: []*Op{ann, changed(2, Remove, "ann"), visited(4, 2, "ann"), page(9, entry("ann", 2, 1))}},
		"a late visit past a removal": {ops: []*Op{changed(0, Remove, "ann"), visited(2, 1, "ann").dated(1)}, want: Resurrected},
		"a visit past a block":        {ops: []*Op{changed(0, Block, "ann"), annAgain}, want: Resurrected},
		"a visit after an unblock":    {ops: []*Op{changed(0, Block, "cy"), changed(2, Unblock, "cy"), cy}},
		"a block that outlasts":       {ops: []*Op{changed(0, Block, "cy"), changed(2, Unblock, "cy"), op(4, Visit, 1, "cy", Blocked)}, want: Invented},

		"one more than the limit":    {ops: append(burst, visited(6, 4, "di")), want: OverLimit},
		"one more, a window later":   {ops: append(burst, visited(10, 4, "di"))},
		"a refusal at the limit":     {ops: append(burst, op(12, Visit, 4, "di", SpaceLimited))},
		"a refusal that lasts":       {ops: append(burst, op(14, Visit, 4, "di", SpaceLimited)), want: HeldBack},
		"one more, in a gap":         {ops: append(burst, visited(6, 4, "di")), gaps: []Gap{gap}},
		"missing in a gap":           {ops: []*Op{ann, page(9), page(21, entry("ann", 1, 1))}, gaps: []Gap{gap}},
		"missing after a gap":        {ops: []*Op{ann, page(21)}, gaps: []Gap{gap}, want: EmptyList},
		"missing in another's gap":   {ops: []*Op{ann, page(9)}, gaps: []Gap{elsewhere}, want: EmptyList},
		"flushed, missing in a gap":  {ops: []*Op{ann, page(9)}, gaps: []Gap{afterFlush}, want: EmptyList},
		"doubled by a gap":           {ops: []*Op{inDoubt, visited(8, 1, "ann"), counted(21, 2)}, gaps: []Gap{gap}, want: Doubled},
		"brought back by a late one": {ops: []*Op{ann, changed(8, Remove, "ann"), page(21, entry("ann", 1, 1))}, gaps: []Gap{gap}, want: Resurrected},
	} {
		t.Run(name, func(t *testing.T) {
			h := &History{Ops: c.ops, Gaps: c.gaps, SpaceLimit: 3, Window: 10, SubWindow: 2}
			found := h.Check().Violations
			if c.want == "" && len(found) > 0 {
				t.Errorf("a good history is faulted: %v", found)
			}
			if c.want != "" && !slices.ContainsFunc(found, func(v Violation) bool { return v.Breach == c.want }) {
				t.Errorf("got %v, want %q", found, c.want)
			}
		})
	}
}

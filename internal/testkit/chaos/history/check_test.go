package history

import (
	"slices"
	"testing"
	"time"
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

func lookup(at time.Duration, visitor string, entries ...Entry) *Op {
	o := read(at, Lookup, Reading{Entries: entries})
	o.Visitor = visitor
	return o
}

func counted(at time.Duration, total int64) *Op { return read(at, Counts, Reading{Total: total}) }

func entry(visitor string, write, count int64) Entry {
	return Entry{Visitor: visitor, Write: write, Name: write, At: write, Count: count, New: true}
}

func (op *Op) until(end time.Duration) *Op { op.Return = end; return op }

func (op *Op) following(write int64) *Op { op.Follows = write; return op }

func (op *Op) replayed(at time.Duration) *Op { op.ReplayedAt = at; return op }

func (op *Op) dated(date int64) *Op { op.Date, op.At = date, min(op.At, date); return op }

func TestCheck(t *testing.T) {
	ann, annAgain, cy := visited(0, 1, "ann"), visited(2, 2, "ann"), visited(4, 3, "cy")
	inDoubt := op(0, Visit, 1, "ann", Unknown)
	hide, ban := changed(2, Hide, "ann"), changed(2, Ban, "ann")
	mark, late := changed(2, Seen, "").dated(7), visited(8, 5, "ann").dated(5)
	seen := func(e Entry) Entry { e.New = false; return e }
	renamed := func(name int64) Entry { return Entry{Visitor: "ann", Write: 1, Name: name, At: 1, New: true} }
	burst := []*Op{ann, annAgain, cy}

	for name, c := range map[string]struct {
		ops  []*Op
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
		"a changed time":               {ops: []*Op{ann, page(9, Entry{Visitor: "ann", Write: 1, Name: 1, At: 2, New: true})}, want: Misordered},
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

		"one more than the limit":  {ops: append(burst, visited(6, 4, "di")), want: OverLimit},
		"one more, a window later": {ops: append(burst, visited(10, 4, "di"))},
		"a refusal at the limit":   {ops: append(burst, op(12, Visit, 4, "di", SpaceLimited))},
		"a refusal that lasts":     {ops: append(burst, op(14, Visit, 4, "di", SpaceLimited)), want: HeldBack},

		"a look-up":                    {ops: []*Op{ann, cy, lookup(9, "ann", entry("ann", 1, 1)), lookup(9, "di")}},
		"a look-up that misses":        {ops: []*Op{ann, lookup(9, "ann")}, want: Lost},
		"a look-up of another":         {ops: []*Op{ann, cy, lookup(9, "ann", entry("cy", 3, 1))}, want: Invented},
		"a batch that skips its visit": {ops: []*Op{ann, counted(0, 0).following(1)}, want: Lost},
		"a visit_id sent much later":   {ops: []*Op{ann, visited(60, 1, "ann"), counted(70, 2)}},
		"doubled by a late journal":    {ops: []*Op{op(0, Visit, 1, "ann", Unknown).replayed(90), visited(8, 1, "ann"), counted(99, 2)}, want: Doubled},
		"a doubt from a late journal":  {ops: []*Op{op(0, Visit, 1, "ann", Unknown).replayed(90), page(9), page(99, entry("ann", 1, 1))}},

		"a seen visit":              {ops: []*Op{ann, mark, page(9, seen(entry("ann", 1, 1)))}},
		"a seen visit that is new":  {ops: []*Op{ann, mark, page(9, entry("ann", 1, 1))}, want: Lost},
		"a late visit that is new":  {ops: []*Op{mark, late, page(12, entry("ann", 5, 1))}},
		"a late visit that is seen": {ops: []*Op{mark, late, page(12, seen(entry("ann", 5, 1)))}, want: Invented},

		"a hidden member":              {ops: []*Op{ann, hide, page(9), lookup(9, "ann"), read(9, Stats, Reading{Total: 1})}},
		"a hidden member listed":       {ops: []*Op{ann, hide, page(9, entry("ann", 1, 1))}, want: Exposed},
		"a banned member looked up":    {ops: []*Op{ann, ban, lookup(9, "ann", entry("ann", 1, 1))}, want: Exposed},
		"a hidden member counted":      {ops: []*Op{ann, hide, read(9, Stats, Reading{Total: 1, Unique: 1})}, want: Doubled},
		"a member who returns":         {ops: []*Op{ann, hide, visited(4, 2, "ann"), changed(6, Show, "ann"), page(9, entry("ann", 1, 1))}},
		"a member who stays away":      {ops: []*Op{ann, hide, changed(6, Show, "ann"), page(9)}, want: EmptyList},
		"a hidden visit listed later":  {ops: []*Op{hide, visited(4, 2, "ann"), changed(6, Show, "ann"), page(9, entry("ann", 2, 1))}, want: Exposed},
		"a hidden visit not anonymous": {ops: []*Op{hide, visited(4, 2, "ann"), read(9, Stats, Reading{Total: 1})}, want: Lost},
		"an erasure that unhides":      {ops: []*Op{hide, changed(4, EraseVisitor, "ann"), visited(6, 2, "ann"), page(9, entry("ann", 2, 1))}, want: Exposed},
		"a hide that comes and goes":   {ops: []*Op{ann, changed(2, Hide, "ann").until(9), page(4), page(6, entry("ann", 1, 1))}, want: Inconsistent},
		"a visit past a ban":           {ops: []*Op{ban, visited(4, 2, "ann")}, want: Resurrected},
		"a ban that outlasts":          {ops: []*Op{ban, changed(4, Show, "ann"), op(6, Visit, 1, "ann", Banned)}, want: Invented},
		"a rename":                     {ops: []*Op{ann, changed(2, Rename, "ann"), page(9, renamed(1002))}},
		"a rename missing":             {ops: []*Op{ann, changed(2, Rename, "ann"), page(9, renamed(1))}, want: Lost},
		"an older name back":           {ops: []*Op{ann, changed(2, Rename, "ann"), changed(4, Rename, "ann"), page(9, renamed(1002))}, want: Resurrected},
		"an erased name back":          {ops: []*Op{changed(0, Rename, "ann"), changed(2, EraseVisitor, "ann"), visited(4, 1, "ann"), page(9, renamed(1000))}, want: Resurrected},
	} {
		t.Run(name, func(t *testing.T) {
			h := &History{Ops: c.ops, SpaceLimit: 3, Window: 10, SubWindow: 2, DedupeWindow: 50}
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

package writebehind

import (
	"math"
	"slices"
	"time"

	"footprints/internal/visit"
	"footprints/persistence"
)

// maxSnapshotRoster keeps one very busy space from holding up the others that load with it.
const maxSnapshotRoster = 10_000

// SnapshotQuery reads what a space needs in order to serve from memory. The space must not append while it runs.
type SnapshotQuery struct {
	Space visit.SpaceKey
	// ListOnly leaves out all but the Entries.
	ListOnly        bool
	ClusterTime     time.Duration
	RetentionCutoff visit.Time
	// Snapshot must have its MinutesSince and RosterSince set.
	Snapshot visit.Snapshot
}

func (q *SnapshotQuery) start(r *reader) step {
	s := &q.Snapshot
	*s = visit.Snapshot{MinutesSince: s.MinutesSince, RosterSince: s.RosterSince}
	u := r.ofSpace(q.Space)
	page := pageMerge{r: r, u: u, rows: visit.Range{Limit: visit.ListSize}}
	if q.ListOnly {
		return page.start(func(entries []visit.Entry) { s.Entries = entries })
	}
	r.Activation(q.Space, q.ClusterTime, s)
	if s.RosterSince != 0 {
		s.Roster = map[visit.VisitorKey]visit.Time{}
		r.EachEntry(q.Space, s.RosterSince, maxSnapshotRoster, func(e *visit.Entry) {
			if s.Roster[e.Key] = e.At; len(s.Roster) == maxSnapshotRoster {
				s.RosterSince = e.At + 1
			}
		})
	}
	return page.start(func(entries []visit.Entry) {
		storedMarks := s.Seen.Marks
		u.addTotals(s)
		if s.Seen.Marks > storedMarks {
			s.Late = nil // a stored mark is at most one above the stored count
		}
		s.Late = slices.DeleteFunc(s.Late, func(p visit.Position) bool { return p.At < q.RetentionCutoff })
		for i := range u.Arrivals {
			a := &u.Arrivals[i]
			s.Newest = max(s.Newest, a.At)
			switch {
			case a.Hidden:
				s.Late = slices.DeleteFunc(s.Late, func(p visit.Position) bool { return p.Key == a.Key })
			case s.Seen.IsLate(&a.Entry):
				s.Late = append(s.Late, a.Position)
			}
		}
		s.Entries, s.UniqueIsExact = entries, len(u.Arrivals) == 0
		s.Unique += int64(len(u.Arrivals))
		s.Minutes, s.QuotaUsed = append(s.Minutes, u.Minutes...), append(s.QuotaUsed, u.QuotaUsed...)
		s.IdempotencyKeys = append(s.IdempotencyKeys, u.IdempotencyKeys...)
		addToRoster(s.Roster, u, s.RosterSince)
	})
}

// RosterQuery reads the time of every entry of a space. If it finds Limit or more, there may be others.
type RosterQuery struct {
	Space visit.SpaceKey
	Limit int

	Times map[visit.VisitorKey]visit.Time
}

func (q *RosterQuery) start(r *reader) step {
	u, times := r.ofSpace(q.Space), map[visit.VisitorKey]visit.Time{}
	r.EachEntry(q.Space, 0, q.Limit, func(e *visit.Entry) { times[e.Key] = e.At })
	return func() step {
		addToRoster(times, u, 0)
		q.Times = times
		return nil
	}
}

func addToRoster(times map[visit.VisitorKey]visit.Time, u *unflushed, since visit.Time) {
	if times == nil {
		return
	}
	for i := range u.Arrivals {
		if a := &u.Arrivals[i]; !a.Hidden && a.At >= since {
			times[a.Key] = max(times[a.Key], a.At)
		}
	}
}

// TotalsQuery counts a space's visits and visitors.
type TotalsQuery struct {
	Space           visit.SpaceKey
	RetentionCutoff visit.Time

	Total, Anonymous, Unique int64
}

func (q *TotalsQuery) start(r *reader) step {
	u, totals := r.ofSpace(q.Space), &visit.Snapshot{}
	r.Totals(q.Space, totals)
	expired := r.CountBefore(q.Space, q.RetentionCutoff)
	if !u.isEmpty() {
		r.willAskAgain()
	}
	isListed := func(e *visit.Entry) bool { return e.At != 0 && e.At >= q.RetentionCutoff && !e.Hidden }
	return func() step {
		u.addTotals(totals)
		q.Total, q.Anonymous, q.Unique = totals.Total, totals.Anonymous, totals.Unique-*expired
		stored := make([]*persistence.StoredEntry, len(u.Arrivals))
		for i := range u.Arrivals {
			stored[i] = r.Entry(q.Space, u.Arrivals[i].Key)
		}
		return func() step {
			for i, old := range stored {
				if !isListed(&old.Entry) && isListed(&u.Arrivals[i].Entry) {
					q.Unique++
				}
			}
			return nil
		}
	}
}

// CountsQuery reads how many visits a space had between each edge and the next.
type CountsQuery struct {
	Space visit.SpaceKey
	Edges []visit.Time

	Visits []int64
}

func (q *CountsQuery) start(r *reader) step {
	u, h := r.ofSpace(q.Space), visit.NewHistogram(q.Edges)
	r.AddMinutes(q.Space, h)
	return func() step {
		h.Add(u.Minutes)
		q.Visits = h.Visits
		return nil
	}
}

// VisitorsQuery reads how many of the people now listed came between each edge and the next, and in the whole range.
// The edges must lie on quarter-hours, within visit.QuartersKept.
type VisitorsQuery struct {
	Space           visit.SpaceKey
	Edges           []visit.Time
	RetentionCutoff visit.Time

	Visitors []int64
	Total    int64
}

func (q *VisitorsQuery) start(r *reader) step {
	u, h := r.ofSpace(q.Space), visit.NewHistogram(q.Edges)
	q.Visitors, q.Total = h.Visits, 0
	count := func(e visit.Entry) {
		if !e.Hidden && e.At >= q.RetentionCutoff && h.AddVisitor(&e) {
			q.Total++
		}
	}
	if u.isEmpty() {
		r.EachEntry(q.Space, q.Edges[0], math.MaxInt, func(e *visit.Entry) { count(*e) })
		return func() step { return nil }
	}
	// The rows are counted as they stream past, so the records have to be folded first.
	r.willAskAgain()
	return func() step {
		since, met := q.Edges[0], map[visit.VisitorKey]bool{}
		r.EachEntry(q.Space, since, math.MaxInt, func(e *visit.Entry) {
			if u.Find(e.Key) != nil {
				met[e.Key] = true
			}
			count(u.onto(e.Key, e))
		})
		return func() step {
			for i := range u.Arrivals {
				if a := &u.Arrivals[i]; !met[a.Key] {
					count(a.Entry)
				}
			}
			return nil
		}
	}
}

package writebehind

import (
	"cmp"
	"slices"

	"footprints/internal/visit"
	"footprints/persistence"
)

// PageQuery reads a range of a space's list, with visit counts.
type PageQuery struct {
	Space visit.SpaceKey
	Range visit.Range

	Entries []visit.Entry
	More    bool
	Seen    visit.Seen
}

func (q *PageQuery) start(r *reader) step {
	u, totals := r.ofSpace(q.Space), &visit.Snapshot{}
	r.Totals(q.Space, totals)
	page := pageMerge{r: r, u: u, rows: q.Range, withCounts: true}
	return page.start(func(entries []visit.Entry) {
		u.addTotals(totals)
		q.Entries, q.More, q.Seen = entries[:min(len(entries), q.Range.Limit)], len(entries) > q.Range.Limit, totals.Seen
	})
}

// pageMerge builds a page from stored rows and unflushed visits. Visits only ever move people up.
type pageMerge struct {
	r    *reader
	u    *unflushed
	rows visit.Range
	// withCounts looks up the stored row of each unflushed visitor on the page. The top of a list
	// can do without: a row that is not among the stored top cannot lift its visitor into it.
	withCounts bool

	entries []visit.Entry
	merged  map[visit.VisitorKey]bool
	done    func([]visit.Entry)
}

// start has done called with the page, followed by at least one more entry if there is one.
func (m *pageMerge) start(done func([]visit.Entry)) step {
	m.done = done
	if m.withCounts && !m.u.isEmpty() {
		m.r.willAskAgain()
	}
	return m.readStored(m.rows.After)
}

func (m *pageMerge) wanted() int { return m.rows.Limit + 1 }

// readStored reads on until it has enough rows that an unflushed visit has not moved off the page.
func (m *pageMerge) readStored(after visit.Position) step {
	stored := m.r.Page(m.u.Key, visit.Range{After: after, Since: m.rows.Since, Limit: m.wanted() + len(m.merged)})
	return func() step {
		if len(m.u.Arrivals) == 0 {
			m.done(stored.Entries)
			return nil
		}
		if m.merged == nil {
			m.merged = map[visit.VisitorKey]bool{}
		}
		for i := range stored.Entries {
			e := &stored.Entries[i]
			if m.u.Find(e.Key) != nil {
				m.merged[e.Key] = true
			}
			m.add(m.u.onto(e.Key, e))
		}
		if m.withCounts && len(m.entries) < m.wanted() && len(stored.Entries) == stored.Limit {
			return m.readStored(stored.Entries[stored.Limit-1].Position)
		}
		return m.addArrivals(m.otherArrivals(), len(m.entries)+m.wanted())
	}
}

func (m *pageMerge) add(e visit.Entry) {
	if !e.Hidden && m.rows.Contains(e.Position) {
		m.entries = append(m.entries, e)
	}
}

// otherArrivals lists the unflushed visitors who may belong on the page and have not been met, newest first.
func (m *pageMerge) otherArrivals() (others []visit.Position) {
	for i := range m.u.Arrivals {
		if a := &m.u.Arrivals[i]; !m.merged[a.Key] && !a.Hidden && m.rows.Contains(a.Position) {
			others = append(others, a.Position)
		}
	}
	slices.SortFunc(others, visit.Position.Compare)
	return others
}

// addArrivals adds arrivals until there are enough entries. A backdated one may turn out to have a stored row above the page.
func (m *pageMerge) addArrivals(arrivals []visit.Position, enough int) step {
	if len(arrivals) == 0 || len(m.entries) >= enough {
		slices.SortFunc(m.entries, func(a, b visit.Entry) int { return a.Compare(b.Position) })
		m.done(m.entries)
		return nil
	}
	next := arrivals[:min(len(arrivals), m.wanted())]
	if !m.withCounts {
		for _, a := range next {
			m.add(m.u.onto(a.Key, &visit.Entry{}))
		}
		return m.addArrivals(nil, enough)
	}
	stored := make([]*persistence.StoredEntry, len(next))
	for i, a := range next {
		stored[i] = m.r.Entry(m.u.Key, a.Key)
	}
	return func() step {
		for i, a := range next {
			m.add(m.u.onto(a.Key, &stored[i].Entry))
		}
		return m.addArrivals(arrivals[len(next):], enough)
	}
}

// EntryQuery looks up one visitor in one space.
type EntryQuery struct {
	Space           visit.SpaceKey
	Visitor         string
	RetentionCutoff visit.Time

	Entries []visit.Entry // one, or none
	Seen    visit.Seen
}

func (q *EntryQuery) start(r *reader) step {
	visitor, totals := visit.KeyOfVisitor(q.Visitor), &visit.Snapshot{}
	u, stored := r.ofEntry(q.Space, visitor), r.Entry(q.Space, visitor)
	r.Totals(q.Space, totals)
	return func() step {
		u.addTotals(totals)
		q.Seen = totals.Seen
		if e := u.onto(visitor, &stored.Entry); e.Visitor == q.Visitor && !e.Hidden && e.At >= q.RetentionCutoff {
			q.Entries = []visit.Entry{e}
		}
		return nil
	}
}

// SpacesVisitedQuery reads a range of the spaces that a visitor has been to, in some partitions.
// It is for the visitor's own eyes, so it includes their hidden entries.
type SpacesVisitedQuery struct {
	Visitor    string
	Partitions []visit.Partition
	Range      visit.Range

	Rows []visit.Relation // newest first
	More bool
}

func (q *SpacesVisitedQuery) start(r *reader) step {
	visitor := visit.KeyOfVisitor(q.Visitor)
	spaces, stored := r.ofVisitor(visitor, q.Partitions), map[visit.SpaceKey]*persistence.StoredEntry{}
	for key := range spaces {
		stored[key] = r.Entry(key, visitor)
	}
	var rows []visit.Relation
	onPage := map[visit.SpaceKey]string{} // to the space's id
	wide := q.Range
	wide.Limit += 1 + len(spaces)
	r.SpacesVisited(q.Visitor, q.Partitions, wide, func(key visit.SpaceKey, row visit.Relation) {
		if onPage[key] = row.ID; spaces[key] == nil {
			rows = append(rows, row)
		}
	})
	return func() step {
		for key, u := range spaces {
			e, id := u.onto(visitor, &stored[key].Entry), cmp.Or(u.Space, onPage[key])
			position := visit.Position{At: e.At, Key: persistence.TieOf(key)}
			if e.Visitor == q.Visitor && id != "" && q.Range.Contains(position) {
				rows = append(rows, visit.Relation{Position: position, ID: id, Name: e.Name, Source: e.Source, Count: e.Count})
			}
		}
		slices.SortFunc(rows, func(a, b visit.Relation) int { return a.Compare(b.Position) })
		q.Rows, q.More = rows[:min(len(rows), q.Range.Limit)], len(rows) > q.Range.Limit
		return nil
	}
}

package writebehind

import (
	"footprints/internal/visit"
	"footprints/persistence"
	"footprints/persistence/journal"
)

// unflushed is a copy of some of one space's records, and then what they add to a snapshot.
//
// Every read takes the copy first and the snapshot second. A record that leaves memory in between
// is then in the snapshot, and the snapshot's Head says which of the copied records it holds too.
type unflushed struct {
	persistence.Delta
	records []copiedRecord
}

type copiedRecord struct {
	part *partView
	item *indexItem
}

// partView is a segment's part as it stood at one moment.
type partView struct {
	segmentPart
	segment *segment
}

// views returns a partition's unflushed parts that have records, oldest first.
func (l *Log) views(p visit.Partition) (views []partView) {
	defer l.lock(p).Unlock()
	for _, s := range l.unflushedSegments() {
		if len(s.parts[p].index) > 0 {
			views = append(views, partView{s.parts[p], s})
		}
	}
	return views
}

// copies is all that one read has taken from the Log.
type copies struct {
	log      *Log
	spaces   map[visit.SpaceKey]*unflushed // those that were copied whole
	all      []*unflushed                  // those that have records
	oldest   int64                         // no record has a lower Version
	last     journal.LSN
	orphaned bool
}

func (c *copies) add(u *unflushed, part *partView, item *indexItem) {
	if u.isEmpty() {
		c.all = append(c.all, u)
	}
	u.records = append(u.records, copiedRecord{part, item})
	c.oldest, c.last, c.orphaned = min(c.oldest, part.oldest), max(c.last, part.last), c.orphaned || part.segment.orphaned.Load()
}

// some copies those of a space's records that are wanted.
func (c *copies) some(key visit.SpaceKey, wanted func(*indexItem) bool) *unflushed {
	u, views := &unflushed{Key: key}, c.log.views(key.Partition())
	for i := range views {
		views[i].eachOf(key, func(item *indexItem) {
			if wanted(item) {
				c.add(u, &views[i], item)
			}
		})
	}
	return u
}

// ofSpace copies all of a space's records.
func (c *copies) ofSpace(key visit.SpaceKey) *unflushed {
	u := c.spaces[key]
	if u == nil {
		if u = c.some(key, func(*indexItem) bool { return true }); !u.isEmpty() {
			c.spaces[key] = u
		}
	}
	return u
}

// ofEntry copies one visitor's records in a space, and its seen marks.
func (c *copies) ofEntry(key visit.SpaceKey, visitor visit.VisitorKey) *unflushed {
	return c.some(key, func(item *indexItem) bool { return item.visitor == visitor || item.isSeen })
}

// ofVisitor copies one visitor's records in some partitions.
func (c *copies) ofVisitor(visitor visit.VisitorKey, partitions []visit.Partition) map[visit.SpaceKey]*unflushed {
	spaces := map[visit.SpaceKey]*unflushed{}
	for _, p := range partitions {
		c.log.eachRecord(p, func(part *partView, item *indexItem) {
			if item.visitor != visitor {
				return
			}
			if spaces[item.space] == nil {
				spaces[item.space] = &unflushed{Key: item.space}
			}
			c.add(spaces[item.space], part, item)
		})
	}
	return spaces
}

// eachRecord calls fn for a partition's unflushed records, oldest first.
func (l *Log) eachRecord(p visit.Partition, fn func(*partView, *indexItem)) {
	views := l.views(p)
	for i := range views {
		for j := range views[i].index {
			fn(&views[i], &views[i].index[j])
		}
	}
}

// UnflushedVisits finds the spaces of a partition where the visitors have unflushed records.
func (l *Log) UnflushedVisits(p visit.Partition, visitors map[visit.VisitorKey]bool) map[visit.VisitorKey]map[visit.SpaceKey]bool {
	found := map[visit.VisitorKey]map[visit.SpaceKey]bool{}
	l.eachRecord(p, func(_ *partView, item *indexItem) {
		if !visitors[item.visitor] {
			return
		}
		if found[item.visitor] == nil {
			found[item.visitor] = map[visit.SpaceKey]bool{}
		}
		found[item.visitor][item.space] = true
	})
	return found
}

// fold works out what the copied records add to a snapshot.
func (c *copies) fold(head *persistence.Head) ([]*persistence.Delta, error) {
	deltas := make([]*persistence.Delta, len(c.all))
	var record visit.Record
	for i, u := range c.all {
		u.Delta, deltas[i] = persistence.Delta{Key: u.Key}, &u.Delta
		expectRecords(&u.Delta, len(u.records))
		for _, r := range u.records {
			if !head.Covers(r.part.segment.number, u.Key.Partition()) {
				r.item.decode(r.part.chunks, &record)
				foldRecord(&u.Delta, &record, head)
			}
		}
	}
	return deltas, nil
}

// isEmpty reports whether the stored rows are the whole truth. It can be asked before the fold.
func (u *unflushed) isEmpty() bool { return len(u.records) == 0 }

// onto returns a visitor's entry, given their stored row or the zero Entry. Its At is zero if they have none.
func (u *unflushed) onto(visitor visit.VisitorKey, stored *visit.Entry) visit.Entry {
	arrival := u.Find(visitor)
	if arrival == nil {
		return *stored
	}
	e := arrival.Onto(stored)
	e.Count = max(e.Count, 1)
	return e
}

// addTotals adds the records to what persistence.Snapshot.Totals read, but for the number of visitors.
func (u *unflushed) addTotals(s *visit.Snapshot) {
	s.Total, s.Anonymous = s.Total+u.Total, s.Anonymous+u.Anonymous
	s.Seen = s.Seen.Max(visit.Seen{At: u.SeenAt, Marks: u.Marks})
}

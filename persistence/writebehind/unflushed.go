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
	parts []unflushedPart
}

type unflushedPart struct {
	segment int64
	records recordList
}

// copies is all that one read has taken from the Log.
type copies struct {
	log      *Log
	spaces   map[visit.SpaceKey]*unflushed // those that were copied whole
	all      []*unflushed                  // those that have records
	oldest   int64                         // the lowest Version among the records
	last     journal.LSN
	orphaned bool
}

// add needs the stripe of the space's partition.
func (c *copies) add(u *unflushed, s *segment, places []place, oldest int64) {
	if len(u.parts) == 0 {
		c.all = append(c.all, u)
	}
	part := &s.parts[u.Key.Partition()]
	u.parts = append(u.parts, unflushedPart{s.number, recordList{part.chunks, places}})
	c.oldest, c.last, c.orphaned = min(c.oldest, oldest), max(c.last, part.last), c.orphaned || s.orphaned.Load()
}

// ofSpace copies all of a space's records.
func (c *copies) ofSpace(key visit.SpaceKey) *unflushed {
	if u := c.spaces[key]; u != nil {
		return u
	}
	u := &unflushed{Delta: persistence.Delta{Key: key}}
	defer c.log.lock(key.Partition()).Unlock()
	for _, s := range c.log.unflushedSegments() {
		if r := s.recordsOf(key); r != nil {
			c.add(u, s, r.places, r.oldest)
			c.spaces[key] = u
		}
	}
	return u
}

// ofEntry copies one visitor's records in a space, and its seen marks.
func (c *copies) ofEntry(key visit.SpaceKey, visitor visit.VisitorKey) *unflushed {
	u := &unflushed{Delta: persistence.Delta{Key: key}}
	c.log.eachVisit(key.Partition(), func(v visit.VisitorKey) bool { return v == visitor }, func(s *segment, ref recordRef) {
		if ref.space.key == key {
			c.addOne(u, s, ref)
		}
	})
	defer c.log.lock(key.Partition()).Unlock()
	for _, s := range c.log.unflushedSegments() {
		if r := s.recordsOf(key); r != nil && len(r.seen) > 0 {
			c.add(u, s, r.seen, r.oldest)
		}
	}
	return u
}

// ofVisitor copies one visitor's records in some partitions.
func (c *copies) ofVisitor(visitor visit.VisitorKey, partitions []visit.Partition) map[visit.SpaceKey]*unflushed {
	spaces := map[visit.SpaceKey]*unflushed{}
	for _, p := range partitions {
		c.log.eachVisit(p, func(v visit.VisitorKey) bool { return v == visitor }, func(s *segment, ref recordRef) {
			key := ref.space.key
			if spaces[key] == nil {
				spaces[key] = &unflushed{Delta: persistence.Delta{Key: key}}
			}
			c.addOne(spaces[key], s, ref)
		})
	}
	return spaces
}

func (c *copies) addOne(u *unflushed, s *segment, ref recordRef) {
	c.add(u, s, []place{ref.place}, ref.space.oldest)
}

// eachVisit calls fn, with the partition's stripe held, for its visits by the wanted visitors, oldest first. It scans without the lock.
func (l *Log) eachVisit(p visit.Partition, wanted func(visit.VisitorKey) bool, fn func(*segment, recordRef)) {
	stripe := l.lock(p)
	segments := l.unflushedSegments()
	lists := make([]visitorList, len(segments))
	for i, s := range segments {
		lists[i] = s.parts[p].visitors
	}
	stripe.Unlock()
	for i, list := range lists {
		for j, visitor := range list.keys {
			if wanted(visitor) {
				stripe.Lock()
				fn(segments[i], list.records[j])
				stripe.Unlock()
			}
		}
	}
}

// UnflushedVisits finds the spaces of a partition where the visitors have unflushed records.
func (l *Log) UnflushedVisits(p visit.Partition, visitors map[visit.VisitorKey]bool) map[visit.VisitorKey]map[visit.SpaceKey]bool {
	var (
		found  map[visit.VisitorKey]map[visit.SpaceKey]bool
		record visit.Record
	)
	l.eachVisit(p, func(v visit.VisitorKey) bool { return visitors[v] }, func(s *segment, ref recordRef) {
		decodeAt(s.parts[p].chunks, ref.place, &record)
		if found == nil {
			found = map[visit.VisitorKey]map[visit.SpaceKey]bool{}
		}
		if found[record.VisitorKey] == nil {
			found[record.VisitorKey] = map[visit.SpaceKey]bool{}
		}
		found[record.VisitorKey][ref.space.key] = true
	})
	return found
}

// fold works out what the copied records add to a snapshot.
func (c *copies) fold(head *persistence.Head) ([]*persistence.Delta, error) {
	deltas := make([]*persistence.Delta, len(c.all))
	for i, u := range c.all {
		u.Delta, deltas[i] = persistence.Delta{Key: u.Key}, &u.Delta
		for _, part := range u.parts {
			if !head.Covers(part.segment, u.Key.Partition()) {
				part.records.foldInto(&u.Delta, head)
			}
		}
	}
	return deltas, nil
}

// isEmpty reports whether the stored rows are the whole truth. It can be asked before the fold.
func (u *unflushed) isEmpty() bool { return len(u.parts) == 0 }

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

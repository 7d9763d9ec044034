package writebehind

import (
	"bytes"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"footprints/internal/visit"
	"footprints/persistence"
	"footprints/persistence/journal"
)

const (
	// A partition's records are kept in chunks, which double in size between these bounds, and so are never copied.
	minChunkBytes = 1 << 10
	maxChunkBytes = 16 << 10
	// spaceOverhead is about what a space costs a segment before its first record.
	spaceOverhead = 160
	// recordOverhead is about what a record costs in the lists by space and by visitor.
	recordOverhead = 32
)

// segment is the copy in memory of one journal segment, sorted by space.
type segment struct {
	number int64
	since  atomic.Pointer[time.Time] // when its first record came
	last   journal.LSN               // of its last frame, once it is sealed
	// orphaned says that another node may have had some of its spaces since their records came.
	orphaned atomic.Bool
	parts    [visit.Partitions]segmentPart
	bytes    atomic.Int64
}

// segmentPart is one partition's share of a segment. Different parts may be added to at the same time.
type segmentPart struct {
	spaces         map[visit.SpaceKey]*records
	expectedSpaces int // sizes the map, which the first record makes
	chunks         [][]byte
	used           int // of the last chunk
	// visitors finds a visitor's records. A scan of its keys is so quick that an index would not pay for its upkeep.
	visitors visitorList
	last     journal.LSN // of its latest record
}

// recordsOf is nil for a space that has none.
func (s *segment) recordsOf(key visit.SpaceKey) *records { return s.parts[key.Partition()].spaces[key] }

// sortedKeys lists the spaces that have records. A partition's are next to each other.
func (s *segment) sortedKeys() (keys []visit.SpaceKey) {
	for p := range s.parts {
		keys = slices.AppendSeq(keys, maps.Keys(s.parts[p].spaces))
	}
	slices.SortFunc(keys, func(a, b visit.SpaceKey) int { return bytes.Compare(a[:], b[:]) })
	return keys
}

// records says where one space's records are in its segmentPart.
type records struct {
	key    visit.SpaceKey
	places []place
	seen   []place // of the seen marks among them
	bytes  int
	oldest int64 // the lowest Version
}

// place is where a record starts.
type place struct{ chunk, offset int32 }

// recordList is some of a part's records. Both slices are only appended to, so it stays valid without a lock.
type recordList struct {
	chunks [][]byte
	places []place
}

// listOf is empty for a space that has no records.
func (s *segment) listOf(key visit.SpaceKey) recordList {
	if r := s.recordsOf(key); r != nil {
		return recordList{s.parts[key.Partition()].chunks, r.places}
	}
	return recordList{}
}

// visitorList has an item for each visit that names its visitor. It too is only appended to.
type visitorList struct {
	keys    []visit.VisitorKey
	records []recordRef
}

type recordRef struct {
	space *records
	place place
}

func (s *segment) add(key visit.SpaceKey, encoded []byte, record *visit.Record) {
	part, size := &s.parts[key.Partition()], int64(len(encoded)+recordOverhead)
	if part.spaces == nil {
		part.spaces = make(map[visit.SpaceKey]*records, part.expectedSpaces)
		s.since.CompareAndSwap(nil, new(time.Now()))
	}
	r := part.spaces[key]
	if r == nil {
		r = &records{key: key, oldest: record.Version}
		part.spaces[key] = r
		size += spaceOverhead
	}
	at := part.store(encoded)
	r.places, r.bytes, r.oldest = append(r.places, at), r.bytes+len(encoded), min(r.oldest, record.Version)
	switch {
	case record.Kind == visit.SeenRecord:
		r.seen = append(r.seen, at)
	case record.VisitorKey != 0:
		list := &part.visitors
		list.keys, list.records = append(list.keys, record.VisitorKey), append(list.records, recordRef{r, at})
	}
	s.bytes.Add(size)
}

func (p *segmentPart) store(encoded []byte) place {
	last := len(p.chunks) - 1
	if last < 0 || p.used+len(encoded) > len(p.chunks[last]) {
		size := max(min(2*p.used, maxChunkBytes), minChunkBytes, len(encoded))
		p.chunks, p.used, last = append(p.chunks, make([]byte, size)), 0, last+1
	}
	at := place{int32(last), int32(p.used)}
	p.used += copy(p.chunks[last][p.used:], encoded)
	return at
}

// decodeAt cannot fail: the record was encoded or checked on its way in.
func decodeAt(chunks [][]byte, at place, record *visit.Record) {
	_, _ = decodeRecord(chunks[at.chunk][at.offset:], record)
}

// parseSegment rebuilds a segment from the journal, so that a replay is an ordinary flush.
func parseSegment(number int64, payload []byte) (*segment, error) {
	s := &segment{number: number}
	s.orphaned.Store(true)
	var r visit.Record
	for len(payload) > 0 {
		rest, err := decodeRecord(payload, &r)
		if err != nil {
			return nil, err
		}
		s.add(visit.KeyOfSpace(r.Space), payload[:len(payload)-len(rest)], &r)
		payload = rest
	}
	return s, nil
}

// foldInto adds the records to d, but for what has been removed since.
func (l recordList) foldInto(d *persistence.Delta, head *persistence.Head) {
	// A busy space's visitors come back, so it has far fewer of them than it has records.
	count := len(l.places)
	d.Arrivals = slices.Grow(d.Arrivals, min(count, 64+count/3))
	var record visit.Record
	for _, at := range l.places {
		decodeAt(l.chunks, at, &record)
		foldRecord(d, &record, head)
	}
}

// foldRecord is the one place that says what a record means to the tables. Flushes, replays and reads all go through it.
func foldRecord(d *persistence.Delta, r *visit.Record, head *persistence.Head) {
	visits := int64(1)
	d.Space = r.Space
	if r.QuotaExpiry != 0 {
		d.QuotaUsed.Add(int64(r.QuotaExpiry), 1)
	}
	if r.Idempotency.Key != 0 {
		d.IdempotencyKeys = append(d.IdempotencyKeys, r.Idempotency)
		if head.Duplicates[persistence.Duplicate{Space: d.Key, Idempotency: r.Idempotency}] {
			visits = 0 // but its time may have been answered, so it still moves the visitor up
		}
	}
	if head.Removals.ErasesSpace(d.Key, r) {
		return
	}
	if r.Kind == visit.SeenRecord {
		d.SeenAt, d.Marks = max(d.SeenAt, r.At), max(d.Marks, r.Mark)
		return
	}
	d.Count(r.At, visits, r.VisitorKey == 0)
	if r.VisitorKey == 0 {
		return
	}
	if removed, hidden := head.Removals.Fate(d.Key, r); !removed {
		arrival := persistence.Arrival{Entry: r.Entry(), RetentionCutoff: r.RetentionCutoff}
		arrival.Count, arrival.Hidden = visits, hidden
		d.Arrive(&arrival)
	}
}

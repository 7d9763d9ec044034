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
	// chunkSize keeps a busy space from copying all its records each time they outgrow their buffer.
	chunkSize = 16 << 10
	// spaceOverhead is about what a space costs a segment before its first record.
	spaceOverhead = 160
	// visitorOverhead is what a record costs in the list by visitor.
	visitorOverhead = 24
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

// records is one space's part of a segment. It is only appended to, so a copy of the struct is a snapshot.
type records struct {
	key    visit.SpaceKey
	full   [][]byte
	tail   []byte
	seen   []place // of the seen marks
	bytes  int
	oldest int64 // the lowest Version
}

// place is where a record starts among its space's.
type place struct{ chunk, offset int32 }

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
	part, size := &s.parts[key.Partition()], int64(len(encoded))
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
	at := r.append(encoded)
	r.oldest = min(r.oldest, record.Version)
	switch {
	case record.Kind == visit.SeenRecord:
		r.seen = append(r.seen, at)
	case record.VisitorKey != 0:
		list := &part.visitors
		list.keys, list.records = append(list.keys, record.VisitorKey), append(list.records, recordRef{r, at})
		size += visitorOverhead
	}
	s.bytes.Add(size)
}

func (r *records) append(encoded []byte) place {
	if len(r.tail)+len(encoded) > chunkSize {
		r.full, r.tail = append(r.full, r.tail), make([]byte, 0, chunkSize)
	} else if len(r.tail)+len(encoded) > cap(r.tail) {
		r.tail = slices.Grow(r.tail, min(len(r.tail)+len(encoded), chunkSize-len(r.tail)))
	}
	at := place{int32(len(r.full)), int32(len(r.tail))}
	r.tail = append(r.tail, encoded...)
	r.bytes += len(encoded)
	return at
}

// at decodes one record, and returns its bytes.
func (r *records) at(p place, record *visit.Record) []byte {
	chunk := r.tail
	if int(p.chunk) < len(r.full) {
		chunk = r.full[p.chunk]
	}
	rest, _ := decodeRecord(chunk[p.offset:], record) // it was encoded or checked on its way in
	return chunk[p.offset : len(chunk)-len(rest)]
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
func (r *records) foldInto(d *persistence.Delta, head *persistence.Head) error {
	var record visit.Record
	for _, chunk := range append(slices.Clip(r.full), r.tail) {
		for len(chunk) > 0 {
			var err error
			if chunk, err = decodeRecord(chunk, &record); err != nil {
				return err
			}
			foldRecord(d, &record, head)
		}
	}
	return nil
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

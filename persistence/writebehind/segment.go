package writebehind

import (
	"encoding/binary"
	"sync/atomic"
	"time"

	"footprints/internal/visit"
	"footprints/persistence/journal"
)

const (
	// A partition's records are kept in chunks, which double in size between these bounds, and so are never copied.
	minChunkBytes = 1 << 10
	maxChunkBytes = 16 << 10
	// recordOverhead is about what a record costs in its partition's index.
	recordOverhead = 48
)

// segment is the copy in memory of one journal segment, sorted by partition.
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
//
// Its slices are only appended to, so a copy of it stays valid without a lock. Reads scan it, which is
// so quick that a map by space or by visitor would cost the visits more than it saved.
type segmentPart struct {
	chunks [][]byte
	used   int // of the last chunk
	// index has an item for each record, in order, and tags a short form of that item's space.
	index    []indexItem
	tags     []uint32
	expected int // sizes those two, which the first record makes

	bytes  int64
	oldest int64       // the lowest Version among its records
	last   journal.LSN // of its latest record
}

// indexItem says whose a record is, and where it starts.
type indexItem struct {
	space   visit.SpaceKey
	visitor visit.VisitorKey
	chunk   int32
	offset  uint16
	isSeen  bool
}

func tagOf(key visit.SpaceKey) uint32 { return binary.LittleEndian.Uint32(key[1:]) }

func (s *segment) add(key visit.SpaceKey, encoded []byte, record *visit.Record) {
	p, size := &s.parts[key.Partition()], int64(len(encoded)+recordOverhead)
	if p.index == nil {
		p.index, p.tags, p.oldest = make([]indexItem, 0, p.expected), make([]uint32, 0, p.expected), record.Version
		s.since.CompareAndSwap(nil, new(time.Now()))
	}
	last := len(p.chunks) - 1
	if last < 0 || p.used+len(encoded) > len(p.chunks[last]) {
		chunk := make([]byte, max(min(2*p.used, maxChunkBytes), minChunkBytes, len(encoded)))
		p.chunks, p.used, last = append(p.chunks, chunk), 0, last+1
	}
	p.index = append(p.index, indexItem{key, record.VisitorKey, int32(last), uint16(p.used), record.Kind == visit.SeenRecord})
	p.tags = append(p.tags, tagOf(key))
	p.used += copy(p.chunks[last][p.used:], encoded)
	p.bytes, p.oldest = p.bytes+size, min(p.oldest, record.Version)
	s.bytes.Add(size)
}

// eachOf calls fn for each record of a space, in order.
func (p *segmentPart) eachOf(key visit.SpaceKey, fn func(*indexItem)) {
	wanted := tagOf(key)
	for i, tag := range p.tags {
		if tag == wanted && p.index[i].space == key {
			fn(&p.index[i])
		}
	}
}

// decode cannot fail: the record was encoded or checked on its way in.
func (item *indexItem) decode(chunks [][]byte, record *visit.Record) {
	_, _ = decodeRecord(chunks[item.chunk][item.offset:], record)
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

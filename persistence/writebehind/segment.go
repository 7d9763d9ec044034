package writebehind

import (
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
	spaceOverhead = 128
)

// segment is the copy in memory of one journal segment, sorted by space.
type segment struct {
	number int64
	spaces map[visit.SpaceKey]*records
	bytes  int64
	since  time.Time   // when its first record came
	last   journal.LSN // of its latest frame
	// orphaned says that another node may have had some of its spaces since their records came.
	orphaned atomic.Bool
}

func newSegment(number int64, spaces int) *segment {
	return &segment{number: number, spaces: make(map[visit.SpaceKey]*records, spaces)}
}

// records is one space's part of a segment. It is only appended to, so a copy of the struct is a snapshot.
type records struct {
	full   [][]byte
	tail   []byte
	bytes  int
	oldest int64 // the lowest Version
}

func (s *segment) add(key visit.SpaceKey, encoded []byte, version int64) {
	r := s.spaces[key]
	if r == nil {
		if len(s.spaces) == 0 {
			s.since = time.Now()
		}
		r = &records{oldest: version}
		s.spaces[key] = r
		s.bytes += spaceOverhead
	}
	if len(r.tail)+len(encoded) > chunkSize {
		r.full, r.tail = append(r.full, r.tail), make([]byte, 0, chunkSize)
	} else if len(r.tail)+len(encoded) > cap(r.tail) {
		r.tail = slices.Grow(r.tail, min(len(r.tail)+len(encoded), chunkSize-len(r.tail)))
	}
	r.tail = append(r.tail, encoded...)
	r.bytes += len(encoded)
	r.oldest = min(r.oldest, version)
	s.bytes += int64(len(encoded))
}

// parseSegment rebuilds a segment from the journal, so that a replay is an ordinary flush.
func parseSegment(number int64, payload []byte) (*segment, error) {
	s := newSegment(number, 0)
	s.orphaned.Store(true)
	var r Record
	for len(payload) > 0 {
		rest, err := r.decode(payload)
		if err != nil {
			return nil, err
		}
		s.add(visit.KeyOfSpace(r.Space), payload[:len(payload)-len(rest)], r.Version)
		payload = rest
	}
	return s, nil
}

// foldInto adds the records to d, but for what the cut-offs cover.
func (r *records) foldInto(d *persistence.Delta, head *persistence.Head) error {
	var record Record
	for _, chunk := range append(slices.Clip(r.full), r.tail) {
		for len(chunk) > 0 {
			var err error
			if chunk, err = record.decode(chunk); err != nil {
				return err
			}
			record.foldInto(d, head)
		}
	}
	return nil
}

func (r *Record) foldInto(d *persistence.Delta, head *persistence.Head) {
	cutoffs, visits := head.Tombstones, int64(1)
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
	switch {
	case r.Version < cutoffs.Covering(persistence.Scope{Space: d.Key}).Version:
		return
	case r.Seen:
		d.SeenAt = max(d.SeenAt, r.At)
		return
	}
	d.Count(r.At, visits, r.VisitorKey == 0)
	if r.VisitorKey != 0 && r.Version >= cutoffs.Covering(persistence.Scope{Space: d.Key, Visitor: r.VisitorKey}).Version {
		entry := visit.Entry{Position: visit.Position{At: r.At, Key: r.VisitorKey}, Visitor: r.Visitor, Name: r.Name, Count: visits}
		d.Arrive(&persistence.Arrival{Entry: entry, RetentionCutoff: r.RetentionCutoff})
	}
}

package persistence

import (
	"context"
	"encoding/binary"
	"errors"

	"footprints/internal/visit"
)

// Position is a place in a timeline.
type Position struct {
	Segment int64
	// Bytes is zero at the end of the segment. Otherwise the place is that far into it: a replay got
	// no further, and another copy of the data directory may hold the rest.
	Bytes int64
}

// Reaches reports whether p is at or after other.
func (p Position) Reaches(other Position) bool {
	if p.Segment != other.Segment {
		return p.Segment > other.Segment
	}
	return p.Bytes == 0 || other.Bytes != 0 && p.Bytes >= other.Bytes
}

// Positions says, for each partition, up to where a timeline's records are in the tables.
type Positions [visit.Partitions]Position

// pack gives each partition's segment as the distance from the one before, and then its Bytes.
func (p *Positions) pack() (packed []byte) {
	previous := int64(0)
	for _, position := range p {
		packed = binary.AppendVarint(binary.AppendVarint(packed, position.Segment-previous), position.Bytes)
		previous = position.Segment
	}
	return packed
}

// ScanBytes unpacks a column. NULL, or an empty one, means that nothing has been applied.
func (p *Positions) ScanBytes(packed []byte) error {
	*p = Positions{}
	segment := int64(0)
	for i := 0; i < len(p) && len(packed) > 0; i++ {
		distance, n := binary.Varint(packed)
		bytes, m := binary.Varint(packed[max(n, 0):])
		if n <= 0 || m <= 0 {
			return errors.New("a row of footprints.checkpoints is damaged")
		}
		segment += distance
		p[i], packed = Position{segment, bytes}, packed[n+m:]
	}
	return nil
}

// advance moves the partitions of a timeline on to a position. Other slices of the segment
// wait for the row's lock, so it comes at the end of a transaction.
func (t *tx) advance(ctx context.Context, timeline string, partitions []visit.Partition, to Position) error {
	var positions Positions
	t.scan([]any{&positions}, `INSERT INTO footprints.checkpoints AS c (timeline, positions) VALUES ($1, '')
		ON CONFLICT (timeline) DO UPDATE SET positions = c.positions RETURNING positions`, timeline)
	if err := t.send(ctx); err != nil {
		return err
	}
	for _, p := range partitions {
		if !positions[p].Reaches(to) {
			positions[p] = to
		}
	}
	t.queue(`UPDATE footprints.checkpoints SET positions = $2 WHERE timeline = $1`, timeline, positions.pack())
	return nil
}

// Checkpoint sums up a node's flushes in one number, which rises with each of their transactions.
// A node that finds it lower than it was knows that the database has been restored from a backup.
type Checkpoint int64

// Segment is no lower than the latest segment that the node has flushed.
func (c Checkpoint) Segment() int64 { return int64(c) / visit.Partitions }

const appliedSQL = `coalesce((SELECT applied FROM footprints.journals WHERE id = $1), 0)`

// raiseCheckpoint sets *checkpoint at the next send.
func (t *tx) raiseCheckpoint(node string, segment int64, checkpoint *Checkpoint) {
	t.scan([]any{checkpoint}, `INSERT INTO footprints.journals AS j (id, applied) VALUES ($1, greatest($2::bigint, 1))
		ON CONFLICT (id) DO UPDATE SET applied = greatest(j.applied + 1, excluded.applied) RETURNING applied`, node, segment*visit.Partitions)
}

// AdoptFormat1 gives a journal of format 1 its Positions, unless it has them. That format had one
// timeline, named as its node, whose Checkpoint was segment * 256 + the last partition applied.
func (s *Store) AdoptFormat1(ctx context.Context, node string) error {
	return s.write(ctx, s.control, func(t *tx) error {
		t.lock(visit.AllPartitions()) // a flush that is still in doubt has to end first
		var applied Checkpoint
		t.scan([]any{&applied}, `SELECT `+appliedSQL, node)
		if err := t.send(ctx); err != nil {
			return err
		}
		var positions Positions
		for p := range positions {
			positions[p].Segment = (applied - Checkpoint(p)).Segment()
		}
		t.queue(`INSERT INTO footprints.checkpoints (timeline, positions) VALUES ($1, $2) ON CONFLICT DO NOTHING`, node, positions.pack())
		return nil
	})
}

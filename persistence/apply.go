package persistence

import (
	"context"
	"time"

	"footprints/internal/visit"
)

// Checkpoint is how far a journal has been applied. Segments are applied in order, and within a segment
// partitions are, so that a long segment need not be one long transaction.
type Checkpoint int64

// CheckpointOf is the Checkpoint that a journal has once that part of the segment is applied.
func CheckpointOf(segment int64, partition visit.Partition) Checkpoint {
	return Checkpoint(segment*visit.Partitions + int64(partition))
}

// Segment is the segment that m lies in.
func (m Checkpoint) Segment() int64 { return int64(m) / visit.Partitions }

// Head is what a transaction knows that decides which journal records still count.
type Head struct {
	Version    int64 // of the latest change
	Applied    Checkpoint
	Tombstones Tombstones // those after the version asked for
	Duplicates map[Duplicate]bool

	hasOrphans bool // among the stored retry keys
}

// NoRecords, as the version of the oldest record, asks for no cut-offs.
const NoRecords = 1<<63 - 1

const appliedSQL = `coalesce((SELECT applied FROM footprints.journals WHERE id = $1), 0)`

// readHead fills in head at the next send. oldest is the lowest version among the records in hand.
func (t *tx) readHead(head *Head, journal string, oldest int64) {
	t.scan([]any{&head.Version, &head.Applied, &head.hasOrphans},
		`SELECT version, `+appliedSQL+`, EXISTS (SELECT FROM footprints.retry_keys WHERE orphaned) FROM footprints.meta`, journal)
	if oldest != NoRecords {
		head.Tombstones = t.readTombstones(`footprints.cutoffs WHERE version > $1`, oldest)
	}
}

// Applied returns the journal's Checkpoint.
func (s *Store) Applied(ctx context.Context, journal string) (mark Checkpoint, err error) {
	err = s.control.QueryRow(ctx, `SELECT `+appliedSQL, journal).Scan(&mark)
	return mark, err
}

// Slice is a run of partitions of one segment.
type Slice struct {
	Journal     string
	Partitions  []visit.Partition // those that have records
	Through     Checkpoint
	Oldest      int64 // the lowest version among the records
	ClusterTime time.Duration
	Orphaned    bool // another node may have had one of the partitions since the records were accepted
	Fold        Fold
}

// Apply writes a slice and moves the journal's Checkpoint in one transaction, so it is safe to repeat after any error.
func (s *Store) Apply(ctx context.Context, slice *Slice) error {
	return s.write(ctx, s.bulk, func(t *tx) error {
		// With the locks held, no removal can commit between reading the cut-offs and writing the rows,
		// no lease can be taken, and an earlier attempt that is still in doubt has ended.
		t.lock(slice.Partitions)
		var head Head
		t.readHead(&head, slice.Journal, slice.Oldest)
		var lost []visit.Partition
		var partition visit.Partition
		t.each([]any{&partition}, func() error { lost = append(lost, partition); return nil },
			`SELECT partition FROM footprints.leases WHERE partition = ANY($1) AND journal IS DISTINCT FROM $2`,
			smallints(slice.Partitions), slice.Journal)
		if err := t.send(ctx); err != nil || head.Applied >= slice.Through {
			return err
		}
		deltas, err := t.fold(ctx, &head, slice.Orphaned || len(lost) > 0, slice.Fold)
		if err != nil {
			return err
		}
		t.queueIdempotencyKeys(deltas, slice.ClusterTime, len(lost) > 0)
		if err := t.merge(ctx, deltas, slice.ClusterTime); err != nil {
			return err
		}
		t.announceRewrite(Replayed, lost)
		t.queue(`INSERT INTO footprints.journals (id, applied) VALUES ($1, $2)
			ON CONFLICT (id) DO UPDATE SET applied = excluded.applied`, slice.Journal, slice.Through)
		return nil
	})
}

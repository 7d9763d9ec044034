package persistence

import (
	"context"
	"time"

	"footprints/internal/visit"
)

// Head is what a transaction knows that decides which journal records still count.
type Head struct {
	Applied    Positions // of the timeline asked for
	Removals   Removals  // since the version asked for
	Duplicates map[Duplicate]bool

	hasOrphans bool // among the stored idempotency keys
}

// Covers reports whether the tables, as the transaction sees them, hold a segment's records for a partition.
func (h *Head) Covers(segment int64, partition visit.Partition) bool {
	return h.Applied[partition].Reaches(Position{Segment: segment})
}

// NoRecords, as the version of the oldest record, asks for no tombstones.
const NoRecords = 1<<63 - 1

// readHead fills in head at the next send. oldest is the lowest version among the records in hand.
func (t *tx) readHead(head *Head, timeline string, oldest int64) {
	t.scan([]any{&head.Applied, &head.hasOrphans},
		`SELECT (SELECT positions FROM footprints.checkpoints WHERE timeline = $1),
			EXISTS (SELECT FROM footprints.retry_keys WHERE orphaned)`, timeline)
	if oldest != NoRecords {
		t.readRemovals(&head.Removals, oldest)
	}
}

// Slice is some partitions of one segment.
type Slice struct {
	Timeline    string
	Partitions  []visit.Partition // those that have records
	Through     Position
	Oldest      int64 // the lowest version among the records
	ClusterTime time.Duration
	Fold        Fold

	// Node is whose Checkpoint rises. It is empty when another node's Postgres journal is replayed.
	Node string
	// MayBeLate is set for a disk journal, whose partitions may have a new owner that did not wait for it.
	MayBeLate bool
	// Orphaned says that another node may have had one of the partitions since the records were accepted.
	Orphaned bool
}

// Applied is what the transaction of a slice saw and did.
type Applied struct {
	Seen          bool       // Version and Before were read, even if the transaction then failed
	Version       int64      // of the latest change
	Before, After Checkpoint // of the slice's Node
}

// Apply writes a slice and moves its partitions' Positions in one transaction, so it is safe to repeat
// after any error. Slices of different partitions may be applied at the same time.
func (s *Store) Apply(ctx context.Context, slice *Slice) (applied Applied, err error) {
	err = s.write(ctx, s.bulk, func(t *tx) error {
		// With the locks held, no removal can commit between reading the tombstones and writing the rows,
		// no lease can be taken, and an earlier attempt that is still in doubt has ended.
		t.lock(slice.Partitions)
		var head Head
		t.readHead(&head, slice.Timeline, slice.Oldest)
		t.scan([]any{&applied.Version, &applied.Before}, `SELECT version, `+appliedSQL+` FROM footprints.meta`, slice.Node)
		var lost []visit.Partition
		if slice.MayBeLate {
			t.readLost(slice, &lost)
		}
		if err := t.send(ctx); err != nil {
			return err
		}
		applied.Seen = true

		deltas, err := t.fold(ctx, &head, slice.Orphaned || len(lost) > 0, slice.Fold)
		if err != nil {
			return err
		}
		if len(deltas) > 0 {
			t.queueIdempotencyKeys(deltas, len(lost) > 0)
			if err := t.merge(ctx, deltas, slice.ClusterTime); err != nil {
				return err
			}
			t.announceRewrite(Replayed, lost)
		}
		if err := t.advance(ctx, slice.Timeline, slice.Partitions, slice.Through); err != nil {
			return err
		}
		if slice.Node != "" {
			t.raiseCheckpoint(slice.Node, slice.Through.Segment, &applied.After)
		}
		return nil
	})
	return applied, err
}

// readLost lists the slice's partitions that have passed to another node, or to a copy of its own.
func (t *tx) readLost(slice *Slice, lost *[]visit.Partition) {
	var partition visit.Partition
	t.each([]any{&partition}, func() error { *lost = append(*lost, partition); return nil },
		`SELECT partition FROM footprints.leases WHERE partition = ANY($1)
			AND (journal IS DISTINCT FROM $2 OR (SELECT timeline FROM footprints.journals WHERE id = $2) <> $3)`,
		smallints(slice.Partitions), slice.Node, slice.Timeline)
}

// EndStalledWrites ends this process's transactions that have waited for it for some seconds. Their
// connections are broken, and they would keep their locks until TCP or a timeout gave up on them.
// It is only a shortcut, so nothing is said if it fails.
func (s *Store) EndStalledWrites(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	_ = s.endWritesWhere(ctx, `application_name = $1 AND wait_event_type = 'Client'
		AND state_change < clock_timestamp() - interval '1 second'`, s.writer)
}

package persistence

import (
	"context"
	"errors"

	"footprints/internal/visit"
)

// The Postgres journal is fenced a whole timeline at a time. Each append locks its timeline's row in
// journal_writers, and the statement that takes away an expired node's leases marks that row. So a
// frame either commits before the leases are free, and the next owner replays it, or never commits.

// Start is the latest start of a node.
type Start struct {
	Node, Timeline string
	// Location tells a disk journal's folder from its copies. It is empty for the Postgres journal.
	Location string
}

// LatestStart returns how a node last started, and its Checkpoint.
func (s *Store) LatestStart(ctx context.Context, node string) (start Start, checkpoint Checkpoint, err error) {
	start = Start{Node: node}
	err = read(ctx, s.control, func(t *tx) error {
		t.scan([]any{&start.Timeline, &start.Location, &checkpoint}, `SELECT coalesce(timeline, id), coalesce(location, ''), coalesce(applied, 0)
			FROM (SELECT $1::text AS id) AS wanted LEFT JOIN footprints.journals USING (id)`, node)
		return nil
	})
	return start, checkpoint, err
}

// BeginTimeline records a start, whose first segment follows after. It is safe to repeat.
func (s *Store) BeginTimeline(ctx context.Context, start Start, after int64) (checkpoint Checkpoint, err error) {
	err = s.write(ctx, s.control, func(t *tx) error {
		t.raiseCheckpoint(start.Node, after, &checkpoint)
		t.queue(`UPDATE footprints.journals SET timeline = $2, location = $3 WHERE id = $1`, start.Node, start.Timeline, start.Location)
		if start.Location == "" {
			t.queue(`INSERT INTO footprints.journal_writers (timeline, node) VALUES ($1, $2) ON CONFLICT DO NOTHING`, start.Timeline, start.Node)
		}
		return nil
	})
	return checkpoint, err
}

// EndTimeline forgets a timeline of the Postgres journal, unless it still has frames.
func (s *Store) EndTimeline(ctx context.Context, timeline string) error {
	return s.write(ctx, s.control, func(t *tx) error {
		t.queue(`SELECT FROM footprints.journal_writers WHERE timeline = $1 FOR UPDATE`, timeline) // waits for an append in doubt
		t.queue(`DELETE FROM footprints.journal_writers WHERE timeline = $1
			AND NOT EXISTS (SELECT FROM footprints.journal_frames WHERE timeline = $1)`, timeline)
		return nil
	})
}

// Timelines lists the timelines of the Postgres journal, and whether each is fenced.
func (s *Store) Timelines(ctx context.Context) (fenced map[string]bool, err error) {
	fenced = map[string]bool{}
	err = read(ctx, s.loads, func(t *tx) error {
		var (
			timeline string
			isFenced bool
		)
		t.each([]any{&timeline, &isFenced}, func() error { fenced[timeline] = isFenced; return nil },
			`SELECT timeline, fenced FROM footprints.journal_writers`)
		return nil
	})
	return fenced, err
}

// fenceExpired fences and frees what the expired nodes hold: with $1, those that have a disk journal too.
// It holds a node's row, so the node's next renewal has to wait, and then sees what it has lost.
// now() is no later than the statement's snapshot, which CheckLeases relies on.
const fenceExpired = `WITH expired AS (
		SELECT journal FROM footprints.nodes WHERE expires_at < now() AND (
			journal IN (SELECT node FROM footprints.journal_writers) OR $1 AND journal IN (SELECT journal FROM footprints.leases))
		FOR UPDATE SKIP LOCKED
	), fence AS (
		UPDATE footprints.journal_writers SET fenced = true WHERE node = ANY (ARRAY(TABLE expired)))
	UPDATE footprints.leases SET journal = NULL, incarnation = NULL WHERE journal = ANY (ARRAY(TABLE expired))`

// queueFenceExpired frees every lease of the nodes whose time has run out, and fences their journals.
// No lease may be taken from another node in any other way.
func (t *tx) queueFenceExpired() { t.queue(fenceExpired, true) }

// FenceExpired does that for the nodes that use the Postgres journal, so that a tool can replay it.
func (s *Store) FenceExpired(ctx context.Context) error {
	return s.write(ctx, s.control, func(t *tx) error {
		t.queue(fenceExpired, false)
		return nil
	})
}

// HasAbandonedFrames reports whether the journal table holds frames that no live node will flush as its own.
func (s *Store) HasAbandonedFrames(ctx context.Context) (found bool, err error) {
	err = read(ctx, s.loads, func(t *tx) error {
		t.scan([]any{&found}, `SELECT EXISTS (SELECT FROM footprints.journal_writers w
			WHERE (fenced OR node IN (SELECT journal FROM footprints.nodes WHERE expires_at < now()))
			AND EXISTS (SELECT FROM footprints.journal_frames f WHERE f.timeline = w.timeline COLLATE "C"))`)
		return nil
	})
	return found, err
}

// CheckLeases fails unless the node is live and holds the partitions. Whoever takes them away after
// that is sure to see, and so to fence, any timeline that the node began before it.
func (s *Store) CheckLeases(ctx context.Context, node string, partitions []visit.Partition) error {
	var held bool
	err := read(ctx, s.loads, func(t *tx) error {
		t.scan([]any{&held}, `SELECT EXISTS (SELECT FROM footprints.nodes WHERE journal = $1 AND `+nodeIsLive+`)
			AND $2::smallint[] <@ ARRAY(SELECT partition FROM footprints.leases WHERE journal = $1)`, node, smallints(partitions))
		return nil
	})
	if err == nil && !held {
		return errors.New("the leases ran out before their partitions were recovered")
	}
	return err
}

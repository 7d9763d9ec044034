package persistence

import (
	"context"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
)

const (
	// Autovacuum comes once a minute at best, and the table is rewritten every few seconds. So
	// whoever deletes frames vacuums it, once their rows add up to vacuumBytes.
	vacuumBytes = 256 << 10
	// Giving pages back locks out appends for a moment. It is done only when a long snapshot, such
	// as a backup's, has left the table this much larger than a few flushes need.
	maxSlackBytes = 32 << 20
)

// Frames is the table of the Postgres journal.
type Frames struct {
	store   *Store
	deleted atomic.Int64 // bytes, since the last vacuum
}

// Frames gives access to the journal table.
func (s *Store) Frames() *Frames { return &Frames{store: s} }

// appendFrame carries its own settings, since the ones that other writers make would double its cost.
const appendFrame = `WITH writer AS (
		SELECT timeline FROM footprints.journal_writers WHERE timeline = $1 AND NOT fenced FOR SHARE
	), added AS (
		INSERT INTO footprints.journal_frames (timeline, segment, frame, records) SELECT timeline, $2, $3, $4 FROM writer ON CONFLICT DO NOTHING)
	SELECT NOT EXISTS (TABLE writer), set_config('application_name', $5, true),
		CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END`

// AppendFrame commits a frame in one round trip, unless the timeline is fenced. It is safe to repeat.
func (f *Frames) AppendFrame(ctx context.Context, timeline string, segment, number int64, records []byte) (fenced bool, err error) {
	var batch pgx.Batch
	batch.Queue("BEGIN ISOLATION LEVEL READ COMMITTED")
	batch.Queue(appendFrame, timeline, segment, number, records, f.store.writer).
		QueryRow(func(row pgx.Row) error { return row.Scan(&fenced, nil, nil) })
	batch.Queue("COMMIT")
	if err = f.store.appends.SendBatch(ctx, &batch).Close(); err != nil && ctx.Err() != nil {
		go f.store.EndStalledWrites(context.WithoutCancel(ctx)) // or the next attempt could wait for this one's row
	}
	return fenced, err
}

// Segments lists those of a timeline that have frames, oldest first.
func (f *Frames) Segments(ctx context.Context, timeline string) (segments []int64, err error) {
	err = read(ctx, f.store.bulk, func(t *tx) error {
		t.scan([]any{&segments}, `SELECT ARRAY(SELECT DISTINCT segment FROM footprints.journal_frames WHERE timeline = $1 ORDER BY segment)`, timeline)
		return nil
	})
	return segments, err
}

// Read returns the records of a segment, joined. There are none once someone has applied and deleted it.
func (f *Frames) Read(ctx context.Context, timeline string, segment int64) (records []byte, err error) {
	err = read(ctx, f.store.bulk, func(t *tx) error {
		var frame []byte
		t.each([]any{&frame}, func() error { records = append(records, frame...); return nil },
			`SELECT records FROM footprints.journal_frames WHERE timeline = $1 AND segment = $2 ORDER BY frame`, timeline, segment)
		return nil
	})
	return records, err
}

// DeleteFrames deletes a timeline's frames, up to and including those of a segment.
func (f *Frames) DeleteFrames(ctx context.Context, timeline string, segment int64) error {
	var deleted, size int64
	err := f.store.write(ctx, f.store.bulk, func(t *tx) error {
		t.scan([]any{&deleted, &size}, `WITH gone AS (
				DELETE FROM footprints.journal_frames WHERE timeline = $1 AND segment <= $2 RETURNING octet_length(records) + 100 AS bytes)
			SELECT coalesce(sum(bytes), 0), pg_table_size('footprints.journal_frames') FROM gone`, timeline, segment)
		return nil
	})
	if err != nil || f.deleted.Add(deleted) < vacuumBytes {
		return err
	}
	truncate := "false"
	if size > 16*f.deleted.Swap(0)+maxSlackBytes {
		truncate = "true"
	}
	// If this fails, or the role does not own the table, autovacuum still comes.
	_, _ = f.store.bulk.Exec(ctx, `VACUUM (SKIP_LOCKED, INDEX_CLEANUP ON, TRUNCATE `+truncate+`) footprints.journal_frames`)
	return nil
}

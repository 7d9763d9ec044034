package persistence

import (
	"bytes"
	"context"
	"slices"
	"time"

	"footprints/internal/visit"
)

// A member can have rows in millions of spaces, so erasing, hiding or showing them is not one transaction.
// The change commits first, with a row in footprints.sweeps. Any process then carries the sweep forward,
// some partitions at a time, under their locks. In each partition the change takes effect at that step:
// for stored rows, for unflushed records (see Removals), and for the spaces in memory, which the step names in a Change.

const (
	// A step takes up to stepSweeps sweeps, about sweepRows rows of each and about stepRows in all, so that its locks are short.
	stepSweeps = 1000
	sweepRows  = 1000
	stepRows   = 8000
)

type sweep struct {
	version       int64
	member        visit.MemberKey
	erase, hidden bool
	remaining     []byte // the partitions that it has yet to do
	rows          int
	lastPartition int // of the first sweepRows rows

	wanted []byte // the partitions that this step should do
	spaces []byte // the keys of those that had a row
}

func (w *sweep) kind() ChangeKind {
	switch {
	case w.erase:
		return SweptErased
	case w.hidden:
		return SweptHidden
	}
	return SweptShown
}

// SweepProgress is the state of the sweeps after a step.
type SweepProgress struct {
	Moved   bool    // the step did some partitions
	Pending []int64 // the versions of the unfinished sweeps, rising
	Version int64   // of the latest change at that moment
}

// SweepStep carries the unfinished sweeps forward. It never waits for a lock on a partition or on a sweep.
func (s *Store) SweepStep(ctx context.Context) (progress SweepProgress, err error) {
	err = s.write(ctx, s.members, func(t *tx) error {
		sweeps, err := t.claimSweeps(ctx)
		if err == nil && len(sweeps) > 0 {
			sweeps, err = t.lockForSweeps(ctx, sweeps)
		}
		if err == nil && len(sweeps) > 0 {
			progress.Moved, err = true, t.sweepRows(ctx, sweeps)
			t.queueSwept(sweeps)
		}
		t.scan([]any{&progress.Version, &progress.Pending},
			`SELECT version, ARRAY(SELECT version FROM footprints.sweeps ORDER BY version) FROM footprints.meta`)
		return err
	})
	return progress, err
}

// HasSweeps reports whether any sweep is unfinished.
func (s *Store) HasSweeps(ctx context.Context) (found bool, err error) {
	err = s.bulk.QueryRow(ctx, `SELECT EXISTS (SELECT FROM footprints.sweeps)`).Scan(&found)
	return found, err
}

// sweepPause is how long to wait after a step that found everything locked.
const sweepPause = 10 * time.Millisecond

// SweepAll returns once no sweep is unfinished.
func (s *Store) SweepAll(ctx context.Context) error {
	for {
		progress, err := s.SweepStep(ctx)
		if err != nil || len(progress.Pending) == 0 {
			return err
		}
		if !progress.Moved {
			time.Sleep(sweepPause)
		}
	}
}

// claimSweeps takes sweeps until the step has enough rows. The newest come first, so that
// nobody's change queues behind a bulk one, but one member's sweeps run in order.
func (t *tx) claimSweeps(ctx context.Context) ([]*sweep, error) {
	var (
		sweeps []*sweep
		w      sweep
	)
	t.each([]any{&w.version, (*[16]byte)(&w.member), &w.erase, &w.hidden, &w.remaining, &w.rows, &w.lastPartition}, func() error {
		claimed := w
		claimed.wanted = w.remaining
		if w.rows == sweepRows {
			end, _ := slices.BinarySearch(w.remaining, byte(w.lastPartition))
			claimed.wanted = w.remaining[:max(end, 1)]
		}
		sweeps = append(sweeps, &claimed)
		return nil
	}, `WITH RECURSIVE free AS MATERIALIZED (
			SELECT ARRAY(SELECT version FROM footprints.sweeps w
				WHERE NOT EXISTS (SELECT FROM footprints.sweeps WHERE member_key = w.member_key AND version < w.version OFFSET 0)
				ORDER BY version DESC LIMIT $1 FOR UPDATE SKIP LOCKED) AS versions
		), taken (n, total, sweep, rows, last) AS (
			SELECT 0, 0::bigint, NULL::footprints.sweeps, 0::bigint, 0
			UNION ALL
			SELECT n + 1, total + ahead.rows, w.sweep, ahead.rows, coalesce(ahead.last, 0) FROM taken,
				LATERAL (SELECT s AS sweep, rpad(encode(substr(remaining, 1, 1), 'hex'), 32, '0')::uuid AS first
					FROM footprints.sweeps s WHERE version = (SELECT versions[n + 1] FROM free) OFFSET 0) AS w,
				LATERAL (SELECT count(*) AS rows, max(get_byte(uuid_send(space_key), 0)) AS last FROM (`+rowsAheadSQL+` LIMIT $2) AS rows) AS ahead
			WHERE total < $3)
		SELECT (sweep).version, (sweep).member_key, (sweep).erase, (sweep).hidden, (sweep).remaining, rows, last FROM taken WHERE n > 0`,
		stepSweeps, sweepRows, stepRows)
	return sweeps, t.send(ctx)
}

var rowsAheadSQL = entriesOfSQL(`space_key`, `(w.sweep).visitor_key`, `w.first`, lastSpaceSQL, `ORDER BY slot`)

// lockForSweeps locks the wanted partitions that are free, and narrows the sweeps to those.
func (t *tx) lockForSweeps(ctx context.Context, sweeps []*sweep) ([]*sweep, error) {
	var wanted, locked [visit.Partitions]bool
	for _, w := range sweeps {
		for _, p := range w.wanted {
			wanted[p] = true
		}
	}
	var number int16
	t.each([]any{&number}, func() error { locked[number] = true; return nil },
		`SELECT number FROM footprints.partition_locks WHERE ($1::boolean[])[number + 1] FOR UPDATE SKIP LOCKED`, wanted[:])
	if err := t.send(ctx); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(sweeps, func(w *sweep) bool {
		w.wanted = slices.DeleteFunc(slices.Clone(w.wanted), func(p byte) bool { return !locked[p] })
		return len(w.wanted) == 0
	}), nil
}

// sweepRows deletes or flags the members' rows. It compares the whole member key, since another id may share the short one.
func (t *tx) sweepRows(ctx context.Context, sweeps []*sweep) error {
	var (
		members, firsts, lasts [][16]byte
		visitors               []int64
		erase, hidden          []bool
		partitions             [][]byte
	)
	for _, w := range sweeps {
		last := [16]byte(bytes.Repeat([]byte{0xff}, 16))
		last[0] = w.wanted[len(w.wanted)-1]
		members, visitors = append(members, w.member), append(visitors, int64(w.member.Visitor()))
		firsts, lasts, partitions = append(firsts, [16]byte{w.wanted[0]}), append(lasts, last), append(partitions, w.wanted)
		erase, hidden = append(erase, w.erase), append(hidden, w.hidden)
	}
	var (
		n     int64
		space [16]byte
	)
	t.each([]any{&n, &space}, func() error { sweeps[n-1].spaces = append(sweeps[n-1].spaces, space[:]...); return nil }, `
		WITH found AS MATERIALIZED (
			SELECT n, erase, hide, own.* FROM unnest($1::uuid[], $2::bigint[], $3::uuid[], $4::uuid[], $5::bytea[], $6::boolean[], $7::boolean[])
				WITH ORDINALITY AS w (member, visitor, first, last, partitions, erase, hide, n), LATERAL (`+rowsToSweepSQL+` OFFSET 0) AS own
		), deleted AS (
			DELETE FROM footprints.visitors WHERE ctid = ANY (ARRAY(SELECT place FROM found WHERE erase))
		), flipped AS (
			UPDATE footprints.visitors SET hidden = NOT hidden WHERE ctid = ANY (ARRAY(SELECT place FROM found WHERE NOT erase AND hidden <> hide))
		), recounted AS (
			UPDATE footprints.spaces SET visitors = visitors + gained
			FROM (SELECT space_key, sum((NOT erase AND NOT hide)::integer - (NOT hidden)::integer) AS gained FROM found GROUP BY space_key) AS counted
			WHERE key = counted.space_key AND gained <> 0)
		SELECT n, space_key FROM found`, members, visitors, firsts, lasts, partitions, erase, hidden)
	t.queueEraseBlockedEntries(visitors, partitions, erase)
	return t.send(ctx)
}

var rowsToSweepSQL = entriesOfSQL(`ctid AS place, space_key, hidden`, `visitor`, `first`, `last`,
	`AND position(substr(uuid_send(space_key), 1, 1) IN partitions) > 0 AND footprints.member_key(visitor_id) = member`)

// versionByPartitionSQL is the version of the tombstone c in each partition.
const versionByPartitionSQL = `coalesce(c.by_partition, array_fill(c.version, ARRAY[256]))`

// queueSwept records the step's progress, and lists it for the owners. From here on an erasure's tombstone covers
// the records of the step's partitions, up to the step itself: until then their spaces added to the old entry.
func (t *tx) queueSwept(sweeps []*sweep) {
	var (
		versions                []int64
		kinds                   []int16
		done, remaining, spaces [][]byte
	)
	for _, w := range sweeps {
		left := slices.DeleteFunc(w.remaining, func(p byte) bool { return bytes.IndexByte(w.wanted, p) >= 0 })
		versions, kinds = append(versions, w.version), append(kinds, int16(w.kind()))
		done, remaining, spaces = append(done, w.wanted), append(remaining, left), append(spaces, w.spaces)
	}
	t.queue(`WITH latest AS (`+reserveVersions+`), step AS (
			SELECT step.*, w.visitor_key AS visitor, w.member_key AS member, w.erase
			FROM unnest($2::bigint[], $3::smallint[], $4::bytea[], $5::bytea[], $6::bytea[]) WITH ORDINALITY AS step (sweep, kind, done, left_over, spaces, n),
				LATERAL (SELECT * FROM footprints.sweeps WHERE version = sweep OFFSET 0) AS w
		), tombstones AS (
			UPDATE footprints.cutoffs c SET version = latest.version, by_partition = CASE WHEN length(done) < 256 THEN ARRAY(
				SELECT CASE WHEN position(set_byte('\x00', 0, p) IN done) > 0 THEN latest.version ELSE coalesce(old, 0) END
				FROM ROWS FROM (generate_series(0, 255), unnest(`+versionByPartitionSQL+`)) AS versions (p, old) ORDER BY p) END
			FROM latest, step WHERE erase AND space_key = $7 AND visitor_key = visitor
		), finished AS (
			DELETE FROM footprints.sweeps WHERE version = ANY (ARRAY(SELECT sweep FROM step WHERE left_over = ''))
		), unfinished AS (
			UPDATE footprints.sweeps SET remaining = left_over FROM step WHERE version = sweep AND left_over <> '')
		INSERT INTO footprints.changes (version, kind, space_key, visitor_key, member_key, until, sweep, partitions, spaces)
		SELECT latest.version - $1 + n, kind, $7, visitor, member, 0, sweep, done, coalesce(spaces, '') FROM latest, step`,
		len(sweeps), versions, kinds, done, remaining, spaces, [16]byte{})
}

package persistence

import (
	"context"

	"footprints/internal/visit"
)

// Undoing an import and letting it expire walk over the same rows: the one takes its effects back, and the
// other makes them permanent. Either is a series of short transactions, whose progress is in the import's row,
// so that any process can carry on. Only one walk runs at a time, and an undo goes before an expiry.

// A step handles up to walkKeys spaces, members or rows of receipts, and up to walkEntries entries.
const walkKeys, walkEntries = 500, 5000

// walk is one step's view of an import that is being undone or is expiring.
type walk struct {
	Import
	undo  bool
	stage int
	// key is a space or a member, before which the stage is done. Within that space it is done up to after.
	key   [16]byte
	after visit.Position
}

// A stage does one step, and reports whether it has any left. Entries come first, since the claims say which spaces have any.
var walkStages = [...]func(*tx, context.Context, *walk) (more bool, err error){
	(*tx).walkEntries, (*tx).walkClaims, (*tx).walkMarks, (*tx).walkBlocks, (*tx).walkMembers,
}

// skipPast moves the cursor to the first key after this one.
func (w *walk) skipPast(key [16]byte) {
	w.key, w.after = key, visit.Position{}
	for i := len(key) - 1; i >= 0; i-- {
		if w.key[i]++; w.key[i] != 0 {
			return
		}
	}
}

// FinishUndo carries through every undo that has begun, tells progress of each step, and returns the import as it ends.
func (s *Store) FinishUndo(ctx context.Context, i *Import, progress func()) (ended Import, err error) {
	for more := true; more; progress() {
		if more, err = s.walkStep(ctx, 0); err != nil {
			return ended, err
		}
		if err := s.SweepAll(ctx); err != nil {
			return ended, err
		}
	}
	err = read(ctx, s.reads, func(t *tx) error {
		t.scan(ended.columns(), `SELECT `+importSQL+` FROM footprints.imports WHERE number = $1`, i.number)
		return nil
	})
	return ended, err
}

// ExpireImports deletes some of what is kept for imports that can no longer be undone, and reports whether there may be more.
// It also carries on with an undo that was interrupted. retentionCutoff is zero if entries never expire.
func (s *Store) ExpireImports(ctx context.Context, now, retentionCutoff visit.Time) (more bool, err error) {
	var hasImports bool
	err = s.write(ctx, s.bulk, func(t *tx) error {
		// An entry that an imported block removed may return later, and must then know which imports were undone.
		t.queue(`DELETE FROM footprints.imports WHERE state IN ('undone', 'expired') AND started_at < $1`, now.Add(-3*UndoWindow))
		t.queueExpireBlockedEntries(retentionCutoff)
		t.scan([]any{&hasImports}, `SELECT EXISTS (SELECT FROM footprints.imports WHERE `+isWalkable+`)`, now.Add(-UndoWindow))
		return nil
	})
	if err != nil || !hasImports {
		return false, err
	}
	return s.walkStep(ctx, now.Add(-UndoWindow))
}

const isWalkable = `state = 'undoing' OR state NOT IN ('undone', 'expired') AND started_at <= $1`

func (s *Store) walkStep(ctx context.Context, expiredUntil visit.Time) (more bool, err error) {
	err = s.write(ctx, s.bulk, func(t *tx) error {
		var w walk
		// This mode lets imports go on, and keeps out other steps.
		t.queue(`LOCK TABLE footprints.imports IN SHARE ROW EXCLUSIVE MODE`)
		t.each(append(w.columns(), &w.stage, &w.key, &w.after.At, &w.after.Key), func() error { more = true; return nil },
			`SELECT `+importSQL+`, stage, cursor_key, cursor_at, cursor_visitor FROM footprints.imports WHERE `+isWalkable+`
			ORDER BY state <> 'undoing', stage = 0 AND cursor_key = $2, number LIMIT 1`, expiredUntil, [16]byte{})
		if err := t.send(ctx); err != nil || !more {
			return err
		}
		w.undo = w.State == Undoing
		if err := t.advanceWalk(ctx, &w); err != nil {
			return err
		}
		t.queue(`UPDATE footprints.imports SET (state, stage, cursor_key, cursor_at, cursor_visitor, passed_on) = ($2, $3, $4, $5, $6, $7)
			WHERE number = $1`, w.number, string(w.State), w.stage, w.key, w.after.At, w.after.Key, w.PassedOn)
		return nil
	})
	return more, err
}

// advanceWalk does one step of the first stage that has any work.
func (t *tx) advanceWalk(ctx context.Context, w *walk) error {
	ongoing, ended := Expiring, Expired
	if w.undo {
		ongoing, ended = Undoing, Undone
	}
	for w.State = ongoing; w.stage < len(walkStages); w.stage++ {
		if more, err := walkStages[w.stage](t, ctx, w); more || err != nil {
			return err
		}
		w.key, w.after = [16]byte{}, visit.Position{}
	}
	w.State = ended
	return nil
}

// lockSpaces runs a query for an array of space keys, and locks their partitions at the next send.
// The query's arguments are the import, the cursor's key and walkKeys.
func (t *tx) lockSpaces(ctx context.Context, w *walk, query string) (keys [][16]byte, err error) {
	t.scan([]any{&keys}, `SELECT ARRAY(SELECT DISTINCT space_key FROM (`+query+` AND space_key >= $2 ORDER BY space_key LIMIT $3) AS next ORDER BY 1)`,
		w.number, w.key, walkKeys)
	if err := t.send(ctx); err != nil || len(keys) == 0 {
		return nil, err
	}
	t.lock(partitionsOfKeys(keys))
	return keys, nil
}

func partitionsOfKeys(keys [][16]byte) []visit.Partition {
	return partitionsOf(keys, func(key [16]byte) visit.SpaceKey { return key })
}

// announceUndone forgets the ids of spaces that an undo has left with nothing, and has the owners load the spaces again.
func (t *tx) announceUndone(keys [][16]byte) {
	t.queue(`UPDATE footprints.spaces SET (id, oldest_at) = ('', 0) WHERE key = ANY($1) AND total = 0 AND seen_at = 0
		AND NOT EXISTS (SELECT FROM footprints.visitors WHERE space_key = key AND visited_at > 0 OFFSET 0)
		AND NOT EXISTS (SELECT FROM footprints.blocks WHERE space_key = key AND blocked_at > 0 OFFSET 0)`, keys)
	t.announceRewrite(Rewritten, partitionsOfKeys(keys))
}

// deltaSet gathers one Delta for each space.
type deltaSet struct {
	all     []*Delta
	bySpace map[visit.SpaceKey]*Delta
}

// of needs the space's id only if the space may be new.
func (s *deltaSet) of(key visit.SpaceKey, id string) *Delta {
	d := s.bySpace[key]
	if d == nil {
		if s.bySpace == nil {
			s.bySpace = map[visit.SpaceKey]*Delta{}
		}
		d = &Delta{Key: key, Space: id, imported: true}
		s.bySpace[key], s.all = d, append(s.all, d)
	}
	return d
}

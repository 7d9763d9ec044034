package persistence

import (
	"context"
	"slices"

	"footprints/internal/visit"
)

// ImportSeen moves each row's space's seen mark up to the row's At. With MarkSeen, visits that were posted stay unread.
func (s *Store) ImportSeen(ctx context.Context, b *ImportBatch) (counts ImportCounts, err error) {
	spaces := b.bySpace()
	err = s.write(ctx, s.bulk, func(t *tx) error {
		barred, err := t.beginBatch(ctx, b, spaces)
		if err != nil {
			return err
		}
		var marked deltaSet
		for i := range b.Rows {
			row := &b.Rows[i]
			if row.At <= barred.tombstones.Covering(row.scope()).Until {
				counts.Erased++
				continue
			}
			counts.Imported++
			d := marked.of(row.SpaceKey, row.Space)
			d.SeenAt = max(d.SeenAt, min(row.At, b.Now).EndOfMilli())
		}
		keys, marks := seenMarksOf(marked.all)
		t.queue(`INSERT INTO footprints.import_marks (space_key, import, seen_at)
			SELECT wanted, 0, coalesce((SELECT seen_at FROM footprints.spaces WHERE key = wanted), 0) FROM unnest($1::uuid[]) AS wanted
			ON CONFLICT DO NOTHING`, keys)
		t.queue(`INSERT INTO footprints.import_marks AS m (space_key, import, seen_at) SELECT key, $3, at FROM unnest($1::uuid[], $2::bigint[]) AS w (key, at)
			ON CONFLICT (space_key, import) DO UPDATE SET seen_at = greatest(m.seen_at, excluded.seen_at)`, keys, marks, b.Import.number)
		if b.MarkSeen {
			if err := t.keepPostedUnread(ctx, keys, marks); err != nil {
				return err
			}
		}
		if err := t.mergeOutside(ctx, marked.all); err != nil {
			return err
		}
		t.announceRewrite(Rewritten, partitionsOfKeys(keys))
		return nil
	})
	return counts, err
}

func seenMarksOf(deltas []*Delta) (keys [][16]byte, marks []int64) {
	for _, d := range deltas {
		if d.SeenAt > 0 {
			keys, marks = append(keys, d.Key), append(marks, int64(d.SeenAt))
		}
	}
	return keys, marks
}

// keepPostedUnread makes late entries of those that the new marks are about to cover, and that have a posted
// visit which the owner has not seen. A posted visit that is not flushed yet carries its own mark.
func (t *tx) keepPostedUnread(ctx context.Context, keys [][16]byte, marks []int64) error {
	var (
		space    visit.SpaceKey
		owner    visit.Seen
		row      entryRow
		packed   []byte
		suspects ImportBatch // two rows for each entry, with the receipts that an old import of it would have left
	)
	t.each(append(row.columns(), &packed, (*[16]byte)(&space), &owner.At, &owner.Marks), func() error {
		e := row.entry()
		h, err := unpackHistory(packed)
		if h != nil {
			e = h.withoutImports().rebuild(&e)
		}
		if e.At != 0 && owner.IsUnread(&e) {
			for _, at := range []visit.Time{0, e.At} {
				suspects.Rows = append(suspects.Rows, ImportRow{SpaceKey: space, Position: e.Position, Receipt: ReceiptFor(space, e.Key, at)})
			}
		}
		return err
	}, `SELECT covered.*, key, own.seen_at, s.marks FROM unnest($1::uuid[], $2::bigint[]) AS wanted (key, until)
			JOIN footprints.spaces s USING (key) JOIN footprints.import_marks own ON own.space_key = key AND own.import = 0, LATERAL (
			SELECT `+entrySQL+`, history FROM footprints.visitors
			WHERE space_key = key AND visited_at > 0 AND visited_at > s.seen_at AND visited_at <= until OFFSET 0) AS covered`, keys, marks)
	if err := t.send(ctx); err != nil || len(suspects.Rows) == 0 {
		return err
	}
	posted, err := t.withoutOldImports(ctx, &suspects)
	var (
		spaces   [][16]byte
		visitors []int64
	)
	for entry := range posted {
		spaces, visitors = append(spaces, entry.Space), append(visitors, int64(entry.Visitor))
	}
	t.queue(`UPDATE footprints.visitors SET mark = (SELECT marks + 1 FROM footprints.spaces WHERE key = space)
		FROM unnest($1::uuid[], $2::bigint[]) AS posted (space, visitor) WHERE `+isEntrySQL, spaces, visitors)
	t.queue(`UPDATE footprints.spaces SET late_mark = marks + 1 WHERE key = ANY($1)`, spaces)
	return err
}

// withoutOldImports leaves out the entries whose visit came from an import that is too old to be in their history.
func (t *tx) withoutOldImports(ctx context.Context, suspects *ImportBatch) (posted map[Scope]bool, err error) {
	spaces := suspects.bySpace()
	for _, space := range spaces {
		slices.SortFunc(space.rows, func(a, b ImportRow) int { return a.Receipt.compare(b.Receipt) })
	}
	t.readReceipts(spaces, `import IS NULL`)
	err = t.send(ctx)
	posted = map[Scope]bool{}
	for i := range suspects.Rows {
		posted[suspects.Rows[i].scope()] = true
	}
	for _, row := range suspects.Rows {
		if row.known.visits > 0 && (!row.Receipt.isTotal() || row.known.latest == row.At) {
			delete(posted, row.scope())
		}
	}
	return posted, err
}

// queueOwnMarks notes how far owners have really looked, which is where an undo puts their marks back.
func (t *tx) queueOwnMarks(deltas []*Delta) {
	if len(deltas) == 0 || deltas[0].imported {
		return
	}
	if keys, marks := seenMarksOf(deltas); len(keys) > 0 {
		t.queue(`UPDATE footprints.import_marks SET seen_at = at FROM unnest($1::uuid[], $2::bigint[]) AS own (key, at)
			WHERE space_key = key AND import = 0 AND seen_at < at`, keys, marks)
	}
}

// walkMarks takes some of the import's marks back, or makes them the owners' own.
func (t *tx) walkMarks(ctx context.Context, w *walk) (more bool, err error) {
	keys, err := t.lockSpaces(ctx, w, `SELECT space_key FROM footprints.import_marks WHERE import = $1`)
	if len(keys) == 0 {
		return false, err
	}
	w.skipPast(keys[len(keys)-1])
	t.queue(`WITH gone AS (DELETE FROM footprints.import_marks WHERE space_key = ANY($1) AND import = $2 RETURNING *)
		UPDATE footprints.import_marks own SET seen_at = greatest(own.seen_at, gone.seen_at)
		FROM gone WHERE NOT $3 AND own.space_key = gone.space_key AND own.import = 0`, keys, w.number, w.undo)
	if w.undo {
		t.queue(`UPDATE footprints.spaces SET seen_at = coalesce((SELECT max(seen_at) FROM footprints.import_marks WHERE space_key = key), seen_at)
			WHERE key = ANY($1)`, keys)
	}
	t.queue(`DELETE FROM footprints.import_marks own WHERE space_key = ANY($1) AND import = 0
		AND NOT EXISTS (SELECT FROM footprints.import_marks WHERE space_key = own.space_key AND import > 0 OFFSET 0)`, keys)
	if w.undo {
		t.announceUndone(keys)
	}
	return true, nil
}

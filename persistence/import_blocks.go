package persistence

import (
	"context"

	"footprints/internal/visit"
)

// An imported block does what the API's does, but keeps the entry that it removes in footprints.import_blocks.
// It lists no change, since nodes remember a listed tombstone and could not be told of its undo.
// Rows of that table are written under their partition's lock.

// ImportBlocks blocks each row's visitor, as of the row's At or else of Now.
func (s *Store) ImportBlocks(ctx context.Context, b *ImportBatch) (counts ImportCounts, err error) {
	err = s.write(ctx, s.bulk, func(t *tx) error {
		barred, err := t.beginBatch(ctx, b, b.bySpace())
		if err != nil {
			return err
		}
		var fresh, repeated scopeColumns
		for i := range b.Rows {
			row := &b.Rows[i]
			erasedUntil := barred.tombstones[Scope{Space: row.SpaceKey}].Until
			switch {
			case erasedUntil > 0 && row.At <= erasedUntil:
				counts.Erased++
			case barred.blocks[row.scope()]:
				counts.Repeated++
				repeated.add(row.scope(), "")
			default:
				counts.Imported++
				barred.blocks[row.scope()] = true
				fresh.add(row.scope(), row.Visitor)
				at := b.Now
				if row.At > 0 {
					at = min(row.At, b.Now)
				}
				t.queueBlock(row.Space, row.Visitor, at)
			}
		}
		t.queue(`UPDATE footprints.import_blocks SET imports = imports || $3::bigint FROM unnest($1::uuid[], $2::bigint[]) AS wanted (space, visitor)
			WHERE space_key = space AND visitor_key = visitor AND $3 <> ALL (imports)`, repeated.spaces, repeated.visitors, b.Import.number)
		if len(fresh.spaces) == 0 {
			return nil
		}
		return t.removeBlockedEntries(ctx, b, &fresh)
	})
	return counts, err
}

// scopeColumns holds entries as the arrays of a query.
type scopeColumns struct {
	spaces   [][16]byte
	visitors []int64
	ids      []string
}

func (c *scopeColumns) add(scope Scope, id string) {
	c.spaces, c.visitors, c.ids = append(c.spaces, scope.Space), append(c.visitors, int64(scope.Visitor)), append(c.ids, id)
}

func (t *tx) removeBlockedEntries(ctx context.Context, b *ImportBatch, blocked *scopeColumns) error {
	var (
		n       int64
		row     entryRow
		history []byte
	)
	times, entries := make([]*int64, len(blocked.ids)), make([][]byte, len(blocked.ids))
	t.each(append(row.columns(), &history, &n), func() error {
		e := row.entry()
		times[n-1], entries[n-1] = new(int64(e.At)), append((&layer{visits: e}).appendTo(nil), history...)
		return nil
	}, `WITH gone AS (
			DELETE FROM footprints.visitors USING unnest($1::uuid[], $2::bigint[], $3::text[]) WITH ORDINALITY AS wanted (space, visitor, id, n)
			WHERE `+isEntrySQL+` AND visitor_id = id RETURNING *
		), uncounted AS (`+uncountRowsSQL+`)
		SELECT `+entrySQL+`, history, n FROM gone`, blocked.spaces, blocked.visitors, blocked.ids)
	if err := t.send(ctx); err != nil {
		return err
	}
	// A row may be left from a block that the owner has lifted. It is replaced, so the earlier import's entry stays removed.
	t.queue(`WITH latest AS (`+reserveVersions+`), blocked AS (
			SELECT * FROM latest, unnest($2::uuid[], $3::bigint[], $4::text[], $5::bigint[], $6::bytea[]) AS w (space, visitor, id, at, entry)
		), kept AS (
			INSERT INTO footprints.import_blocks (space_key, visitor_key, imports, version, old_version, old_until, visited_at, visitor_id, entry)
			SELECT space, visitor, ARRAY[$7::bigint], blocked.version, old.version, old.until, at, CASE WHEN at IS NOT NULL THEN id END, entry
			FROM blocked LEFT JOIN LATERAL (SELECT * FROM footprints.cutoffs WHERE space_key = space AND visitor_key = visitor OFFSET 0) AS old ON true
			ON CONFLICT (space_key, visitor_key) DO UPDATE SET (imports, version, old_version, old_until, visited_at, visitor_id, entry) =
				(excluded.imports, excluded.version, excluded.old_version, excluded.old_until, excluded.visited_at, excluded.visitor_id, excluded.entry))
		INSERT INTO footprints.cutoffs AS c (space_key, visitor_key, version, until) SELECT space, visitor, version, $8 FROM blocked
		ON CONFLICT (space_key, visitor_key) DO UPDATE SET version = excluded.version, until = greatest(c.until, excluded.until)`,
		1, blocked.spaces, blocked.visitors, blocked.ids, times, entries, b.Import.number, b.Now)
	t.queueUnlistedTombstones(b.Now)
	t.announceRewrite(Rewritten, partitionsOfKeys(blocked.spaces))
	return nil
}

// queueUnlistedTombstones makes nodes ask Postgres about visits dated up to until, since the list of changes lacks some tombstones.
func (t *tx) queueUnlistedTombstones(until visit.Time) {
	t.queue(`UPDATE footprints.meta SET pruned_until = greatest(pruned_until, $1)`, until)
}

const forgetBlockedEntrySQL = `UPDATE footprints.import_blocks SET (visited_at, visitor_id, entry) = (NULL, NULL, NULL) `

// queueSupersedeBlocks follows the API's own removal or block of entries. No undo may bring those back, or lift that block.
func (t *tx) queueSupersedeBlocks(kind ChangeKind, spaces [][16]byte, visitors []int64) {
	const matching = ` unnest($1::uuid[], $2::bigint[]) AS wanted (space, visitor) WHERE space_key = space AND visitor_key = visitor`
	if kind == Blocked {
		t.queue(`DELETE FROM footprints.import_blocks USING`+matching, spaces, visitors)
	} else {
		t.queue(forgetBlockedEntrySQL+`FROM`+matching, spaces, visitors)
	}
}

// queueEraseBlockedEntries is part of a step of the sweeps, whose partitions are packed a byte each.
func (t *tx) queueEraseBlockedEntries(visitors []int64, partitions [][]byte, erase []bool) {
	t.queue(forgetBlockedEntrySQL+`FROM unnest($1::bigint[], $2::bytea[], $3::boolean[]) AS w (visitor, partitions, erase)
		WHERE erase AND visitor_key = visitor AND visited_at IS NOT NULL AND position(substr(uuid_send(space_key), 1, 1) IN partitions) > 0`,
		visitors, partitions, erase)
}

func (t *tx) queueExpireBlockedEntries(retentionCutoff visit.Time) {
	t.queue(forgetBlockedEntrySQL+`WHERE ctid = ANY (ARRAY(
		SELECT ctid FROM footprints.import_blocks WHERE visited_at < $1 LIMIT $2 FOR UPDATE SKIP LOCKED))`, retentionCutoff, walkEntries)
}

// walkBlocks lifts some of the blocks that only this import asked for, or makes its blocks permanent.
func (t *tx) walkBlocks(ctx context.Context, w *walk) (more bool, err error) {
	keys, err := t.lockSpaces(ctx, w, `SELECT space_key FROM footprints.import_blocks WHERE $1 = ANY (imports)`)
	if len(keys) == 0 {
		return false, err
	}
	w.skipPast(keys[len(keys)-1])
	if !w.undo {
		t.queue(`DELETE FROM footprints.import_blocks WHERE space_key = ANY($1) AND $2 = ANY (imports)`, keys, w.number)
		return true, nil
	}
	t.queue(`UPDATE footprints.import_blocks SET imports = array_remove(imports, $2) WHERE space_key = ANY($1) AND $2 = ANY (imports)`, keys, w.number)
	var (
		removed []removedEntry
		r       removedEntry
	)
	// A tombstone that a later removal has renewed stays as it is.
	t.each([]any{(*[16]byte)(&r.space), &r.visitor, &r.packed}, func() error { removed = append(removed, r); return nil }, `
		WITH lifted AS (DELETE FROM footprints.import_blocks WHERE space_key = ANY($1) AND imports = '{}' RETURNING *), unblocked AS (
			DELETE FROM footprints.blocks b USING lifted l WHERE b.visitor_key = l.visitor_key AND b.space_key = l.space_key
		), dropped AS (
			DELETE FROM footprints.cutoffs c USING lifted l
			WHERE c.space_key = l.space_key AND c.visitor_key = l.visitor_key AND c.version - l.version = 0 AND old_version IS NULL
		), reverted AS (
			UPDATE footprints.cutoffs c SET (version, until) = (old_version, old_until) FROM lifted l
			WHERE c.space_key = l.space_key AND c.visitor_key = l.visitor_key AND c.version - l.version = 0 AND old_version IS NOT NULL)
		SELECT space_key, visitor_id, entry FROM lifted WHERE entry IS NOT NULL`, keys)
	if err := t.send(ctx); err != nil {
		return false, err
	}
	if err := t.returnEntries(ctx, removed); err != nil {
		return false, err
	}
	t.announceUndone(keys)
	return true, nil
}

// removedEntry is packed as a layer that holds the whole entry, and then its history.
type removedEntry struct {
	space   visit.SpaceKey
	visitor string
	packed  []byte
}

// returnEntries first catches each entry up with the imports that were undone, or expired, while it was out of its list.
func (t *tx) returnEntries(ctx context.Context, removed []removedEntry) error {
	members := make([]visit.MemberKey, len(removed))
	for i, r := range removed {
		members[i] = visit.KeyOfMember(r.visitor)
	}
	var ended []Import
	var i Import
	t.each(i.columns(), func() error { ended = append(ended, i); return nil },
		`SELECT `+importSQL+` FROM footprints.imports WHERE state IN ('undone', 'expiring', 'expired') ORDER BY state <> 'undone', number`)
	states := t.readStates(members)
	if err := t.send(ctx); err != nil {
		return err
	}
	var returned deltaSet
	for n, r := range removed {
		u := unpacker{rest: r.packed}
		e := u.layer().visits
		e.Key, e.Visitor, e.Hidden = members[n].Visitor(), r.visitor, states[members[n]] != visit.Visible
		h, err := unpackHistory(u.rest)
		if err != nil {
			return err
		}
		for _, i := range ended {
			if i.State == Undone && h.has(i.number) {
				h = h.undo(i.number)
				e = h.rebuild(&e)
			}
			h = h.settle(i.number)
		}
		if e.At != 0 {
			returned.of(r.space, "").Arrive(&Arrival{Entry: e, history: h.pack()})
		}
	}
	return t.mergeOutside(ctx, returned.all)
}

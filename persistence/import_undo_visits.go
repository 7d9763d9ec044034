package persistence

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"footprints/internal/visit"
)

const claimedSpacesSQL = `SELECT space_key FROM footprints.receipts WHERE import = $1`

// walkEntries takes the import out of the histories of some entries. It goes up each list from its
// oldest entry, so that one which a new visit moves stays ahead of the cursor.
func (t *tx) walkEntries(ctx context.Context, w *walk) (more bool, err error) {
	keys, err := t.lockSpaces(ctx, w, claimedSpacesSQL)
	if len(keys) == 0 {
		return false, err
	}
	var (
		place   pgtype.TID
		places  []pgtype.TID
		row     entryRow
		packed  []byte
		rebuilt deltaSet
		read    int
	)
	t.each(append(row.columns(), &packed, &place, &w.key), func() error {
		e := row.entry()
		read, w.after = read+1, e.Position
		h, err := unpackHistory(packed)
		if err != nil || !h.has(w.number) {
			return err
		}
		places = append(places, place)
		if w.undo {
			h = h.undo(w.number)
			e = h.rebuild(&e)
		} else {
			h = h.settle(w.number)
		}
		if e.At != 0 {
			rebuilt.of(w.key, "").Arrive(&Arrival{Entry: e, history: h.pack()})
		}
		return nil
	}, `SELECT next.*, key FROM unnest($1::uuid[]) AS key, LATERAL (
			SELECT `+entrySQL+`, history, ctid FROM footprints.visitors
			WHERE space_key = key AND visited_at > 0 AND (visited_at, visitor_key) > (CASE WHEN key = $2 THEN $3::bigint ELSE 0 END, $4)
			ORDER BY visited_at, visitor_key LIMIT $5) AS next
		LIMIT $5`, keys, w.key, w.after.At, w.after.Key, walkEntries)
	if err := t.send(ctx); err != nil {
		return false, err
	}
	if read < walkEntries {
		w.skipPast(keys[len(keys)-1])
	}
	t.queue(`WITH gone AS (DELETE FROM footprints.visitors WHERE ctid = ANY($1::tid[]) RETURNING space_key, hidden)`+uncountRowsSQL, places)
	if err := t.mergeOutside(ctx, rebuilt.all); err != nil {
		return false, err
	}
	if w.undo {
		t.announceRewrite(Rewritten, partitionsOfKeys(keys))
	}
	return true, nil
}

// claimRow is a row of footprints.receipts that still has its claims.
type claimRow struct {
	place   pgtype.TID
	space   visit.SpaceKey
	number  int64 // orders it among the others
	claims  []claim
	dropped bool
}

// walkClaims takes some of the import's claims out of the receipts and, for an undo, out of the totals.
func (t *tx) walkClaims(ctx context.Context, w *walk) (more bool, err error) {
	keys, err := t.lockSpaces(ctx, w, claimedSpacesSQL)
	if len(keys) == 0 {
		return false, err
	}
	w.key = keys[0]
	const next = `ARRAY(SELECT ctid FROM footprints.receipts WHERE import = $1 AND space_key = ANY($2) ORDER BY space_key LIMIT $3)`
	if !w.undo {
		t.queue(`WITH next AS (SELECT `+next+` AS places), emptied AS (
				DELETE FROM footprints.receipts WHERE ctid = ANY ((TABLE next)::tid[]) AND packed = '')
			UPDATE footprints.receipts SET (import, claims) = (NULL, NULL) WHERE ctid = ANY ((TABLE next)::tid[]) AND packed <> ''`,
			w.number, keys, walkKeys)
		return true, nil
	}
	var rows []claimRow
	t.eachClaimRow(func(row claimRow) {
		row.dropped = true
		rows = append(rows, row)
	}, `DELETE FROM footprints.receipts WHERE ctid = ANY (`+next+`) RETURNING `+claimRowSQL, w.number, keys, walkKeys)
	if err := t.send(ctx); err != nil {
		return false, err
	}
	if rows, err = t.addRivalClaims(ctx, rows); err != nil {
		return false, err
	}
	if err := t.adjustTotals(ctx, t.rejudge(rows, w)); err != nil {
		return false, err
	}
	t.announceUndone(keys)
	return true, nil
}

const claimRowSQL = `ctid, space_key, number, claims`

func (t *tx) eachClaimRow(fn func(claimRow), sql string, args ...any) {
	var (
		row    claimRow
		packed []byte
	)
	t.each([]any{&row.place, (*[16]byte)(&row.space), &row.number, &packed}, func() (err error) {
		if row.claims, err = unpackClaims(packed); err == nil {
			fn(row)
		}
		return err
	}, sql, args...)
}

// addRivalClaims adds the stored rows that have a claim under the same id as one of the dropped rows.
func (t *tx) addRivalClaims(ctx context.Context, dropped []claimRow) ([]claimRow, error) {
	ids, spans := map[ReceiptID]bool{}, map[visit.SpaceKey][2]ReceiptID{}
	for _, row := range dropped {
		for _, c := range row.claims {
			span, known := spans[row.space]
			if !known || c.before.id.compare(span[0]) < 0 {
				span[0] = c.before.id
			}
			if c.before.id.compare(span[1]) > 0 {
				span[1] = c.before.id
			}
			ids[c.before.id], spans[row.space] = true, span
		}
	}
	var keys, firsts, lasts [][16]byte
	for key, span := range spans {
		keys, firsts, lasts = append(keys, key), append(firsts, span[0]), append(lasts, span[1])
	}
	rows := dropped
	t.eachClaimRow(func(row claimRow) {
		if slices.ContainsFunc(row.claims, func(c claim) bool { return ids[c.before.id] }) {
			rows = append(rows, row)
		}
	}, `SELECT rival.* FROM unnest($1::uuid[], $2::uuid[], $3::uuid[]) AS wanted (key, first, last), LATERAL (
			SELECT `+claimRowSQL+` FROM footprints.receipts
			WHERE space_key = key AND last_id >= first AND first_id <= last AND claims IS NOT NULL OFFSET 0) AS rival`, keys, firsts, lasts)
	err := t.send(ctx)
	return rows, err
}

// rejudge judges the kept claims again without the dropped ones, stores them, and returns how the totals change.
func (t *tx) rejudge(rows []claimRow, w *walk) []*Delta {
	slices.SortFunc(rows, func(a, b claimRow) int { return cmp.Compare(a.number, b.number) })
	var (
		changes          deltaSet
		places           []pgtype.TID
		claims, receipts [][]byte
	)
	trial := retrial{}
	for _, row := range rows {
		for i := range row.claims {
			c := &row.claims[i]
			gained := -c.granted
			if row.dropped {
				trial.drop(c)
			} else {
				trial.keep(c)
				gained += c.granted
				w.PassedOn += gained
			}
			if gained != 0 {
				changes.of(row.space, "").Count(c.storedAt(), gained, c.anonymous)
			}
		}
		if !row.dropped {
			packed, issued := packClaims(row.claims)
			places, claims, receipts = append(places, row.place), append(claims, packed), append(receipts, issued)
		}
	}
	t.queue(`UPDATE footprints.receipts r SET (claims, packed) = (u.claims, u.packed)
		FROM unnest($1::tid[], $2::bytea[], $3::bytea[]) AS u (place, claims, packed) WHERE r.ctid = u.place`, places, claims, receipts)
	return changes.all
}

// adjustTotals merges deltas whose counts may be negative. Stored tallies never are, so it takes
// out all those that cover the same minutes, and merges back their sum.
func (t *tx) adjustTotals(ctx context.Context, deltas []*Delta) error {
	keys, firsts, lasts := make([][16]byte, len(deltas)), make([]int64, len(deltas)), make([]int64, len(deltas))
	for i, d := range deltas {
		keys[i], firsts[i] = d.Key, math.MaxInt64
		for _, c := range d.Minutes {
			firsts[i], lasts[i] = min(firsts[i], c.Slot), max(lasts[i], c.Slot)
		}
	}
	var (
		n      int64
		packed []byte
	)
	takeTally := func() (err error) {
		deltas[n-1].Minutes, err = deltas[n-1].Minutes.AppendPacked(packed)
		return err
	}
	t.each([]any{&n, &packed}, takeTally, `DELETE FROM footprints.counts
		USING unnest($1::uuid[], $2::bigint[], $3::bigint[]) WITH ORDINALITY AS wanted (key, first, last, n)
		WHERE space_key = key AND last_minute >= first AND first_minute <= last RETURNING n, minutes`, keys, firsts, lasts)
	t.each([]any{&n, &packed}, takeTally,
		`SELECT n, minutes FROM unnest($1::uuid[]) WITH ORDINALITY AS wanted (key, n) JOIN footprints.spaces USING (key)`, keys)
	t.queue(`UPDATE footprints.spaces SET minutes = '' WHERE key = ANY($1)`, keys)
	if err := t.send(ctx); err != nil {
		return err
	}
	for _, d := range deltas {
		d.Minutes = slices.DeleteFunc(d.Minutes.Sorted(), func(c visit.Count) bool { return c.Visits <= 0 })
	}
	return t.mergeOutside(ctx, deltas)
}

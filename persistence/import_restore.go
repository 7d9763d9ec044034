package persistence

import (
	"context"
	"errors"

	"footprints/internal/visit"
)

// ErrNotEmpty refuses a restore that could count visits twice.
var ErrNotEmpty = errors.New("an export can only be restored into an empty database, and this one already has spaces")

// BeginRestore claims an empty database for an export, or finds that it did so before.
// It returns how many of the export's items are already restored.
func (s *Store) BeginRestore(ctx context.Context, export string) (applied int64, err error) {
	err = s.write(ctx, s.bulk, func(t *tx) error {
		t.lock(visit.AllPartitions())
		t.queue(`INSERT INTO footprints.restores (export_id, applied)
			SELECT $1, 0 WHERE NOT EXISTS (SELECT FROM footprints.spaces WHERE id <> '') ON CONFLICT DO NOTHING`, export)
		t.scan([]any{&applied}, `SELECT coalesce((SELECT applied FROM footprints.restores WHERE export_id = $1), -1)`, export)
		return nil
	})
	if err == nil && applied < 0 {
		return 0, ErrNotEmpty
	}
	return applied, err
}

// Restore writes the items that follow the export's first done, and moves its count in the same transaction.
// It leaves out, and counts, the items that a removal made in this database covers.
func (s *Store) Restore(ctx context.Context, export string, done int64, items []Item) (erased int64, err error) {
	entries := make([]Scope, len(items))
	for i := range items {
		if entries[i] = items[i].Scope; items[i].Kind != TombstoneItem {
			entries[i] = ScopeOf(items[i].Space, items[i].Visitor)
		}
	}
	partitions := partitionsOf(entries, func(entry Scope) visit.SpaceKey { return entry.Space })
	err = s.write(ctx, s.bulk, func(t *tx) error {
		t.lock(partitions)
		var inStep bool
		t.scan([]any{&inStep}, `UPDATE footprints.restores SET applied = applied + $3 WHERE export_id = $1 RETURNING applied - $3 = $2`,
			export, done, int64(len(items)))
		barred, err := t.readBarriers(ctx, entries)
		if err != nil {
			return err
		}
		if !inStep {
			return errors.New("another import is restoring the same export")
		}
		r := restoration{bySpace: map[visit.SpaceKey]*Delta{}}
		for i := range items {
			if barred.erases(&items[i], entries[i]) {
				erased++
			} else if err := r.add(&items[i], entries[i]); err != nil {
				return err
			}
		}
		if err := t.mergeOutside(ctx, r.deltas, &r.receipts); err != nil {
			return err
		}
		for _, block := range r.blocks {
			t.queueBlock(block.Space, block.Visitor, block.At)
		}
		t.queueRestoredCutoffs(r.cutoffs)
		t.announceRewrite(Rewritten, partitions)
		return nil
	})
	return erased, err
}

// erases looks only at removals made in this database. A restored cut-off has version zero, and
// the export already reflects it.
func (b *barriers) erases(item *Item, entry Scope) bool {
	switch {
	case item.Kind == TombstoneItem:
		return false
	case b.cutoffs[Scope{Space: entry.Space}].Version > 0:
		return true
	}
	reach := b.cutoffs.Covering(entry)
	return item.Kind == VisitorItem && (b.blocks[entry] || reach.Version > 0 && item.At <= reach.Until)
}

// restoration sorts items by the way in which they are written.
type restoration struct {
	deltas          []*Delta
	bySpace         map[visit.SpaceKey]*Delta
	receipts        copyRows
	blocks, cutoffs []*Item
}

func (r *restoration) add(item *Item, entry Scope) error {
	switch item.Kind {
	case TombstoneItem:
		r.cutoffs = append(r.cutoffs, item)
	case BlockItem:
		r.blocks = append(r.blocks, item)
	case ReceiptsItem:
		receipts, err := appendUnpacked(nil, item.Receipts)
		r.receipts.receipts(entry.Space, receipts)
		return err
	case VisitorItem:
		position := visit.Position{At: item.At, Key: entry.Visitor}
		r.delta(item, entry).Arrive(&Arrival{Entry: visit.Entry{Position: position, Visitor: item.Visitor, Name: item.Name, Count: item.Count}})
	case SpaceItem:
		d := r.delta(item, entry)
		d.Total, d.Anonymous, d.SeenAt = d.Total+item.Count, d.Anonymous+item.Anonymous, max(d.SeenAt, item.At)
		fallthrough
	case CountsItem:
		d := r.delta(item, entry)
		d.Minutes = append(d.Minutes, item.Minutes...)
	}
	return nil
}

func (r *restoration) delta(item *Item, entry Scope) *Delta {
	d := r.bySpace[entry.Space]
	if d == nil {
		d = &Delta{Key: entry.Space, Space: item.Space}
		r.bySpace[entry.Space], r.deltas = d, append(r.deltas, d)
	}
	return d
}

// queueRestoredCutoffs lists no change for them. Raising pruned_until makes nodes ask Postgres instead.
func (t *tx) queueRestoredCutoffs(cutoffs []*Item) {
	if len(cutoffs) == 0 {
		return
	}
	spaces, visitors, untils := make([][16]byte, len(cutoffs)), make([]int64, len(cutoffs)), make([]int64, len(cutoffs))
	for i, c := range cutoffs {
		spaces[i], visitors[i], untils[i] = c.Scope.Space, int64(c.Scope.Visitor), int64(c.At)
	}
	t.queue(`INSERT INTO footprints.cutoffs AS c (space_key, visitor_key, version, until)
		SELECT space, visitor, 0, max(until) FROM unnest($1::uuid[], $2::bigint[], $3::bigint[]) AS restored (space, visitor, until)
		GROUP BY space, visitor
		ON CONFLICT (space_key, visitor_key) DO UPDATE SET until = greatest(c.until, excluded.until)`, spaces, visitors, untils)
	t.queue(`UPDATE footprints.meta SET pruned_until = greatest(pruned_until, (SELECT max(until) FROM unnest($1::bigint[]) AS until))`, untils)
}

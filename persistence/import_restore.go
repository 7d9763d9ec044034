package persistence

import (
	"cmp"
	"context"
	"errors"
	"slices"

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
// It leaves out, and counts, the items that a removal made in this database covers. Call SweepAll afterwards.
func (s *Store) Restore(ctx context.Context, export string, done int64, items []Item) (erased int64, err error) {
	entries := make([]Scope, len(items))
	for i := range items {
		if entries[i] = items[i].Scope; items[i].Space != "" {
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
		// Members come first, since their states say which entries are hidden.
		if erased, err = t.restoreMembers(ctx, items); err != nil {
			return err
		}
		if err := t.readStatesOf(ctx, barred, len(items), func(i int) string { return items[i].Visitor }); err != nil {
			return err
		}
		r := restoration{barred: barred}
		for i := range items {
			if barred.erases(&items[i], entries[i]) {
				erased++
			} else if err := r.add(&items[i], entries[i]); err != nil {
				return err
			}
		}
		if err := t.writeRestoration(ctx, &r); err != nil {
			return err
		}
		t.announceRewrite(Rewritten, partitions)
		return nil
	})
	return erased, err
}

// restoreMembers only fills in what this database lacks, and gives no name or data to a member who was erased in it.
func (t *tx) restoreMembers(ctx context.Context, items []Item) (erased int64, err error) {
	var (
		members []*Item
		keys    []visit.MemberKey
	)
	for i := range items {
		if items[i].Kind == MemberItem {
			members, keys = append(members, &items[i]), append(keys, items[i].Member)
		}
	}
	if len(members) == 0 {
		return 0, nil
	}
	stored, erasures := t.readProfileBarriers(keys)
	if err := t.send(ctx); err != nil {
		return 0, err
	}
	changes := make([]MemberChange, len(members))
	for i, m := range members {
		own := stored[m.Member]
		changes[i] = MemberChange{Key: m.Member, ID: m.Visitor, State: new(cmp.Or(own.State, m.State))}
		if erasures[Scope{Visitor: m.Member.Visitor()}].Version == 0 {
			changes[i].Name, changes[i].Data = new(cmp.Or(own.Name, m.Name)), new(cmp.Or(own.Data, m.Data))
		} else if m.Visitor != "" {
			erased++
		}
	}
	t.queueMemberChanges(changes, new(Committed))
	return erased, nil
}

// erases looks only at removals made in this database. A restored tombstone has version zero, and
// the export already reflects it.
func (b *barriers) erases(item *Item, entry Scope) bool {
	switch {
	case item.Space == "":
		return false
	case b.tombstones[Scope{Space: entry.Space}].Version > 0:
		return true
	}
	reach := b.tombstones.Covering(entry)
	return item.Kind == VisitorItem && (b.blocks[entry] || reach.Version > 0 && item.At <= reach.Until)
}

// restoration sorts items by the way in which they are written.
type restoration struct {
	barred             *barriers
	deltas             deltaSet
	receipts           copyRows
	blocks, tombstones []*Item
}

func (r *restoration) add(item *Item, entry Scope) error {
	switch item.Kind {
	case TombstoneItem:
		r.tombstones = append(r.tombstones, item)
	case BlockItem:
		r.blocks = append(r.blocks, item)
	case ReceiptsItem:
		receipts, err := appendUnpacked(nil, item.Receipts)
		r.receipts.receipts(entry.Space, receipts)
		return err
	case VisitorItem:
		e := visit.Entry{
			At: item.At, Key: entry.Visitor, Visitor: item.Visitor, Name: item.Name, Source: item.Source,
			Count: item.Count, Quarters: visit.Quarters(item.Quarters), Hidden: r.barred.stateOf(item.Visitor) != visit.Visible,
		}
		if item.Late {
			e.Mark = 1 // a restored space starts with no marks
		}
		r.deltas.of(entry.Space, item.Space).Arrive(&Arrival{Entry: e})
	case SpaceItem, CountsItem:
		d := r.deltas.of(entry.Space, item.Space)
		d.Total, d.Anonymous, d.SeenAt = d.Total+item.Count, d.Anonymous+item.Anonymous, max(d.SeenAt, item.At)
		d.Minutes = append(d.Minutes, item.Minutes...)
	}
	return nil
}

func (t *tx) writeRestoration(ctx context.Context, r *restoration) error {
	if err := t.mergeOutside(ctx, r.deltas.all); err != nil {
		return err
	}
	if err := t.copy(ctx, receiptColumns, &r.receipts); err != nil {
		return err
	}
	for _, block := range r.blocks {
		t.queueBlock(block.Space, block.Visitor, block.At)
	}
	if len(r.tombstones) == 0 {
		return nil
	}
	var (
		scopes scopeColumns
		untils []int64
	)
	for _, item := range r.tombstones {
		scopes.add(item.Scope, "")
		untils = append(untils, int64(item.At))
	}
	t.queue(`INSERT INTO footprints.cutoffs AS c (space_key, visitor_key, version, until)
		SELECT space, visitor, 0, max(until) FROM unnest($1::uuid[], $2::bigint[], $3::bigint[]) AS restored (space, visitor, until)
		GROUP BY space, visitor
		ON CONFLICT (space_key, visitor_key) DO UPDATE SET until = greatest(c.until, excluded.until)`, scopes.spaces, scopes.visitors, untils)
	t.queueUnlistedTombstones(visit.Time(slices.Max(untils)))
	return nil
}

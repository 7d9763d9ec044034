package persistence

import (
	"context"
	"slices"

	"footprints/internal/visit"
)

// ItemKind says which fields of an Item are set. The names are part of the export format.
type ItemKind string

// The kinds of Item. All but a tombstone and a member have a Space.
const (
	TombstoneItem ItemKind = "cutoff"   // Scope, At
	MemberItem    ItemKind = "member"   // Member, State, and with a profile Visitor, Name and Data
	SpaceItem     ItemKind = "space"    // Count, Anonymous, Minutes, and At for the seen mark
	CountsItem    ItemKind = "counts"   // Minutes
	VisitorItem   ItemKind = "visitor"  // Visitor, Name, Source, At, Count, Quarters, Late
	BlockItem     ItemKind = "block"    // Visitor, At
	ReceiptsItem  ItemKind = "receipts" // Receipts
)

// Item is one piece of an export.
type Item struct {
	Kind                         ItemKind
	Space, Visitor, Name, Source string
	Scope                        Scope
	At                           visit.Time
	Count, Anonymous             int64
	Minutes                      visit.Tally
	Quarters, Receipts           []byte
	Late                         bool // unread, although dated before the seen mark

	Member visit.MemberKey
	Data   string
	State  visit.State
}

// Export streams one snapshot: the tombstones, the members, then each space with all that belongs to it.
// The Item is only valid during the call.
func (s *Store) Export(ctx context.Context, fn func(*Item) error) error {
	return read(ctx, s.reads, func(t *tx) error {
		t.liftTimeouts()
		t.queue(`SELECT set_config('enable_sort', 'off', true)`)
		tombstone := Item{Kind: TombstoneItem}
		t.each([]any{(*[16]byte)(&tombstone.Scope.Space), &tombstone.Scope.Visitor, &tombstone.At}, func() error { return fn(&tombstone) },
			`SELECT space_key, visitor_key, until FROM footprints.cutoffs ORDER BY space_key, visitor_key`)
		var p Member
		t.each(p.columns(), func() error {
			return fn(&Item{Kind: MemberItem, Member: p.Key, Visitor: p.ID, Name: p.Name, Data: p.Data, State: p.State})
		}, `SELECT `+personSQL+` FROM footprints.members ORDER BY key`)
		t.exportSpaces(t.readUnsweptErasures(), fn)
		return t.send(ctx)
	})
}

// unsweptErasures has, for each member whose erasure is under way, the partitions that still hold their rows.
type unsweptErasures map[visit.MemberKey][]byte

func (t *tx) readUnsweptErasures() unsweptErasures {
	var (
		member    visit.MemberKey
		remaining []byte
	)
	unswept := unsweptErasures{}
	t.each([]any{(*[16]byte)(&member), &remaining}, func() error { unswept[member] = append(unswept[member], remaining...); return nil },
		`SELECT member_key, remaining FROM footprints.sweeps WHERE erase`)
	return unswept
}

func (u unsweptErasures) covers(item *Item) bool {
	return len(u) > 0 && item.Kind == VisitorItem &&
		slices.Contains(u[visit.KeyOfMember(item.Visitor)], byte(visit.KeyOfSpace(item.Space).Partition()))
}

func (t *tx) exportSpaces(erased unsweptErasures, fn func(*Item) error) {
	var (
		item    Item
		minutes []byte
	)
	t.each([]any{
		&item.Space, (*string)(&item.Kind), &item.Visitor, &item.Name, &item.Source, (*int64)(&item.At), &item.Count, &item.Anonymous,
		&item.Late, &minutes, &item.Quarters, &item.Receipts,
	}, func() (err error) {
		if item.Minutes, err = item.Minutes[:0].AppendPacked(minutes); err != nil || erased.covers(&item) {
			return err
		}
		return fn(&item)
	}, `SELECT s.id, item.* FROM footprints.spaces s, LATERAL (
			SELECT 'space', '', '', '', s.seen_at, s.total, s.anonymous, false, s.minutes, NULL::bytea, NULL::bytea
			UNION ALL SELECT 'counts', '', '', '', 0, 0, 0, false, minutes, NULL, NULL FROM footprints.counts WHERE space_key = s.key
			UNION ALL SELECT 'visitor', visitor_id, name, source, visited_at, visit_count, 0, mark > s.marks AND visited_at <= s.seen_at,
				NULL, nullif(quarters, ''), NULL FROM footprints.visitors WHERE space_key = s.key AND visited_at > 0
			UNION ALL SELECT 'block', visitor_id, '', '', blocked_at, 0, 0, false, NULL, NULL, NULL
				FROM footprints.blocks WHERE space_key = s.key AND blocked_at > 0
			UNION ALL SELECT 'receipts', '', '', '', 0, 0, 0, false, NULL, NULL, packed
				FROM footprints.receipts WHERE space_key = s.key AND packed <> '') AS item
		WHERE s.id <> '' ORDER BY s.key`)
}

// UnstoppedNodes lists the servers whose journals may hold visits that Postgres does not.
func (s *Store) UnstoppedNodes(ctx context.Context) ([]Node, error) {
	var view View
	err := read(ctx, s.reads, func(t *tx) error {
		t.readNodes(&view)
		return nil
	})
	return view.Members, err
}

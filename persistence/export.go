package persistence

import (
	"context"

	"footprints/internal/visit"
)

// ItemKind says which fields of an Item are set. The names are part of the export format.
type ItemKind string

// The kinds of Item. All but a cut-off have a Space.
const (
	TombstoneItem ItemKind = "cutoff"   // Scope, At
	SpaceItem     ItemKind = "space"    // Count, Anonymous, Minutes, and At for the seen mark
	CountsItem    ItemKind = "counts"   // Minutes
	VisitorItem   ItemKind = "visitor"  // Visitor, Name, At, Count
	BlockItem     ItemKind = "block"    // Visitor, At
	ReceiptsItem  ItemKind = "receipts" // Receipts
)

// Item is one piece of an export.
type Item struct {
	Kind                 ItemKind
	Space, Visitor, Name string
	Scope                Scope
	At                   visit.Time
	Count, Anonymous     int64
	Minutes              visit.Tally
	Receipts             []byte
}

// Export streams one snapshot: the cut-offs, then each space with all that belongs to it.
// The Item is only valid during the call.
func (s *Store) Export(ctx context.Context, fn func(*Item) error) error {
	return read(ctx, s.reads, func(t *tx) error {
		t.liftTimeouts()
		t.queue(`SELECT set_config('enable_sort', 'off', true)`)
		cutoff := Item{Kind: TombstoneItem}
		t.each([]any{(*[16]byte)(&cutoff.Scope.Space), &cutoff.Scope.Visitor, &cutoff.At}, func() error { return fn(&cutoff) },
			`SELECT space_key, visitor_key, until FROM footprints.cutoffs ORDER BY space_key, visitor_key`)

		var (
			item   Item
			packed []byte
		)
		t.each([]any{&item.Space, (*string)(&item.Kind), &item.Visitor, &item.Name, (*int64)(&item.At), &item.Count, &item.Anonymous, &packed, &item.Receipts},
			func() (err error) {
				if item.Minutes, err = item.Minutes[:0].AppendPacked(packed); err != nil {
					return err
				}
				return fn(&item)
			}, `
			SELECT s.id, item.* FROM footprints.spaces s, LATERAL (
				SELECT 'space', '', '', s.seen_at, s.total, s.anonymous, s.minutes, NULL::bytea
				UNION ALL SELECT 'counts', '', '', 0, 0, 0, minutes, NULL FROM footprints.counts WHERE space_key = s.key
				UNION ALL SELECT 'visitor', visitor_id, name, visited_at, visit_count, 0, NULL, NULL
					FROM footprints.visitors WHERE space_key = s.key AND visited_at > 0
				UNION ALL SELECT 'block', visitor_id, '', blocked_at, 0, 0, NULL, NULL
					FROM footprints.blocks WHERE space_key = s.key AND blocked_at > 0
				UNION ALL SELECT 'receipts', '', '', 0, 0, 0, NULL, packed FROM footprints.receipts WHERE space_key = s.key) AS item
			WHERE s.id <> '' ORDER BY s.key`)
		return t.send(ctx)
	})
}

// UnstoppedMembers lists the servers whose journals may hold visits that Postgres does not.
func (s *Store) UnstoppedMembers(ctx context.Context) ([]Member, error) {
	var view View
	err := read(ctx, s.reads, func(t *tx) error {
		t.readMembers(&view)
		return nil
	})
	return view.Members, err
}

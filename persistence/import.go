package persistence

import (
	"cmp"
	"context"
	"slices"

	"footprints/internal/visit"
)

// ImportRow is one row of an import. The fields that its kind lacks are zero.
type ImportRow struct {
	SpaceKey    visit.SpaceKey
	Space       string
	visit.Entry // with no Key, Visitor, Name or Source when anonymous
	Receipt     ReceiptID
	// Running is the visits that the import has under this Receipt, up to and including this row's.
	Running int64

	Data  string // of a profile
	State *visit.State

	known receipt
}

func (r *ImportRow) scope() Scope { return Scope{Space: r.SpaceKey, Visitor: r.Key} }

// ImportBatch is the rows of one transaction, in the order of SpaceKey, Receipt, At, and then of their source.
type ImportBatch struct {
	Import   *Import
	Rows     []ImportRow
	MarkSeen bool
	Now      visit.Time // a row dated a little later is taken as now
}

// ImportCounts says what became of rows.
type ImportCounts struct {
	Imported, Repeated, Blocked, Banned, Erased int64 // rows
	Visits, Anonymous                           int64 // the visits that the imported rows added
}

// Add adds other to c.
func (c *ImportCounts) Add(other ImportCounts) {
	*c = ImportCounts{
		c.Imported + other.Imported, c.Repeated + other.Repeated, c.Blocked + other.Blocked, c.Banned + other.Banned, c.Erased + other.Erased,
		c.Visits + other.Visits, c.Anonymous + other.Anonymous,
	}
}

type importedSpace struct {
	key  visit.SpaceKey
	rows []ImportRow
}

func (b *ImportBatch) bySpace() (spaces []importedSpace) {
	for i, start := 0, 0; i < len(b.Rows); i++ {
		if key := b.Rows[i].SpaceKey; i+1 == len(b.Rows) || b.Rows[i+1].SpaceKey != key {
			spaces, start = append(spaces, importedSpace{key, b.Rows[start : i+1]}), i+1
		}
	}
	return spaces
}

// beginBatch locks the batch's spaces, and reads what may keep its rows out.
func (t *tx) beginBatch(ctx context.Context, b *ImportBatch, spaces []importedSpace) (*barriers, error) {
	t.admitImport(b.Import)
	t.lock(partitionsOf(spaces, func(s importedSpace) visit.SpaceKey { return s.key }))
	entries := make([]Scope, len(b.Rows))
	for i := range b.Rows {
		entries[i] = b.Rows[i].scope()
	}
	return t.readBarriers(ctx, entries)
}

// ImportVisits writes the visits that have no receipt yet, and their receipts, in one transaction.
// It also returns the latest of each space's rows that stand, new or repeated, with only its space and time.
func (s *Store) ImportVisits(ctx context.Context, b *ImportBatch) (ImportCounts, []ImportRow, error) {
	spaces := b.bySpace()
	f := visitFold{ImportBatch: b}
	err := s.write(ctx, s.bulk, func(t *tx) (err error) {
		if f.barred, err = t.beginBatch(ctx, b, spaces); err != nil {
			return err
		}
		t.readReceipts(spaces, `packed <> ''`)
		if err := t.readStatesOf(ctx, f.barred, len(b.Rows), func(i int) string { return b.Rows[i].Visitor }); err != nil {
			return err
		}
		for _, space := range spaces {
			f.addSpace(space)
		}
		if len(f.repeatLayers) > 0 {
			// An entry with no history owes these visits to an import that can no longer be undone.
			t.queue(`UPDATE footprints.visitors SET history = layer || history FROM unnest($1::uuid[], $2::bigint[], $3::bytea[]) AS w (space, visitor, layer)
				WHERE `+isEntrySQL+` AND history IS NOT NULL`, f.repeats.spaces, f.repeats.visitors, f.repeatLayers)
		}
		if err := t.mergeOutside(ctx, f.deltas); err != nil {
			return err
		}
		if err := t.copy(ctx, claimedReceiptColumns, &f.receipts); err != nil {
			return err
		}
		t.announceRewrite(Rewritten, partitionsOf(f.deltas, func(d *Delta) visit.SpaceKey { return d.Key }))
		return nil
	})
	if err != nil {
		return ImportCounts{}, nil, err
	}
	return f.counts, f.latest, nil
}

// mergeOutside writes what did not come through a journal.
func (t *tx) mergeOutside(ctx context.Context, deltas []*Delta) error {
	// At cluster time zero no quota has returned yet, so the limiter's tally stays as it is.
	return t.merge(ctx, deltas, 0)
}

// visitFold turns a batch of visits into what must be written.
type visitFold struct {
	*ImportBatch
	barred *barriers

	counts   ImportCounts
	latest   []ImportRow
	deltas   []*Delta
	receipts copyRows
	// repeats are the entries for which the batch has only rows that were imported before.
	repeats      scopeColumns
	repeatLayers [][]byte

	// These are reused from space to space.
	claims []claim
	named  []namedClaim
}

// namedClaim is a row that has a visitor, and the index of its claim.
type namedClaim struct {
	row   *ImportRow
	claim int
}

func (f *visitFold) addSpace(space importedSpace) {
	d := &Delta{Key: space.key, Space: space.rows[0].Space, imported: true}
	f.claims, f.named = f.claims[:0], f.named[:0]
	var (
		current receipt
		latest  visit.Time
	)
	for i := range space.rows {
		row := &space.rows[i]
		if i == 0 || row.Receipt != current.id {
			current, current.id = row.known, row.Receipt
		}
		if f.isBarred(row) {
			continue
		}
		c := claim{at: row.At, ahead: max(row.At-f.Now, 0), count: row.Count, running: row.Running, anonymous: row.Key == 0}
		current, latest = c.judge(current), max(latest, row.At)
		d.Count(c.storedAt(), c.granted, c.anonymous)
		if c.granted > 0 {
			f.counts.Imported++
		} else {
			f.counts.Repeated++
		}
		if !c.anonymous {
			f.named = append(f.named, namedClaim{row, len(f.claims)})
		}
		f.claims = append(f.claims, c)
	}
	f.addEntries(d)
	f.receipts.claims(space.key, f.Import.number, f.claims)
	f.counts.Visits, f.counts.Anonymous = f.counts.Visits+d.Total, f.counts.Anonymous+d.Anonymous
	if d.Total > 0 {
		f.deltas = append(f.deltas, d)
	}
	if latest > 0 {
		f.latest = append(f.latest, ImportRow{SpaceKey: d.Key, Space: d.Space, At: latest})
	}
}

// isBarred also counts the row that is.
func (f *visitFold) isBarred(row *ImportRow) bool {
	switch {
	case f.barred.stateOf(row.Visitor) == visit.Banned:
		f.counts.Banned++
	case f.barred.blocks[row.scope()]:
		f.counts.Blocked++
	case row.At <= f.barred.tombstones.Covering(row.scope()).Until:
		f.counts.Erased++
	default:
		return false
	}
	return true
}

// addEntries gives each visitor one arrival, with their rows as its layer of history.
func (f *visitFold) addEntries(d *Delta) {
	slices.SortFunc(f.named, func(a, b namedClaim) int { return cmp.Or(cmp.Compare(a.row.Key, b.row.Key), a.claim-b.claim) })
	d.Arrivals = make([]Arrival, 0, len(f.named))
	h := history{{importNumber: f.Import.number}}
	own := &h[0]
	for i, n := range f.named {
		own.rows = append(own.rows, claimedRow{f.claims[n.claim], n.row.Name, n.row.Source})
		if i+1 < len(f.named) && f.named[i+1].row.Key == n.row.Key {
			continue
		}
		e := h.rebuild(&visit.Entry{Position: n.row.Position, Visitor: n.row.Visitor, Hidden: f.barred.stateOf(n.row.Visitor) != visit.Visible})
		packed := own.appendTo(make([]byte, 0, 16+len(n.row.Name)+len(n.row.Source)))
		if e.At != 0 {
			d.Arrivals = append(d.Arrivals, Arrival{Entry: e, history: packed})
		} else {
			f.repeats.add(n.row.scope(), "")
			f.repeatLayers = append(f.repeatLayers, packed)
		}
		own.rows = own.rows[:0]
	}
}

func partitionsOf[T any](items []T, key func(T) visit.SpaceKey) []visit.Partition {
	partitions := make([]visit.Partition, len(items))
	for i, item := range items {
		partitions[i] = key(item).Partition()
	}
	slices.Sort(partitions)
	return slices.Compact(partitions)
}

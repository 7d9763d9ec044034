package persistence

import (
	"context"
	"slices"

	"footprints/internal/visit"
)

// ImportRow is one row of a file of visits.
type ImportRow struct {
	SpaceKey    visit.SpaceKey
	Space       string
	visit.Entry // with no Key, Visitor or Name when anonymous
	Receipt     ReceiptID
	// Running is the visits that the file has under this Receipt, up to and including this row's.
	Running int64

	known receipt
}

func (r *ImportRow) scope() Scope { return Scope{Space: r.SpaceKey, Visitor: r.Key} }

// ImportBatch is rows in the order of SpaceKey, Receipt, At, and then of the file.
type ImportBatch struct {
	Rows     []ImportRow
	MarkSeen bool
	Now      visit.Time // a row dated a little later is taken as now
}

// ImportCounts says what became of rows.
type ImportCounts struct {
	Imported, Repeated, Blocked, Erased int64 // rows
	Visits, Anonymous                   int64 // the visits that the imported rows added
}

// Add adds other to c.
func (c *ImportCounts) Add(other ImportCounts) {
	*c = ImportCounts{
		c.Imported + other.Imported, c.Repeated + other.Repeated, c.Blocked + other.Blocked, c.Erased + other.Erased,
		c.Visits + other.Visits, c.Anonymous + other.Anonymous,
	}
}

type importedSpace struct {
	key  visit.SpaceKey
	rows []ImportRow
}

// Import writes the visits that have no receipt yet, and their receipts, in one transaction.
func (s *Store) Import(ctx context.Context, b *ImportBatch) (ImportCounts, error) {
	var (
		spaces []importedSpace
		counts ImportCounts
	)
	entries := make([]Scope, len(b.Rows))
	for i, start := 0, 0; i < len(b.Rows); i++ {
		entries[i] = b.Rows[i].scope()
		if key := b.Rows[i].SpaceKey; i+1 == len(b.Rows) || b.Rows[i+1].SpaceKey != key {
			spaces, start = append(spaces, importedSpace{key, b.Rows[start : i+1]}), i+1
		}
	}
	err := s.write(ctx, s.bulk, func(t *tx) error {
		t.lock(partitionsOf(spaces, func(s importedSpace) visit.SpaceKey { return s.key }))
		t.readReceipts(spaces)
		barred, err := t.readBarriers(ctx, entries)
		if err != nil {
			return err
		}
		var (
			deltas   []*Delta
			receipts copyRows
		)
		for _, space := range spaces {
			d, issued := b.fold(space, barred, &counts)
			if d.Total > 0 || d.SeenAt > 0 {
				deltas = append(deltas, d)
			}
			receipts.receipts(space.key, issued)
		}
		if err := t.mergeOutside(ctx, deltas, &receipts); err != nil {
			return err
		}
		t.announceRewrite(Rewritten, partitionsOf(deltas, func(d *Delta) visit.SpaceKey { return d.Key }))
		return nil
	})
	if err != nil {
		return ImportCounts{}, err
	}
	return counts, nil
}

// mergeOutside writes what did not come through a journal.
func (t *tx) mergeOutside(ctx context.Context, deltas []*Delta, receipts *copyRows) error {
	// At steady time zero no allowance has returned yet, so the limiter's tally stays as it is.
	if err := t.merge(ctx, deltas, 0); err != nil {
		return err
	}
	return t.copy(ctx, receiptColumns, receipts)
}

// fold returns what a space's rows add, and the receipts for it.
func (b *ImportBatch) fold(space importedSpace, barred *barriers, counts *ImportCounts) (d *Delta, issued []receipt) {
	d = &Delta{Key: space.key, Space: space.rows[0].Space}
	var current receipt
	for i := range space.rows {
		row := &space.rows[i]
		if i == 0 || row.Receipt != current.id {
			current, current.id = row.known, row.Receipt
		}
		switch {
		case barred.blocks[row.scope()]:
			counts.Blocked++
			continue
		case row.At <= barred.cutoffs.Covering(row.scope()).Until:
			counts.Erased++
			continue
		}
		entry := row.Entry
		entry.At, entry.Count = min(row.At, b.Now), current.admit(row)
		if b.MarkSeen {
			d.SeenAt = max(d.SeenAt, entry.At.EndOfMilli())
		}
		if entry.Count == 0 {
			counts.Repeated++
			continue
		}
		counts.Imported++
		d.Count(entry.At, entry.Count, entry.Key == 0)
		if entry.Key != 0 {
			d.Arrive(&Arrival{Entry: entry})
		}
		if last := len(issued) - 1; last >= 0 && issued[last].id == current.id {
			issued = issued[:last]
		}
		issued = append(issued, current)
	}
	counts.Visits += d.Total
	counts.Anonymous += d.Anonymous
	return d, issued
}

func partitionsOf[T any](items []T, key func(T) visit.SpaceKey) []visit.Partition {
	partitions := make([]visit.Partition, len(items))
	for i, item := range items {
		partitions[i] = key(item).Partition()
	}
	slices.Sort(partitions)
	return slices.Compact(partitions)
}

// barriers are what keeps visits out of lists.
type barriers struct {
	cutoffs Tombstones
	blocks  map[Scope]bool
}

// readBarriers finds those that apply to the entries. Most spaces have no cut-off at all, and so no
// block either, since each block leaves one. Asking that first saves four look-ups an entry.
func (t *tx) readBarriers(ctx context.Context, entries []Scope) (*barriers, error) {
	keys := [][16]byte{{}}
	for _, entry := range entries {
		if entry.Space != keys[len(keys)-1] {
			keys = append(keys, entry.Space)
		}
	}
	var key visit.SpaceKey
	hasCutoffs := map[visit.SpaceKey]bool{}
	t.each([]any{(*[16]byte)(&key)}, func() error { hasCutoffs[key] = true; return nil },
		`SELECT key FROM unnest($1::uuid[]) AS key, LATERAL (SELECT FROM footprints.cutoffs WHERE space_key = key LIMIT 1) AS found`, keys)
	barred := &barriers{blocks: map[Scope]bool{}}
	if err := t.send(ctx); err != nil || len(hasCutoffs) == 0 {
		return barred, err
	}
	var (
		doubtful []Scope
		spaces   [][16]byte
		visitors []int64
		block    Scope
	)
	for _, entry := range entries {
		if hasCutoffs[entry.Space] {
			spaces, visitors = append(spaces, entry.Space), append(visitors, int64(entry.Visitor))
		}
		if hasCutoffs[entry.Space] || hasCutoffs[visit.SpaceKey{}] {
			doubtful = append(doubtful, entry)
		}
	}
	barred.cutoffs = t.readTombstonesCovering(doubtful)
	t.each([]any{(*[16]byte)(&block.Space), &block.Visitor}, func() error { barred.blocks[block] = true; return nil },
		`SELECT space_key, visitor_key FROM unnest($1::uuid[], $2::bigint[]) AS wanted (space_key, visitor_key)
		JOIN footprints.blocks USING (space_key, visitor_key)`, spaces, visitors)
	return barred, t.send(ctx)
}

// BlockedAmong returns the entries that are blocked. Postgres is told only their spaces, so the visitors may be anonymous.
func (s *Store) BlockedAmong(ctx context.Context, entries []Scope) (map[Scope]bool, error) {
	blocked := make(map[Scope]bool, len(entries))
	spaces := make([][16]byte, len(entries))
	for i, entry := range entries {
		blocked[entry], spaces[i] = false, entry.Space
	}
	err := read(ctx, s.reads, func(t *tx) error {
		var block Scope
		t.each([]any{(*[16]byte)(&block.Space), &block.Visitor}, func() error {
			if _, wanted := blocked[block]; wanted {
				blocked[block] = true
			}
			return nil
		}, `SELECT space_key, visitor_key FROM footprints.blocks WHERE space_key = ANY($1) AND blocked_at > 0`, spaces)
		return nil
	})
	return blocked, err
}

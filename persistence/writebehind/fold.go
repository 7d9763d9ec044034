package writebehind

import (
	"bytes"
	"slices"

	"footprints/internal/visit"
	"footprints/persistence"
)

// fold turns all of a part's records into a delta for each space, in the order of their keys.
func (p *segmentPart) fold(head *persistence.Head) []*persistence.Delta {
	var (
		numbers = map[visit.SpaceKey]int32{}
		spaceOf = make([]int32, len(p.index))
		counts  []int
	)
	for i := range p.index {
		number, met := numbers[p.index[i].space]
		if !met {
			number, counts = int32(len(counts)), append(counts, 0)
			numbers[p.index[i].space] = number
		}
		spaceOf[i] = number
		counts[number]++
	}
	all, deltas := make([]persistence.Delta, len(counts)), make([]*persistence.Delta, len(counts))
	for key, number := range numbers {
		all[number].Key, deltas[number] = key, &all[number]
		expectRecords(&all[number], counts[number])
	}
	var record visit.Record
	for i := range p.index {
		p.index[i].decode(p.chunks, &record)
		foldRecord(&all[spaceOf[i]], &record, head)
	}
	slices.SortFunc(deltas, func(a, b *persistence.Delta) int { return bytes.Compare(a.Key[:], b.Key[:]) })
	return deltas
}

// expectRecords makes room for their arrivals. A busy space's visitors come back, so it has far fewer of them than it has records.
func expectRecords(d *persistence.Delta, count int) {
	d.Arrivals = slices.Grow(d.Arrivals, min(count, 64+count/3))
}

// foldRecord is the one place that says what a record means to the tables. Flushes, replays and reads all go through it.
func foldRecord(d *persistence.Delta, r *visit.Record, head *persistence.Head) {
	visits := int64(1)
	d.Space = r.Space
	if r.QuotaExpiry != 0 {
		d.QuotaUsed.Add(int64(r.QuotaExpiry), 1)
	}
	if r.Idempotency.Key != 0 {
		d.IdempotencyKeys = append(d.IdempotencyKeys, r.Idempotency)
		if head.Duplicates[persistence.Duplicate{Space: d.Key, Idempotency: r.Idempotency}] {
			visits = 0 // but its time may have been answered, so it still moves the visitor up
		}
	}
	if head.Removals.ErasesSpace(d.Key, r) {
		return
	}
	if r.Kind == visit.SeenRecord {
		d.SeenAt, d.Marks = max(d.SeenAt, r.At), max(d.Marks, r.Mark)
		return
	}
	d.Count(r.At, visits, r.VisitorKey == 0)
	if r.VisitorKey == 0 {
		return
	}
	if removed, hidden := head.Removals.Fate(d.Key, r); !removed {
		arrival := persistence.Arrival{Entry: r.Entry(), RetentionCutoff: r.RetentionCutoff}
		arrival.Count, arrival.Hidden = visits, hidden
		d.Arrive(&arrival)
	}
}

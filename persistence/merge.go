package persistence

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"footprints/internal/visit"
)

// merge adds deltas, at most one for a space, to the tables, but for their idempotency keys.
// Their partitions must be locked.
//
// It reads the rows, merges here, and writes them back. The lock makes that safe, and COPY into
// two indexes costs Postgres much less than an upsert does.
func (t *tx) merge(ctx context.Context, deltas []*Delta, clusterTime time.Duration) error {
	t.queueOwnMarks(deltas)
	spaces, err := t.readSpaces(ctx, deltas)
	if err != nil {
		return err
	}
	var counts copyRows
	for i, d := range deltas {
		if err := spaces[i].add(d, clusterTime, &counts); err != nil {
			return err
		}
	}
	if err := t.takeStoredEntries(ctx, deltas, spaces); err != nil {
		return err
	}
	if err := t.writeEntries(ctx, deltas, spaces); err != nil {
		return err
	}
	if err := t.copy(ctx, "footprints.counts (space_key, last_minute, first_minute, minutes)", &counts); err != nil {
		return err
	}
	return t.writeSpaces(ctx, deltas, spaces)
}

// takeStoredEntries deletes the rows of those who came, and merges each into its arrival.
func (t *tx) takeStoredEntries(ctx context.Context, deltas []*Delta, spaces []spaceRow) error {
	type probe struct {
		slot           int64
		space, arrival int32
	}
	probes := make([]probe, 0, countArrivals(deltas))
	// A row's text is needed only if it may be newer than its arrival, or goes into an import's history.
	textAfter := visit.Time(math.MaxInt64)
	for i, d := range deltas {
		if spaces[i].oldestAt == 0 {
			continue
		}
		for j := range d.Arrivals {
			a := &d.Arrivals[j]
			probes, textAfter = append(probes, probe{slotOf(d.Key, a.Key), int32(i), int32(j)}), min(textAfter, a.At)
			if a.history != nil {
				textAfter = 0
			}
		}
	}
	if len(probes) == 0 {
		return nil
	}
	slices.SortFunc(probes, func(a, b probe) int { return cmp.Compare(a.slot, b.slot) }) // the index's order
	slots, spaceKeys, visitorKeys := make([]int64, len(probes)), make([][16]byte, len(probes)), make([]int64, len(probes))
	for i, p := range probes {
		d := deltas[p.space]
		slots[i], spaceKeys[i], visitorKeys[i] = p.slot, d.Key, int64(d.Arrivals[p.arrival].Key)
	}

	var (
		n                 int64
		old               visit.Entry
		quarters, history []byte
		text              []string
	)
	t.each([]any{&n, (*int64)(&old.At), &old.Count, &old.Mark, &old.Hidden, &quarters, &history, &text}, func() error {
		p := probes[n-1]
		arrival := &deltas[p.space].Arrivals[p.arrival]
		old.Key, old.Quarters, old.Visitor, old.Name, old.Source = arrival.Key, visit.Quarters(quarters), "", "", ""
		if text != nil {
			old.Visitor, old.Name, old.Source = text[0], text[1], text[2]
		}
		if err := arrival.extendHistory(&old, history); err != nil {
			return err
		}
		arrival.Entry = arrival.Onto(&old)
		if !old.Hidden {
			spaces[p.space].visitors--
		}
		return nil
	}, `DELETE FROM footprints.visitors v
		USING unnest($1::bigint[], $2::uuid[], $3::bigint[]) WITH ORDINALITY AS came (slot, space, visitor, n)
		WHERE v.slot = came.slot AND v.visitor_key = came.visitor AND v.space_key = came.space
		RETURNING came.n, visited_at, visit_count, mark, hidden, quarters, history,
			CASE WHEN visited_at > $4 THEN ARRAY[visitor_id, name, source] END`, slots, spaceKeys, visitorKeys, textAfter)
	return t.send(ctx)
}

// writeEntries stores each arrival as a row, and keeps what the spaces say about their rows in step.
func (t *tx) writeEntries(ctx context.Context, deltas []*Delta, spaces []spaceRow) error {
	const rowBytes = 144 // a guess, which only saves growing the buffer
	rows := copyRows{data: make([]byte, 0, countArrivals(deltas)*rowBytes)}
	var ordered []*Arrival
	for i, d := range deltas {
		ordered = ordered[:0]
		for j := range d.Arrivals {
			ordered = append(ordered, &d.Arrivals[j])
		}
		// Oldest first, so that each row lands just after the one before it in the index by time.
		slices.SortFunc(ordered, func(a, b *Arrival) int { return b.Compare(a.Position) })
		for _, a := range ordered {
			spaces[i].addEntry(&a.Entry)
			rows.row(12).bigint(slotOf(d.Key, a.Key)).uuid(d.Key).bigint(int64(a.At)).bigint(int64(a.Key)).bigint(max(a.Count, 1)).
				text(a.Visitor).text(a.Name).text(a.Source).text(string(a.Quarters)).bigint(a.Mark).boolean(a.Hidden).byteaOrNull(a.history)
		}
	}
	return t.copy(ctx, "footprints.visitors (slot, space_key, "+entrySQL+", history)", &rows)
}

func countArrivals(deltas []*Delta) (count int) {
	for _, d := range deltas {
		count += len(d.Arrivals)
	}
	return count
}

// entrySQL selects an entryRow.
const entrySQL = `visited_at, visitor_key, visit_count, visitor_id, name, source, quarters, mark, hidden`

// entryRow scans a row of footprints.visitors.
type entryRow struct {
	scanned  visit.Entry
	quarters []byte
}

func (r *entryRow) columns() []any {
	e := &r.scanned
	return []any{(*int64)(&e.At), (*int64)(&e.Key), &e.Count, &e.Visitor, &e.Name, &e.Source, &r.quarters, &e.Mark, &e.Hidden}
}

func (r *entryRow) entry() visit.Entry {
	r.scanned.Quarters = visit.Quarters(r.quarters)
	return r.scanned
}

package persistence

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"footprints/internal/visit"
)

const (
	// A space's latest minutes stay in its own row, which each flush writes anyway, until they take this many bytes.
	inlineMinutes = 256
	// minutesPerRow keeps a row of footprints.counts below the size at which Postgres would move it out of line.
	minutesPerRow = 256
)

// spaceRow is a row of footprints.spaces.
type spaceRow struct {
	place                      pgtype.TID // not Valid for a new space
	erased                     bool
	total, anonymous, visitors int64
	seenAt, oldestAt           int64
	minutes, spent             []byte
}

// merge adds deltas, at most one for a space, to the tables, but for their retry keys.
// Their partitions must be locked.
//
// It reads the rows, merges here, and writes them back. The lock makes that safe, and COPY into
// two indexes costs Postgres much less than an upsert does.
func (t *tx) merge(ctx context.Context, deltas []*Delta, steady time.Duration) error {
	spaces, err := t.readSpaces(ctx, deltas)
	if err != nil {
		return err
	}
	if err := t.mergeVisitors(ctx, deltas, spaces); err != nil {
		return err
	}
	var counts copyRows
	for i, d := range deltas {
		if err := spaces[i].add(d, steady, &counts); err != nil {
			return err
		}
	}
	if err := t.copy(ctx, "footprints.counts (space_key, last_minute, first_minute, minutes)", &counts); err != nil {
		return err
	}
	return t.writeSpaces(ctx, deltas, spaces)
}

func (t *tx) readSpaces(ctx context.Context, deltas []*Delta) ([]spaceRow, error) {
	keys := make([][16]byte, len(deltas))
	for i, d := range deltas {
		keys[i] = d.Key
	}
	spaces := make([]spaceRow, len(deltas))
	var (
		n   int64
		row spaceRow
	)
	t.each([]any{&n, &row.place, &row.erased, &row.total, &row.anonymous, &row.visitors, &row.seenAt, &row.oldestAt, &row.minutes, &row.spent},
		func() error { spaces[n-1] = row; return nil }, `
		SELECT wanted.n, s.ctid, id = '', total, anonymous, visitors, seen_at, oldest_at, minutes, spent
		FROM unnest($1::uuid[]) WITH ORDINALITY AS wanted (key, n) JOIN footprints.spaces s USING (key)`, keys)
	return spaces, t.send(ctx)
}

// mergeVisitors replaces the rows of those who came, and keeps the spaces' counts of rows in step.
func (t *tx) mergeVisitors(ctx context.Context, deltas []*Delta, spaces []spaceRow) error {
	type probe struct {
		key            visit.VisitorKey
		space, arrival int32
	}
	var probes []probe
	size := 0
	for i, d := range deltas {
		for j := range d.Arrivals {
			if spaces[i].visitors > 0 {
				probes = append(probes, probe{d.Arrivals[j].Key, int32(i), int32(j)})
			}
			size += 66 + len(d.Arrivals[j].Visitor) + len(d.Arrivals[j].Name)
		}
		spaces[i].visitors += int64(len(d.Arrivals))
	}
	slices.SortFunc(probes, func(a, b probe) int { return cmp.Compare(a.key, b.key) }) // the index's order
	spaceKeys, visitorKeys := make([][16]byte, len(probes)), make([]int64, len(probes))
	for i, p := range probes {
		spaceKeys[i], visitorKeys[i] = deltas[p.space].Key, int64(p.key)
	}

	var (
		n   int64
		old visit.Entry
	)
	t.each(append(entryColumns(&old), &n), func() error {
		p := probes[n-1]
		arrival := &deltas[p.space].Arrivals[p.arrival]
		arrival.Entry = arrival.Onto(&old)
		spaces[p.space].visitors--
		return nil
	}, `DELETE FROM footprints.visitors v
		USING unnest($1::uuid[], $2::bigint[]) WITH ORDINALITY AS came (space, visitor, n)
		WHERE v.visitor_key = came.visitor AND v.space_key = came.space
		RETURNING `+entrySQL+`, came.n`, spaceKeys, visitorKeys)
	if err := t.send(ctx); err != nil {
		return err
	}

	rows := copyRows{data: make([]byte, 0, size+len(copyHeader)+2)}
	for i, d := range deltas {
		// Oldest first, so that each row lands just after the one before it in the index by time.
		slices.SortFunc(d.Arrivals, func(a, b Arrival) int { return b.Compare(a.Position) })
		for j := range d.Arrivals {
			a := &d.Arrivals[j]
			rows.row(6).uuid(d.Key).bigint(int64(a.Key)).bigint(int64(a.At)).bigint(max(a.Count, 1)).text(a.Visitor).text(a.Name)
			if spaces[i].oldestAt == 0 || int64(a.At) < spaces[i].oldestAt {
				spaces[i].oldestAt = int64(a.At)
			}
		}
	}
	return t.copy(ctx, "footprints.visitors (space_key, visitor_key, visited_at, visit_count, visitor_id, name)", &rows)
}

// add merges all of d but its arrivals. Minutes that outgrow the row go to counts.
func (row *spaceRow) add(d *Delta, steady time.Duration, counts *copyRows) error {
	row.total += d.Total
	row.anonymous += d.Anonymous
	row.seenAt = max(row.seenAt, int64(d.SeenAt))

	spent, err := d.QuotaUsed.AppendPacked(row.spent)
	if err != nil {
		return err
	}
	row.spent = slices.DeleteFunc(spent.Sorted(), func(c visit.Count) bool { return c.Slot <= int64(steady) }).Pack()

	minutes, err := d.Minutes.AppendPacked(row.minutes)
	if err != nil {
		return err
	}
	minutes = minutes.Sorted()
	if row.minutes = minutes.Pack(); len(row.minutes) > inlineMinutes {
		row.minutes = []byte{}
		for part := range slices.Chunk(minutes, minutesPerRow) {
			counts.row(4).uuid(d.Key).bigint(part[len(part)-1].Slot).bigint(part[0].Slot).bytea(part.Pack())
		}
	}
	return nil
}

func (t *tx) writeSpaces(ctx context.Context, deltas []*Delta, spaces []spaceRow) error {
	var (
		created                                      copyRows
		places                                       []pgtype.TID
		total, anonymous, visitors, seenAt, oldestAt []int64
		minutes, spent                               [][]byte
	)
	for i, s := range spaces {
		d := deltas[i]
		if s.place.Valid && !s.erased {
			places, minutes, spent = append(places, s.place), append(minutes, s.minutes), append(spent, s.spent)
			total, anonymous, visitors = append(total, s.total), append(anonymous, s.anonymous), append(visitors, s.visitors)
			seenAt, oldestAt = append(seenAt, s.seenAt), append(oldestAt, s.oldestAt)
			continue
		}
		if s.erased {
			t.queue(`DELETE FROM footprints.spaces WHERE ctid = $1`, s.place)
		}
		id := d.Space
		if s.total == 0 && s.seenAt == 0 && s.visitors == 0 {
			id = "" // an erasure covers all that came, so the id must not return
		}
		created.row(9).uuid(d.Key).bigint(s.total).bigint(s.anonymous).bigint(s.visitors).
			bigint(s.seenAt).bigint(s.oldestAt).text(id).bytea(s.minutes).bytea(s.spent)
	}
	if len(places) > 0 {
		t.queue(`UPDATE footprints.spaces s
			SET (total, anonymous, visitors, seen_at, oldest_at, minutes, spent) =
				(u.total, u.anonymous, u.visitors, u.seen_at, u.oldest_at, u.minutes, u.spent)
			FROM unnest($1::tid[], $2::bigint[], $3::bigint[], $4::bigint[], $5::bigint[], $6::bigint[], $7::bytea[], $8::bytea[])
				AS u (place, total, anonymous, visitors, seen_at, oldest_at, minutes, spent)
			WHERE s.ctid = u.place`, places, total, anonymous, visitors, seenAt, oldestAt, minutes, spent)
	}
	return t.copy(ctx, "footprints.spaces (key, total, anonymous, visitors, seen_at, oldest_at, id, minutes, spent)", &created)
}

// entrySQL and entryColumns select and scan a visit.Entry.
const entrySQL = `visited_at, visitor_key, visit_count, visitor_id, name`

func entryColumns(e *visit.Entry) []any {
	return []any{(*int64)(&e.At), (*int64)(&e.Key), &e.Count, &e.Visitor, &e.Name}
}

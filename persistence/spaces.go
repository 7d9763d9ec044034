package persistence

import (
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

// spaceRow is a row of footprints.spaces, as a merge reads and writes it. The migrations describe the columns.
type spaceRow struct {
	place                             pgtype.TID // not Valid for a new space
	erased, hasBlocks                 bool
	total, anonymous, visitors        int64
	seenAt, marks, lateMark           int64
	oldestAt, newestAt                int64
	countedUntil, idempotencyKeyUntil int64
	minutes, quotaUsed                []byte
}

// spaceNumbersSQL names the columns of spaceRow.numbers.
const (
	spaceNumbersSQL = `total, anonymous, visitors, seen_at, marks, late_mark, oldest_at, newest_at, counted_until, keys_until`
	spaceNumbers    = 10
)

func (row *spaceRow) numbers() [spaceNumbers]*int64 {
	return [...]*int64{
		&row.total, &row.anonymous, &row.visitors, &row.seenAt, &row.marks, &row.lateMark,
		&row.oldestAt, &row.newestAt, &row.countedUntil, &row.idempotencyKeyUntil,
	}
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
	columns := []any{&n, &row.place, &row.erased, &row.hasBlocks, &row.minutes, &row.quotaUsed}
	for _, number := range row.numbers() {
		columns = append(columns, number)
	}
	t.each(columns, func() error { spaces[n-1] = row; return nil }, `
		SELECT wanted.n, s.ctid, id = '', has_blocks, minutes, spent, `+spaceNumbersSQL+`
		FROM unnest($1::uuid[]) WITH ORDINALITY AS wanted (key, n) JOIN footprints.spaces s USING (key)`, keys)
	return spaces, t.send(ctx)
}

// add merges all of d but its arrivals. Minutes that outgrow the row go to counts.
func (row *spaceRow) add(d *Delta, clusterTime time.Duration, counts *copyRows) error {
	row.total += d.Total
	row.anonymous += d.Anonymous
	row.seenAt, row.marks = max(row.seenAt, int64(d.SeenAt)), max(row.marks, d.Marks)
	for _, key := range d.IdempotencyKeys {
		row.idempotencyKeyUntil = max(row.idempotencyKeyUntil, int64(key.Expiry))
	}

	used, err := d.QuotaUsed.AppendPacked(row.quotaUsed)
	if err != nil {
		return err
	}
	row.quotaUsed = slices.DeleteFunc(used.Sorted(), func(c visit.Count) bool { return c.Slot <= int64(clusterTime) }).Pack()

	minutes, err := d.Minutes.AppendPacked(row.minutes)
	if err != nil {
		return err
	}
	minutes = minutes.Sorted()
	if row.minutes = minutes.Pack(); len(row.minutes) > inlineMinutes {
		row.minutes, row.countedUntil = []byte{}, max(row.countedUntil, minutes[len(minutes)-1].Slot)
		for part := range slices.Chunk(minutes, minutesPerRow) {
			counts.row(4).uuid(d.Key).bigint(part[len(part)-1].Slot).bigint(part[0].Slot).bytea(part.Pack())
		}
	}
	return nil
}

// addEntry accounts for an entry that is about to be stored. It drops the entry's mark unless
// that is what makes it unread, which keeps nearly all rows out of the index of late entries.
func (row *spaceRow) addEntry(e *visit.Entry) {
	if seen := (visit.Seen{At: visit.Time(row.seenAt), Marks: row.marks}); !seen.IsLate(e) {
		e.Mark = 0
	}
	if !e.Hidden {
		row.visitors++
	}
	if row.oldestAt == 0 || int64(e.At) < row.oldestAt {
		row.oldestAt = int64(e.At)
	}
	row.newestAt, row.lateMark = max(row.newestAt, int64(e.At)), max(row.lateMark, e.Mark)
}

func (t *tx) writeSpaces(ctx context.Context, deltas []*Delta, spaces []spaceRow) error {
	var (
		created            copyRows
		places             []pgtype.TID
		minutes, quotaUsed [][]byte
		numbers            [spaceNumbers][]int64
	)
	for i := range spaces {
		s, d := &spaces[i], deltas[i]
		if s.place.Valid && !s.erased {
			places, minutes, quotaUsed = append(places, s.place), append(minutes, s.minutes), append(quotaUsed, s.quotaUsed)
			for column, number := range s.numbers() {
				numbers[column] = append(numbers[column], *number)
			}
			continue
		}
		if s.erased {
			t.queue(`DELETE FROM footprints.spaces WHERE ctid = $1`, s.place)
		}
		id := d.Space
		if s.total == 0 && s.seenAt == 0 && s.oldestAt == 0 {
			id = "" // an erasure covers all that came, so the id must not return
		}
		created.row(5 + spaceNumbers).uuid(d.Key).text(id).boolean(s.hasBlocks).bytea(s.minutes).bytea(s.quotaUsed)
		for _, number := range s.numbers() {
			created.bigint(*number)
		}
	}
	if len(places) > 0 {
		args := []any{places, minutes, quotaUsed}
		for _, column := range numbers {
			args = append(args, column)
		}
		t.queue(`UPDATE footprints.spaces s SET (minutes, spent, `+spaceNumbersSQL+`) = (u.minutes, u.spent, a, b, c, d, e, f, g, h, i, j)
			FROM unnest($1::tid[], $2::bytea[], $3::bytea[], $4::bigint[], $5::bigint[], $6::bigint[], $7::bigint[], $8::bigint[],
				$9::bigint[], $10::bigint[], $11::bigint[], $12::bigint[], $13::bigint[]) AS u (place, minutes, spent, a, b, c, d, e, f, g, h, i, j)
			WHERE s.ctid = u.place`, args...)
	}
	return t.copy(ctx, "footprints.spaces (key, id, has_blocks, minutes, spent, "+spaceNumbersSQL+")", &created)
}

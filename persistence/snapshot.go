package persistence

import (
	"context"
	"math"

	"footprints/internal/visit"
)

// Snapshot reads one space as it stood at one moment.
type Snapshot struct {
	Head
	Total, Anonymous, Visitors int64
	SeenAt                     visit.Time

	t       *tx
	key     [16]byte
	minutes []byte
}

// ReadSpace calls fn with a Snapshot. oldest is the lowest version among the space's unflushed records.
func (s *Store) ReadSpace(ctx context.Context, key visit.SpaceKey, journal string, oldest int64, fn func(*Snapshot) error) error {
	return read(ctx, s.reads, func(t *tx) error {
		snap := &Snapshot{t: t, key: key}
		t.readHead(&snap.Head, journal, oldest)
		t.each([]any{&snap.Total, &snap.Anonymous, &snap.Visitors, &snap.SeenAt, &snap.minutes}, func() error { return nil },
			`SELECT total, anonymous, visitors, seen_at, minutes FROM footprints.spaces WHERE key = $1`, snap.key)
		if err := t.send(ctx); err != nil {
			return err
		}
		return fn(snap)
	})
}

// Fold runs fn on the snapshot's Head. orphans says that another node may have had the space since its records were accepted.
func (snap *Snapshot) Fold(ctx context.Context, orphans bool, fn Fold) ([]*Delta, error) {
	return snap.t.fold(ctx, &snap.Head, orphans, fn)
}

// bounds turns a cursor into the values that a page's rows are less than.
func bounds(after visit.Position) (at, key int64) {
	if after.At == 0 {
		return math.MaxInt64, math.MaxInt64
	}
	return int64(after.At), int64(after.Key)
}

func (snap *Snapshot) entries(ctx context.Context, which string, args ...any) (entries []visit.Entry, err error) {
	if snap.Visitors == 0 {
		return nil, nil
	}
	var e visit.Entry
	snap.t.each(entryColumns(&e), func() error { entries = append(entries, e); return nil },
		`SELECT `+entrySQL+` FROM footprints.visitors `+which, args...)
	err = snap.t.send(ctx)
	return entries, err
}

// Page returns up to limit entries that follow after and are not older than since.
func (snap *Snapshot) Page(ctx context.Context, after visit.Position, since visit.Time, limit int) ([]visit.Entry, error) {
	at, key := bounds(after)
	return snap.entries(ctx, `WHERE space_key = $1 AND visited_at > 0 AND visited_at >= $2 AND (visited_at, visitor_key) < ($3, $4)
		ORDER BY visited_at DESC, visitor_key DESC LIMIT $5`, snap.key, since, at, key, limit)
}

// EntriesOf returns the stored entries of those among the arrivals who have one.
func (snap *Snapshot) EntriesOf(ctx context.Context, arrivals []Arrival) (map[visit.VisitorKey]visit.Entry, error) {
	keys := make([]int64, len(arrivals))
	for i := range arrivals {
		keys[i] = int64(arrivals[i].Key)
	}
	byKey := map[visit.VisitorKey]visit.Entry{}
	if len(keys) == 0 {
		return byKey, nil
	}
	entries, err := snap.entries(ctx, `WHERE space_key = $1 AND visitor_key = ANY($2)`, snap.key, keys)
	for _, e := range entries {
		byKey[e.Key] = e
	}
	return byKey, err
}

// CountBefore counts the entries older than horizon, which retention has yet to delete.
func (snap *Snapshot) CountBefore(ctx context.Context, horizon visit.Time) (count int64, err error) {
	if horizon > 0 {
		snap.t.scan([]any{&count}, `SELECT count(*) FROM footprints.visitors WHERE space_key = $1 AND visited_at > 0 AND visited_at < $2`,
			snap.key, horizon)
	}
	err = snap.t.send(ctx)
	return count, err
}

// AddMinutes adds the space's stored visits to h.
func (snap *Snapshot) AddMinutes(ctx context.Context, h visit.Histogram) error {
	var minutes visit.Tally
	packed := snap.minutes
	add := func() (err error) {
		minutes, err = minutes[:0].AppendPacked(packed)
		h.Add(minutes)
		return err
	}
	if err := add(); err != nil {
		return err
	}
	snap.t.each([]any{&packed}, add, `SELECT minutes FROM footprints.counts WHERE space_key = $1 AND last_minute >= $2 AND first_minute < $3`,
		snap.key, h.Edges[0].Minute(), h.Edges[len(h.Edges)-1].Minute())
	return snap.t.send(ctx)
}

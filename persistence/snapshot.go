package persistence

import (
	"context"
	"math"

	"footprints/internal/visit"
)

// Snapshot reads many spaces as they stood at one moment.
//
// Its methods only ask. What they return is filled in by the next Send, or by the end of the
// read, and questions of one kind about different spaces share one statement.
type Snapshot struct {
	Head

	t       *tx
	spaces  []*StoredSpace
	pages   []*StoredPage
	entries []*StoredEntry
}

// Priority picks the connections that a read waits for.
type Priority uint8

// A visit's reads never wait behind users' queries.
const (
	ForQuery Priority = iota
	ForVisit
)

// Read calls fn with a Snapshot. What fn leaves unanswered is read in the same round trip that ends the transaction.
func (s *Store) Read(ctx context.Context, priority Priority, fn func(*Snapshot) error) error {
	pool := s.reads
	if priority == ForVisit {
		pool = s.loads
	}
	return read(ctx, pool, func(t *tx) error {
		snap := &Snapshot{t: t}
		err := fn(snap)
		snap.queueShared()
		return err
	})
}

// Version is that of the latest change that the snapshot holds. It needs no asking, but is zero until something has been answered.
func (snap *Snapshot) Version() int64 { return snap.t.version }

// AskHead asks for the Head. oldest is the lowest version among the unflushed records in hand.
func (snap *Snapshot) AskHead(timeline string, oldest int64) {
	snap.t.readHead(&snap.Head, timeline, oldest)
}

// Send answers all that has been asked.
func (snap *Snapshot) Send(ctx context.Context) error {
	snap.queueShared()
	return snap.t.send(ctx)
}

func (snap *Snapshot) queueShared() {
	snap.t.readStoredSpaces(snap.spaces)
	snap.t.readStoredPages(snap.pages)
	snap.t.readStoredEntries(snap.entries)
	snap.spaces, snap.pages, snap.entries = nil, nil, nil
}

// MayHaveDuplicates reports whether Fold has to ask Postgres, so that the transaction must still be open.
func (h *Head) MayHaveDuplicates() bool { return h.hasOrphans }

// Fold runs fn on the snapshot's Head. orphans says that another node may have had a space since its records were accepted.
func (snap *Snapshot) Fold(ctx context.Context, orphans bool, fn Fold) error {
	_, err := snap.t.fold(ctx, &snap.Head, orphans, fn)
	return err
}

// StoredPage is a range of one space's rows, without the hidden ones. Its entries have no Quarters.
type StoredPage struct {
	Space visit.SpaceKey
	visit.Range
	Entries []visit.Entry
}

// Page asks for a range of a space's rows, newest first.
func (snap *Snapshot) Page(space visit.SpaceKey, rows visit.Range) *StoredPage {
	page := &StoredPage{Space: space, Range: rows}
	snap.pages = append(snap.pages, page)
	return page
}

// bounds turns a cursor into the values that a page's rows are less than.
func bounds(after visit.Position) (at, key int64) {
	if after.At == 0 {
		return math.MaxInt64, math.MaxInt64
	}
	return int64(after.At), int64(after.Key)
}

func (t *tx) readStoredPages(pages []*StoredPage) {
	count := len(pages)
	if count == 0 {
		return
	}
	keys := make([][16]byte, count)
	ats, ties, sinces, limits := make([]int64, count), make([]int64, count), make([]int64, count), make([]int64, count)
	for i, p := range pages {
		keys[i], sinces[i], limits[i] = p.Space, int64(p.Since), int64(p.Limit)
		ats[i], ties[i] = bounds(p.After)
	}
	var (
		n int64
		e visit.Entry
	)
	t.each([]any{&n, (*int64)(&e.At), (*int64)(&e.Key), &e.Count, &e.Visitor, &e.Name, &e.Source, &e.Mark},
		func() error { pages[n-1].Entries = append(pages[n-1].Entries, e); return nil }, `
		SELECT n, page.* FROM unnest($1::uuid[], $2::bigint[], $3::bigint[], $4::bigint[], $5::bigint[])
			WITH ORDINALITY AS wanted (key, at, tie, since, size, n), LATERAL (
			SELECT visited_at, visitor_key, visit_count, visitor_id, name, source, mark FROM footprints.visitors
			WHERE space_key = key AND visited_at > 0 AND visited_at >= since AND (visited_at, visitor_key) < (at, tie) AND NOT hidden
			ORDER BY visited_at DESC, visitor_key DESC LIMIT size) AS page`, keys, ats, ties, sinces, limits)
}

// StoredEntry is one row, hidden or not. Its At is zero if there is none.
type StoredEntry struct {
	Scope Scope
	visit.Entry
}

// Entry asks for one visitor's row in one space.
func (snap *Snapshot) Entry(space visit.SpaceKey, visitor visit.VisitorKey) *StoredEntry {
	entry := &StoredEntry{Scope: Scope{Space: space, Visitor: visitor}}
	snap.entries = append(snap.entries, entry)
	return entry
}

// OFFSET 0, here and elsewhere, keeps the planner from walking a table that it last saw empty.
func (t *tx) readStoredEntries(entries []*StoredEntry) {
	if len(entries) == 0 {
		return
	}
	spaces, visitors := make([][16]byte, len(entries)), make([]int64, len(entries))
	for i, e := range entries {
		spaces[i], visitors[i] = e.Scope.Space, int64(e.Scope.Visitor)
	}
	var (
		n   int64
		row entryRow
	)
	t.each(append(row.columns(), &n), func() error { entries[n-1].Entry = row.entry(); return nil }, `
		SELECT found.*, n FROM unnest($1::uuid[], $2::bigint[]) WITH ORDINALITY AS wanted (space, visitor, n), LATERAL (
			SELECT `+entrySQL+` FROM footprints.visitors WHERE `+isEntrySQL+` OFFSET 0) AS found`, spaces, visitors)
}

// EachEntry has the next Send call fn for the visible rows of a space from a time on, newest first, up to a limit.
// The entry has only its Position and Quarters, and is only valid during the call.
func (snap *Snapshot) EachEntry(space visit.SpaceKey, since visit.Time, limit int, fn func(*visit.Entry)) {
	var (
		e        visit.Entry
		quarters []byte
	)
	snap.t.each([]any{(*int64)(&e.At), (*int64)(&e.Key), &quarters}, func() error {
		e.Quarters = visit.Quarters(quarters)
		fn(&e)
		return nil
	}, `SELECT visited_at, visitor_key, nullif(quarters, '') FROM footprints.visitors
		WHERE space_key = $1 AND visited_at > 0 AND visited_at >= $2 AND NOT hidden ORDER BY visited_at DESC LIMIT $3`, [16]byte(space), since, limit)
}

// CountBefore asks how many visible rows of a space have expired, and are yet to be deleted.
func (snap *Snapshot) CountBefore(space visit.SpaceKey, retentionCutoff visit.Time) *int64 {
	count := new(int64)
	if retentionCutoff > 0 {
		snap.t.scan([]any{count}, `SELECT count(*) FROM footprints.visitors
			WHERE space_key = $1 AND visited_at > 0 AND visited_at < $2 AND NOT hidden`, [16]byte(space), retentionCutoff)
	}
	return count
}

// AddMinutes has the next Send add a space's stored visits to h.
func (snap *Snapshot) AddMinutes(space visit.SpaceKey, h visit.Histogram) {
	var (
		minutes visit.Tally
		packed  []byte
	)
	snap.t.each([]any{&packed}, func() (err error) {
		minutes, err = minutes[:0].AppendPacked(packed)
		h.Add(minutes)
		return err
	}, `SELECT minutes FROM footprints.spaces WHERE key = $1
		UNION ALL SELECT minutes FROM footprints.counts WHERE space_key = $1 AND last_minute >= $2 AND first_minute < $3`,
		[16]byte(space), h.Edges[0].Minute(), h.Edges[len(h.Edges)-1].Minute())
}

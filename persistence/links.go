package persistence

import (
	"context"

	"footprints/internal/visit"
)

// LinkKind names one of the lists that only Postgres holds.
type LinkKind string

// Each query takes the key and id of the list's subject, and gives time, tie-breaker, id, name and count.
// Where rows are spaces, ties are broken by a hash of the space's key.
const (
	// SpacesVisited lists where a visitor has been.
	SpacesVisited LinkKind = `SELECT visited_at, uuid_hash_extended(space_key, 0), space_key, name, visit_count
		FROM footprints.visitors WHERE visitor_key = $1 AND visitor_id = $2`
	// BlockedBy lists the spaces that block a visitor.
	BlockedBy LinkKind = `SELECT blocked_at, uuid_hash_extended(space_key, 0), space_key, '', 0
		FROM footprints.blocks WHERE visitor_key = $1 AND visitor_id = $2`
	// Blocks lists those whom a space blocks.
	Blocks LinkKind = `SELECT blocked_at, visitor_key, visitor_id, '', 0
		FROM footprints.blocks WHERE space_key = $1 AND blocked_at > 0 AND $2 <> ''`
)

// LinkQuery asks for a page of such a list, newest first.
type LinkQuery struct {
	Kind    LinkKind
	Subject string // the visitor's or the space's id
	After   visit.Position
	Since   visit.Time
	Limit   int
}

const (
	linkColumns  = ` AS list (at, tie, other, name, count) `
	otherSpaceID = `(SELECT id FROM footprints.spaces WHERE key = other)`
)

// Links returns the page, and whether more follows.
func (s *Store) Links(ctx context.Context, q *LinkQuery) (links []visit.Link, more bool, err error) {
	var subject any = [16]byte(visit.KeyOfSpace(q.Subject))
	id := `other`
	if q.Kind != Blocks {
		subject, id = visit.KeyOfVisitor(q.Subject), otherSpaceID
	}
	at, tie := bounds(q.After)
	links, err = s.links(ctx, `SELECT at, tie, `+id+`, name, count FROM (`+string(q.Kind)+`)`+linkColumns+
		`WHERE (at, tie) < ($3, $4) AND at >= $5 ORDER BY at DESC, tie DESC LIMIT $6`, subject, q.Subject, at, tie, q.Since, q.Limit+1)
	return links[:min(len(links), q.Limit)], len(links) > q.Limit, err
}

// SpacesAfter returns the next q.Limit rows of a list of spaces, in the order of their keys, which
// unlike the order by time has an index. after is the id of the last one so far, or empty.
func (s *Store) SpacesAfter(ctx context.Context, q *LinkQuery, after string) ([]visit.Link, error) {
	var key [16]byte
	if after != "" {
		key = visit.KeyOfSpace(after)
	}
	return s.links(ctx, `SELECT at, tie, `+otherSpaceID+`, name, count FROM (`+string(q.Kind)+`)`+linkColumns+
		`WHERE other > $3 AND at >= $4 ORDER BY other LIMIT $5`, visit.KeyOfVisitor(q.Subject), q.Subject, key, q.Since, q.Limit)
}

func (s *Store) links(ctx context.Context, sql string, args ...any) (links []visit.Link, err error) {
	err = read(ctx, s.reads, func(t *tx) error {
		var l visit.Link
		t.each([]any{&l.At, &l.Key, &l.ID, &l.Name, &l.Count}, func() error { links = append(links, l); return nil }, sql, args...)
		return nil
	})
	return links, err
}

package persistence

import (
	"context"
	"encoding/binary"
	"math"

	"footprints/internal/visit"
)

// This file reads the lists other than a space's visitors.

const (
	spaceIDSQL  = `(SELECT id FROM footprints.spaces WHERE key = space_key)`
	relationSQL = `space_key, visited_at, name, source, visit_count`
)

// TieOf breaks ties of time in a list of spaces. It orders keys as Postgres does.
func TieOf(space visit.SpaceKey) visit.VisitorKey {
	return visit.VisitorKey(int64(binary.BigEndian.Uint64(space[:])) ^ math.MinInt64)
}

// SpacesVisited has the next Send call fn for a range of a visitor's rows in some partitions, hidden ones too.
func (snap *Snapshot) SpacesVisited(visitor string, partitions []visit.Partition, rows visit.Range, fn func(visit.SpaceKey, visit.Relation)) {
	at, tie := bounds(rows.After)
	var (
		before, space visit.SpaceKey
		r             visit.Relation
	)
	binary.BigEndian.PutUint64(before[:], uint64(tie^math.MinInt64))
	snap.t.each([]any{(*[16]byte)(&space), &r.At, &r.ID, &r.Name, &r.Source, &r.Count}, func() error {
		r.Key = TieOf(space)
		fn(space, r)
		return nil
	}, `SELECT space_key, visited_at, `+spaceIDSQL+`, name, source, visit_count FROM (`+spacesVisitedSQL+`
			ORDER BY visited_at DESC, space_key DESC LIMIT $7) AS page`,
		visit.KeyOfVisitor(visitor), visitor, at, [16]byte(before), rows.Since, smallints(partitions), rows.Limit)
}

var spacesVisitedSQL = entriesOfSQL(relationSQL, `$1`, firstSpaceSQL, lastSpaceSQL, `AND visitor_id = $2
	AND (visited_at, space_key) < ($3, $4) AND visited_at >= $5 AND get_byte(uuid_send(space_key), 0) = ANY($6::smallint[])`)

// Relations is a page of a list. The next Send fills it in.
type Relations struct {
	Rows []visit.Relation
	More bool
	Next []byte // for a digest, the key of the last space that was looked at
}

// relations asks for one row more than limit, in the statement's last parameter.
func (snap *Snapshot) relations(limit int, sql string, args ...any) *Relations {
	page := &Relations{}
	var r visit.Relation
	snap.t.each([]any{&r.At, &r.Key, &r.ID, &r.Name, &r.Source, &r.Count}, func() error {
		if page.More = len(page.Rows) == limit; !page.More {
			page.Rows = append(page.Rows, r)
		}
		return nil
	}, sql, append(args, limit+1)...)
	return page
}

// Blocks asks for those whom a space blocks, newest first.
func (snap *Snapshot) Blocks(space visit.SpaceKey, rows visit.Range) *Relations {
	at, tie := bounds(rows.After)
	return snap.relations(rows.Limit, `SELECT blocked_at, visitor_key, visitor_id, '', '', 0 FROM footprints.blocks
		WHERE space_key = $1 AND blocked_at > 0 AND (blocked_at, visitor_key) < ($2, $3)
		ORDER BY blocked_at DESC, visitor_key DESC LIMIT $4`, [16]byte(space), at, tie)
}

// AllSpacesVisited asks for a visitor's rows in the order of their spaces' keys, which unlike the order by time has an index.
func (snap *Snapshot) AllSpacesVisited(visitor string, after visit.SpaceKey, since visit.Time, limit int) *Relations {
	return snap.relations(limit, `SELECT visited_at, 0, `+spaceIDSQL+`,
			coalesce((SELECT nullif(name, '') FROM footprints.members WHERE key = $5), name), source, visit_count
		FROM (`+allSpacesVisitedSQL+` LIMIT $6) AS page
		ORDER BY space_key`, visit.KeyOfVisitor(visitor), visitor, [16]byte(after), since, [16]byte(visit.KeyOfMember(visitor)))
}

var allSpacesVisitedSQL = entriesOfSQL(relationSQL, `$1`, `$3`, lastSpaceSQL,
	`AND visitor_id = $2 AND space_key > $3 AND visited_at >= $4 ORDER BY slot, space_key LIMIT $6`)

// AllSpacesBlocking asks for the spaces that block a visitor, in the order of their keys.
func (snap *Snapshot) AllSpacesBlocking(visitor string, after visit.SpaceKey, limit int) *Relations {
	return snap.relations(limit, `SELECT blocked_at, 0, `+spaceIDSQL+`, '', '', 0
		FROM footprints.blocks WHERE visitor_key = $1 AND visitor_id = $2 AND space_key > $3
		ORDER BY space_key LIMIT $4`, visit.KeyOfVisitor(visitor), visitor, [16]byte(after))
}

// Digest selects spaces that list someone.
type Digest struct {
	After           visit.SpaceKey
	VisitedSince    visit.Time
	OnlyUnread      bool
	RetentionCutoff visit.Time
	Limit           int
	// MaxScan bounds the spaces that one page looks at, so that a rare filter cannot make it time out.
	MaxScan int
}

// Digest asks for spaces in the order of their keys, with the time of their top entry and, as the count, their badge.
func (snap *Snapshot) Digest(q *Digest) *Relations {
	page := &Relations{}
	var (
		key             [16]byte
		r               visit.Relation
		matches, isLast bool
	)
	snap.t.each([]any{&key, &r.ID, &r.At, &r.Count, &matches, &isLast}, func() error {
		if len(page.Rows) == q.Limit {
			page.More = true
			return nil
		}
		if page.Next, page.More = append(page.Next[:0], key[:]...), isLast; matches {
			page.Rows = append(page.Rows, r)
		}
		return nil
	}, `SELECT key, id, coalesce(top.at, 0), unread.count, matches, is_last
		FROM (SELECT key, id, seen_at, marks, late_mark, row_number() OVER (ORDER BY key) = $2 AS is_last,
				visitors > 0 AND newest_at >= $3 AND (NOT $4 OR newest_at > seen_at OR late_mark > marks) AS may_match
			FROM footprints.spaces WHERE key > $1 ORDER BY key LIMIT $2) AS s,
		LATERAL (SELECT CASE WHEN may_match THEN (
			SELECT max(visited_at) FROM footprints.visitors WHERE space_key = key AND visited_at > 0 AND visited_at >= $3 AND NOT hidden
			) END AS at OFFSET 0) AS top,
		LATERAL (SELECT least($6::integer,
			CASE WHEN top.at > seen_at THEN (SELECT count(*) FROM (SELECT FROM footprints.visitors
				WHERE space_key = key AND visited_at > 0 AND visited_at >= greatest(seen_at + 1, $5) AND NOT hidden LIMIT $6) AS newer) ELSE 0 END +
			CASE WHEN top.at > 0 AND late_mark > marks THEN (SELECT count(*) FROM (SELECT FROM footprints.visitors
				WHERE space_key = key AND mark > 0 AND mark > marks AND visited_at + 0 BETWEEN $5 AND seen_at AND NOT hidden LIMIT $6) AS late) ELSE 0 END
			) AS count OFFSET 0) AS unread,
		LATERAL (SELECT top.at IS NOT NULL AND (NOT $4 OR unread.count > 0) AS matches) AS test
		WHERE (may_match OR is_last) AND (matches OR is_last) ORDER BY key LIMIT $7`,
		[16]byte(q.After), q.MaxScan, max(q.VisitedSince, q.RetentionCutoff), q.OnlyUnread, q.RetentionCutoff, visit.ListSize, q.Limit+1)
	return page
}

// Query is Read for what only Postgres holds.
func (s *Store) Query(ctx context.Context, fn func(*Snapshot)) error {
	return s.Read(ctx, ForQuery, func(snap *Snapshot) error {
		fn(snap)
		return nil
	})
}

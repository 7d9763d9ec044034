package persistence

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"footprints/internal/visit"
)

// spaceChangeTimeout lets the erasure of a space with millions of rows finish after its caller has stopped waiting.
const spaceChangeTimeout = 10 * time.Minute

// SpaceChange removes, blocks or unblocks a visitor in one space. Removed with no Visitor erases the space.
type SpaceChange struct {
	Kind           ChangeKind
	Space, Visitor string
	At             visit.Time
}

// ScopeOf is the Scope of a space and a visitor. An empty id stands for all.
func ScopeOf(space, visitor string) (scope Scope) {
	if space != "" {
		scope.Space = visit.KeyOfSpace(space)
	}
	if visitor != "" {
		scope.Visitor = visit.KeyOfVisitor(visitor)
	}
	return scope
}

// ChangeSpaces commits changes, in order. After an error nothing has changed, unless the error is ErrInDoubt.
func (s *Store) ChangeSpaces(ctx context.Context, changes []SpaceChange) (Committed, error) {
	work, cancel := context.WithTimeout(context.WithoutCancel(ctx), spaceChangeTimeout)
	var (
		decided atomic.Bool // by whichever comes first: the locks are held, or the caller gives up
		version int64
	)
	done := make(chan error, 1)
	go func() {
		defer cancel()
		done <- s.write(work, s.removals, func(t *tx) error {
			t.lock(PartitionsOfChanges(changes))
			if err := t.send(work); err != nil {
				return err
			}
			if decided.Swap(true) {
				return ctx.Err()
			}
			for rest := changes; len(rest) > 0; {
				rest = rest[t.queueAlike(rest):]
			}
			t.queueSpaceChanges(changes, &version)
			return nil
		})
	}()
	select {
	case err := <-done:
		return Committed{Version: version}, err
	case <-ctx.Done():
		if decided.Swap(true) {
			return Committed{}, fmt.Errorf("%w: %w", ErrInDoubt, ctx.Err())
		}
		cancel()
		return Committed{}, fmt.Errorf("%w: %w", ErrBusy, ctx.Err())
	}
}

// PartitionsOfChanges lists the partitions that the changes touch, rising.
func PartitionsOfChanges(changes []SpaceChange) []visit.Partition {
	return partitionsOf(changes, func(c SpaceChange) visit.SpaceKey { return visit.KeyOfSpace(c.Space) })
}

// queueAlike changes the rows for the leading changes that are of one kind, and returns how many those are.
func (t *tx) queueAlike(changes []SpaceChange) int {
	var (
		spaces   [][16]byte
		visitors []int64
		ids      []string
	)
	first := &changes[0]
	for _, c := range changes {
		if c.Kind != first.Kind || (c.Visitor == "") != (first.Visitor == "") {
			break
		}
		scope := ScopeOf(c.Space, c.Visitor)
		spaces, visitors, ids = append(spaces, scope.Space), append(visitors, int64(scope.Visitor)), append(ids, c.Visitor)
	}
	// The stored id is compared too, since another id may share its key.
	const matching = ` USING unnest($1::uuid[], $2::bigint[], $3::text[]) AS wanted (space, visitor, id) WHERE visitor_id = wanted.id AND `
	switch {
	case first.Kind == Unblocked:
		t.queue(`DELETE FROM footprints.blocks`+matching+`visitor_key = visitor AND space_key = space`, spaces, visitors, ids)
	case first.Visitor == "":
		t.queueEraseSpaces(spaces)
	default:
		t.queue(`WITH gone AS (DELETE FROM footprints.visitors`+matching+isEntrySQL+` RETURNING space_key, hidden)`+uncountRowsSQL, spaces, visitors, ids)
		t.queueSupersedeBlocks(first.Kind, spaces, visitors)
	}
	if first.Kind == Blocked {
		for _, c := range changes[:len(spaces)] {
			t.queueBlock(c.Space, c.Visitor, c.At)
		}
	}
	return len(spaces)
}

// uncountRowsSQL follows a DELETE from footprints.visitors that is named gone, and returns space_key and hidden.
const uncountRowsSQL = ` UPDATE footprints.spaces SET visitors = visitors - lost.rows
	FROM (SELECT space_key, count(*) AS rows FROM gone WHERE NOT hidden GROUP BY space_key) AS lost WHERE key = lost.space_key`

// queueEraseSpaces keeps the idempotency keys, or sending an erased visit again would bring it back. It keeps the quota used too.
func (t *tx) queueEraseSpaces(spaces [][16]byte) {
	t.queue(`DELETE FROM footprints.visitors WHERE space_key = ANY($1) AND visited_at > 0`, spaces)
	t.queue(`DELETE FROM footprints.blocks WHERE space_key = ANY($1) AND blocked_at > 0`, spaces)
	t.queue(`DELETE FROM footprints.counts WHERE space_key = ANY($1)`, spaces)
	t.queue(`DELETE FROM footprints.receipts WHERE space_key = ANY($1)`, spaces)
	t.queue(`DELETE FROM footprints.import_marks WHERE space_key = ANY($1)`, spaces)
	t.queue(`DELETE FROM footprints.import_blocks WHERE space_key = ANY($1)`, spaces)
	t.queue(`UPDATE footprints.spaces SET (id, minutes, has_blocks) = ('', '', false),
		(total, anonymous, visitors, seen_at, marks, late_mark, oldest_at, newest_at, counted_until) = (0, 0, 0, 0, 0, 0, 0, 0, 0)
		WHERE key = ANY($1)`, spaces)
}

// queueBlock also makes the space's row, which is where its id is kept.
func (t *tx) queueBlock(space, visitor string, at visit.Time) {
	key := [16]byte(visit.KeyOfSpace(space))
	t.queue(`INSERT INTO footprints.spaces (key, id, has_blocks, minutes, spent, `+spaceNumbersSQL+`)
		VALUES ($1, $2, true, '', '', 0, 0, 0, 0, 0, 0, 0, 0, 0, 0) ON CONFLICT (key) DO UPDATE SET id = excluded.id, has_blocks = true`, key, space)
	t.queue(`INSERT INTO footprints.blocks (space_key, visitor_key, blocked_at, visitor_id) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING`,
		key, visit.KeyOfVisitor(visitor), at, visitor)
}

// queueSpaceChanges lists the changes and leaves their tombstones. It comes last, as it locks the row that every other change needs.
func (t *tx) queueSpaceChanges(changes []SpaceChange, version *int64) {
	var (
		kinds            []int16
		spaces, members  [][16]byte
		visitors, untils []int64
	)
	for _, c := range changes {
		scope, member, until := ScopeOf(c.Space, c.Visitor), visit.MemberKey{}, c.At
		if c.Visitor != "" {
			member = visit.KeyOfMember(c.Visitor)
		}
		if c.Kind == Unblocked {
			until = 0
		}
		kinds, spaces, members = append(kinds, int16(c.Kind)), append(spaces, scope.Space), append(members, member)
		visitors, untils = append(visitors, int64(scope.Visitor)), append(untils, int64(until))
	}
	t.scan([]any{version}, `
		WITH latest AS (`+reserveVersions+`), listed AS (
			INSERT INTO footprints.changes (version, kind, space_key, member_key, visitor_key, until)
			SELECT latest.version - $1 + n, kind, space, member, visitor, until FROM latest,
				unnest($2::smallint[], $3::uuid[], $4::uuid[], $5::bigint[], $6::bigint[]) WITH ORDINALITY AS c (kind, space, member, visitor, until, n)
			RETURNING *
		), tombstones AS (
			INSERT INTO footprints.cutoffs AS c (space_key, visitor_key, version, until)
			SELECT space_key, visitor_key, max(version), max(until) FROM listed WHERE until > 0 GROUP BY space_key, visitor_key
			ON CONFLICT (space_key, visitor_key) DO UPDATE SET version = excluded.version, until = greatest(c.until, excluded.until))
		SELECT version FROM latest`, len(changes), kinds, spaces, members, visitors, untils)
}

package persistence

import (
	"bytes"
	"context"
	"slices"

	"footprints/internal/visit"
)

const (
	// One round finds up to roundSpaces spaces that have expired entries.
	roundSpaces = 50_000
	// One transaction stays this small, so that its locks are short.
	expirySpaces = 1000
	expiryRows   = 20_000
)

// DeleteExpiredEntries deletes some of the partitions' entries that are older than the cutoff, and reports whether there may be more.
func (s *Store) DeleteExpiredEntries(ctx context.Context, partitions []visit.Partition, cutoff visit.Time) (more bool, err error) {
	var keys [][16]byte
	err = read(ctx, s.bulk, func(t *tx) error {
		t.scan([]any{&keys}, `SELECT ARRAY(SELECT key FROM footprints.spaces
			WHERE oldest_at > 0 AND oldest_at < $1 AND get_byte(uuid_send(key), 0) = ANY($2::smallint[]) ORDER BY oldest_at LIMIT $3)`,
			cutoff, smallints(partitions), roundSpaces)
		return nil
	})
	// In the order of their keys, each transaction's spaces lie in few partitions.
	slices.SortFunc(keys, func(a, b [16]byte) int { return bytes.Compare(a[:], b[:]) })
	for some := range slices.Chunk(keys, expirySpaces) {
		if err == nil {
			err = s.expireSpaces(ctx, some, cutoff)
		}
	}
	return len(keys) > 0, err
}

func (s *Store) expireSpaces(ctx context.Context, keys [][16]byte, cutoff visit.Time) error {
	return s.write(ctx, s.bulk, func(t *tx) error {
		t.lock(partitionsOf(keys, func(key [16]byte) visit.SpaceKey { return key }))
		t.queue(`WITH gone AS (
				DELETE FROM footprints.visitors WHERE ctid = ANY (ARRAY(
					SELECT old.ctid FROM unnest($1::uuid[]) AS wanted (key), LATERAL (
						SELECT ctid FROM footprints.visitors WHERE space_key = wanted.key AND visited_at > 0 AND visited_at < $2
						ORDER BY visited_at LIMIT $3) AS old
					LIMIT $3))
				RETURNING space_key, hidden)`+uncountRowsSQL, keys, cutoff, expiryRows)
		t.queue(`UPDATE footprints.spaces
			SET oldest_at = coalesce((SELECT min(visited_at) FROM footprints.visitors WHERE space_key = key AND visited_at > 0), 0)
			WHERE key = ANY($1)`, keys)
		return nil
	})
}

// DeleteExpiredTombstones deletes some of the tombstones that can no longer matter, and reports whether there may be more.
//
// Whatever such a tombstone covers has expired, and every node has flushed the records that it covers.
// That of a whole space stays, since it also covers counts, which never expire. So does that of a block.
func (s *Store) DeleteExpiredTombstones(ctx context.Context, cutoff visit.Time) (more bool, err error) {
	err = s.write(ctx, s.bulk, func(t *tx) error {
		t.scan([]any{&more}, `WITH gone AS (
				DELETE FROM footprints.cutoffs WHERE ctid = ANY (ARRAY(
					SELECT ctid FROM footprints.cutoffs c WHERE visitor_key <> 0 AND until > 0 AND until < $1
						AND version + 0 < ALL (SELECT extract(epoch FROM renewed_at) * 1e6 - (cluster_time - flushed) / 1000
							FROM footprints.nodes WHERE state <> 'stopped')
						AND NOT EXISTS (SELECT FROM footprints.blocks WHERE visitor_key = c.visitor_key AND space_key = c.space_key OFFSET 0)
					ORDER BY until LIMIT $2 FOR UPDATE SKIP LOCKED))
				RETURNING 1)
			SELECT count(*) = $2 FROM gone`, cutoff, expiryRows)
		return nil
	})
	return more, err
}

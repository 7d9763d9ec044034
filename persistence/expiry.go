package persistence

import (
	"context"
	"time"

	"footprints/internal/visit"
)

// One round of deleting stays this small, so that its locks are short.
const (
	expirySpaces = 200
	expiryRows   = 5000
)

// DeleteExpiredEntries deletes some of the entries older than horizon, and reports whether there may be more.
func (s *Store) DeleteExpiredEntries(ctx context.Context, partitions []visit.Partition, horizon visit.Time) (more bool, err error) {
	var (
		keys     [][16]byte
		affected []visit.Partition
	)
	err = s.write(ctx, s.bulk, func(t *tx) error {
		var key [16]byte
		t.each([]any{&key}, func() error {
			keys, affected = append(keys, key), append(affected, visit.SpaceKey(key).Partition())
			return nil
		}, `SELECT key FROM footprints.spaces WHERE oldest_at > 0 AND oldest_at < $1 AND get_byte(uuid_send(key), 0) = ANY($2::smallint[])
			ORDER BY oldest_at LIMIT $3`, horizon, smallints(partitions), expirySpaces)
		if err := t.send(ctx); err != nil || len(keys) == 0 {
			return err
		}
		t.lock(affected)
		t.queue(`
			WITH gone AS (
				DELETE FROM footprints.visitors WHERE ctid = ANY (ARRAY(
					SELECT old.ctid FROM unnest($1::uuid[]) AS wanted (key), LATERAL (
						SELECT ctid FROM footprints.visitors WHERE space_key = wanted.key AND visited_at > 0 AND visited_at < $2
						ORDER BY visited_at LIMIT $3) AS old
					LIMIT $3))
				RETURNING space_key)
			UPDATE footprints.spaces SET visitors = visitors - lost.rows
			FROM (SELECT space_key, count(*) AS rows FROM gone GROUP BY space_key) AS lost WHERE key = lost.space_key`,
			keys, horizon, expiryRows)
		t.queue(`UPDATE footprints.spaces
			SET oldest_at = coalesce((SELECT min(visited_at) FROM footprints.visitors WHERE space_key = key AND visited_at > 0), 0)
			WHERE key = ANY($1)`, keys)
		return nil
	})
	return len(keys) > 0, err
}

// DeleteExpiredIdempotencyKeys deletes some of the retry keys whose time is up, and reports whether there may be more.
// Those from just after a node went silent stay until it is back or drained, to find the repeats in its journal.
func (s *Store) DeleteExpiredIdempotencyKeys(ctx context.Context, steady, window time.Duration) (more bool, err error) {
	err = s.write(ctx, s.bulk, func(t *tx) error {
		t.scan([]any{&more}, `
			WITH kept AS (
				SELECT coalesce(range_agg(int8range(cluster_time, cluster_time + $3)), '{}') AS spans
				FROM footprints.nodes WHERE state <> 'stopped' AND expires_at < clock_timestamp()
			), gone AS (
				DELETE FROM footprints.retry_keys WHERE ctid = ANY (ARRAY(
					SELECT old.ctid FROM kept, unnest(int8multirange(int8range(0, $1, '[]')) - spans) AS span, LATERAL (
						SELECT ctid FROM footprints.retry_keys WHERE expiry > 0 AND expiry >= lower(span) AND expiry < upper(span)
						ORDER BY expiry LIMIT $2 FOR UPDATE SKIP LOCKED) AS old
					LIMIT $2))
				RETURNING 1)
			SELECT count(*) = $2 FROM gone`, int64(steady), expiryRows, int64(3*window)) // one to retry in, one for the key to live, and one to spare
		return nil
	})
	return more, err
}

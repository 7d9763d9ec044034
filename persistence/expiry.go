package persistence

import (
	"context"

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

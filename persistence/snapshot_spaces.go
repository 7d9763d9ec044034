package persistence

import (
	"errors"
	"time"

	"footprints/internal/visit"
)

// StoredSpace is a space's own row, and for an activation what the other tables hold for it.
type StoredSpace struct {
	key   visit.SpaceKey
	into  *visit.Snapshot
	whole bool
	now   time.Duration
}

// Totals asks for a snapshot's Seen, Total, Anonymous and Unique, which counts the visible rows.
func (snap *Snapshot) Totals(space visit.SpaceKey, into *visit.Snapshot) {
	snap.spaces = append(snap.spaces, &StoredSpace{key: space, into: into})
}

// Activation asks for all of a snapshot but its Entries and Roster. into.MinutesSince must be set.
func (snap *Snapshot) Activation(space visit.SpaceKey, clusterTime time.Duration, into *visit.Snapshot) {
	snap.spaces = append(snap.spaces, &StoredSpace{key: space, into: into, whole: true, now: clusterTime})
}

// readStoredSpaces looks into another table only where the space's row says that it may hold something.
// For most spaces it is one look-up.
func (t *tx) readStoredSpaces(spaces []*StoredSpace) {
	if len(spaces) == 0 {
		return
	}
	keys, whole := make([][16]byte, len(spaces)), make([]bool, len(spaces))
	since, now := visit.Time(1<<63-1), time.Duration(1<<63-1)
	for i, s := range spaces {
		if keys[i], whole[i] = s.key, s.whole; s.whole {
			since, now = min(since, s.into.MinutesSince), min(now, s.now)
		}
	}
	var (
		n, total, anonymous, unique, seenAt, marks, newest int64
		minutes, quotaUsed                                 []byte
		counts                                             [][]byte
		blocks, late, idempotency                          []int64 // the last two in pairs
	)
	t.each([]any{&n, &total, &anonymous, &unique, &seenAt, &marks, &newest, &minutes, &quotaUsed, &counts, &blocks, &late, &idempotency}, func() error {
		s := spaces[n-1].into
		s.Total, s.Anonymous, s.Unique, s.Seen = total, anonymous, unique, visit.Seen{At: visit.Time(seenAt), Marks: marks}
		s.Newest = visit.Time(newest)
		for _, visitor := range blocks {
			s.Blocks = append(s.Blocks, visit.VisitorKey(visitor))
		}
		for i := 0; i+1 < len(late); i += 2 {
			s.Late = append(s.Late, visit.Position{At: visit.Time(late[i]), Key: visit.VisitorKey(late[i+1])})
		}
		for i := 0; i+1 < len(idempotency); i += 2 {
			s.IdempotencyKeys = append(s.IdempotencyKeys, visit.Idempotency{Key: visit.IdempotencyKey(idempotency[i]), Expiry: time.Duration(idempotency[i+1])})
		}
		return errors.Join(unpack(&s.QuotaUsed, quotaUsed), unpack(&s.Minutes, minutes), unpack(&s.Minutes, counts...))
	}, `SELECT n, total, anonymous, visitors, seen_at, marks,
			CASE WHEN newest_at < 9223372036854775807 THEN newest_at ELSE coalesce(( -- a row of an earlier release has no bound
				SELECT max(visited_at) FROM footprints.visitors WHERE space_key = key AND visited_at > 0), 0) END,
			minutes, spent,
			CASE WHEN whole AND counted_until >= $3 THEN ARRAY(
				SELECT minutes FROM footprints.counts WHERE space_key = key AND last_minute >= $3) END,
			CASE WHEN whole AND has_blocks THEN ARRAY(
				SELECT visitor_key FROM footprints.blocks WHERE space_key = key AND blocked_at > 0) END,
			CASE WHEN whole AND late_mark > marks THEN ARRAY(
				SELECT unnest(ARRAY[visited_at, visitor_key]) FROM footprints.visitors
				WHERE space_key = key AND mark > 0 AND mark > marks AND NOT hidden) END,
			CASE WHEN whole AND keys_until > $4 THEN ARRAY(
				SELECT unnest(ARRAY[pair.hash, pair.expiry]) FROM footprints.retry_keys r, unnest(keys, expiries) AS pair (hash, expiry)
				WHERE space_key = key AND r.expiry > $4) END
		FROM unnest($1::uuid[], $2::boolean[]) WITH ORDINALITY AS wanted (space, whole, n), LATERAL (
			SELECT * FROM footprints.spaces WHERE key = space OFFSET 0) AS own`, keys, whole, since.Minute(), int64(now))
}

func unpack(into *visit.Tally, packed ...[]byte) (err error) {
	for i := 0; i < len(packed) && err == nil; i++ {
		*into, err = into.AppendPacked(packed[i])
	}
	return err
}

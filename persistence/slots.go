package persistence

import (
	"encoding/binary"
	"fmt"

	"footprints/internal/visit"
)

// One index finds both an entry and all of a visitor's entries. Its key is the slot, a single bigint:
//
//	band: the first 4 bits of the space's key | 36 bits of the visitor's key | the space's next 24 bits
//
// A flush goes through the spaces in order, so it writes a sixteenth of the index at a time, which stays in the caches.
// The price is that a visitor's entries lie in 16 runs, one in each band.
//
// Two entries can share a slot, so every look-up compares the whole keys too. It is the lock on
// a partition, and no constraint, that keeps a visitor to one row in each of its spaces.

// slotOf agrees with the SQL function footprints.slot.
func slotOf(space visit.SpaceKey, visitor visit.VisitorKey) int64 {
	prefix := binary.BigEndian.Uint64(space[:]) >> 36
	return int64(prefix>>24<<60 | uint64(visitor)>>28<<24 | prefix&0xffffff)
}

// isEntrySQL matches a row of footprints.visitors to the columns space and visitor of another relation.
const isEntrySQL = `slot = footprints.slot(visitor, footprints.space_prefix(space)) AND visitor_key = visitor AND space_key = space`

// These bound the keys that a space can have.
const (
	firstSpaceSQL = `'00000000-0000-0000-0000-000000000000'`
	lastSpaceSQL  = `'ffffffff-ffff-ffff-ffff-ffffffffffff'`
)

// entriesOfSQL selects a visitor's rows in the spaces from first to last, each of which is an SQL expression.
// The rows come band by band. tail may add conditions, and an order and a limit within each band.
func entriesOfSQL(columns, visitor, first, last, tail string) string {
	return fmt.Sprintf(`SELECT run.*
		FROM (SELECT footprints.space_prefix(%[3]s) AS low, footprints.space_prefix(%[4]s) AS high OFFSET 0) AS prefixes,
			generate_series(low >> 24, high >> 24) AS band, LATERAL (
			SELECT %[1]s FROM footprints.visitors
			WHERE slot BETWEEN footprints.slot(%[2]s, greatest(band << 24, low)) AND footprints.slot(%[2]s, least(((band + 1) << 24) - 1, high))
				AND visitor_key = %[2]s AND space_key BETWEEN %[3]s AND %[4]s %[5]s OFFSET 0) AS run`, columns, visitor, first, last, tail)
}

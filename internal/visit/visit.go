// Package visit holds the values that every layer shares: ids, times, list entries, journal records, cursors and errors.
package visit

import "time"

// RecordKind says what a Record does.
type RecordKind uint8

// The kinds of Record.
const (
	NoRecord RecordKind = iota
	VisitRecord
	SeenRecord // moves the seen mark through At
)

// Record is one accepted write, as a space applies it and the journal holds it.
type Record struct {
	Kind  RecordKind
	Space string
	At    Time
	// Version is that of the latest change that the space knew of. Removals after it cover the record.
	Version int64
	// Mark is the new Seen.Marks of a SeenRecord, and the Entry.Mark of a visit. It is zero for a backfill.
	Mark int64

	// VisitorKey is zero for an anonymous visit, whose Visitor, Name and Source are never encoded.
	VisitorKey            VisitorKey
	Visitor, Name, Source string
	// RetentionCutoff is the time before which entries had expired when the visit arrived, or zero.
	RetentionCutoff Time
	// QuotaExpiry is the cluster time at which the visit stops counting against the limits. It is zero for a backfill.
	QuotaExpiry time.Duration
	Idempotency Idempotency

	// Unlisted is the key of an anonymous visitor, for the limits that live in memory. It is never encoded.
	Unlisted VisitorKey
}

// Entry is what a visit puts in the list.
func (r *Record) Entry() Entry {
	return Entry{At: r.At, Key: r.VisitorKey, Visitor: r.Visitor, Name: r.Name, Source: r.Source, Mark: r.Mark}
}

// Idempotency is a visit_id that is remembered until a cluster time.
type Idempotency struct {
	Key    IdempotencyKey
	Expiry time.Duration
	Window time.Duration // how long before Expiry it was accepted; only the journal keeps this
}

package visit

// Snapshot is what a space needs in order to serve from memory: its stored rows and unflushed records, merged.
type Snapshot struct {
	// Entries is the top of the list, newest first: all of it, or more than ListSize entries.
	Entries []Entry
	// Newest is at or after the time of every entry, the hidden ones included.
	Newest Time
	Seen   Seen
	// Late lists the entries for which Seen.IsLate holds. A visitor may come twice, or have moved past the mark.
	Late []Position

	Total, Anonymous int64
	// Unique is the length of the whole list, expired entries included. It is only an estimate unless UniqueIsExact.
	Unique        int64
	UniqueIsExact bool
	// Minutes counts every visit from MinutesSince on, and perhaps some earlier ones.
	Minutes      Tally
	MinutesSince Time

	// Roster has the time of every entry from RosterSince on. It is nil if RosterSince is zero.
	Roster      map[VisitorKey]Time
	RosterSince Time

	QuotaUsed       Tally // by the cluster time at which it stops counting
	IdempotencyKeys []Idempotency
	Blocks          []VisitorKey
}

package command

import "footprints/internal/visit"

// Role is a set of kinds of key, and of scopes of a browser token.
type Role uint8

// The kinds of key, which cover every space, and the scopes, which cover one member.
const (
	FullKey Role = 1 << iota
	AppKey
	ReadKey
	RecordKey

	BadgeScope
	ReadScope
	ManageScope
	RecordScope

	AnyKey = FullKey | AppKey | ReadKey | RecordKey

	readers   = FullKey | AppKey | ReadKey
	writers   = FullKey | AppKey
	exporters = FullKey | ReadKey
)

// Caller is who sends a command. The zero Caller may do nothing.
type Caller struct {
	Roles Role
	// Member is the subject of the caller's token, or empty for a key.
	Member string
}

var (
	errWeakKey = visit.Errorf(visit.Forbidden, "the key may not do this: a read key can only GET, a record key can only post visits, "+
		"and an app key cannot erase, export or backfill")
	errWeakToken = visit.Errorf(visit.Forbidden, "the token may not do this: it reaches only its own member's space, within its scope")
)

// Authorize refuses a command with these traits unless the caller may send it.
func (c Caller) Authorize(t *Traits) error {
	granted := c.Roles & t.Allowed
	switch {
	case granted&AnyKey != 0:
		return nil
	case c.Member == "":
		return errWeakKey
	case granted != 0 && c.Member == t.TokenHolder:
		return nil
	}
	return errWeakToken
}

// Package history checks what clients sent and were told against the promises of Footprints.
//
// It knows nothing of how the service works. An operation takes effect at some instant between its
// call and its return, so for each read there are writes that it must show and writes that it may.
package history

import (
	"fmt"
	"time"
)

// Kind is what an Op asked for.
type Kind uint8

const (
	Visit Kind = iota
	Seen
	Remove
	Block
	Unblock
	EraseVisitor
	EraseSpace
	Rename
	Hide
	Ban
	Show // makes a member visible
	Page
	Lookup
	Stats
	Counts
)

func (k Kind) String() string {
	return [...]string{
		"visit", "seen mark", "removal", "block", "unblock", "visitor erasure", "space erasure",
		"rename", "hide", "ban", "return to visible", "page", "look-up", "stats", "counts",
	}[k]
}

// IsRead reports whether the kind changes nothing.
func (k Kind) IsRead() bool { return k >= Page }

// IsSiteWide reports whether the kind concerns a visitor in every space.
func (k Kind) IsSiteWide() bool { return k == EraseVisitor || k >= Rename && k <= Show }

// Outcome is what an Op was told.
type Outcome uint8

const (
	Done Outcome = iota
	Duplicate
	Blocked
	Banned
	Erased
	SpaceLimited
	VisitorLimited
	Refused // a 503, or no connection
	Unknown // a 504, or a connection that broke
)

func (o Outcome) String() string {
	return [...]string{"done", "duplicate", "blocked", "banned", "erased", "space limit", "visitor limit", "refused", "unknown"}[o]
}

// Op is one request, or one item of a batch.
type Op struct {
	Kind    Kind
	Outcome Outcome
	// Write is shared by all attempts at one write. A visit gives it as its source and its name,
	// and a rename as its name, so that an entry says which writes it shows.
	Write          int64
	Space, Visitor string // an anonymous visit has no Visitor
	Call, Return   time.Duration

	// Follows is the Write of a visit that was recorded earlier in the same batch, which this read must therefore show.
	Follows int64
	// ReplayedAt is set for a write in doubt whose journal was put aside, and reached Postgres by this time.
	ReplayedAt time.Duration

	Backfill bool
	// Date is that of a late visit or a seen mark. It must lie before anything that a server's clock shows during the run.
	Date    int64
	At      int64 // the time that a recorded visit was given
	Reading *Reading
}

func (op *Op) String() string {
	return fmt.Sprintf("%s #%d (%s, %s, dated %d) at %v..%v: %s", op.Kind, op.Write, op.Space, op.Visitor, op.Date,
		op.Call.Round(time.Microsecond), op.Return.Round(time.Microsecond), op.Outcome)
}

// Reading is the answer to a read. Times are Unix milliseconds.
type Reading struct {
	Entries []Entry
	After   int64 // the time of the entry that the cursor came from, or zero
	More    bool

	Total, Anonymous, Unique, SeenAt int64
}

// Entry is a row of a page.
type Entry struct {
	Visitor   string
	Write, At int64
	Name      int64 // the Write that its name came from
	Count     int64 // zero unless it was asked for
	New       bool
}

// History is one run.
type History struct {
	// Ops must leave only visits in doubt: every other write is repeated until it is Done.
	Ops []*Op

	SpaceLimit        int
	Window, SubWindow time.Duration
	// DedupeWindow is how long a visit_id is remembered.
	DedupeWindow time.Duration
	// InFlight is how long after an Unknown answer a write can still be on its way to the owner.
	InFlight time.Duration
	// ClockError is how much time the cluster's monotonic clock can lose as it passes from one process to another.
	ClockError time.Duration
}

// Breach is a way to break a promise.
type Breach string

const (
	Lost         Breach = "promises 1 and 2: an answered write is missing"
	Doubled      Breach = "promise 1: counted too often"
	Invented     Breach = "promises 1 and 5: what was refused or never sent is recorded"
	Misordered   Breach = "promise 2: wrong order or time"
	Inconsistent Breach = "promise 2: no order of the operations explains the answers"
	OverLimit    Breach = "promise 3: over the limit"
	HeldBack     Breach = "promise 3: refused for too long"
	Resurrected  Breach = "promise 4: what was removed is back"
	Exposed      Breach = "promise 4: a hidden member, or a visit made while hidden, is shown"
	EmptyList    Breach = "promise 6: an empty list in place of the visitors"
)

// Violation is one broken promise.
type Violation struct {
	Breach Breach
	Op     *Op
	Detail string
}

func (v Violation) String() string { return fmt.Sprintf("%s: %s: %s", v.Breach, v.Op, v.Detail) }

// Verdict is what Check found.
type Verdict struct {
	Violations []Violation
	// Linearized counts the entries whose whole history was put in order, and Undecided those for which the search gave up.
	Linearized, Undecided int
}

// Package visit holds the words that every layer shares: visits, list entries, ids, times,
// cursors and errors.
package visit

import (
	"strings"
	"time"
)

// Visit is one validated request to record a visit.
type Visit struct {
	Space   string
	Visitor string // may be empty when Anonymous
	Name    string
	At      Time // zero asks the space to stamp it
	// Anonymous visits use Visitor for the checks alone. It must never be written anywhere.
	Anonymous   bool
	Idempotency IdempotencyKey // zero when the caller gave no visit_id
}

// Outcome says what became of a visit.
type Outcome uint8

// The numbers travel between nodes: add to the end.
const (
	Undecided Outcome = iota // no owner has taken the visit yet, so it may be sent again
	Recorded
	Self
	Blocked
	Duplicate
	Erased
	Expired
	SpaceLimited
	VisitorLimited
	Failed // Result.Err gives the cause
)

var reasons = [...]string{
	Undecided: "unavailable", Recorded: "recorded", Self: "self", Blocked: "blocked", Duplicate: "duplicate",
	Erased: "erased", Expired: "expired", SpaceLimited: "rate_limited", VisitorLimited: "rate_limited", Failed: "failed",
}

// Result is the answer to one Visit.
type Result struct {
	Outcome    Outcome
	At         Time          // when Recorded
	RetryAfter time.Duration // when limited
	Allowance  Allowance     // when Recorded or limited
	Err        *Error        // when Failed
}

// Failure is the Result of a visit that met err.
func Failure(err error) Result { return Result{Outcome: Failed, Err: AsError(err)} }

// Limited reports whether either limiter refused the visit.
func (r *Result) Limited() bool { return r.Outcome == SpaceLimited || r.Outcome == VisitorLimited }

// Reason names the outcome as the API and the metrics do.
func (r *Result) Reason() string {
	if r.Outcome == Failed {
		return string(r.Err.Code)
	}
	return reasons[r.Outcome]
}

// Allowance is the state of a space's limiter.
type Allowance struct {
	Limit  int // zero when the limiter is off
	Used   int
	Window time.Duration
	Reset  time.Duration // until the oldest counted visit stops counting
}

// Remaining is how many more visits the space accepts now.
func (a Allowance) Remaining() int { return max(a.Limit-a.Used, 0) }

// Event tells a watcher that a space's list changed.
type Event struct {
	Removed bool
	Visitor string // empty for an anonymous visit
	Name    string
	At      Time
}

// Clone returns an Event that does not keep a whole request body in memory for its text.
func (e Event) Clone() Event {
	e.Visitor, e.Name = strings.Clone(e.Visitor), strings.Clone(e.Name)
	return e
}

package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"net/http"
	"time"
)

// Visit is one visit to record.
type Visit struct {
	SpaceID     string    `json:"space_id,omitempty"`
	VisitorID   string    `json:"visitor_id,omitempty"` // optional when Anonymous
	VisitorName string    `json:"visitor_name,omitempty"`
	VisitedAt   time.Time `json:"visited_at,omitzero"` // zero means now
	Anonymous   bool      `json:"anonymous,omitempty"`
	Source      string    `json:"source,omitempty"` // a label of up to 32 bytes, such as "search"
	// VisitID is the idempotency key. If it is empty, a random one covers the attempts of one call.
	// Set it to repeat a call yourself after ErrUnknown.
	VisitID string `json:"visit_id,omitempty"`
}

// Reason says why a visit was not recorded.
type Reason string

// Reasons that settle a visit.
const (
	ReasonSelf      Reason = "self"
	ReasonBlocked   Reason = "blocked"
	ReasonDuplicate Reason = "duplicate"
	ReasonErased    Reason = "erased"
	ReasonExpired   Reason = "expired"
	ReasonRepeat    Reason = "repeat" // within the server's --revisit-interval
	ReasonBanned    Reason = "banned"
)

// Reasons for an item of a batch, where a single visit would give the Error of the same Code.
const (
	ReasonInvalid     Reason = "invalid"
	ReasonRateLimited Reason = "rate_limited"
	ReasonUnavailable Reason = "unavailable"
	ReasonUnknown     Reason = "unknown"
)

// Result is what became of a Visit.
type Result struct {
	Recorded bool `json:"recorded"`
	// VisitedAt is zero unless Recorded, and also if the attempt that recorded the visit lost its answer.
	VisitedAt         Time   `json:"visited_at"`
	Reason            Reason `json:"reason"`
	Detail            string `json:"detail"`
	Scope             string `json:"scope"` // as in Error, with ReasonRateLimited
	RetryAfterSeconds int    `json:"retry_after"`
	// Unread is the badge after the visit, and Notify says that the visit raised it. Only RecordWithUnread sets them.
	Unread int  `json:"unread,omitempty"`
	Notify bool `json:"notify,omitempty"`
}

// Record records one visit. One that is ignored, such as a self visit, has a Reason and is no error.
func (c *Client) Record(ctx context.Context, v Visit) (Result, error) {
	return recordVisit(v, "").run(ctx, c)
}

// RecordWithUnread is Record that also sets Result.Unread and Result.Notify.
// Notify is false if the attempt that recorded the visit lost its answer.
func (c *Client) RecordWithUnread(ctx context.Context, v Visit) (Result, error) {
	return recordVisit(v, "unread").run(ctx, c)
}

func recordVisit(v Visit, include string) operation[Result] {
	body := v.keyed()
	body.SpaceID = ""
	r := newRequest(http.MethodPost, "/spaces/*/visits", v.SpaceID).with("include", include).withBody(body)
	r.invalid = cmp.Or(v.check(), r.invalid)
	return convert(r, v.settle)
}

// MemberVisit is as much of a Visit as a browser token may give.
type MemberVisit struct {
	Source    string `json:"source,omitempty"`
	Anonymous bool   `json:"anonymous,omitempty"`
}

// RecordAsMember records a visit by the member whose token the Client holds. The server does not tell what became of it.
// It has no idempotency key, so it is not repeated after ErrUnknown.
func (c *Client) RecordAsMember(ctx context.Context, space string, v MemberVisit) error {
	return c.change(ctx, recordAsMember(space, v))
}

func recordAsMember(space string, v MemberVisit) request {
	r := newRequest(http.MethodPost, "/spaces/*/visits", space).refusingDots(space).withBody(v)
	r.effect, r.invalid = atMostOnce, cmp.Or(r.invalid, checkText("source", v.Source))
	return r
}

// check refuses what JSON cannot carry, and ids that may get no new data.
func (v Visit) check() *Error {
	if year := v.VisitedAt.UTC().Year(); year < 0 || year > 9999 {
		return invalid("visited_at is not between 1990 and 9999")
	}
	return cmp.Or(
		checkNewID("space_id", v.SpaceID), checkNewID("visitor_id", v.VisitorID),
		checkText("visitor_name", v.VisitorName), checkText("visit_id", v.VisitID), checkText("source", v.Source))
}

// keyed returns the visit as it is sent.
func (v Visit) keyed() Visit {
	if v.VisitID == "" {
		v.VisitID = rand.Text()
	}
	v.VisitedAt = v.VisitedAt.UTC()
	return v
}

// settle reads a duplicate of a random key as a success, since only an earlier attempt of this call can have used it.
func (v Visit) settle(r Result) Result {
	if r.Reason == ReasonDuplicate && v.VisitID == "" {
		return Result{Recorded: true, Unread: r.Unread}
	}
	return r
}

func (r Result) settled() bool {
	switch r.Reason {
	case ReasonSelf, ReasonBlocked, ReasonDuplicate, ReasonErased, ReasonExpired, ReasonRepeat, ReasonBanned:
		return true
	default:
		return r.Recorded
	}
}

func (e *Error) result() Result {
	return Result{Reason: Reason(e.Code), Detail: e.Detail, Scope: e.Scope, RetryAfterSeconds: int(e.RetryAfter / time.Second)}
}

package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"time"
	"unicode/utf8"
)

// MaxBatch is the most visits that one batch takes.
const MaxBatch = 1000

// Visit is one visit to record.
type Visit struct {
	SpaceID     string    `json:"space_id,omitempty"`
	VisitorID   string    `json:"visitor_id,omitempty"` // optional when Anonymous
	VisitorName string    `json:"visitor_name,omitempty"`
	VisitedAt   time.Time `json:"visited_at,omitzero"` // zero means now
	Anonymous   bool      `json:"anonymous,omitempty"`
	// VisitID is the retry key. If it is empty, a random one covers the attempts of one call.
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
	Scope             string `json:"scope"` // "space" or "visitor", with ReasonRateLimited
	RetryAfterSeconds int    `json:"retry_after"`
}

// Record records one visit. One that is ignored, such as a self visit, has a Reason and is no error.
func (c *Client) Record(ctx context.Context, v Visit) (Result, error) {
	if err := v.check(); err != nil {
		return Result{}, err
	}
	r, body := newRequest(http.MethodPost, "/spaces/*/visits", v.SpaceID), v.keyed()
	body.SpaceID = ""
	r.body = body
	var result Result
	err := c.call(ctx, r, &result)
	return v.settle(result), err
}

// RecordBatch records up to MaxBatch visits, and sends again those that are unavailable or unknown.
// It returns one Result for each visit, in order, even beside an error, which says why the latest request failed as a whole.
func (c *Client) RecordBatch(ctx context.Context, visits []Visit) ([]Result, error) {
	return c.recordBatch(ctx, visits, false)
}

// Backfill is RecordBatch for a backlog: it skips the limiters, and needs a full key.
func (c *Client) Backfill(ctx context.Context, visits []Visit) ([]Result, error) {
	return c.recordBatch(ctx, visits, true)
}

// batch holds the visits that are still to be sent.
type batch struct {
	Visits   []Visit `json:"visits"`
	Backfill bool    `json:"backfill,omitempty"`
	places   []int   // where each of Visits stands in the caller's slice
}

func (b *batch) add(place int, v Visit) {
	b.places, b.Visits = append(b.places, place), append(b.Visits, v)
}

func (c *Client) recordBatch(ctx context.Context, visits []Visit, backfill bool) ([]Result, error) {
	results, pending := make([]Result, len(visits)), batch{Backfill: backfill}
	for i, v := range visits {
		if err := v.check(); err != nil {
			results[i] = err.result()
		} else {
			pending.add(i, v.keyed())
		}
	}
	for pace := c.retry.start(); len(pending.Visits) > 0; {
		answers, failure := c.sendBatch(ctx, pending)
		again, retryAfter := batch{Backfill: backfill}, time.Duration(0)
		for n, i := range pending.places {
			answer := answers[n]
			if answer.Reason == ReasonUnavailable || answer.Reason == ReasonUnknown {
				again.add(i, pending.Visits[n])
			}
			if answer.Reason == ReasonUnavailable {
				retryAfter = time.Second // as the server asks of a single visit
			}
			// A refusal does not clear up the doubt about an earlier attempt.
			if results[i].Reason != ReasonUnknown || answer.settled() {
				results[i] = visits[i].settle(answer)
			}
		}
		switch {
		case failure == nil && (len(again.Visits) == 0 || !pace.wait(ctx, retryAfter)):
			return results, nil
		case failure == nil:
			pending = again
		case !failure.passes() || !pace.wait(ctx, failure.RetryAfter):
			failure.cause = cmp.Or(failure.cause, ctx.Err())
			return results, failure
		}
	}
	return results, nil
}

// sendBatch makes one attempt. If the request fails, that is the result of every item.
func (c *Client) sendBatch(ctx context.Context, b batch) ([]Result, *Error) {
	var answer struct{ Results []Result }
	err := c.once(ctx, request{method: http.MethodPost, path: "/visits", body: b}, &answer)
	if err == nil && len(answer.Results) == len(b.Visits) {
		return answer.Results, nil
	}
	failure, ok := errors.AsType[*Error](err)
	if !ok {
		failure = &Error{Code: ErrUnexpected.Code, Detail: "the answer does not hold one result for each visit", cause: err}
	}
	results := make([]Result, len(b.Visits))
	for i := range results {
		results[i] = failure.result()
	}
	return results, failure
}

// check refuses what JSON cannot carry. The encoder would mend bad text, and so merge different ids.
func (v Visit) check() *Error {
	for _, field := range [...][2]string{{"space_id", v.SpaceID}, {"visitor_id", v.VisitorID}, {"visitor_name", v.VisitorName}, {"visit_id", v.VisitID}} {
		if !utf8.ValidString(field[1]) {
			return invalid(field[0] + " is not valid UTF-8")
		}
	}
	if year := v.VisitedAt.UTC().Year(); year < 0 || year > 9999 {
		return invalid("visited_at is not between 1970 and 9999")
	}
	return nil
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
		return Result{Recorded: true}
	}
	return r
}

func (r Result) settled() bool {
	switch r.Reason {
	case ReasonSelf, ReasonBlocked, ReasonDuplicate, ReasonErased, ReasonExpired:
		return true
	default:
		return r.Recorded
	}
}

func (e *Error) result() Result {
	return Result{Reason: Reason(e.Code), Detail: e.Detail, Scope: e.Scope, RetryAfterSeconds: int(e.RetryAfter / time.Second)}
}

package client

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"
)

// MaxBatch is the most visits that RecordBatch takes, and the most calls that a Batch does.
const MaxBatch = 1000

// RecordBatch records up to MaxBatch visits, and sends again those that are unavailable or unknown.
// It returns one Result for each visit, in order, even beside an error, which says why the latest request failed as a whole.
func (c *Client) RecordBatch(ctx context.Context, visits []Visit) ([]Result, error) {
	return c.recordBatch(ctx, visits, false)
}

// Backfill is RecordBatch for a backlog: it skips the limiters, and needs a full key.
func (c *Client) Backfill(ctx context.Context, visits []Visit) ([]Result, error) {
	return c.recordBatch(ctx, visits, true)
}

// visitBatch holds the visits that are still to be sent.
type visitBatch struct {
	Visits   []Visit `json:"visits"`
	Backfill bool    `json:"backfill,omitempty"`
	places   []int   // where each of Visits stands in the caller's slice
}

func (b *visitBatch) add(place int, v Visit) {
	b.places, b.Visits = append(b.places, place), append(b.Visits, v)
}

func (c *Client) recordBatch(ctx context.Context, visits []Visit, backfill bool) ([]Result, error) {
	results, pending := make([]Result, len(visits)), visitBatch{Backfill: backfill}
	for i, v := range visits {
		if err := v.check(); err != nil {
			results[i] = err.result()
		} else {
			pending.add(i, v.keyed())
		}
	}
	for backoff := c.retry.start(); len(pending.Visits) > 0; {
		answers, failure := c.sendVisits(ctx, pending)
		again, retryAfter := visitBatch{Backfill: backfill}, time.Duration(0)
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
		case failure == nil && (len(again.Visits) == 0 || !backoff.wait(ctx, retryAfter)):
			return results, nil
		case failure == nil:
			pending = again
		case !failure.transient() || !backoff.wait(ctx, failure.RetryAfter):
			failure.cause = cmp.Or(failure.cause, ctx.Err())
			return results, failure
		}
	}
	return results, nil
}

// sendVisits makes one attempt. If the request fails, that is the result of every item.
func (c *Client) sendVisits(ctx context.Context, b visitBatch) ([]Result, *Error) {
	var answer struct{ Results []Result }
	err := c.sendAndDecode(ctx, newRequest(http.MethodPost, "/visits").withBody(b), &answer)
	if err == nil && len(answer.Results) == len(b.Visits) {
		return answer.Results, nil
	}
	failure, ok := errors.AsType[*Error](err)
	if !ok {
		failure = unexpected("the answer does not hold one result for each visit", err)
	}
	results := make([]Result, len(b.Visits))
	for i := range results {
		results[i] = failure.result()
	}
	return results, failure
}

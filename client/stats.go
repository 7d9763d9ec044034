package client

import (
	"context"
	"net/http"
	"strings"
	"time"
)

// Stats sums up a space.
type Stats struct {
	TotalVisits     int64  `json:"total_visits"` // anonymous ones included
	AnonymousVisits int64  `json:"anonymous_visits"`
	UniqueVisitors  int64  `json:"unique_visitors"`
	VisitsToday     int64  `json:"visits_today"`
	Unread          int    `json:"unread"`  // at most 100
	SeenAt          Time   `json:"seen_at"` // zero until the owner has looked
	Window          Window `json:"window"`
}

// Window is the state of a space's limiter. Limit and Remaining are zero when it is off.
type Window struct {
	Seconds   float64 `json:"seconds"`
	Visits    int     `json:"visits"`
	Limit     int     `json:"limit"`
	Remaining int     `json:"remaining"`
}

// Step is the length of a Bucket.
type Step string

// The steps that Counts takes.
const (
	Minute Step = "minute"
	Hour   Step = "hour"
	Day    Step = "day"
	Week   Step = "week" // starts on Monday
	Month  Step = "month"
)

// CountQuery asks for the visits with From <= t < To, widened to whole steps. The zero value is the last 30 days, by day, in UTC.
type CountQuery struct {
	From, To time.Time
	Step     Step
	TimeZone string // an IANA name
	Visitors bool   // fills in Counts.Visitors and Bucket.Visitors; needs a Step of a Day or more
}

// Counts is a space's visits over time, oldest first, zeros included.
type Counts struct {
	Total    int64    `json:"total"`
	Buckets  []Bucket `json:"buckets"`
	Visitors *int64   `json:"visitors,omitempty"` // as in Bucket, for the whole range
}

// Bucket is the visits of one Step.
type Bucket struct {
	Start  Time  `json:"start"`
	Visits int64 `json:"visits"`
	// Visitors is how many of the people now listed came in this time. It is nil before the last 90 days.
	Visitors *int64 `json:"visitors,omitempty"`
}

// Stats sums up a space. timeZone is an IANA name that says when today began; empty means UTC.
func (c *Client) Stats(ctx context.Context, space, timeZone string) (Stats, error) {
	return c.SelectStats(ctx, space, timeZone)
}

// SelectStats is Stats for only the fields with these JSON names, such as "unread" for a badge. The others are zero.
func (c *Client) SelectStats(ctx context.Context, space, timeZone string, fields ...string) (Stats, error) {
	return readStats(space, timeZone, fields).run(ctx, c)
}

func readStats(space, timeZone string, fields []string) operation[Stats] {
	return expect[Stats](newRequest(http.MethodGet, "/spaces/*/stats", space).with("tz", timeZone).with("fields", strings.Join(fields, ",")))
}

// Counts reads a space's trend.
func (c *Client) Counts(ctx context.Context, space string, q CountQuery) (Counts, error) {
	return readCounts(space, q).run(ctx, c)
}

// The most buckets that the server gives for any range, and for one without a From.
const (
	maxBuckets        = 2000
	maxDefaultBuckets = 720
)

func readCounts(space string, q CountQuery) operation[Counts] {
	r := newRequest(http.MethodGet, "/spaces/*/counts", space)
	r = r.with("from", formatTime(q.From)).with("to", formatTime(q.To)).with("step", string(q.Step)).with("tz", q.TimeZone)
	if q.Visitors {
		r = r.with("include", "visitors")
	}
	r.rows = maxBuckets
	if q.From.IsZero() {
		r.rows = maxDefaultBuckets
	}
	return expect[Counts](r)
}

package client

import (
	"context"
	"net/http"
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
)

// CountQuery asks for the visits with From <= t < To, widened to whole steps. The zero value is the last 30 days, by day, in UTC.
type CountQuery struct {
	From, To time.Time
	Step     Step
	TimeZone string // an IANA name
}

// Counts is a space's visits over time, oldest first, zeros included.
type Counts struct {
	Total   int64    `json:"total"`
	Buckets []Bucket `json:"buckets"`
}

// Bucket is the visits of one Step.
type Bucket struct {
	Start  Time  `json:"start"`
	Visits int64 `json:"visits"`
}

// Stats sums up a space. timeZone is an IANA name that says when today began; empty means UTC.
func (c *Client) Stats(ctx context.Context, space, timeZone string) (Stats, error) {
	return get[Stats](ctx, c, newRequest(http.MethodGet, "/spaces/*/stats", space).with("tz", timeZone))
}

// Counts reads a space's trend.
func (c *Client) Counts(ctx context.Context, space string, q CountQuery) (Counts, error) {
	r := newRequest(http.MethodGet, "/spaces/*/counts", space)
	return get[Counts](ctx, c, r.with("from", formatTime(q.From)).with("to", formatTime(q.To)).with("step", string(q.Step)).with("tz", q.TimeZone))
}

package client_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"footprints/client"
)

type transport func(*http.Request) (*http.Response, error)

func (f transport) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func through(f transport) client.Option { return client.WithHTTPClient(&http.Client{Transport: f}) }

// losingFirstAnswer lets the server act on a request, and then breaks the connection.
func losingFirstAnswer() client.Option {
	var lost atomic.Bool
	return through(func(r *http.Request) (*http.Response, error) {
		resp, err := http.DefaultTransport.RoundTrip(r)
		if err == nil && !lost.Swap(true) {
			return nil, errors.Join(resp.Body.Close(), io.ErrUnexpectedEOF)
		}
		return resp, err
	})
}

func TestRetriesAgainstTheServer(t *testing.T) {
	t.Parallel()
	url := serve(t, "--visitor-limit", "1", "--limit-window", "1s").URL
	c := connect(t, url)

	t.Run("a lost answer counts once", func(t *testing.T) {
		result := record(t, connect(t, url, losingFirstAnswer()), client.Visit{SpaceID: "lost", VisitorID: "ann"})
		equal(t, "the result", result, client.Result{Recorded: true})
		visits := crowd("lost", 2)
		visits[1].VisitID = "the caller's own"
		results, err := connect(t, url, losingFirstAnswer()).RecordBatch(t.Context(), visits)
		check(t, err)
		equal(t, "the results", [2]client.Result(results), [2]client.Result{{Recorded: true}, {Reason: client.ReasonDuplicate}})
		equal(t, "the visits", stats(t, c, "lost").TotalVisits, 3)
	})

	t.Run("Retry-After is enough", func(t *testing.T) {
		v := client.Visit{SpaceID: "limited", VisitorID: "ann"}
		record(t, c, v)
		equal(t, "the second visit is recorded", record(t, connect(t, url, client.WithRetry(client.Retry{Attempts: 2, MaxWait: time.Minute})), v).Recorded, true)
	})

	t.Run("connections are kept", func(t *testing.T) {
		const callers, rounds = 16, 20
		var dials atomic.Int32
		ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{ConnectStart: func(_, _ string) { dials.Add(1) }})
		for range rounds {
			var group sync.WaitGroup
			for range callers {
				group.Go(func() { equal(t, "the error", c.Alive(ctx), nil) })
			}
			group.Wait()
		}
		if dials.Load() > 3*callers {
			t.Errorf("%d callers dialled %d times", callers, dials.Load())
		}
	})
}

type answer struct {
	status           int
	retryAfter, body string
}

var (
	created     = answer{201, "", `{"recorded":true,"visited_at":1798891200123}`}
	unavailable = answer{503, "1", `{"code":"unavailable"}`}
	unknown     = answer{504, "", `{"code":"unknown"}`}
)

func limited(seconds string) answer {
	return answer{429, seconds, `{"code":"rate_limited","scope":"visitor"}`}
}

// scripted gives the answers in turn, and the last one ever after. It keeps the requests' bodies.
func scripted(t *testing.T, answers ...answer) (_ *client.Client, bodies *[][]byte) {
	bodies = new([][]byte)
	return connect(t, "http://127.0.0.1", through(func(r *http.Request) (*http.Response, error) {
		a := answers[min(len(*bodies), len(answers)-1)]
		body, err := io.ReadAll(r.Body)
		*bodies = append(*bodies, body)
		return &http.Response{StatusCode: a.status, Header: http.Header{"Retry-After": {a.retryAfter}}, Body: io.NopCloser(strings.NewReader(a.body))}, err
	})), bodies
}

func TestPolicy(t *testing.T) {
	for name, test := range map[string]struct {
		answers  []answer
		deadline time.Duration
		want     error
		attempts int
		waited   time.Duration // before jitter
	}{
		"waits as told":          {[]answer{limited("3"), created}, time.Hour, nil, 2, 3 * time.Second},
		"not past the deadline":  {[]answer{limited("3")}, 2 * time.Second, client.ErrRateLimited, 1, 0},
		"not past MaxWait":       {[]answer{limited("3")}, time.Hour, client.ErrRateLimited, 2, 3 * time.Second},
		"not past Attempts":      {[]answer{unavailable}, time.Hour, client.ErrUnavailable, 4, 3 * time.Second},
		"backs off":              {[]answer{unknown}, time.Hour, client.ErrUnknown, 4, 350 * time.Millisecond},
		"doubt outlasts refusal": {[]answer{unknown, limited("60")}, time.Hour, client.ErrUnknown, 2, 50 * time.Millisecond},
		"a proxy's error":        {[]answer{{502, "", "<html>"}, created}, time.Hour, nil, 2, 50 * time.Millisecond},
		"bad input":              {[]answer{{400, "", `{"code":"invalid"}`}}, time.Hour, client.ErrInvalid, 1, 0},
		"another server":         {[]answer{{200, "", "<html>"}}, time.Hour, client.ErrUnexpected, 1, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c, bodies := scripted(t, test.answers...)
				ctx, cancel := context.WithTimeout(t.Context(), test.deadline)
				defer cancel()
				start := time.Now()
				_, err := c.Record(ctx, client.Visit{SpaceID: "bob", VisitorID: "ann"})
				if waited := time.Since(start); !errors.Is(err, test.want) || waited < test.waited || waited > test.waited*11/10 {
					t.Errorf("got %v after %v, want %v after %v", err, waited, test.want, test.waited)
				}
				equal(t, "the attempts", len(*bodies), test.attempts)
				equal(t, "the last attempt is the same as the first", bytes.Equal((*bodies)[0], (*bodies)[len(*bodies)-1]), true)
			})
		})
	}
}

func TestCancelEndsTheWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := scripted(t, limited("3"))
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		_, err := c.Record(ctx, client.Visit{SpaceID: "bob", VisitorID: "ann"})
		equal(t, "the error is Canceled", errors.Is(err, context.Canceled), true)
		refusal, _ := errors.AsType[*client.Error](err)
		equal(t, "the refusal", fmt.Sprint(refusal.Status, refusal.Scope, refusal.RetryAfter), "429visitor3s")
	})
}

func TestBatchSendsOnlyUnsettledItemsAgain(t *testing.T) {
	results := func(reasons ...client.Reason) answer {
		var body struct{ Results []client.Result }
		for _, reason := range reasons {
			body.Results = append(body.Results, client.Result{Recorded: reason == "", Reason: reason})
		}
		text, err := json.Marshal(body)
		check(t, err)
		return answer{200, "", string(text)}
	}
	synctest.Test(t, func(t *testing.T) {
		c, bodies := scripted(t,
			results("", "unavailable", "rate_limited", "unknown", "invalid", "unknown"),
			unavailable,
			results("", "duplicate", "unavailable"),
			results("unavailable"))
		got, err := c.RecordBatch(t.Context(), crowd("bob", 6))
		check(t, err)
		for i, reason := range []client.Reason{"", "", "rate_limited", "", "invalid", "unknown"} {
			equal(t, fmt.Sprint("result ", i), got[i], client.Result{Recorded: reason == "", Reason: reason})
		}
		keys := map[string]bool{}
		for attempt, want := range []string{"012345", "135", "135", "5"} {
			var sent struct{ Visits []client.Visit }
			check(t, json.Unmarshal((*bodies)[attempt], &sent))
			var visitors []string
			for _, v := range sent.Visits {
				visitors, keys[v.VisitID] = append(visitors, v.VisitorID), true
			}
			equal(t, "the visitors sent", strings.Join(visitors, ""), want)
		}
		equal(t, "the keys used", len(keys), 6)
	})
}

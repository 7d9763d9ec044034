package client_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"footprints/client"
)

const latency = 10 * time.Millisecond

// fakeServer answers after latency, on synctest's clock. A read of the space N gets total_visits N.
// The space "limited" is refused once, and "hung" is never answered.
type fakeServer struct {
	batchAnswer *answer // replaces the answer to the first POST /batch

	mu      sync.Mutex
	sizes   []int // how many calls each request held
	longest int   // the bytes of the longest body
	limited bool
}

func (s *fakeServer) client(t *testing.T, options ...client.Option) *client.Client {
	return connect(t, "http://127.0.0.1", append(options, through(s.roundTrip))...)
}

func (s *fakeServer) roundTrip(r *http.Request) (*http.Response, error) {
	body, _ := io.ReadAll(r.Body)
	a, delay := s.answerRequest(r.URL.Path, body), time.After(latency)
	if strings.Contains(r.URL.Path+string(body), "hung") {
		delay = nil
	}
	select {
	case <-delay:
		return &http.Response{StatusCode: a.status, Body: io.NopCloser(strings.NewReader(a.body))}, nil
	case <-r.Context().Done():
		return nil, r.Context().Err()
	}
}

func (s *fakeServer) answerRequest(path string, body []byte) answer {
	s.mu.Lock()
	defer s.mu.Unlock()
	var batch struct{ Requests []struct{ Path string } }
	if path != "/batch" || json.Unmarshal(body, &batch) != nil {
		s.sizes = append(s.sizes, 1)
		return s.answerCall(path)
	}
	s.sizes, s.longest = append(s.sizes, len(batch.Requests)), max(s.longest, len(body))
	if a := s.batchAnswer; a != nil {
		s.batchAnswer = nil
		return *a
	}
	var responses []string
	for _, r := range batch.Requests {
		a := s.answerCall(r.Path)
		responses = append(responses, fmt.Sprintf(`{"status":%d,"body":%s}`, a.status, a.body))
	}
	return answer{200, "", `{"responses":[` + strings.Join(responses, ",") + `]}`}
}

func (s *fakeServer) answerCall(path string) answer {
	space := strings.Split(path, "/")[2]
	if space == "bad" {
		return answer{400, "", `{"code":"invalid"}`}
	}
	if space == "limited" && !s.limited {
		s.limited = true
		return answer{429, "", `{"code":"rate_limited","retry_after":2}`}
	}
	total, _ := strconv.Atoi(space)
	return answer{200, "", fmt.Sprintf(`{"total_visits":%d}`, total)}
}

// behindOneCall puts a read of the first space in flight, and then runs the calls at the same time.
func behindOneCall(t *testing.T, c *client.Client, first string, calls ...func()) {
	go c.Stats(t.Context(), first, "") //nolint:errcheck // it only has to be in flight
	synctest.Wait()
	var group sync.WaitGroup
	for _, call := range calls {
		group.Go(call)
	}
	group.Wait()
}

// reads makes calls that each expect their own answer.
func reads(t *testing.T, c *client.Client, count int) (calls []func()) {
	for n := range count {
		calls = append(calls, func() {
			got, err := c.Stats(t.Context(), strconv.Itoa(n), "")
			equal(t, "the error", err, nil)
			equal(t, "the answer", got.TotalVisits, int64(n))
		})
	}
	return calls
}

func TestAutomaticBatching(t *testing.T) {
	for name, test := range map[string]func(*testing.T, *fakeServer){
		"a lone call does not wait": testLoneCall, "calls share a request": testSharing, "it can be turned off": testNoBatching,
		"a hung call holds up no other": testHungCall, "errors and retries are each call's own": testOwnErrors,
		"contexts are each call's own": testOwnContexts, "limits": testBatchLimits,
		"a refused batch is sent call by call": testRefusedBatch, "a failed batch is retried": testFailedBatch,
	} {
		t.Run(name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, &fakeServer{}) }) })
	}
}

func testLoneCall(t *testing.T, s *fakeServer) {
	c, start := s.client(t), time.Now()
	for _, read := range reads(t, c, 3) {
		read()
	}
	equal(t, "the time and the requests", fmt.Sprint(time.Since(start), s.sizes), "30ms [1 1 1]")
}

func testSharing(t *testing.T, s *fakeServer) {
	c := s.client(t)
	behindOneCall(t, c, "0", reads(t, c, 63)...)
	equal(t, "the requests", fmt.Sprint(s.sizes), "[1 63]")
}

func testNoBatching(t *testing.T, s *fakeServer) {
	c := s.client(t, client.WithoutBatching())
	behindOneCall(t, c, "0", reads(t, c, 3)...)
	equal(t, "the requests", fmt.Sprint(s.sizes), "[1 1 1 1]")
}

func testHungCall(t *testing.T, s *fakeServer) {
	c, start := s.client(t), time.Now()
	behindOneCall(t, c, "hung", reads(t, c, 2)...)
	equal(t, "the time", time.Since(start), 2*time.Millisecond+latency)
}

func testOwnErrors(t *testing.T, s *fakeServer) {
	c, start := s.client(t), time.Now()
	behindOneCall(t, c, "0", append(reads(t, c, 2), func() {
		_, err := c.Stats(t.Context(), "bad", "")
		equal(t, "the bad call is invalid", errors.Is(err, client.ErrInvalid), true)
	}, func() {
		equal(t, "the limited call's error", c.MarkSeen(t.Context(), "limited", time.Time{}), nil)
		equal(t, "it waited as told", time.Since(start) > 2*time.Second, true)
	})...)
	equal(t, "the requests", fmt.Sprint(s.sizes), "[1 4 1]")
}

func testOwnContexts(t *testing.T, s *fakeServer) {
	c := s.client(t)
	removeWithin := func(space string, timeout time.Duration, want error) func() {
		return func() {
			ctx, cancel := context.WithTimeout(t.Context(), timeout)
			defer cancel()
			start := time.Now()
			err := c.Remove(ctx, space, "ann")
			if !errors.Is(err, want) || !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != timeout {
				t.Errorf("got %v after %v, want %v after %v", err, time.Since(start), want, timeout)
			}
		}
	}
	behindOneCall(t, c, "0", append(reads(t, c, 2),
		removeWithin("unsent", time.Millisecond, client.ErrUnavailable), removeWithin("sent", latency/2, client.ErrUnknown))...)
	equal(t, "the requests", fmt.Sprint(s.sizes), "[1 3]")

	// synctest fails the test if the request outlives its last caller.
	behindOneCall(t, c, "0", removeWithin("hung", time.Second, client.ErrUnknown), removeWithin("hung", time.Minute, client.ErrUnknown))
}

func testBatchLimits(t *testing.T, s *fakeServer) {
	c := s.client(t)
	behindOneCall(t, c, "0", reads(t, c, 2500)...)
	slices.Sort(s.sizes)
	equal(t, "the requests", fmt.Sprint(s.sizes), "[1 500 1000 1000]")

	s.sizes = nil
	behindOneCall(t, c, "0", slices.Repeat([]func(){func() {
		_, err := c.Visitors(t.Context(), "1", client.VisitorQuery{Limit: 100})
		equal(t, "the error", err, nil)
	}}, 300)...)
	equal(t, "the most pages of 100 rows", slices.Max(s.sizes), 200)

	behindOneCall(t, c, "0", slices.Repeat([]func(){func() {
		_, err := c.Record(t.Context(), client.Visit{SpaceID: "1", VisitorName: strings.Repeat("n", 10_000)})
		equal(t, "the error", err, nil)
	}}, 200)...)
	equal(t, "the bodies stay under 1 MiB", s.longest < 1<<20, true)
}

func testRefusedBatch(t *testing.T, s *fakeServer) {
	s.batchAnswer = &answer{413, "", "<html>"}
	c := s.client(t, client.WithRetry(client.Retry{}))
	behindOneCall(t, c, "0", reads(t, c, 3)...)
	equal(t, "the requests", fmt.Sprint(s.sizes), "[1 3 1 1 1]")
}

func testFailedBatch(t *testing.T, s *fakeServer) {
	s.batchAnswer = &unknown
	c := s.client(t)
	behindOneCall(t, c, "0", reads(t, c, 20)...)
	sent := 0
	for _, size := range s.sizes {
		sent += size
	}
	equal(t, "the calls sent", sent, 1+20+20)
}

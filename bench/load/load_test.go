package load

import (
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"
)

func serve(t *testing.T, handler http.HandlerFunc) (addr string) {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func TestTraffic(t *testing.T) {
	const spaces, known, n = 100, 25, 100_000
	traffic, twin, other := NewTraffic(1, spaces, 1, known), NewTraffic(1, spaces, 1, known), NewTraffic(2, spaces, 1, known)
	seen, bySpace, alike := map[Visit]bool{}, [spaces]float64{}, 0
	for i := range uint32(spaces * known) {
		seen[Known(i/known, i%known)] = true
	}
	for range n {
		visit := traffic.Next()
		if visit != twin.Next() {
			t.Fatal("one seed gave two sequences")
		}
		if visit == other.Next() {
			alike++
		}
		seen[visit] = true
		bySpace[visit.Space]++
	}
	if alike > n/100 {
		t.Errorf("two seeds agree on %d of %d visits", alike, n)
	}
	if got := traffic.Entries(); got != int64(len(seen)) {
		t.Errorf("Entries is %d, want %d", got, len(seen))
	}
	if revisits := 1 - float64(len(seen)-spaces*known)/n; math.Abs(revisits-RevisitShare) > 0.01 {
		t.Errorf("the share of revisits is %.3f", revisits)
	}
	if ratio := bySpace[0] / bySpace[9]; math.Abs(ratio-10) > 1 {
		t.Errorf("the first space has %.1f times the visits of the tenth, want 10", ratio)
	}
}

func TestMembersVisitEachOther(t *testing.T) {
	const spaces = 50
	traffic, seen := NewTraffic(1, spaces, 1, 0), map[Visit]bool{}
	traffic.AmongMembers()
	for range 5000 {
		visit := traffic.Next()
		if visit.Visitor == visit.Space || visit.Visitor >= spaces || !visit.Member {
			t.Fatalf("%+v is not a visit by another member", visit)
		}
		seen[visit] = true
	}
	if got := traffic.Entries(); got != int64(len(seen)) {
		t.Errorf("Entries is %d, want %d", got, len(seen))
	}
}

func TestAPageCountsOnlyIfAllItsPartsSucceed(t *testing.T) {
	const page = `{"status":201,"body":{"recorded":true}},{"status":200,"body":{"visitors":[{"visitor_id":"a"}],"stats":{"unique_visitors":1}}},`
	var r Request
	r.Pages(2, 1, func() Visit { return Visit{} })
	if done := r.done(http.StatusOK, []byte(page+`{"status":200},`+page+`{"status":503}`)); done != 1 {
		t.Errorf("%d pages count as done, want 1", done)
	}
}

func TestRefusalsAreNotCountedAsDone(t *testing.T) {
	// The padding makes net/http send the answer in chunks.
	addr := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, strings.Repeat(" ", 10_000)+`{"results":[{"recorded":true},{"recorded":false,"reason":"unavailable"}]}`)
	})
	batch := func(_ int, r *Request) { r.Batch(2, false, func(b []byte, _ int) []byte { return Visit{}.Item(b) }) }
	for want, source := range map[string]Source{"unavailable": batch, "wrong answer 200": func(_ int, r *Request) { r.Visit(Visit{}) }} {
		if _, err := Run(t.Context(), addr, Plan{Conns: 2, Requests: 4}, source); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the run gave %v, want an error with %q", err, want)
		}
	}
	result, err := Run(t.Context(), addr, Plan{Conns: 2, Requests: 4, Tolerant: true}, batch)
	if err != nil || result.Done != 4 || result.Failed != 4 || result.FirstFailure == nil {
		t.Errorf("the tolerant run gave %+v, %v", result, err)
	}
}

// All requests fall due in the first 20 ms of a stall of 100, so each must be charged with at least the rest of it.
func TestAStallIsChargedToEveryRequestDue(t *testing.T) {
	stall := sync.OnceFunc(func() { time.Sleep(100 * time.Millisecond) })
	addr := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		stall()
		w.WriteHeader(http.StatusCreated)
	})
	result, err := Run(t.Context(), addr, Plan{Conns: 1, Requests: 20, Rate: 1000}, func(_ int, r *Request) { r.Visit(Visit{}) })
	if err != nil || result.Done != 20 || result.Latencies[0] < 80*time.Millisecond {
		t.Errorf("the run gave %+v, %v", result, err)
	}
}

package window

import (
	"math/rand/v2"
	"testing"
	"time"

	"footprints/internal/visit"
)

// judge holds a limiter to its promise, from the exact times of the visits that it accepted.
type judge struct {
	t        *testing.T
	limit    int
	window   time.Duration
	slack    time.Duration
	accepted []time.Duration
}

func (j *judge) see(now, wait time.Duration) {
	j.t.Helper()
	var mustWait, mayWait time.Duration
	if n := len(j.accepted); n >= j.limit {
		mustWait = j.accepted[n-j.limit] + j.window - now
		mayWait = max(mustWait+j.slack, 0)
	}
	if wait < mustWait || wait > mayWait {
		j.t.Fatalf("at %v the wait is %v; it must be from %v to %v", now, wait, mustWait, mayWait)
	}
	if wait == 0 {
		j.accepted = append(j.accepted, now)
	}
}

func (j *judge) resetAfter(shape Shape, now time.Duration) time.Duration {
	for _, at := range j.accepted {
		if expiry := shape.Expiry(at); expiry > now {
			return expiry - now
		}
	}
	return 0
}

func pause(random *rand.Rand, window time.Duration, perWindow int) time.Duration {
	switch n := random.IntN(40 * perWindow); {
	case n == 0:
		return time.Duration(random.Int64N(int64(3 * window)))
	case n%2 == 0:
		return 0
	}
	return time.Duration(random.Int64N(int64(window) * 2 / int64(perWindow)))
}

func TestRingKeepsItsPromiseAcrossReloads(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 1))
		buckets, window := 1+random.IntN(12), time.Duration(1+random.IntN(90))*time.Second
		shape := NewShape(window, buckets)
		j := judge{t: t, limit: 1 + random.IntN(20), window: window, slack: shape.width + time.Duration(buckets)}
		var ring Ring
		now := time.Duration(seed%2) * time.Duration(random.Int64N(2e18)) // even seeds start in the first window
		for range 500 {
			if random.IntN(20) == 0 {
				ring = Ring{}
				for _, at := range j.accepted {
					ring.Restore(shape, shape.Expiry(at), 1, now)
				}
			}
			if got, want := ring.ResetAfter(shape, now), j.resetAfter(shape, now); got != want {
				t.Fatalf("seed %d: the oldest visit stops counting after %v, want %v", seed, got, want)
			}
			wait := ring.Wait(shape, j.limit, now)
			j.see(now, wait)
			switch {
			case wait == 0:
				ring.Add(shape, now)
			case random.IntN(5) == 0:
				if now += wait; ring.Wait(shape, j.limit, now) != 0 {
					t.Fatalf("seed %d: refused again after waiting as told", seed)
				}
			}
			now += pause(random, window, j.limit)
		}
	}
}

func TestBurstsOnBothSidesOfAnEdgeShareOneLimit(t *testing.T) {
	shape := NewShape(time.Second, 10)
	var ring Ring
	for range 5 {
		ring.Add(shape, 5099*time.Millisecond)
	}
	if wait := ring.Wait(shape, 5, 6*time.Second); wait != 100*time.Millisecond {
		t.Fatalf("the second burst waits %v", wait)
	}
}

func TestEachVisitorHasTheirOwnLimit(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 2))
		shape := NewShape(time.Minute, 10)
		limit := 1 + random.IntN(40)
		judges := make([]judge, 1+random.IntN(30)) // both sides of scanLimit
		for i := range judges {
			judges[i] = judge{t: t, limit: limit, window: time.Minute, slack: shape.width}
		}
		var visitors Visitors
		var now time.Duration
		for range 5000 {
			who := random.IntN(1 + random.IntN(len(judges)))
			wait := visitors.Wait(visit.VisitorKey(who), limit, now)
			judges[who].see(now, wait)
			if wait == 0 {
				visitors.Add(visit.VisitorKey(who), shape.Expiry(now))
			}
			now += pause(random, time.Minute, limit*len(judges))
		}
		if visitors.Expire(now + 2*time.Minute); visitors.Bytes() != 0 {
			t.Fatalf("seed %d: %d bytes are kept after the window", seed, visitors.Bytes())
		}
	}
}

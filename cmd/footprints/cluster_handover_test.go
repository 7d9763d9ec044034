package main_test

import (
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"footprints/internal/testkit/apitest"
	"footprints/internal/testkit/pgtest"
)

func TestClusterGrowsRestartsAndShrinksWithoutAFailure(t *testing.T) {
	t.Parallel()
	database := pgtest.URL(t)
	f := newFleet(t, unhurried, database)
	traffic := f.startTraffic()
	before := f.settle()
	// Only the partitions of a node that came or went may move.
	settled := func(n *fleetNode) {
		t.Helper()
		after := f.settle()
		for p := range after {
			if before[p] != after[p] && before[p] != n.id && after[p] != n.id {
				t.Errorf("partition %d moved between two nodes that stayed", p)
			}
		}
		before = after
		traffic.flow()
	}

	settled(f.add(database))
	settled(f.add(database))
	for _, n := range f.nodes {
		f.stop(n)
		settled(n)
		f.start(n)
		settled(n)
	}
	for _, n := range f.nodes[:2] {
		f.stop(n)
		settled(n)
	}

	traffic.finish()
	for _, failure := range traffic.failures {
		t.Error(failure)
	}
	if unclean := f.nodes[2].status().Cluster.Unclean; len(unclean) > 0 {
		t.Errorf("clean stops left unclean journals: %+v", unclean)
	}
}

func TestClusterKeepsOneLimitAndItsRetryKeysThroughHandovers(t *testing.T) {
	t.Parallel()
	const spaces, eachRound, limit = 16, 6, 1 + 2*6 + 3
	database := pgtest.URL(t)
	flags := slices.Concat(unhurried, []string{"--space-limit", fmt.Sprint(limit), "--limit-window", "1h", "--flush-interval", "1h"})
	f := newFleet(t, flags, database, database, database)
	const keyed = `{"visitor_id": "ann", "visit_id": "first"}`
	path := func(space int) string { return apitest.Space(trafficSpace(space)) + "/visits" }
	for space := range spaces {
		f.nodes[space%3].Must(http.StatusCreated, "POST", path(space), keyed)
	}

	var accepted [spaces]atomic.Int32
	for round, restarted := range f.nodes {
		var posting sync.WaitGroup
		for i := range eachRound {
			posting.Go(func() {
				for space := range spaces {
					n := f.pick(i + space)
					answer, err := n.Try("POST", path(space), fmt.Sprintf(`{"visitor_id": "v%d-%d"}`, round, i))
					n.inFlight.Done()
					if answer.Status == http.StatusCreated {
						accepted[space].Add(1)
					} else if answer.Status != http.StatusTooManyRequests {
						t.Errorf("a visit got %d %s, %v", answer.Status, answer.Body, err)
					}
				}
			})
		}
		f.stop(restarted)
		f.start(restarted)
		posting.Wait()
		f.settle()
		for space := range spaces {
			if got, want := int(accepted[space].Load()), min((round+1)*eachRound, limit-1); got != want {
				t.Errorf("after round %d, space %d has accepted %d visits, want %d", round, space, got, want)
			}
			if body := restarted.Must(http.StatusOK, "POST", path(space), keyed).Body; body != `{"recorded":false,"reason":"duplicate"}` {
				t.Errorf("a retry after a handover got %s", body)
			}
		}
	}
	for space := range spaces {
		for _, n := range f.nodes {
			answer := n.Must(http.StatusTooManyRequests, "POST", path(space), `{"visitor_id": "late"}`)
			if answer.Header.Get("Retry-After") == "1" || answer.Header.Get("RateLimit-Policy") != fmt.Sprintf(`"space";q=%d;w=3600`, limit) {
				t.Errorf("a refusal has the headers %v", answer.Header)
			}
		}
	}
}

package main_test

import (
	"bufio"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"footprints/internal/testkit/apitest"
	"footprints/internal/testkit/pgtest"
)

// fleetStream is an event stream that has begun.
type fleetStream struct {
	t     testing.TB
	lines *bufio.Scanner
}

func (n *fleetNode) watch(space string) *fleetStream {
	n.T.Helper()
	response, err := (&http.Client{Timeout: time.Minute}).Get(n.Client.URL + apitest.Space(space) + "/events")
	if err != nil {
		n.T.Fatal(err)
	}
	n.T.Cleanup(func() { _ = response.Body.Close() })
	if response.StatusCode != http.StatusOK {
		n.T.Fatalf("a stream got %s", response.Status)
	}
	return &fleetStream{t: n.T, lines: bufio.NewScanner(response.Body)}
}

// expect reads the next event, whose data must begin with want. The end of the stream reads as "END".
func (s *fleetStream) expect(want string) {
	s.t.Helper()
	got, found := "", false
	for !found && s.lines.Scan() {
		got, found = strings.CutPrefix(s.lines.Text(), "data: ")
	}
	if !found {
		got = "END"
	}
	if !strings.HasPrefix(got, want) || s.lines.Err() != nil {
		s.t.Fatalf("a stream had %s, %v; want %s", got, s.lines.Err(), want)
	}
}

func TestClusterStreamsEventsThroughAnyNode(t *testing.T) {
	t.Parallel()
	database := pgtest.URL(t)
	f := newFleet(t, unhurried, database, database, database)
	var streams []*fleetStream
	for _, n := range f.nodes {
		streams = append(streams, n.watch("live"))
	}
	for i, c := range []struct {
		step
		event string
	}{
		{
			step{"POST", "/spaces/live/visits", `{"visitor_id": "fay", "visitor_name": "Fay", "visited_at": 1700000000}`},
			`{"visitor_id":"fay","visitor_name":"Fay","visited_at":1700000000000}`,
		},
		{step{"POST", "/spaces/live/visits", `{"anonymous": true, "visited_at": 1700000001}`}, `{"anonymous":true,"visited_at":1700000001000}`},
		{step{"DELETE", "/visitors/fay", ""}, `{"visitor_id":"fay"}`},
		{step{"PATCH", "/visitors/gus", `{"name": "Gus", "data": {"age": 7}}`}, ""},
		{
			step{"POST", "/spaces/live/visits", `{"visitor_id": "gus", "source": "search", "visited_at": 1700000002}`},
			`{"visitor_id":"gus","visitor_name":"Gus","visitor_data":{"age":7},"source":"search","visited_at":1700000002000}`,
		},
		{step{"PATCH", "/visitors/gus", `{"state": "hidden"}`}, `{"visitor_id":"gus"}`},
		{step{"POST", "/spaces/live/visits", `{"visitor_id": "gus", "visited_at": 1700000003}`}, `{"anonymous":true,"visited_at":1700000003000}`},
	} {
		if answer := f.nodes[i%3].Do(c.method, c.path, c.body); answer.Status >= 300 {
			t.Fatalf("%v got %d %s", c.step, answer.Status, answer.Body)
		}
		for _, s := range streams {
			if c.event != "" {
				s.expect(c.event)
			}
		}
	}
}

func TestClusterEndsOnlyTheStreamsOfAnOwnerThatGoes(t *testing.T) {
	t.Parallel()
	for name, remove := range map[string]func(*fleet, *fleetNode){
		"stopped": (*fleet).stop,
		"killed":  func(f *fleet, n *fleetNode) { n.Kill(); f.withdraw(n) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			database := pgtest.URL(t)
			f := newFleet(t, []string{"--lease", "5s", "--request-timeout", "30s"}, database, database, database)
			placed, reader := f.settle(), f.nodes[2]
			moves, stays := placed.spaceOn(f.nodes[0], "home"), placed.spaceOn(f.nodes[1], "home")
			ending, lasting := reader.watch(moves), reader.watch(stays)

			remove(f, f.nodes[0])
			ending.expect("END")
			again := reader.watch(moves)
			for space, s := range map[string]*fleetStream{moves: again, stays: lasting} {
				f.nodes[1].Visit(space, "ann")
				s.expect(`{"visitor_id":"ann"`)
			}
		})
	}
}

// BenchmarkForwardedIdleStreams is BenchmarkIdleStreams on a node that owns none of the spaces.
func BenchmarkForwardedIdleStreams(b *testing.B) {
	database := pgtest.URL(b)
	f := newFleet(b, append([]string{"--max-memory", "2.5GiB"}, unhurried...), database, database)
	placed := f.settle()
	streamServer{f.nodes[0].Client}.holdIdleStreams(b, func(i int) string { return placed.spaceOn(f.nodes[1], fmt.Sprint(i, "-")) })
}

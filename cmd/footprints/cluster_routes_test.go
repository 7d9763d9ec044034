package main_test

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"footprints/internal/testkit/apitest"
	"footprints/internal/testkit/pgtest"
	"footprints/internal/testkit/proctest"
	"footprints/internal/visit"
)

// clockFields differ between two runs of one script.
var clockFields = regexp.MustCompile(`"(exported_at|blocked_at|retry_after)":\d+`)

type step struct{ method, path, body string }

// everyRoute has writes, each followed by all the reads that it could change.
func everyRoute(wide string) (writes []step, reads []string) {
	day := time.Now().Add(-48 * time.Hour).Truncate(time.Hour).UnixMilli()
	var longest, spread []map[string]any
	for i := range int64(1000) {
		longest = append(longest, map[string]any{
			"space_id": wide, "visitor_id": fmt.Sprintf("%0128d", i), "visitor_name": strings.Repeat("é", 128), "visited_at": day + i, "visit_id": i,
		})
		spread = append(spread, map[string]any{"space_id": i % 40, "visitor_id": "ann", "anonymous": i%7 == 0, "visited_at": day + i*60_000})
	}
	spread[5], spread[6] = map[string]any{"space_id": "ann", "visitor_id": "ann"}, map[string]any{"space_id": "no visitor"}
	to := func(visitor string, minute int64, more string) step {
		return step{"POST", "/spaces/bob/visits", fmt.Sprintf(`{"visitor_id": %q, "visited_at": %d%s}`, visitor, day+minute*60_000, more)}
	}
	writes = []step{
		to("ann", 1, `, "visitor_name": "安 <b>"`), to("cy", 2, `, "visit_id": "k"`), to("cy", 3, `, "visit_id": "k"`),
		to("di", 4, `, "anonymous": true`), to("bob", 5, ""), to("ann", 6, ""), to("ann", 7, ""), to("ed", 8, ""),
		{"PUT", "/spaces/bob/seen", fmt.Sprintf(`{"until": %d}`, day+120_000)},
		{"PUT", "/spaces/bob/blocks/ed", ""}, to("ed", 9, ""), {"DELETE", "/spaces/bob/blocks/ed", ""},
		{"DELETE", "/spaces/bob/visitors/cy", ""}, to("cy", 1, ""),
		{"POST", "/visits", apitest.JSON(map[string]any{"visits": spread})},
		{"POST", "/visits", apitest.JSON(map[string]any{"visits": longest, "backfill": true})},
		{"DELETE", "/visitors/ann", ""}, {"DELETE", "/spaces/bob", ""},
	}
	return writes, []string{
		"/spaces/bob/visitors", "/spaces/bob/visitors?limit=1&include=visit_count,stats", fmt.Sprint("/spaces/bob/visitors?since=", day+180_000),
		"/spaces/bob/stats?tz=Asia/Kathmandu", fmt.Sprintf("/spaces/bob/counts?step=minute&from=%d&to=%d", day, day+2000*60_000),
		"/spaces/bob/blocks", "/spaces/" + wide + "/visitors?limit=100",
	}
}

func TestClusterAnswersAsALoneNodeDoes(t *testing.T) {
	t.Parallel()
	flags := slices.Concat(unhurried, []string{"--visitor-limit", "2", "--limit-window", "1h", "--flush-interval", "1h"})
	lone := apitest.New(t, proctest.Start(t, slices.Concat(flags, []string{"--database-url", pgtest.URL(t)})...).URL)
	database := pgtest.URL(t)
	f := newFleet(t, flags, database, database, database)
	same := func(s step, nodes ...*fleetNode) {
		t.Helper()
		describe := func(a apitest.Answer) string {
			remaining, _, _ := strings.Cut(a.Header.Get("RateLimit"), ";t=")
			return fmt.Sprintln(a.Status, remaining, clockFields.ReplaceAllString(a.Body, "$1"))
		}
		want := lone.Do(s.method, s.path, s.body)
		if want.Status >= 400 && want.Status != http.StatusTooManyRequests {
			t.Fatalf("%s %s: the lone node answered %d %s", s.method, s.path, want.Status, want.Body)
		}
		for _, n := range nodes {
			if got := describe(n.Do(s.method, s.path, s.body)); got != describe(want) {
				t.Fatalf("%s %s:\n got %.2000s\nwant %.2000s", s.method, s.path, got, describe(want))
			}
		}
	}

	wide := strings.Repeat("w", visit.MaxID)
	placed := f.settle()
	// Writes go to nodes that have to forward them.
	notOwning := func(space string) []*fleetNode {
		return slices.DeleteFunc(slices.Clone(f.nodes), func(n *fleetNode) bool { return n.id == placed[visit.KeyOfSpace(space).Partition()] })
	}
	writes, reads := everyRoute(wide)
	for i, write := range writes {
		entries := notOwning("bob")
		if strings.Contains(write.body, wide) {
			entries = notOwning(wide)
		}
		same(write, entries[i%2])
		if write.path == "/visits" || write.path == "/spaces/bob" {
			// The export flushes every node, which the list of spaces needs.
			for _, path := range []string{"/visitors/ann/export", "/visitors/bob/export", "/visitors/" + wide + "/export", "/visitors/ann/spaces"} {
				same(step{method: "GET", path: path}, f.nodes...)
			}
		}
		for _, path := range reads {
			same(step{method: "GET", path: path}, f.nodes...)
		}
	}

	var streams []*bufio.Scanner
	for _, n := range f.nodes {
		streams = append(streams, n.watch("live"))
	}
	f.nodes[0].Must(http.StatusCreated, "POST", "/spaces/live/visits", `{"visitor_id": "fay", "visitor_name": "Fay", "visited_at": 1700000000}`)
	f.nodes[1].Must(http.StatusCreated, "POST", "/spaces/live/visits", `{"anonymous": true, "visited_at": 1700000001}`)
	f.nodes[2].Must(http.StatusNoContent, "DELETE", "/visitors/fay", "")
	for _, stream := range streams {
		var got []string
		for len(got) < 6 && stream.Scan() {
			if line := stream.Text(); line != "" && line[0] != ':' {
				got = append(got, line)
			}
		}
		if !slices.Equal(got, []string{
			"event: visit", `data: {"visitor_id":"fay","visitor_name":"Fay","visited_at":1700000000000}`,
			"event: visit", `data: {"anonymous":true,"visited_at":1700000001000}`, "event: removed", `data: {"visitor_id":"fay"}`,
		}) {
			t.Errorf("a stream had %q", got)
		}
	}
	for i, m := range f.nodes[0].status().Cluster.Members {
		if n := f.nodes[i]; m.ID != n.id || m.Address != n.peerAddress || m.State != "serving" {
			t.Errorf("member %d is %+v", i, m)
		}
	}
}

// watch returns once the stream has begun.
func (n *fleetNode) watch(space string) *bufio.Scanner {
	n.T.Helper()
	response, err := (&http.Client{Timeout: time.Minute}).Get(n.Client.URL + apitest.Space(space) + "/events")
	if err != nil {
		n.T.Fatal(err)
	}
	n.T.Cleanup(func() { _ = response.Body.Close() })
	return bufio.NewScanner(response.Body)
}

func TestClusterRefusesBadSettings(t *testing.T) {
	t.Parallel()
	database := pgtest.URL(t)
	member := newFleet(t, unhurried, database).nodes[0]
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()

	fill := strings.NewReplacer("DB", "--database-url="+database, "DIR", "--data-dir="+t.TempDir(),
		"SECRET", "--cluster-secret="+fleetSecret, "LISTEN", "--cluster-listen=127.0.0.1:0", "TAKEN", taken.Addr().String())
	for flags, want := range map[string]string{
		"DB DIR SECRET":                          "--cluster-secret needs --cluster-listen",
		"DB DIR --cluster-secret-file=secret":    "--cluster-secret-file needs --cluster-listen",
		"DB DIR --cluster-advertise=127.0.0.1:1": "--cluster-advertise needs --cluster-listen",
		"DB DIR":                                 "start every server with --cluster-listen",

		"LISTEN SECRET DIR":               "needs --database-url",
		"LISTEN SECRET DB --journal=disk": "--journal disk cannot go with --cluster-listen",
		"LISTEN DB DIR":                   "--cluster-secret must have at least 16 bytes",

		"LISTEN DB DIR --cluster-secret=fifteen-letters":  "--cluster-secret must have at least 16 bytes",
		"LISTEN DB DIR --cluster-secret=not-their-secret": "--cluster-secret has no secret in common",

		"SECRET DB DIR --cluster-listen=7400":                                 "--cluster-listen must be HOST:PORT",
		"SECRET DB DIR --cluster-listen=127.0.0.1:70000":                      "--cluster-listen must be HOST:PORT",
		"SECRET DB DIR --cluster-listen=:7400":                                "--cluster-advertise must say",
		"SECRET DB DIR --cluster-listen=[::]:7400":                            "--cluster-advertise must say",
		"SECRET DB DIR --cluster-listen=TAKEN":                                "--cluster-listen: failed to listen",
		"SECRET DB DIR --cluster-listen=TAKEN --cluster-advertise=localhost":  "--cluster-advertise must be HOST:PORT",
		"SECRET DB DIR --cluster-listen=TAKEN --cluster-advertise=0.0.0.0:80": "--cluster-advertise must name one host",
		"SECRET DB DIR LISTEN --cluster-advertise=127.0.0.1:7400":             "--cluster-listen needs a port",
	} {
		args := []string{"serve", "--listen=127.0.0.1:0"}
		for flag := range strings.FieldsSeq(flags) {
			args = append(args, fill.Replace(flag))
		}
		if _, stderr, code := proctest.Run(t, "", args...); code == 0 || !strings.Contains(stderr, want) || strings.Count(stderr, "\n")-strings.Count(stderr, "level=INFO") != 1 {
			t.Errorf("%s: exit code %d and %q, want one line with %q", flags, code, stderr, want)
		}
	}
	member.Visit("bob", "ann")
	if cluster := member.status().Cluster; len(cluster.Members) != 1 || len(cluster.Unclean) != 0 {
		t.Errorf("refused nodes left a trace: %+v", cluster)
	}
}

func TestClusterNodeThatSleptThroughANewSecretStops(t *testing.T) {
	t.Parallel()
	database := pgtest.URL(t)
	link := pgtest.NewProxy(t, database)
	f := newFleet(t, shortLease, link.URL(), database)
	sleeper, placed := f.nodes[0], f.settle()
	home := placed.spaceOn(sleeper, "home")
	sleeper.Visit(home, "ann")
	link.Cut()
	f.settle(f.nodes[1])
	f.stop(f.nodes[1])
	f.flags = slices.Concat(shortLease, []string{"--cluster-secret", "the secret that comes next"})
	f.start(f.nodes[1])

	link.Restore()
	if code := sleeper.Wait(); code == 0 || !strings.Contains(sleeper.Logs(), "--cluster-secret has no secret in common") {
		t.Errorf("the node with the old secret ended with %d", code)
	}
	f.settle(f.nodes[1])
	proctest.Eventually(t, "its last visit to show", func() bool { return f.nodes[1].IDs(home) == "ann" })
}

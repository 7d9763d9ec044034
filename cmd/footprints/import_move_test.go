package main_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"footprints/internal/localpg/child"
	"footprints/internal/testkit/apitest"
	"footprints/internal/testkit/mariadbtest"
	"footprints/internal/testkit/pgtest"
	"footprints/internal/testkit/proctest"
	"footprints/internal/testkit/valkeytest"
)

var moveRows = flag.Int("move-rows", 3000, "how many visits the old site has, in the test and the benchmark of a move")

type siteVisit struct {
	space, visitor string
	millis         int64
}

// siteHistory spreads visits over the last year, about 100 to a space. No visitor comes to a space twice unless revisits is set.
func siteHistory(revisits bool) []siteVisit {
	random, now := rand.New(rand.NewPCG(3, 4)), time.Now().UnixMilli()
	visits, spaces := make([]siteVisit, *moveRows), max(*moveRows/100, 1)
	for i := range visits {
		visitor := i / spaces
		if revisits {
			visitor = random.IntN(150)
		}
		space := i % spaces
		visits[i] = siteVisit{fmt.Sprint("s", space), fmt.Sprint("v", space+visitor), now - 1000 - random.Int64N(365*86400e3)}
	}
	return visits
}

// oldSite is the store that a site is moving away from.
type oldSite struct {
	record   func([]siteVisit) error
	password string
	source   []string // the arguments of import
	// overwrites is set when a visitor's new visit replaces their last one.
	overwrites bool
}

func mariadbSite(t testing.TB) oldSite {
	server := mariadbtest.Start(t)
	server.Exec(`CREATE TABLE visits (id serial PRIMARY KEY, owner varchar(20), viewer varchar(20), millis bigint)`)
	return oldSite{
		password: mariadbtest.Password,
		source:   []string{server.URL(), "--query", "SELECT owner AS space_id, viewer AS visitor_id, millis AS visited_at FROM visits"},
		record: func(visits []siteVisit) error {
			_, err := server.DB.Exec("INSERT INTO visits (owner, viewer, millis) VALUES " + sqlValues(visits))
			return err
		},
	}
}

func postgresSite(t testing.TB) oldSite {
	site := pgtest.URL(t)
	pgtest.Exec(t, site, `CREATE TABLE visits (space_id text, visitor_id text, visited_at bigint)`)
	return oldSite{
		source: []string{site, "--table", "visits"},
		record: func(visits []siteVisit) error {
			pgtest.Exec(t, site, "INSERT INTO visits VALUES "+sqlValues(visits))
			return nil
		},
	}
}

func sqlValues(visits []siteVisit) string {
	rows := make([]string, len(visits))
	for i, v := range visits {
		rows[i] = fmt.Sprintf("('%s', '%s', %d)", v.space, v.visitor, v.millis)
	}
	return strings.Join(rows, ", ")
}

func valkeySite(t testing.TB) oldSite {
	server := valkeytest.Start(t)
	return oldSite{
		password:   valkeytest.Password,
		source:     []string{"redis://" + server.Addr + "/0", "--keys", "visitors:{space_id}"},
		overwrites: true,
		record: func(visits []siteVisit) error {
			command := []string{"EVAL", "for i = 1, #ARGV, 3 do redis.call('ZADD', 'visitors:' .. ARGV[i], ARGV[i+1], ARGV[i+2]) end return 0", "0"}
			for _, v := range visits {
				command = append(command, v.space, fmt.Sprint(v.millis), v.visitor)
			}
			return server.Try(command...).Error()
		},
	}
}

func (s *oldSite) fill(t testing.TB, visits []siteVisit) {
	t.Helper()
	for batch := range slices.Chunk(visits, 5000) {
		if err := s.record(batch); err != nil {
			t.Fatal(err)
		}
	}
}

// importInto sets no time limit. On Linux it returns the most memory that the command had.
// The figure that wait gives would include this process's own, from before the exec.
func (s *oldSite) importInto(t testing.TB, database string, flags ...string) (peakKiB int) {
	t.Helper()
	cmd := proctest.Env{"FOOTPRINTS_SOURCE_PASSWORD=" + s.password}.Command(t, slices.Concat([]string{"import", "--database-url", database}, s.source, flags)...)
	var out strings.Builder
	cmd.Stdout, cmd.Stderr = &out, &out
	exited, err := child.Start(cmd, syscall.SIGKILL)
	if err != nil {
		t.Fatal(err)
	}
	for running := true; running; {
		select {
		case <-exited:
			running = false
		case <-time.After(50 * time.Millisecond):
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
			_, peak, _ := strings.Cut(string(status), "VmHWM:")
			_, _ = fmt.Sscan(peak, &peakKiB)
		}
	}
	if !cmd.ProcessState.Success() || s.password != "" && strings.Contains(out.String(), s.password) {
		t.Fatalf("import ended with %v:\n%s", cmd.ProcessState, &out)
	}
	return peakKiB
}

// TestMovingASiteThatStaysLive follows the recipe of docs/importing.md.
func TestMovingASiteThatStaysLive(t *testing.T) {
	for name, start := range map[string]func(testing.TB) oldSite{"MariaDB": mariadbSite, "Valkey": valkeySite} {
		t.Run(name, func(t *testing.T) {
			site, server := start(t), startLone(t, pgtest.URL(t), "--flush-interval", "500ms", "--visitor-limit", "0")
			visits := siteHistory(!site.overwrites)
			site.fill(t, visits)

			// The regulars keep coming. Half of them have been before.
			regulars := slices.Clone(visits[:min(len(visits), 60)])
			for i := 0; i < len(regulars); i += 2 {
				regulars[i].visitor += "-new"
			}
			switchAt := time.Now().Add(100 * time.Millisecond).UnixMilli()
			allHaveBeenPosted, stop := make(chan struct{}), make(chan struct{})
			var traffic errgroup.Group
			traffic.Go(func() error {
				for i, posted := 0, 0; ; i++ {
					select {
					case <-stop:
						return nil
					case <-time.After(2 * time.Millisecond):
					}
					v := regulars[i%len(regulars)]
					v.millis = time.Now().UnixMilli()
					visits = append(visits, v)
					if err := site.record([]siteVisit{v}); err != nil {
						t.Error(err)
					}
					if v.millis < switchAt {
						continue
					}
					body := apitest.JSON(map[string]any{"visitor_id": v.visitor, "visited_at": v.millis})
					if answer, err := server.Try("POST", apitest.Space(v.space)+"/visits", body); answer.Status != http.StatusCreated {
						t.Errorf("a visit got %+v, %v", answer, err)
					}
					if posted++; posted == len(regulars) {
						close(allHaveBeenPosted)
					}
				}
			})
			func() {
				defer func() { close(stop); _ = traffic.Wait() }()
				<-allHaveBeenPosted
				site.importInto(t, server.database, "--until", fmt.Sprint(switchAt), "--mark-seen")
			}()

			if site.overwrites {
				visits = slices.DeleteFunc(visits, func(v siteVisit) bool {
					return v.millis < switchAt && slices.ContainsFunc(regulars, func(r siteVisit) bool { return r.space == v.space && r.visitor == v.visitor })
				})
			}
			expectTally(t, server.Client, visits, switchAt)
		})
	}
}

// expectTally checks every list and total against the visits. Only those from unreadFrom on are unread.
func expectTally(t *testing.T, server apitest.Client, visits []siteVisit, unreadFrom int64) {
	t.Helper()
	lists := map[string]map[string]apitest.Entry{}
	for _, v := range visits {
		if lists[v.space] == nil {
			lists[v.space] = map[string]apitest.Entry{}
		}
		e := lists[v.space][v.visitor]
		at := max(e.At, v.millis)
		lists[v.space][v.visitor] = apitest.Entry{ID: v.visitor, At: at, Count: e.Count + 1, New: at >= unreadFrom}
	}
	for space, want := range lists {
		var total, unread int64
		for _, e := range want {
			if total += e.Count; e.New {
				unread++
			}
		}
		proctest.Eventually(t, space+" to match the tally", func() bool {
			list, got := server.Visitors(space, "limit=100&include=visit_count"), map[string]apitest.Entry{}
			for _, e := range list {
				got[e.ID] = e
			}
			stats := server.Stats(space)
			return len(list) == len(want) && maps.Equal(got, want) &&
				slices.IsSortedFunc(list, func(a, b apitest.Entry) int { return int(b.At - a.At) }) &&
				stats.Total == total && stats.Unique == int64(len(want)) && int64(stats.Unread) == unread
		})
	}
	t.Logf("%d visits to %d spaces match", len(visits), len(lists))
}

// BenchmarkImport times whole imports of the same rows from each kind of source, each into an empty database.
func BenchmarkImport(b *testing.B) {
	visits := siteHistory(false)
	csvSite := func(t testing.TB) oldSite {
		var text strings.Builder
		text.WriteString("space_id,visitor_id,visited_at\n")
		for _, v := range visits {
			fmt.Fprintf(&text, "%s,%s,%d\n", v.space, v.visitor, v.millis)
		}
		return oldSite{source: []string{writeTemp(t, text.String())}, record: func([]siteVisit) error { return nil }}
	}
	for _, source := range []struct {
		name  string
		start func(testing.TB) oldSite
	}{{"CSV", csvSite}, {"MariaDB", mariadbSite}, {"Postgres", postgresSite}, {"Valkey", valkeySite}} {
		b.Run(source.name, func(b *testing.B) {
			site := source.start(b)
			site.fill(b, visits)
			proctest.Binary(b)
			var peakKiB int
			for b.Loop() {
				b.StopTimer()
				database := pgtest.URL(b)
				b.StartTimer()
				peakKiB = max(peakKiB, site.importInto(b, database))
			}
			b.ReportMetric(float64(b.N*len(visits))/b.Elapsed().Seconds(), "rows/s")
			b.ReportMetric(float64(peakKiB)/1024, "peak-MiB")
		})
	}
}

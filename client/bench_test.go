package client_test

import (
	"fmt"
	"os/exec"
	"regexp"
	"strconv"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"footprints/client"
	"footprints/internal/testkit/apitest"
)

// BenchmarkClient times one caller against a real server, so the time is mostly the server's and its disk's.
// The allocations are the client's own.
func BenchmarkClient(b *testing.B) {
	c := connect(b, serve(b, "--space-limit", "0", "--visitor-limit", "0").URL)
	visits := crowd("bob", client.MaxBatch)
	b.Run("visit", func(b *testing.B) {
		b.ReportAllocs()
		for i := 0; b.Loop(); i++ {
			record(b, c, visits[i%len(visits)])
		}
	})
	for _, size := range []int{100, client.MaxBatch} {
		b.Run(fmt.Sprint("batch of ", size), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				results, err := c.RecordBatch(b.Context(), visits[:size])
				check(b, err)
				equal(b, "the last visit is recorded", results[size-1].Recorded, true)
			}
		})
	}
	for _, limit := range []int{20, client.MaxLimit} {
		b.Run(fmt.Sprint("read ", limit), func(b *testing.B) {
			_, err := c.RecordBatch(b.Context(), visits)
			check(b, err)
			b.ReportAllocs()
			for b.Loop() {
				page, err := c.Visitors(b.Context(), "bob", client.VisitorQuery{Limit: limit})
				check(b, err)
				equal(b, "the page's length", len(page.Visitors), limit)
			}
		})
	}
}

const (
	concurrentCallers = 64
	loadSpaces        = 1000
)

// BenchmarkServerCPU gives the server's CPU time for each call of 64 concurrent callers. Postgres is not counted.
// A third of the calls record a visit, a third read 20 visitors, and a third read a badge. Run `make web` first.
func BenchmarkServerCPU(b *testing.B) {
	for _, language := range []struct {
		name string
		load func(b *testing.B, url string, calls int, batching bool)
	}{{"go", loadFromGo}, {"typescript", loadFromNode}} {
		for _, batching := range []bool{false, true} {
			b.Run(fmt.Sprintf("client=%s/batching=%t", language.name, batching), func(b *testing.B) {
				url := serve(b, "--visitor-limit", "0").URL
				loadFromGo(b, url, 3*20*loadSpaces, true) // fills each space's first page
				before := serverCPUSeconds(b, url)
				b.ResetTimer()
				language.load(b, url, b.N, batching)
				b.StopTimer()
				b.ReportMetric((serverCPUSeconds(b, url)-before)*1e6/float64(b.N), "server-µs/op")
			})
		}
	}
}

// loadFromGo makes the same calls as typescript/test/load.js.
func loadFromGo(b *testing.B, url string, calls int, batching bool) {
	c := connect(b, url)
	if !batching {
		c = connect(b, url, client.WithoutBatching())
	}
	var next atomic.Int64
	var callers errgroup.Group
	for range concurrentCallers {
		callers.Go(func() (err error) {
			for n := int(next.Add(1)); n <= calls && err == nil; n = int(next.Add(1)) {
				space := strconv.Itoa(n / 3 % loadSpaces)
				switch n % 3 {
				case 0:
					_, err = c.Record(b.Context(), client.Visit{SpaceID: space, VisitorID: fmt.Sprint("v", n/3/loadSpaces%50)})
				case 1:
					_, err = c.Visitors(b.Context(), space, client.VisitorQuery{})
				default:
					_, err = c.SelectStats(b.Context(), space, "", "unread")
				}
			}
			return err
		})
	}
	check(b, callers.Wait())
}

func loadFromNode(b *testing.B, url string, calls int, batching bool) {
	run(b, exec.Command("node", "typescript/test/load.js", url, strconv.Itoa(calls), strconv.FormatBool(batching)))
}

func serverCPUSeconds(b *testing.B, url string) float64 {
	metrics := apitest.New(b, url).Must(200, "GET", "/metrics", "").Body
	match := regexp.MustCompile(`\nprocess_cpu_seconds_total (\S+)`).FindStringSubmatch(metrics)
	if match == nil {
		b.Fatal("/metrics has no process_cpu_seconds_total")
	}
	seconds, err := strconv.ParseFloat(match[1], 64)
	check(b, err)
	return seconds
}

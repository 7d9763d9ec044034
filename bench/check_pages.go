package main

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"footprints/bench/load"
	"footprints/bench/report"
	"footprints/bench/stack"
)

// flushInterval is the server's default. A phase of this length holds exactly one flush.
const flushInterval = 5 * time.Second

// statsAgainstList reads one space as fast as it answers, while visits arrive at a fixed rate. Both figures include those visits.
func (c *checker) statsAgainstList(ctx context.Context, visitors int) error {
	data := dataset{spaces: 1, visitorsEach: visitors}
	traffic := data.traffic(c.seed, 0)
	visit := func(i int, r *load.Request) {
		if visitors <= 100 {
			r.Visit(load.Known(0, uint32(i%visitors))) // newcomers would soon make it a large space
		} else {
			r.Visit(traffic.Next())
		}
	}
	return c.withData(ctx, stack.Spec{}, data, func(s *stack.Stack) error {
		if err := warm(ctx, s.Servers[0].Addr, workload{dataset: data}, traffic); err != nil {
			return err
		}
		stats, list := spacePath(0, "/stats"), spacePath(0, "/visitors?limit=20")
		read := func(path string, lasting time.Duration) (load.Result, error) {
			plan := load.Plan{Conns: connections, Requests: endless, Duration: lasting}
			return s.Dialer(0).Run(ctx, plan, func(_ int, r *load.Request) { r.Plain(http.MethodGet, path, "", http.StatusOK) })
		}
		for _, rate := range []int{10, 10_000} {
			var costs [2]float64
			visits, err := alongside(ctx, s, rate, visit, func() error {
				// The first stats of a space may load what later ones then keep up to date.
				if _, err := read(stats, flushInterval); err != nil {
					return err
				}
				for i, path := range []string{stats, list} {
					t, err := meter(s, func() (load.Result, error) { return read(path, c.lasting(flushInterval)) })
					if err != nil {
						return err
					}
					costs[i] = t.cost()
				}
				return nil
			})
			if err = cmp.Or(err, visits.FirstFailure); err != nil {
				return err
			}
			what := fmt.Sprintf("Stats against a list, %s visitors, %s visits a second", report.Count(visitors), report.Count(visits.Rate()))
			c.judgeRatio(what, costs[0], costs[1], 1)
		}
		return nil
	})
}

// lookups counts the queries behind batches of 30 reads, each of spaces that no earlier batch has loaded.
// Lease renewals fall into the counts of a few batches, so the figure is the median.
func (c *checker) lookups(ctx context.Context) error {
	const size, batches = 30, 9
	kinds := []struct {
		name string
		path func(space uint32) string
	}{
		{"look-ups in cold spaces", func(space uint32) string { return spacePath(space, visitorPath(load.Known(space, 0))) }},
		{"look-ups past the 100 in memory", func(space uint32) string {
			space -= size * batches // those that the look-ups above have loaded
			return spacePath(space, visitorPath(load.Known(space, 1)))
		}},
		{"badges of cold spaces", func(space uint32) string { return spacePath(space, "/stats?fields=unread") }},
	}
	for nodes := 1; nodes <= 2; nodes++ {
		data := dataset{spaces: len(kinds) * size * batches, visitorsEach: 120}
		err := c.withData(ctx, stack.Spec{Nodes: nodes, Relayed: true}, data, func(s *stack.Stack) error {
			next := uint32(0)
			for _, kind := range kinds {
				queries := make([]int64, batches)
				for i := range queries {
					before := s.Relay.Queries()
					_, err := once(ctx, s, func(r *load.Request) {
						r.Many(size, 1, func(b []byte, _ int) []byte {
							next++
							return fmt.Appendf(b, `{"path":%q}`, kind.path(next-1))
						})
					})
					if err != nil {
						return err
					}
					queries[i] = s.Relay.Queries() - before
				}
				slices.Sort(queries)
				c.judge(fmt.Sprintf("Queries for 30 %s, nodes: %d", kind.name, nodes), report.Count(queries[batches/2]),
					"1 on each node", queries[batches/2] <= int64(nodes))
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// distantStats starts with every space cold, so that stats and visits both need Postgres.
func (c *checker) distantStats(ctx context.Context) error {
	return c.withData(ctx, stack.Spec{Relayed: true}, usualData, func(s *stack.Stack) error {
		s.Relay.SetRoundTrip(distant)
		readers, visitors := usualData.traffic(c.seed+1, 1), usualData.traffic(c.seed, 0.6)
		var visits load.Result
		stats, err := alongside(ctx, s, 2000, func(_ int, r *load.Request) {
			r.Plain(http.MethodGet, spacePath(readers.Space(), "/stats"), "", http.StatusOK)
		}, func() (err error) {
			plan := load.Plan{Conns: connections, Requests: c.length(5000), Rate: 500, Tolerant: true}
			visits, err = s.Dialer(0).Run(ctx, plan, func(_ int, r *load.Request) { oneVisit(visitors, r) })
			return err
		})
		if err != nil {
			return err
		}
		c.judge("500 visits a second, 20 ms from Postgres", failures(visits), "none fails", visits.Failed == 0)
		c.note(report.Count(stats.Rate())+" stats calls a second beside them", failures(stats))
		return nil
	})
}

// crowd sends different people to one space under the default limits, up to the limit of a minute.
func (c *checker) crowd(ctx context.Context) error {
	for _, people := range []int{c.size(20_000), c.size(600_000)} {
		err := c.with(ctx, stack.Spec{DefaultLimits: true}, func(s *stack.Stack) error {
			before, err := s.Servers[0].LiveHeap(ctx)
			if err != nil {
				return err
			}
			plan := load.Plan{Conns: 16, Requests: max(1, people/batchSize), Tolerant: true}
			result, err := s.Dialer(0).Run(ctx, plan, func(i int, r *load.Request) {
				r.Batch(batchSize, false, func(b []byte, k int) []byte { return load.Known(0, uint32(i*batchSize+k)).Item(b) })
			})
			if err = cmp.Or(err, s.Settle(ctx)); err != nil {
				return err
			}
			after, err := s.Servers[0].LiveHeap(ctx)
			if err != nil {
				return err
			}
			c.judge(fmt.Sprintf("%s people to one space in %s", report.Count(people), seconds(result.Elapsed)), failures(result),
				"none fails", result.Failed == 0 && result.Elapsed < time.Minute)
			c.note("Growth of the live heap, limiters included", report.MiB(int64(after-before))+" MiB")
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

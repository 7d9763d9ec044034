package main

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"sort"
	"time"

	"footprints/bench/load"
	"footprints/bench/report"
	"footprints/bench/stack"
)

// memberChange is a request about one visitor.
type memberChange struct{ name, method, body string }

var (
	rename = memberChange{"Rename", http.MethodPatch, `{"name":"Renamed"}`}
	hide   = memberChange{"Hide", http.MethodPatch, `{"state":"hidden"}`}
	unhide = memberChange{"Return to visible", http.MethodPatch, `{"state":"visible"}`}
	erase  = memberChange{"Erasure", http.MethodDelete, ""}
)

func (m memberChange) of(v load.Visit, r *load.Request) {
	r.Plain(m.method, visitorPath(v), m.body, http.StatusNoContent)
}

// firstVisitor is the one visitor of a space in these checks, who has been to no other.
func firstVisitor(space int) load.Visit { return load.Known(uint32(space), 0) }

// activate visits n spaces, and makes sure that all stay in memory.
func activate(ctx context.Context, s *stack.Stack, n int, visit func(i int) load.Visit) error {
	progress("activating %s spaces", report.Count(n))
	if err := s.Preload(ctx, n, visit); err != nil {
		return err
	}
	active, err := activeSpaces(ctx, s)
	if err == nil && active < n {
		err = fmt.Errorf("%d spaces are active, want %d", active, n)
	}
	return cmp.Or(err, s.AwaitIdle(ctx))
}

// changes makes each change to visitors of its own. The cost includes a read of each space concerned, as it may do work that was put off.
func (c *checker) changes(ctx context.Context) error {
	kinds, few, many := []memberChange{rename, hide, erase}, c.size(5000), c.size(500_000)
	each := max(1, few/len(kinds))
	costs := map[int][]float64{}
	for _, spaces := range []int{few, many} {
		err := c.with(ctx, stack.Spec{}, func(s *stack.Stack) error {
			if err := activate(ctx, s, spaces, firstVisitor); err != nil {
				return err
			}
			for k, kind := range kinds {
				t, err := meter(s, func() (load.Result, error) {
					plan := load.Plan{Conns: 16, Requests: each}
					changed, err := s.Dialer(0).Run(ctx, plan, func(i int, r *load.Request) { kind.of(firstVisitor(k*each+i), r) })
					_, readErr := s.Dialer(0).Run(ctx, plan, func(i int, r *load.Request) { r.Read(uint32(k*each+i), 0) })
					return changed, cmp.Or(err, readErr)
				})
				if err != nil {
					return err
				}
				costs[spaces] = append(costs[spaces], t.cost())
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	for k, kind := range kinds {
		c.judgeRatio(fmt.Sprintf("%s beside %s against %s active spaces", kind.name, report.Count(many), report.Count(few)), costs[many][k], costs[few][k], 1.5)
	}
	return nil
}

// erasures erases one visitor of each of 1,000 active spaces. A space that was unloaded would need a query to be read.
func (c *checker) erasures(ctx context.Context) error {
	data := dataset{spaces: c.size(largestBatch), visitorsEach: 25}
	return c.withData(ctx, stack.Spec{Relayed: true}, data, func(s *stack.Stack) error {
		if err := warm(ctx, s.Servers[0].Addr, workload{dataset: data}, data.traffic(0, 0)); err != nil {
			return err
		}
		s.Relay.SetRoundTrip(distant)
		took, err := once(ctx, s, func(r *load.Request) {
			r.Many(data.spaces, 1, func(b []byte, i int) []byte {
				return fmt.Appendf(b, `{"method":"DELETE","path":%q}`, visitorPath(firstVisitor(i)))
			})
		})
		if err != nil {
			return err
		}
		c.judge(report.Count(data.spaces)+" erasures in a batch, 20 ms from Postgres", seconds(took), "under 2 s", took < 2*time.Second)
		active, err := activeSpaces(ctx, s)
		if err != nil {
			return err
		}
		reads, err := s.Dialer(0).Run(ctx, load.Plan{Conns: 1, Requests: data.spaces}, func(i int, r *load.Request) { r.Read(uint32(i), pageSize) })
		slow := len(reads.Latencies) - sort.Search(len(reads.Latencies), func(i int) bool { return reads.Latencies[i] >= distant })
		c.judge("Spaces afterwards", fmt.Sprintf("%d unloaded, %d took 20 ms to read", data.spaces-active, slow), "none", active == data.spaces && slow == 0)
		return cmp.Or(err, checkStored(ctx, s.Database, int64(data.entries()-data.spaces)))
	})
}

// traveller changes a visitor of 200,000 active spaces, while others visit, read and block in those and in cold ones.
func (c *checker) traveller(ctx context.Context) error {
	spaces, traveller := c.size(200_000), load.Visit{Visitor: 7}
	return c.with(ctx, stack.Spec{Flags: []string{"--request-timeout", "1m"}}, func(s *stack.Stack) error {
		err := activate(ctx, s, spaces, func(i int) load.Visit { return load.Visit{Space: uint32(i), Visitor: traveller.Visitor} })
		if err != nil {
			return err
		}
		traffic := load.NewTraffic(c.seed, 2*spaces, 0.6, 0)
		other := func(i int, r *load.Request) {
			switch {
			case i%50 == 0:
				r.Plain(http.MethodPut, spacePath(traffic.Space(), "/blocks/troll"), "", http.StatusNoContent)
			case i%2 == 0:
				r.Read(traffic.Space(), 0)
			default:
				oneVisit(traffic, r)
			}
		}
		for _, change := range []memberChange{hide, unhide, erase} {
			var took time.Duration
			others, err := alongside(ctx, s, 2000, other, func() (err error) {
				time.Sleep(100 * time.Millisecond) // for the other requests to be under way
				took, err = once(ctx, s, func(r *load.Request) { change.of(traveller, r) })
				return err
			})
			if err != nil {
				return err
			}
			c.judge(fmt.Sprintf("%s, for a visitor of %s spaces, in %s: other requests", change.name, report.Count(spaces), seconds(took)),
				failures(others), "p99 under 50 ms", others.Failed == 0 && others.Percentile(0.99) < 50*time.Millisecond)
		}
		return nil
	})
}

// profiles runs the page workload with no profiles, and with 2 million, among them those of all its members.
// The two servers take turns, since the machine's speed drifts by more than the goal allows.
func (c *checker) profiles(ctx context.Context) error {
	const maxMemory, turns = 512 << 20, 5
	w := pageWorkload("", "", memberData, c.length(40_000), 1)
	count, spec := max(w.spaces, c.size(2_000_000)), stack.Spec{Flags: []string{"--max-memory", "512MiB"}}
	return c.withData(ctx, spec, w.dataset, func(without *stack.Stack) error {
		return c.withData(ctx, spec, w.dataset, func(with *stack.Stack) error {
			if err := c.importRows(ctx, with, "profiles", profileHeader, count, profileRow); err != nil {
				return err
			}
			costs, err := c.inTurns(ctx, w, turns, with, without)
			if err != nil {
				return err
			}
			c.judgeRatio("A page with "+report.Count(count)+" profiles against none", costs[0], costs[1], 1.2)
			_, peak, err := with.Servers[0].Resident()
			c.judge("Peak resident size with them", report.MiB(peak)+" MiB", "within --max-memory 512MiB", peak <= maxMemory)
			return err
		})
	})
}

// inTurns runs a workload on each stack in turn, several times over, and returns each one's mean cost.
func (c *checker) inTurns(ctx context.Context, w workload, turns int, stacks ...*stack.Stack) ([]float64, error) {
	costs, traffic := make([]float64, len(stacks)), make([]*load.Traffic, len(stacks))
	for i, s := range stacks {
		traffic[i] = w.traffic(c.seed, w.exponent)
		if err := cmp.Or(warm(ctx, s.Servers[0].Addr, w, traffic[i]), s.AwaitIdle(ctx)); err != nil {
			return nil, err
		}
	}
	for range turns {
		for i, s := range stacks {
			t, err := measure(ctx, s, s.Dialer(0), load.Plan{Conns: connections, Requests: w.requests}, func(_ int, r *load.Request) { w.next(traffic[i], r) })
			if err != nil {
				return nil, err
			}
			costs[i] += t.cost() / float64(turns)
		}
	}
	return costs, nil
}

const profileHeader = "visitor_id,name,data,state"

// profileRow gives member i a name and an avatar, and hides every tenth.
func profileRow(b []byte, i int) []byte {
	member, state := load.Visit{Visitor: uint32(i), Member: true}, "visible"
	if i%10 == 0 {
		state = "hidden"
	}
	b = member.Name(append(member.VisitorID(b), ','))
	return fmt.Appendf(b, `,"{""avatar"":""https://example.com/%d.jpg""}",%s`, i, state)
}

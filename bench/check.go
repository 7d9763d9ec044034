package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"footprints/bench/load"
	"footprints/bench/report"
	"footprints/bench/stack"
)

// distant is the round trip to a Postgres in another region.
const distant = 20 * time.Millisecond

// check measures one goal on a stack of its own.
type check struct {
	name string
	run  func(*checker, context.Context) error
}

func (c check) id() string { return c.name }

var allChecks = []check{
	{"stats-small", func(c *checker, ctx context.Context) error { return c.statsAgainstList(ctx, 100) }},
	{"stats-large", func(c *checker, ctx context.Context) error { return c.statsAgainstList(ctx, c.size(1_000_000)) }},
	{"lookups", (*checker).lookups},
	{"distant-stats", (*checker).distantStats},
	{"crowd", (*checker).crowd},
	{"callers", (*checker).callers},
	{"journal", (*checker).journal},
	{"changes", (*checker).changes},
	{"erasures", (*checker).erasures},
	{"traveller", (*checker).traveller},
	{"profiles", (*checker).profiles},
	{"digest", (*checker).digest},
	{"retention", (*checker).retention},
}

// checker is the bench with the table of what the checks have seen.
type checker struct {
	*bench
	current string
	table   report.Table
}

// check carries on after one that cannot be measured, and fails at the end. A missed goal is a result, not a failure.
func (b *bench) check(ctx context.Context) (failures error) {
	checks, err := pick("-checks", b.checks, allChecks)
	if err != nil {
		return err
	}
	c := &checker{bench: b, table: report.Table{Labels: 5, Header: []string{"Check", "Measured", "Seen", "Goal", "Met"}}}
	for _, check := range checks {
		c.current = check.name
		if err := check.run(c, ctx); err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", check.name, err))
		}
		if ctx.Err() != nil {
			break
		}
	}
	b.print("Goals. CPU is that of the whole stack.", &c.table)
	return failures
}

// judge adds a figure that has a goal.
func (c *checker) judge(what, seen, goal string, met bool) {
	verdict := "NO"
	if met {
		verdict = "yes"
	}
	c.add(what, seen, goal, verdict)
}

// note adds a figure that has no goal.
func (c *checker) note(what, seen string) { c.add(what, seen, "", "") }

// judgeRatio adds two costs in microseconds, of which the first may be at most limit times the second.
func (c *checker) judgeRatio(what string, cost, base, limit float64) {
	c.judge(what, fmt.Sprintf("%.1f against %.1f µs: %.2fx", cost, base, cost/base), fmt.Sprintf("at most %gx", limit), cost <= limit*base)
}

func (c *checker) add(what, seen, goal, verdict string) {
	c.table.Add(c.current, what, seen, goal, verdict)
	progress("%s: %s: %s %s", c.current, what, seen, verdict)
}

// lasting scales a length of time.
func (c *checker) lasting(d time.Duration) time.Duration {
	return max(100*time.Millisecond, time.Duration(float64(d)*c.scale))
}

// withData runs Footprints on a copy of a data set, none of which is in its memory yet.
func (c *checker) withData(ctx context.Context, spec stack.Spec, data dataset, use func(*stack.Stack) error) (err error) {
	if spec.Template, err = c.template(ctx, stack.Spec{}, data); err != nil {
		return err
	}
	return c.with(ctx, spec, use)
}

// importRows runs `footprints import` on a CSV file of n rows, which is the quickest way to a large table.
func (c *checker) importRows(ctx context.Context, s *stack.Stack, kind, header string, n int, row func(b []byte, i int) []byte) error {
	progress("importing %s %s", report.Count(n), kind)
	file := filepath.Join(c.Dir, "rows.csv")
	if err := errors.Join(writeRows(file, header, n, row), s.Servers[0].Stop()); err != nil {
		return err
	}
	if err := c.footprints(ctx, s.Database, nil, "import", file, "--kind", kind); err != nil {
		return err
	}
	return errors.Join(s.Database.Vacuum(ctx), s.Serve(ctx, s.Servers[0]))
}

// alongside sends requests at a fixed rate for as long as do runs, and tallies refusals instead of stopping at one.
func alongside(ctx context.Context, s *stack.Stack, rate int, source load.Source, do func() error) (result load.Result, err error) {
	done := make(chan struct{})
	var group errgroup.Group
	group.Go(func() (err error) {
		plan := load.Plan{Conns: min(rate, 4*connections), Requests: endless, Rate: rate, Tolerant: true, Until: done}
		result, err = s.Dialer(0).Run(ctx, plan, source)
		return err
	})
	err = do()
	close(done)
	err = errors.Join(err, group.Wait())
	return result, err
}

// once sends one request, which must succeed, and says how long it took.
func once(ctx context.Context, s *stack.Stack, fill func(*load.Request)) (time.Duration, error) {
	result, err := s.Dialer(0).Run(ctx, load.Plan{Conns: 1, Requests: 1}, func(_ int, r *load.Request) { fill(r) })
	return result.Percentile(1), err
}

func activeSpaces(ctx context.Context, s *stack.Stack) (int, error) {
	status, err := s.Servers[0].Status(ctx)
	return status.Spaces.Active, err
}

// failures describes the failed part of a result.
func failures(r load.Result) string {
	text := fmt.Sprintf("%s of %s failed, p99 %s ms", report.Count(r.Failed), report.Count(r.Done+r.Failed), report.Millis(r.Percentile(0.99)))
	if r.FirstFailure != nil {
		progress("the first failure: %v", r.FirstFailure)
	}
	return text
}

func seconds(d time.Duration) string { return fmt.Sprintf("%.2f s", d.Seconds()) }

func spacePath(space uint32, rest string) string {
	return "/spaces/" + string(load.SpaceID(nil, space)) + rest
}

func visitorPath(v load.Visit) string { return "/visitors/" + string(v.VisitorID(nil)) }

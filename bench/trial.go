package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"footprints/bench/load"
	"footprints/bench/report"
	"footprints/bench/stack"
)

const (
	// briefShare is the part of a workload that a brief contender runs: one in so many requests.
	briefShare = 8
	// warmReads opens connections to Postgres and grows the heap, however few spaces there are to load.
	warmReads = 2000
)

// lonePlan gives each visit the server to itself: one connection, with a pause after each answer.
var lonePlan = load.Plan{Conns: 1, Requests: 200, Rate: 200}

// trial is one workload measured once on one stack.
type trial struct {
	load.Result
	cpu  stack.CPU
	lone load.Result // only after a fixed arrival rate
}

// each is microseconds for each operation.
func (t trial) each(cpu time.Duration) float64 { return cpu.Seconds() * 1e6 / float64(t.Done) }

func (t trial) cost() float64 { return t.each(t.cpu.Total()) }

var errNoBatchRoute = errors.New("the server has no POST /batch")

// entrant is a running stack that is ready for a workload.
type entrant struct {
	*stack.Stack
	dial    load.Dialer
	plan    load.Plan
	source  load.Source
	traffic *load.Traffic
}

func (b *bench) enter(ctx context.Context, w workload, c contender) (_ *entrant, err error) {
	if c.spec.Template, err = b.template(ctx, c.spec, w.dataset); err != nil {
		return nil, err
	}
	s, err := b.Start(ctx, c.spec)
	if err != nil {
		return nil, err
	}
	traffic := w.traffic(b.seed, w.exponent)
	if err := prepare(ctx, s, c, w, traffic); err != nil {
		defer s.Close(ctx)
		return nil, s.Explain(err)
	}
	plan := load.Plan{Conns: connections, Requests: w.requests, Rate: w.rate}
	if c.brief {
		plan.Requests = max(1, w.requests/briefShare)
	}
	return &entrant{s, s.Dialer(c.entry), plan, func(_ int, r *load.Request) { w.next(traffic, r) }, traffic}, nil
}

// verify proves that what was metered was the whole job.
func (e *entrant) verify(ctx context.Context) error {
	return errors.Join(checkConfined(ctx, e.Stack), checkStored(ctx, e.Database, e.traffic.Entries()))
}

func (b *bench) trial(ctx context.Context, w workload, c contender, label string) (t trial, err error) {
	e, err := b.enter(ctx, w, c)
	if err != nil {
		return t, err
	}
	defer e.Close(ctx)
	defer func() { err = e.Explain(err) }()
	stopProfile, err := b.startProfile(ctx, e.Stack, c.spec.Kind, label)
	if err != nil {
		return t, err
	}
	t, err = measure(ctx, e.Stack, e.dial, e.plan, e.source)
	if err := errors.Join(err, stopProfile()); err != nil {
		return t, err
	}
	if err := e.verify(ctx); err != nil || w.rate == 0 {
		return t, err
	}
	t.lone, err = e.dial.Run(ctx, lonePlan, e.source)
	return t, err
}

// prepare fills a stack that has no template, and warms it up.
func prepare(ctx context.Context, s *stack.Stack, c contender, w workload, traffic *load.Traffic) error {
	if len(s.Servers) > 1 {
		if err := confine(ctx, traffic, w.spaces, s.Servers[0]); err != nil {
			return err
		}
	}
	if c.spec.Template == nil && s.Database != nil {
		if err := s.Preload(ctx, w.entries(), w.visits(traffic)); err != nil {
			return err
		}
	}
	if c.spec.Kind == stack.Site {
		return nil // it has all its spaces in memory already
	}
	server := s.Servers[c.entry]
	if has, err := server.HasBatchRoute(ctx); err != nil || w.batched && !has {
		return cmp.Or(err, errNoBatchRoute)
	}
	if err := warm(ctx, server.Addr, w, traffic); err != nil {
		return fmt.Errorf("warming up: %w", err)
	}
	return nil
}

// with runs a stack for the length of a function.
func (b *bench) with(ctx context.Context, spec stack.Spec, use func(*stack.Stack) error) error {
	s, err := b.Start(ctx, spec)
	if err != nil {
		return err
	}
	defer s.Close(ctx)
	return s.Explain(use(s))
}

// measure meters the stack from the first request until its deferred writes are done.
func measure(ctx context.Context, s *stack.Stack, dial load.Dialer, plan load.Plan, source load.Source) (trial, error) {
	return meter(s, func() (load.Result, error) {
		result, err := dial.Run(ctx, plan, source)
		if err != nil {
			return result, err
		}
		return result, s.Settle(ctx)
	})
}

// meter notes the CPU that the stack uses while do runs.
func meter(s *stack.Stack, do func() (load.Result, error)) (t trial, err error) {
	before, err := s.CPU()
	if err != nil {
		return t, err
	}
	if t.Result, err = do(); err != nil {
		return t, err
	}
	after, err := s.CPU()
	t.cpu = after.Since(before)
	return t, err
}

// checkStored proves that the metered time covered every write.
func checkStored(ctx context.Context, db *stack.Database, want int64) error {
	if db == nil {
		return nil
	}
	got, err := db.Entries(ctx)
	if err == nil && got != want {
		err = fmt.Errorf("the database holds %d entries after the last flush, want %d", got, want)
	}
	return err
}

// warm only reads, so it leaves no flush behind to be measured. It loads every space, or of a cold workload just the busiest.
func warm(ctx context.Context, addr string, w workload, traffic *load.Traffic) error {
	spaces := w.spaces
	if w.cold {
		spaces = max(1, spaces/1000)
	}
	_, err := load.Run(ctx, addr, load.Plan{Conns: connections, Requests: max(spaces, warmReads)}, func(i int, r *load.Request) {
		r.Read(traffic.Ranked(uint32(i%spaces)), min(pageSize, w.visitorsEach))
	})
	return err
}

// confine keeps the traffic to n spaces that one node owns.
func confine(ctx context.Context, traffic *load.Traffic, n int, owner *stack.Server) error {
	status, err := owner.Status(ctx)
	if err != nil {
		return err
	}
	var owned []uint32
	for space := uint32(0); len(owned) < n; space++ {
		if status.Owns(load.SpaceID(nil, space)) {
			owned = append(owned, space)
		} else if len(owned) == 0 && space > 10_000 {
			return fmt.Errorf("node %q owns no partition by its own status", status.Node.ID)
		}
	}
	traffic.Confine(owned)
	return nil
}

// checkConfined proves that in a cluster the first node served every space, so that no request that counts as forwarded was local.
func checkConfined(ctx context.Context, s *stack.Stack) error {
	if len(s.Servers) < 2 {
		return nil
	}
	status, err := s.Servers[1].Status(ctx)
	if err == nil && status.Spaces.Active > 0 {
		err = fmt.Errorf("partitions moved during the trial: the second node has %d active spaces", status.Spaces.Active)
	}
	return err
}

func (b *bench) startProfile(ctx context.Context, s *stack.Stack, kind stack.Kind, label string) (stop func() error, err error) {
	var saves []func() error
	stop = func() (err error) {
		for _, save := range saves {
			err = errors.Join(err, save())
		}
		return err
	}
	if b.profile == "" || kind != stack.Ours {
		return stop, nil
	}
	if err := os.MkdirAll(b.profile, 0o750); err != nil {
		return nil, err
	}
	for i, server := range s.Servers {
		name := label
		if len(s.Servers) > 1 {
			name += fmt.Sprint("-node", i)
		}
		save, err := server.Profile(ctx, filepath.Join(b.profile, name+".pprof"))
		if err != nil {
			return nil, err
		}
		saves = append(saves, save)
	}
	return stop, nil
}

type templateKey struct {
	stack.Kind
	binary string
	dataset
}

// template fills a database once, through the stack's own batch route, for every trial to start from a copy of.
// The site has none, as its data is in Valkey, and nor has a cluster, as who owns a space is not known until it runs.
func (b *bench) template(ctx context.Context, spec stack.Spec, data dataset) (db *stack.Database, err error) {
	if spec.Kind == stack.Floor || spec.Kind == stack.Site || spec.Nodes > 1 {
		return db, nil
	}
	if spec.Kind == stack.Valkey {
		spec.Kind = stack.Postgres // the same table
	}
	key := templateKey{spec.Kind, spec.Binary, data}
	if db = b.templates[key]; db != nil {
		return db, nil
	}
	progress("preloading %s entries", report.Count(data.entries()))
	err = b.with(ctx, stack.Spec{Kind: spec.Kind, Binary: spec.Binary}, func(s *stack.Stack) error {
		visit := data.visits(data.traffic(0, 0))
		_, err := load.Fill(ctx, s.Servers[0].Addr, 4, data.entries(), largestBatch, true, func(b []byte, i int) []byte { return visit(i).Item(b) })
		if err != nil {
			return fmt.Errorf("preloading: %w", err)
		}
		db, err = s.Keep(ctx)
		return err
	})
	b.templates[key] = db
	return db, err
}

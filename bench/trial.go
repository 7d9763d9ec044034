package main

import (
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
	// A lone visit has the server to itself: one connection, with a pause after each answer.
	loneRate, loneVisits = 200, 200
	// warmReads opens connections to Postgres and grows the heap, however few spaces there are to load.
	warmReads = 2000
)

// trial is one workload measured once on one stack.
type trial struct {
	load.Result
	cpu  stack.CPU
	lone load.Result // only after a fixed arrival rate
}

// each is microseconds for each operation.
func (t trial) each(cpu time.Duration) float64 { return cpu.Seconds() * 1e6 / float64(t.Done) }

func (t trial) cost() float64 { return t.each(t.cpu.Total()) }

func (b *bench) trial(ctx context.Context, w workload, c contender, label string) (t trial, err error) {
	if c.spec.Template, err = b.template(ctx, c.spec.Kind, w.dataset); err != nil {
		return t, err
	}
	err = b.with(ctx, c.spec, func(s *stack.Stack) error {
		addr, traffic := s.Servers[c.entry].Addr, w.traffic(b.seed)
		source := func(_ int, r *load.Request) { w.next(traffic, r) }
		if len(s.Servers) > 1 {
			if err := confine(ctx, traffic, w.spaces, s.Servers[0]); err != nil {
				return err
			}
		}
		if err := warm(ctx, addr, w, traffic); err != nil {
			return fmt.Errorf("warming up: %w", err)
		}
		plan := load.Plan{Conns: connections, Requests: w.requests, Rate: w.rate}
		if c.brief {
			plan.Requests = max(1, w.requests/briefShare)
		}
		stopProfile, err := b.startProfile(ctx, s, c.spec.Kind, label)
		if err != nil {
			return err
		}
		t, err = measure(ctx, s, addr, plan, source)
		if err := errors.Join(err, stopProfile()); err != nil {
			return err
		}
		if err := checkStored(ctx, s.Database, traffic.Entries()); err != nil || w.rate == 0 {
			return err
		}
		t.lone, err = load.Run(ctx, addr, load.Plan{Conns: 1, Requests: loneVisits, Rate: loneRate}, source)
		return err
	})
	return t, err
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
func measure(ctx context.Context, s *stack.Stack, addr string, plan load.Plan, source load.Source) (t trial, err error) {
	before, err := s.CPU()
	if err != nil {
		return t, err
	}
	if t.Result, err = load.Run(ctx, addr, plan, source); err != nil {
		return t, err
	}
	if err := s.Settle(ctx); err != nil {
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
	dataset
}

// template fills a database once, through the stack's own batch route, for every trial to start from a copy of.
func (b *bench) template(ctx context.Context, kind stack.Kind, data dataset) (db *stack.Database, err error) {
	if kind == stack.Redis {
		kind = stack.Postgres // the same table
	}
	key := templateKey{kind, data}
	if db = b.templates[key]; db != nil || kind == stack.Floor || data.visitorsEach == 0 {
		return db, nil
	}
	progress("preloading %s entries", report.Count(data.spaces*data.visitorsEach))
	err = b.with(ctx, stack.Spec{Kind: kind}, func(s *stack.Stack) error {
		if _, err := load.Fill(ctx, s.Servers[0].Addr, 4, data.spaces*data.visitorsEach, largestBatch, true, data.item); err != nil {
			return fmt.Errorf("preloading: %w", err)
		}
		db, err = s.Keep(ctx)
		return err
	})
	b.templates[key] = db
	return db, err
}

// item appends visit number i of those that make up the data set, space by space.
func (d dataset) item(b []byte, i int) []byte {
	return load.Known(uint32(i/d.visitorsEach), uint32(i%d.visitorsEach)).Item(b)
}

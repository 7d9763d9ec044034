package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"footprints/bench/load"
	"footprints/bench/stack"
)

// turnsOf makes a turn last about a tenth of a second, but never so short that the connections are not all busy.
func turnsOf(w workload) int {
	const mostTurns, leastForEach = 80, 4
	return min(max(w.requests/(leastForEach*connections), 1), mostTurns)
}

// runInTurns measures all lanes at once: the stacks stay up side by side, and take short turns at their requests.
// A machine whose speed moves from second to second then slows them all alike.
func (b *bench) runInTurns(ctx context.Context, w workload, lanes []*lane, run int) error {
	var runners []*runner
	for _, l := range lanes {
		r, err := b.newRunner(ctx, w, l)
		if l.sitsOut(err) {
			progress("%-22s left out: %v", l.label(w, run), errNoBatchRoute)
			continue
		}
		if err != nil {
			return fmt.Errorf("%s: %w", l.label(w, run), err)
		}
		defer r.close(ctx)
		runners = append(runners, r)
	}
	each := func(step func(*runner) error) error {
		defer slices.Reverse(runners)
		for _, r := range runners {
			if err := r.Explain(step(r)); err != nil {
				return fmt.Errorf("%s: %w", r.lane.label(w, run), err)
			}
		}
		return nil
	}
	err := each(func(r *runner) error { return r.start(ctx) })
	for turn, turns := 0, turnsOf(w); err == nil && turn < turns; turn++ {
		err = each(func(r *runner) error { return r.takeTurn(ctx, turn, turns) })
	}
	if err != nil {
		return err
	}
	if err := each(func(r *runner) error { return r.finish(ctx) }); err != nil {
		return err
	}
	return each(func(r *runner) error {
		r.lane.add(r.trial, w, run)
		return r.verify(ctx)
	})
}

// runner is a lane's stack during one run in turns.
type runner struct {
	*entrant
	lane   *lane
	conns  []load.Caller // kept from turn to turn, since opening them is no part of the workload
	before stack.CPU
	trial  trial
}

func (b *bench) newRunner(ctx context.Context, w workload, l *lane) (*runner, error) {
	own, err := b.apart(ctx, l.name)
	if err != nil {
		return nil, err
	}
	e, err := own.enter(ctx, w, l.contender)
	if err != nil {
		return nil, err
	}
	return &runner{entrant: e, lane: l}, nil
}

// apart gives a contender a Postgres of its own, because its flushes also fall in the turns of the others.
func (b *bench) apart(ctx context.Context, name string) (*bench, error) {
	if b.others[name] == nil {
		own, err := openBench(ctx, b.options)
		if err != nil {
			return nil, err
		}
		b.others[name] = own
	}
	return b.others[name], nil
}

// start comes after all stacks are warm, since a server closes a connection that stays silent for long.
func (r *runner) start(ctx context.Context) (err error) {
	for range r.plan.Conns {
		conn, err := r.dial(ctx)
		if err != nil {
			return err
		}
		r.conns = append(r.conns, conn)
	}
	r.before, err = r.CPU()
	return err
}

func (r *runner) takeTurn(ctx context.Context, turn, turns int) error {
	plan, idle := r.plan, r.conns
	plan.Requests = r.plan.Requests*(turn+1)/turns - r.plan.Requests*turn/turns
	lend := load.Dialer(func(context.Context) (conn load.Caller, _ error) {
		conn, idle = lent{idle[0]}, idle[1:]
		return conn, nil
	})
	before, errBefore := stack.OwnCPU()
	result, err := lend.Run(ctx, plan, r.source)
	after, errAfter := stack.OwnCPU()
	r.trial.cpu.Generator += after - before
	r.trial.Done += result.Done
	r.trial.Elapsed += result.Elapsed
	r.trial.Latencies = append(r.trial.Latencies, result.Latencies...)
	return errors.Join(err, errBefore, errAfter)
}

// lent is a connection that outlives the turn that uses it.
type lent struct{ load.Caller }

func (lent) Close() {}

func (r *runner) finish(ctx context.Context) error {
	if err := r.Settle(ctx); err != nil {
		return err
	}
	after, err := r.CPU()
	used := after.Since(r.before)
	used.Generator = r.trial.cpu.Generator // which counts only this stack's turns
	r.trial.cpu = used
	slices.Sort(r.trial.Latencies)
	return err
}

func (r *runner) close(ctx context.Context) {
	for _, conn := range r.conns {
		conn.Close()
	}
	r.Close(ctx)
}

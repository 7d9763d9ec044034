package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"footprints/bench/report"
	"footprints/bench/stack"
)

func (b *bench) compare(ctx context.Context) error {
	contenders, err := b.contenders()
	if err != nil {
		return err
	}
	return b.contest(ctx, b.allWorkloads(), contenders)
}

// cluster sends the same requests to the node that owns their spaces, and to the other one of two.
func (b *bench) cluster(ctx context.Context) error {
	workloads, err := pick("-workloads", "page,visit,batch", b.allWorkloads())
	if err != nil {
		return err
	}
	pair := stack.Spec{Kind: stack.Ours, Nodes: 2}
	return b.contest(ctx, workloads, []contender{
		{name: "local", title: "Local", spec: pair},
		{name: "forwarded", title: "Forwarded", spec: pair, entry: 1},
	})
}

// contest runs each workload on each contender, and compares all with the first.
func (b *bench) contest(ctx context.Context, workloads []workload, contenders []contender) error {
	workloads, err := pick("-workloads", b.workloads, workloads)
	if err != nil {
		return err
	}
	var heats []heat
	for _, w := range workloads {
		var h heat
		if h, err = b.heat(ctx, w, contenders); err != nil {
			break
		}
		if len(h.lanes) > 0 {
			heats = append(heats, h)
		}
	}
	// What was measured before a failure is still worth having.
	b.printHeats(heats)
	if err != nil {
		return err
	}
	return b.drawHeats(heats)
}

// heat reverses the order in every other run, so that a drift in the machine's speed favours nobody.
func (b *bench) heat(ctx context.Context, w workload, contenders []contender) (heat, error) {
	h := heat{workload: w}
	for _, c := range contenders {
		if w.suits(c) {
			h.lanes = append(h.lanes, &lane{contender: c})
		}
	}
	runLanes, order := b.runOneByOne, slices.Clone(h.lanes)
	if b.turns && w.rate == 0 {
		runLanes = b.runInTurns
	}
	for run := 1; run <= b.runs; run++ {
		if err := runLanes(ctx, w, order, run); err != nil {
			return h, err
		}
		slices.Reverse(order)
	}
	h.lanes = slices.DeleteFunc(h.lanes, func(l *lane) bool { return len(l.trials) == 0 })
	return h, nil
}

// runOneByOne gives each stack the machine to itself for a whole trial.
func (b *bench) runOneByOne(ctx context.Context, w workload, lanes []*lane, run int) error {
	for _, l := range lanes {
		switch t, err := b.trial(ctx, w, l.contender, l.label(w, run)); {
		case l.sitsOut(err):
			progress("%-22s left out: %v", l.label(w, run), errNoBatchRoute)
		case err != nil:
			return fmt.Errorf("%s: %w", l.label(w, run), err)
		default:
			l.add(t, w, run)
		}
	}
	return nil
}

// heat is all runs of one workload.
type heat struct {
	workload
	lanes []*lane
}

// lane is one contender's trials, in the order of the runs.
type lane struct {
	contender
	trials []trial
}

func (l *lane) label(w workload, run int) string { return fmt.Sprintf("%s-%s-%d", w.name, l.name, run) }

// sitsOut reports whether err only says that another binary is too old for the workload.
func (l *lane) sitsOut(err error) bool { return errors.Is(err, errNoBatchRoute) && l.spec.Binary != "" }

func (l *lane) add(t trial, w workload, run int) {
	progress("%-22s %6.1f µs of CPU each, %9s a second for %4.1f s, p99 %s ms (generator: %.1f µs)",
		l.label(w, run), t.cost(), report.Count(t.Rate()), t.Elapsed.Seconds(), report.Millis(t.Percentile(0.99)), t.each(t.cpu.Generator))
	l.trials = append(l.trials, t)
}

// medianBy picks the trial in the middle by some figure; of two in the middle, the higher.
func medianBy[T cmp.Ordered](l *lane, figure func(trial) T) trial {
	sorted := slices.SortedFunc(slices.Values(l.trials), func(a, b trial) int { return cmp.Compare(figure(a), figure(b)) })
	return sorted[len(sorted)/2]
}

func median[T cmp.Ordered](l *lane, figure func(trial) T) T { return figure(medianBy(l, figure)) }

// ratios gives the lane's cost over that of base, taken within each run.
func (l *lane) ratios(base *lane) (lowest, middle, highest float64) {
	ratios := make([]float64, len(l.trials))
	for run, t := range l.trials {
		ratios[run] = t.cost() / base.trials[run].cost()
	}
	slices.Sort(ratios)
	return ratios[0], ratios[len(ratios)/2], ratios[len(ratios)-1]
}

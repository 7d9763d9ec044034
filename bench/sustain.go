package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"footprints/bench/load"
	"footprints/bench/report"
	"footprints/bench/stack"
)

const (
	sustainFor = 10 * time.Minute
	linesEvery = 30 * time.Second
	sampleGap  = 250 * time.Millisecond
)

// sustain carries on through refusals, to show how the server fares afterwards, and fails at the end.
func (b *bench) sustain(ctx context.Context) error {
	total := time.Duration(float64(sustainFor) * b.scale)
	period := min(linesEvery, total)
	traffic := load.NewTraffic(b.seed, 10_000, 1, 0)
	table := report.Table{Header: []string{
		"Seconds", "Visits/s", "Refused", "p99 ms", "Rows", "Flush lag s", "Journal MiB", "Resident MiB", "Server µs", "Postgres µs", "Generator µs",
	}}
	return b.with(ctx, stack.Spec{}, func(s *stack.Stack) (err error) {
		stopProfile, err := b.startProfile(ctx, s, stack.Ours, "sustain")
		if err != nil {
			return err
		}
		defer func() {
			err = errors.Join(err, stopProfile())
			b.print("Batches of 100 at full load. Lag, journal and resident size are the highest seen in each period, and CPU is for each visit.\n"+
				"The generator's work never changes, so its CPU shows how the machine's own speed moved.", &table)
		}()
		var refusal error
		for elapsed := period; elapsed <= total; elapsed += period {
			var high highs
			t, err := meter(s, func() (result load.Result, err error) {
				result, high, err = loadAndWatch(ctx, s.Servers[0], period, traffic)
				return result, err
			})
			if err != nil {
				return err
			}
			rows, err := s.Database.EstimateEntries(ctx)
			if err != nil {
				return err
			}
			refusal = cmp.Or(refusal, t.FirstFailure)
			table.Add(report.Count(elapsed.Seconds()), report.Count(t.Rate()), report.Count(t.Failed), report.Millis(t.Percentile(0.99)),
				report.Count(rows), tenths(high.lag), report.MiB(high.journal), report.MiB(high.resident),
				tenths(t.each(t.cpu.Server)), tenths(t.each(t.cpu.Postgres)), fmt.Sprintf("%.2f", t.each(t.cpu.Generator)))
			progress("%s", labelled(table.Header, table.Rows[len(table.Rows)-1]))
		}
		if refusal != nil {
			return fmt.Errorf("visits were refused, first by %w", refusal)
		}
		if err := s.Settle(ctx); err != nil {
			return err
		}
		return checkStored(ctx, s.Database, traffic.Entries())
	})
}

func labelled(header, row []string) string {
	cells := make([]string, len(row))
	for i := range row {
		cells[i] = header[i] + ": " + row[i]
	}
	return strings.Join(cells, "   ")
}

type highs struct {
	lag      float64
	journal  int64
	resident uint64
}

func loadAndWatch(ctx context.Context, server *stack.Server, period time.Duration, traffic *load.Traffic) (result load.Result, high highs, err error) {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		plan := load.Plan{Conns: connections, Requests: endless, Duration: period, Tolerant: true}
		result, err = load.Run(ctx, server.Addr, plan, func(_ int, r *load.Request) { oneBatch(traffic, r) })
		return err
	})
	group.Go(func() error {
		for end := time.Now().Add(period - sampleGap); time.Now().Before(end); time.Sleep(sampleGap) {
			status, err := server.Status(ctx)
			if err != nil {
				return err
			}
			resident, _, err := server.Resident()
			if err != nil {
				return err
			}
			high = highs{max(high.lag, status.Journal.OldestSeconds), max(high.journal, *status.Journal.UnflushedBytes), max(high.resident, resident)}
		}
		return nil
	})
	err = group.Wait()
	return result, high, err
}

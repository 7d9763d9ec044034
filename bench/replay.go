package main

import (
	"context"
	"fmt"
	"os"

	"footprints/bench/load"
	"footprints/bench/replay"
	"footprints/bench/report"
	"footprints/bench/stack"
)

const replayConnections = 16

// replay posts the file twice, each time to a fresh database: a check before the kill would give the server time to flush.
func (b *bench) replay(ctx context.Context) error {
	file, err := os.Open(b.file)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	rows, selfVisits, err := replay.Read(file)
	if err != nil {
		return fmt.Errorf("%s: %w", b.file, err)
	}
	tally := replay.NewTally(rows)
	table := report.Table{Labels: 2, Header: []string{"Checked", "Lists, counts, totals, trends", "Visits/s", "p99 ms", "Write transactions"}}
	for _, kill := range []bool{false, true} {
		when := "straight after the last answer"
		if kill {
			when = "after kill -9 and a restart"
		}
		err := b.with(ctx, stack.Spec{}, func(s *stack.Stack) error {
			result, writes, err := b.postAndCheck(ctx, s, rows, tally, kill)
			table.Add(when, "all match", report.Count(result.Rate()), report.Millis(result.Percentile(0.99)), report.Count(writes))
			return err
		})
		if err != nil {
			return fmt.Errorf("%s: %w", when, err)
		}
	}
	b.print(fmt.Sprintf("%s visits (%d self visits left out) make %s entries in %s spaces. The longest list has %s.",
		report.Count(len(rows)), selfVisits, report.Count(tally.Entries), report.Count(tally.Spaces()), report.Count(tally.LongestList)), &table)
	return nil
}

// postAndCheck counts write transactions from the first post to the end of the checks, lease renewals included.
func (b *bench) postAndCheck(ctx context.Context, s *stack.Stack, rows []replay.Row, tally *replay.Tally, kill bool) (result load.Result, writes int64, err error) {
	server := s.Servers[0]
	before, err := b.WriteTransactions(ctx)
	if err != nil {
		return result, 0, err
	}
	if result, err = b.post(ctx, server.Addr, rows); err != nil {
		return result, 0, err
	}
	if kill {
		server.Kill()
		if err := s.Serve(ctx, server); err != nil {
			return result, 0, err
		}
	}
	if err := tally.Check(ctx, server.Get); err != nil {
		return result, 0, err
	}
	if err := s.Settle(ctx); err != nil {
		return result, 0, err
	}
	if err := checkStored(ctx, s.Database, int64(tally.Entries)); err != nil {
		return result, 0, err
	}
	after, err := b.WriteTransactions(ctx)
	return result, after - before, err
}

func (b *bench) post(ctx context.Context, addr string, rows []replay.Row) (load.Result, error) {
	if b.batch > 0 {
		return load.Fill(ctx, addr, replayConnections, len(rows), b.batch, false, func(b []byte, i int) []byte { return rows[i].Item(b) })
	}
	return load.Run(ctx, addr, load.Plan{Conns: replayConnections, Requests: len(rows)}, func(i int, r *load.Request) { rows[i].Post(r) })
}

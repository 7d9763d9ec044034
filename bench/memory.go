package main

import (
	"context"
	"fmt"

	"footprints/bench/load"
	"footprints/bench/report"
	"footprints/bench/stack"
)

const memoryLimit = "256MiB"

func (b *bench) memory(ctx context.Context) error {
	table := report.Table{Labels: 1, Header: []string{"Space", "Spaces", "Just visited", "Loaded by a read"}}
	for _, data := range []dataset{{spaces: 2 * b.size(5000), visitorsEach: 100}, {spaces: 2 * b.size(50_000), visitorsEach: 3}} {
		progress("filling %s spaces with %d visitors each", report.Count(data.spaces), data.visitorsEach)
		err := b.with(ctx, stack.Spec{}, func(s *stack.Stack) error {
			visited, loaded, err := heapForEachSpace(ctx, s, data)
			table.Add(fmt.Sprintf("%d named visitors", data.visitorsEach), report.Count(data.spaces), report.Count(visited), report.Count(loaded))
			return err
		})
		if err != nil {
			return err
		}
	}
	b.print("Bytes of live heap for each space. One just visited also holds its visitors' limiter counts.", &table)
	return b.with(ctx, stack.Spec{Flags: []string{"--max-memory", memoryLimit}}, func(s *stack.Stack) error {
		return b.passThrough(ctx, s, dataset{spaces: b.size(400_000), visitorsEach: 3})
	})
}

func heapForEachSpace(ctx context.Context, s *stack.Stack, data dataset) (visited, loaded int, err error) {
	server, half := s.Servers[0], data.spaces/2
	visited, err = heapGrowth(ctx, s, half, func(first int) error {
		_, err := load.Fill(ctx, server.Addr, 16, half*data.visitorsEach, batchSize, false, func(b []byte, i int) []byte {
			return data.item(b, first*data.visitorsEach+i)
		})
		return err
	})
	if err != nil {
		return 0, 0, err
	}
	if err := server.Stop(); err != nil {
		return 0, 0, err
	}
	if err := s.Serve(ctx, server); err != nil {
		return 0, 0, err
	}
	loaded, err = heapGrowth(ctx, s, half, func(first int) error {
		_, err := load.Run(ctx, server.Addr, load.Plan{Conns: 16, Requests: half}, func(i int, r *load.Request) {
			r.Read(uint32(first+i), min(pageSize, data.visitorsEach))
		})
		return err
	})
	return visited, loaded, err
}

// heapGrowth activates n spaces twice over, and gives the growth for each of the second lot.
// That leaves out what the server holds however many spaces it has, such as buffers.
func heapGrowth(ctx context.Context, s *stack.Stack, n int, activate func(first int) error) (int, error) {
	var heap [2]int
	for lot := range heap {
		if err := activate(lot * n); err != nil {
			return 0, err
		}
		if err := s.Settle(ctx); err != nil {
			return 0, err
		}
		status, err := s.Servers[0].Status(ctx)
		if err != nil {
			return 0, err
		}
		if want := (lot + 1) * n; status.Spaces.Active != want {
			return 0, fmt.Errorf("%d spaces are active, want %d", status.Spaces.Active, want)
		}
		if heap[lot], err = s.Servers[0].LiveHeap(ctx); err != nil {
			return 0, err
		}
	}
	return max(0, heap[1]-heap[0]) / n, nil
}

func (b *bench) passThrough(ctx context.Context, s *stack.Stack, data dataset) error {
	progress("passing %s spaces through %s", report.Count(data.spaces), memoryLimit)
	server := s.Servers[0]
	result, err := load.Fill(ctx, server.Addr, 16, data.spaces*data.visitorsEach, batchSize, false, data.item)
	if err != nil {
		return err
	}
	if err := s.Settle(ctx); err != nil {
		return err
	}
	status, err := server.Status(ctx)
	if err != nil {
		return err
	}
	_, peak, err := server.Resident()
	if err != nil {
		return err
	}
	table := report.Table{Header: []string{"Spaces", "Active at the end", "Visits/s", "Peak resident MiB"}}
	table.Add(report.Count(data.spaces), report.Count(status.Spaces.Active), report.Count(result.Rate()), report.MiB(peak))
	b.print(fmt.Sprintf("Spaces of %d visitors passing through a server with `--max-memory %s`.", data.visitorsEach, memoryLimit), &table)
	return checkStored(ctx, s.Database, int64(result.Done))
}

package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"time"

	"footprints/bench/load"
	"footprints/bench/stack"
	"footprints/client"
)

const (
	// eventTimeout ends the wait for an event that was never sent.
	eventTimeout = 30 * time.Second
	streamPause  = 200 * time.Millisecond
)

// timeClient times the calls that add work of their own to a route: encoding, decoding, paging and streaming.
// Its visits are all revisits, so the list keeps its length.
func timeClient(ctx context.Context, addr string, s subject, into *timings) error {
	c, err := client.New("http://"+addr, client.WithRetry(client.Retry{}))
	if err != nil {
		return err
	}
	defer c.Close()
	visits := make([]client.Visit, client.MaxBatch)
	for i := range visits {
		visits[i] = client.Visit{SpaceID: s.id(), VisitorID: s.visitor(i % s.visitors), VisitorName: fmt.Sprint("Visitor ", i)}
	}
	record := func() error {
		result, err := c.Record(ctx, visits[0])
		return allRecorded([]client.Result{result}, err)
	}
	into.time("Record", s, samples, record)
	into.time("RecordBatch of 1,000", s, samples, func() error { return allRecorded(c.RecordBatch(ctx, visits)) })
	into.time("Visitors", s, samples, func() error {
		page, err := c.Visitors(ctx, s.id(), client.VisitorQuery{})
		return expectListed(len(page.Visitors), pageSize, err)
	})
	into.time("Visitor", s, samples, func() error { return errorOf(c.Visitor(ctx, s.id(), s.visitor(0))) })
	into.time("Stats", s, samples, func() error { return errorOf(c.Stats(ctx, s.id(), "")) })
	into.time("Send of a profile page", s, samples, func() error { return sendPage(ctx, c, visits[0]) })
	into.time("UpdateProfile", s, samples, func() error {
		return c.UpdateProfile(ctx, s.visitor(0), client.ProfileChange{Name: new(time.Now().String())})
	})
	into.time("Spaces, 1,000 a page", s, samples, func() error { return errorOf(c.Spaces(ctx, client.SpaceQuery{Limit: client.MaxDigestLimit})) })
	into.time("AllVisitors, to the end", s, 1, func() error {
		listed := 0
		for _, err := range c.AllVisitors(ctx, s.id(), client.VisitorQuery{}) {
			if err != nil {
				return err
			}
			listed++
		}
		return expectListed(listed, s.visitors, nil)
	})
	into.time("Export of the owner", s, 1, func() error {
		export, err := c.Export(ctx, s.id())
		return expectListed(len(export.Visitors), s.visitors, err)
	})
	into.time("ExportTo of the owner", s, 1, func() error { return c.ExportTo(ctx, s.id(), io.Discard) })

	watching, cancel := context.WithTimeout(ctx, eventTimeout)
	defer cancel()
	stream, err := c.Watch(watching, s.id())
	if err != nil {
		return err
	}
	defer stream.Close()
	// A stream pauses after each write, so only its first event shows how soon one can arrive.
	time.Sleep(streamPause)
	into.time("Record, until Watch has the event", s, 1, func() error {
		err := record()
		if err == nil {
			_, err = stream.Next()
		}
		return err
	})
	return nil
}

func sendPage(ctx context.Context, c *client.Client, v client.Visit) error {
	var batch client.Batch
	visit, list := batch.Record(v), batch.Visitors(v.SpaceID, client.VisitorQuery{})
	stats, badge := batch.Stats(v.SpaceID, ""), batch.SelectStats(v.VisitorID, "", "unread")
	err := c.Send(ctx, &batch)
	return expectListed(len(list.Value.Visitors), pageSize, cmp.Or(err, allRecorded([]client.Result{visit.Value}, visit.Err), list.Err, stats.Err, badge.Err))
}

// callers has 64 goroutines share one client, each recording a visit and then reading a list.
func (c *checker) callers(ctx context.Context) error {
	var costs []float64
	for _, options := range [][]client.Option{nil, {client.WithoutBatching()}} {
		err := c.withData(ctx, stack.Spec{}, usualData, func(s *stack.Stack) error {
			shared, err := client.New("http://"+s.Servers[0].Addr, options...)
			if err != nil {
				return err
			}
			defer shared.Close()
			traffic := usualData.traffic(c.seed, 1)
			if err := warm(ctx, s.Servers[0].Addr, workload{dataset: usualData}, traffic); err != nil {
				return err
			}
			dial := func(ctx context.Context) (load.Caller, error) { return caller{ctx, shared}, nil }
			t, err := measure(ctx, s, dial, load.Plan{Conns: connections, Requests: c.length(40_000)}, func(_ int, r *load.Request) {
				r.Visits, r.Ops = append(r.Visits, traffic.Next()), 2
			})
			costs = append(costs, t.each(t.cpu.Server), t.each(t.cpu.Generator))
			return err
		})
		if err != nil {
			return err
		}
	}
	c.judgeRatio("The server alone, for a call of the Go client: batched against not", costs[0], costs[2], 0.5)
	c.note("The client's own CPU", fmt.Sprintf("%.1f against %.1f µs", costs[1], costs[3]))
	return nil
}

// caller is one goroutine's use of a shared client.
type caller struct {
	ctx    context.Context
	client *client.Client
}

func (c caller) Close() {}

func (c caller) Call(r *load.Request) (load.Outcome, error) {
	v := r.Visits[0]
	visit := client.Visit{SpaceID: string(load.SpaceID(nil, v.Space)), VisitorID: string(v.VisitorID(nil)), VisitorName: string(v.Name(nil))}
	result, recordErr := c.client.Record(c.ctx, visit)
	page, err := c.client.Visitors(c.ctx, visit.SpaceID, client.VisitorQuery{})
	return load.Outcome{Done: r.Ops}, cmp.Or(allRecorded([]client.Result{result}, recordErr), expectListed(len(page.Visitors), pageSize, err))
}

func errorOf[T any](_ T, err error) error { return err }

func allRecorded(results []client.Result, err error) error {
	for _, result := range results {
		if err == nil && !result.Recorded {
			return fmt.Errorf("a visit was not recorded: %s", result.Reason)
		}
	}
	return err
}

func expectListed(got, want int, err error) error {
	if err == nil && got != want {
		return fmt.Errorf("%d visitors are listed, want %d", got, want)
	}
	return err
}

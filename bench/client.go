package main

import (
	"context"
	"fmt"
	"io"
	"time"

	"footprints/client"
)

// eventPatience ends the wait for an event that was never sent.
const eventPatience = 30 * time.Second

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

	watching, cancel := context.WithTimeout(ctx, eventPatience)
	defer cancel()
	stream, err := c.Watch(watching, s.id())
	if err != nil {
		return err
	}
	defer stream.Close()
	into.time("Record, until Watch has the event", s, samples, func() error {
		err := record()
		if err == nil {
			_, err = stream.Next()
		}
		return err
	})
	return nil
}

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

package main

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"time"

	"footprints/bench/load"
	"footprints/bench/report"
	"footprints/bench/stack"
)

// journal puts single visits through the journal in Postgres at full load. -scale 20 makes it last ten minutes.
func (c *checker) journal(ctx context.Context) error {
	const samples = 30
	for _, flags := range [][]string{{"--journal", "disk"}, postgresJournal} {
		err := c.withData(ctx, stack.Spec{Flags: flags}, dataset{spaces: 1, visitorsEach: 1}, func(s *stack.Stack) error {
			lone, err := s.Dialer(0).Run(ctx, lonePlan, func(i int, r *load.Request) { r.Visit(load.Known(0, uint32(i))) })
			c.note("A lone visit, journal: "+flags[1], fmt.Sprintf("p50 %s ms, p99 %s ms", report.Millis(lone.Percentile(0.5)), report.Millis(lone.Percentile(0.99))))
			return err
		})
		if err != nil {
			return err
		}
	}
	return c.with(ctx, stack.Spec{Flags: postgresJournal}, func(s *stack.Stack) error {
		traffic, period := load.NewTraffic(c.seed, usualData.spaces, 1, 0), c.lasting(time.Second)
		var largest [2]int64 // in each half of the run
		var visits int
		var busiest float64
		for i := range samples {
			before, err := c.WriteTransactions(ctx)
			if err != nil {
				return err
			}
			start := time.Now()
			result, err := s.Dialer(0).Run(ctx, load.Plan{Conns: connections, Requests: endless, Duration: period}, func(_ int, r *load.Request) { oneVisit(traffic, r) })
			after, countErr := c.WriteTransactions(ctx)
			busiest = max(busiest, float64(after-before)/time.Since(start).Seconds())
			size, sizeErr := s.Database.JournalTableBytes(ctx)
			if err := cmp.Or(err, countErr, sizeErr); err != nil {
				return err
			}
			visits += result.Done
			largest[2*i/samples] = max(largest[2*i/samples], size)
		}
		total := samples * period
		c.judge(fmt.Sprintf("Most commits a second, at %s visits a second", report.Count(float64(visits)/total.Seconds())),
			report.Count(busiest), "at most 1,000", busiest <= 1000)
		c.judge(fmt.Sprintf("Peak size of the journal table in each half of %s", total), report.MiB(largest[0])+" and "+report.MiB(largest[1])+" MiB",
			"within 1.25x", 0 < largest[1] && largest[1] <= largest[0]*5/4)
		return nil
	})
}

// digest pages through every space that has something unread.
func (c *checker) digest(ctx context.Context) error {
	spaces, since := c.size(2_000_000), time.Now().Add(-time.Hour).Unix()
	return c.with(ctx, stack.Spec{}, func(s *stack.Stack) error {
		err := c.importRows(ctx, s, "visits", "space_id,visitor_id,visited_at", spaces, func(b []byte, i int) []byte {
			v := load.Known(uint32(i), 0)
			return fmt.Appendf(v.VisitorID(append(load.SpaceID(b, v.Space), ',')), ",%d", since+60)
		})
		if err != nil {
			return err
		}
		listed, rows, start := make(map[string]bool, spaces), 0, time.Now()
		for cursor, more := "", true; more; more = cursor != "" {
			var page struct {
				Spaces []struct {
					ID string `json:"space_id"`
				}
				Cursor string `json:"next_cursor"`
			}
			if err := s.Servers[0].Get(ctx, fmt.Sprintf("/spaces?visited_since=%d&unread=true&limit=1000&cursor=%s", since, url.QueryEscape(cursor)), &page); err != nil {
				return err
			}
			for _, space := range page.Spaces {
				listed[space.ID] = true
			}
			rows, cursor = rows+len(page.Spaces), page.Cursor
		}
		took := time.Since(start)
		if rows != spaces || len(listed) != spaces {
			return fmt.Errorf("%d rows list %d of %d spaces", rows, len(listed), spaces)
		}
		active, err := activeSpaces(ctx, s)
		c.judge("A digest of "+report.Count(spaces)+" spaces", fmt.Sprintf("%s, %d activated", seconds(took), active), "under 60 s, none", took < time.Minute && active == 0)
		return err
	})
}

// retention compares how fast a node stores new entries with how fast it deletes them once they have expired.
func (c *checker) retention(ctx context.Context) error {
	data, dated := dataset{spaces: c.size(50_000), visitorsEach: 10}, time.Now().Add(-48*time.Hour).UnixMilli()
	return c.with(ctx, stack.Spec{Relayed: true}, func(s *stack.Stack) error {
		s.Relay.SetRoundTrip(distant)
		server, start := s.Servers[0], time.Now()
		_, err := load.Fill(ctx, server.Addr, 16, data.entries(), largestBatch, true, func(b []byte, i int) []byte { return load.Dated(data.item(b, i), dated) })
		// Stopping flushes at once, so the time holds no wait for the flush interval.
		if err = cmp.Or(err, server.Stop()); err != nil {
			return err
		}
		stored := float64(data.entries()) / time.Since(start).Seconds()
		if err := s.Serve(ctx, server, "--retention", "1d"); err != nil {
			return err
		}
		deleted, err := deletionRate(ctx, s.Database, int64(data.entries()))
		if err != nil {
			return err
		}
		c.judge("Entries a second, 20 ms from Postgres", report.Count(deleted)+" deleted, "+report.Count(stored)+" stored", "deleted no slower", deleted >= stored)
		return nil
	})
}

// deletionRate watches a table of n entries empty, for up to 20 seconds from when it last saw it full.
func deletionRate(ctx context.Context, db *stack.Database, n int64) (float64, error) {
	const lookEvery, watchFor, startWithin = 250 * time.Millisecond, 20 * time.Second, 2 * time.Minute
	began := time.Now()
	for lastFull := began; time.Since(began) < startWithin; time.Sleep(lookEvery) {
		asked := time.Now()
		left, err := db.Entries(ctx)
		if err != nil {
			return 0, err
		}
		if left == n {
			lastFull = asked
		} else if took := asked.Sub(lastFull); left == 0 || took > watchFor {
			return float64(n-left) / took.Seconds(), nil
		}
	}
	return 0, fmt.Errorf("no entry was deleted in %s", startWithin)
}

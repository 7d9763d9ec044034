package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"footprints/bench/load"
	"footprints/bench/report"
	"footprints/bench/stack"
)

const (
	samples = 15
	// history is how far back the visits of each space are spread.
	history = 90 * 24 * time.Hour
	// The other spaces in the table are full ones, and the large space's first visitors have been to some of them too.
	otherVisitors, travelled = 100, 1000
)

// subject is one of the two spaces that everything is timed on.
type subject struct {
	column   int // in the table, and also the number of the space
	visitors int
}

func (s subject) id() string { return string(load.SpaceID(nil, uint32(s.column))) }

func (s subject) visit(nth int) load.Visit { return load.Known(uint32(s.column), uint32(nth)) }

func (s subject) visitor(nth int) string { return string(load.VisitorID(nil, s.visit(nth).Visitor)) }

func (b *bench) routes(ctx context.Context) error {
	small, large := subject{0, 250}, subject{1, b.size(1_000_000)}
	others := b.size(9_000_000 / otherVisitors)
	routes, calls, commands := newTimings("Route"), newTimings("Call").withOwnCPU(), newTimings("Command")
	err := b.with(ctx, stack.Spec{}, func(s *stack.Stack) error {
		if err := backfill(ctx, s, small.visitors, small.visitors, small.visit); err != nil {
			return err
		}
		if err := b.timeCommands(ctx, s, small, commands); err != nil {
			return err
		}
		if err := fillLarge(ctx, s, large, others); err != nil {
			return err
		}
		if err := b.timeCommands(ctx, s, large, commands); err != nil {
			return err
		}
		for _, subject := range []subject{small, large} {
			if err := timeClient(ctx, s.Servers[0].Addr, subject, calls); err != nil {
				return err
			}
			// The client has just made thousands of visits, whose flush would disturb the timings.
			if err := s.Settle(ctx); err != nil {
				return err
			}
			if err := timeRoutes(ctx, s.Servers[0], subject, routes); err != nil {
				return err
			}
		}
		return nil
	})
	rows := report.Count(small.visitors + large.visitors + others*otherVisitors)
	b.print(fmt.Sprintf("Milliseconds for a lone request, on spaces of %d and %s visitors in a table of %s rows. "+
		"The small space's visitors have been to 1 space, the large one's to %s.",
		small.visitors, report.Count(large.visitors), rows, report.Count(1+min(others, travelled))), &routes.Table)
	b.print("Milliseconds for a call of the Go client, on the same spaces. CPU is the client's own.", &calls.Table)
	b.print(fmt.Sprintf("Milliseconds for a command, on a database of %d and of %s rows. The CSV files have %d and %s rows, the journals %d and %s visits.",
		small.visitors, rows, small.visitors, report.Count(large.visitors), small.unflushed(), report.Count(large.unflushed())), &commands.Table)
	return errors.Join(err, routes.err, calls.err, commands.err)
}

func fillLarge(ctx context.Context, s *stack.Stack, large subject, others int) error {
	err := backfill(ctx, s, others*otherVisitors, otherVisitors, func(i int) load.Visit {
		space, nth := i/otherVisitors, i%otherVisitors
		visit := load.Known(uint32(large.column+1+space), uint32(nth))
		if space < travelled && nth < samples {
			visit.Visitor = large.visit(nth).Visitor
		}
		return visit
	})
	if err != nil {
		return err
	}
	return backfill(ctx, s, large.visitors, large.visitors, large.visit)
}

// backfill stores n visits. Each run of perSpace of them is dated evenly over the history.
func backfill(ctx context.Context, s *stack.Stack, n, perSpace int, visit func(i int) load.Visit) error {
	progress("backfilling %s visits", report.Count(n))
	start, step := time.Now().Add(-history), history/time.Duration(perSpace)
	_, err := load.Fill(ctx, s.Servers[0].Addr, 4, n, largestBatch, true, func(b []byte, i int) []byte {
		return load.Dated(visit(i).Item(b), start.Add(time.Duration(i%perSpace)*step).UnixMilli())
	})
	if err != nil {
		return err
	}
	if err := s.Settle(ctx); err != nil {
		return err
	}
	return s.Database.Vacuum(ctx)
}

// route is a request to time several times over.
type route struct {
	name   string
	times  int
	source load.Source
}

func call(name, method string, status int, path func(sample int) string) route {
	return route{name, samples, func(i int, r *load.Request) {
		r.Method, r.Status, r.Path = method, status, append(r.Path, path(i)...)
	}}
}

func get(name, path string) route {
	return call(name, http.MethodGet, http.StatusOK, func(int) string { return path })
}

func change(name, method string, path func(sample int) string) route {
	return call(name, method, http.StatusNoContent, path)
}

// patch changes a different visitor in each sample.
func patch(change memberChange, s subject) route {
	return route{change.name, samples, func(i int, r *load.Request) { change.of(s.visit(i), r) }}
}

func (r route) once() route {
	r.times = 1
	return r
}

func timeRoutes(ctx context.Context, server *stack.Server, s subject, into *timings) error {
	pages, err := pageRoutes(ctx, server, s)
	if err != nil {
		return err
	}
	for _, r := range append(pages, otherRoutes(s)...) {
		result, err := load.Run(ctx, server.Addr, load.Plan{Conns: 1, Requests: r.times}, r.source)
		into.note(r.name, s, result.Latencies, err)
	}
	return ctx.Err()
}

// pageRoutes follows the cursors to find some pages. Pages 1 and 2 are in the server's memory, and the rest are not.
func pageRoutes(ctx context.Context, server *stack.Server, s subject) (routes []route, err error) {
	first := fmt.Sprintf("/spaces/%s/visitors?limit=%d", s.id(), pageSize)
	for number, path := 1, first; number <= min(5000, s.visitors/pageSize); number++ {
		var page struct {
			Visitors []struct{}
			Cursor   string `json:"next_cursor"`
		}
		if err := server.Get(ctx, path, &page); err != nil {
			return nil, err
		}
		if len(page.Visitors) != pageSize {
			return nil, fmt.Errorf("page %d of %d visitors lists %d", number, s.visitors, len(page.Visitors))
		}
		if number <= 2 || number == 10 || number == 5000 {
			routes = append(routes, get("Page "+report.Count(number), path))
		}
		path = first + "&cursor=" + url.QueryEscape(page.Cursor)
	}
	return routes, nil
}

// otherRoutes gives each removal a visitor of its own, so that none finds its work already done.
func otherRoutes(s subject) []route {
	space := "/spaces/" + s.id()
	visitor := func(prefix string, first int, suffix string) func(int) string {
		return func(i int) string { return prefix + s.visitor(first+i) + suffix }
	}
	return []route{
		get("Page 1 with visit_count", space+"/visitors?include=visit_count"),
		get("Page 1 with stats", space+"/visitors?include=stats"),
		get("Page 1 with mutual", space+"/visitors?include=mutual"),
		get("Stats", space+"/stats?tz=Asia/Shanghai"),
		get("Badge", space+"/stats?fields=unread"),
		call("Look up a visitor", http.MethodGet, http.StatusOK, visitor(space+"/visitors/", 0, "")),
		get("Trend of 90 days", fmt.Sprint(space, "/counts?step=day&tz=Asia/Shanghai&from=", time.Now().Add(-history).Unix())),
		get("Trend of 12 months", fmt.Sprint(space, "/counts?step=month&from=", time.Now().AddDate(-1, 0, 0).Unix())),
		get("Visitors in each of 12 weeks", fmt.Sprint(space, "/counts?step=week&include=visitors&from=", time.Now().AddDate(0, 0, -77).Unix())),
		get("Trend of 24 hours by minute", fmt.Sprint(space, "/counts?step=minute&from=", time.Now().Add(-24*time.Hour).Unix())),
		call("Spaces visited", http.MethodGet, http.StatusOK, visitor("/visitors/", 0, "/spaces")),
		call("Export a visitor", http.MethodGet, http.StatusOK, visitor("/visitors/", 0, "/export")),
		get("Export the owner", "/visitors/"+s.id()+"/export").once(),
		{"Visit", samples, func(i int, r *load.Request) { r.Visit(s.visit(s.visitors + i)) }},
		{"Batch of 100", samples, func(_ int, r *load.Request) {
			r.Batch(batchSize, false, func(b []byte, i int) []byte { return s.visit(i).Item(b) })
		}},
		{"Profile page", samples, func(i int, r *load.Request) {
			r.Pages(1, pageSize, func() load.Visit { return s.visit(s.visitors + samples + i) })
		}},
		{"Batch of 30 look-ups", samples, func(_ int, r *load.Request) {
			r.Many(30, 1, func(b []byte, i int) []byte { return fmt.Appendf(b, `{"path":"%s/visitors/%s"}`, space, s.visitor(i)) })
		}},
		patch(rename, s), patch(hide, s), patch(unhide, s),
		call("Profile", http.MethodGet, http.StatusOK, visitor("/visitors/", 0, "")),
		get("Digest of 1,000 spaces", "/spaces?unread=true&limit=1000"),
		change("Seen", http.MethodPut, func(int) string { return space + "/seen" }).once(), // again, it would have nothing to mark
		change("Remove an entry", http.MethodDelete, visitor(space+"/visitors/", samples, "")),
		change("Block", http.MethodPut, visitor(space+"/blocks/", 2*samples, "")),
		get("List blocks", space+"/blocks"),
		change("Unblock", http.MethodDelete, visitor(space+"/blocks/", 2*samples, "")),
		change("Erase a visitor", http.MethodDelete, visitor("/visitors/", 0, "")),
		change("Erase the space", http.MethodDelete, func(int) string { return space }).once(),
		get("Health", "/healthz"),
		get("Readiness", "/readyz"),
		get("Status", "/status"),
		get("Metrics", "/metrics"),
		get("OpenAPI", "/openapi.json"),
		get("Console", "/"),
		get("Widget", "/widget.js"),
	}
}

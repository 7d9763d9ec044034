package client_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"testing"
	"time"

	"footprints/client"
)

func TestRoutes(t *testing.T) {
	t.Parallel()
	server := serve(t, "--flush-interval", "50ms", "--api-key", "full-key-for-tests", "--read-key", "read-key-for-tests",
		"--token-secret", tokenSecret)
	c := connect(t, server.URL, client.WithKey("full-key-for-tests"))
	for name, test := range map[string]func(*testing.T, *client.Client){
		"pages": testPages, "counts": testCounts, "awkward ids": testAwkwardIDs, "bad input": testBadInput,
		"privacy": testPrivacy, "events": testEvents, "a page in one batch": testPageBatch, "concurrent calls": testConcurrentCalls,
		"profiles": testProfiles, "new reads": testNewReads, "digest": testDigest,
	} {
		t.Run(name, func(t *testing.T) { test(t, c) })
	}

	t.Run("keys", func(t *testing.T) {
		_, err := connect(t, server.URL).Status(t.Context())
		equal(t, "no key is unauthorized", errors.Is(err, client.ErrUnauthorized), true)
		results, err := connect(t, server.URL, client.WithKey("read-key-for-tests")).RecordBatch(t.Context(), crowd("keys", 1))
		equal(t, "a read key is forbidden", errors.Is(err, client.ErrForbidden), true)
		equal(t, "its item's reason", results[0].Reason, "forbidden")
	})

	t.Run("tokens", func(t *testing.T) { testTokens(t, c, server.URL) })

	t.Run("status and stop", func(t *testing.T) {
		check(t, errors.Join(c.Alive(t.Context()), c.Ready(t.Context())))
		status, err := c.Status(t.Context())
		check(t, err)
		equal(t, "the member", status.Cluster.Members[0].ID, status.Node.ID)
		equal(t, "its partitions", len(status.Cluster.Members[0].Partitions), 256)
		stream, err := c.Watch(t.Context(), "stop")
		check(t, err)
		defer stream.Close()
		server.Stop()
		_, err = stream.Next()
		equal(t, "the stream ended", errors.Is(err, client.ErrStreamEnded), true)
		equal(t, "a stopped server is unavailable", errors.Is(c.Ready(t.Context()), client.ErrUnavailable), true)
	})
}

func crowd(space string, size int) []client.Visit {
	visits := make([]client.Visit, size)
	for i := range visits {
		visits[i] = client.Visit{SpaceID: space, VisitorID: strconv.Itoa(i), VisitorName: fmt.Sprint("Visitor ", i)}
	}
	return visits
}

func testPages(t *testing.T, c *client.Client) {
	_, err := c.RecordBatch(t.Context(), crowd("pages", 250))
	check(t, err)
	everyone := c.AllVisitors(t.Context(), "pages", client.VisitorQuery{VisitCounts: true})
	for _, err := range everyone {
		check(t, err)
		break // and the next range starts from the top again
	}
	all := collect(t, everyone)
	equal(t, "the length", len(all), 250)
	for i, v := range all {
		id := strconv.Itoa(249 - i)
		equal(t, "an entry", v, client.Visitor{ID: id, Name: "Visitor " + id, VisitedAt: v.VisitedAt, VisitCount: 1, New: true})
	}

	check(t, c.MarkSeen(t.Context(), "pages", all[0].VisitedAt.Time))
	page, err := c.Visitors(t.Context(), "pages", client.VisitorQuery{Limit: 3, Stats: true, TimeZone: "Etc/GMT+5"})
	check(t, err)
	equal(t, "the page's length", len(page.Visitors), 3)
	equal(t, "seen_at", page.Stats.SeenAt, all[0].VisitedAt)
	equal(t, "the window", page.Stats.Window, client.Window{Seconds: 60, Visits: 250, Limit: 600_000, Remaining: 599_750})
	equal(t, "the rest", len(collect(t, c.AllVisitors(t.Context(), "pages", client.VisitorQuery{Cursor: page.NextCursor}))), 247)
}

func testCounts(t *testing.T, c *client.Client) {
	start := time.Date(1991, 3, 1, 0, 0, 0, 0, time.UTC)
	visits := crowd("counts", 3)
	for i := range visits {
		visits[i].VisitedAt = start.Add(time.Duration(i) * 40 * time.Minute)
	}
	results, err := c.Backfill(t.Context(), visits)
	check(t, err)
	equal(t, "visited_at", results[0].VisitedAt.Time, start)
	counts, err := c.Counts(t.Context(), "counts", client.CountQuery{From: start, To: start.Add(3 * time.Hour), Step: client.Hour})
	check(t, err)
	equal(t, "the buckets", fmt.Sprint(counts.Buckets[0].Visits, counts.Buckets[1].Visits, counts.Buckets[2].Visits, counts.Total), "2 1 0 3")
	equal(t, "visitors since", len(collect(t, c.AllVisitors(t.Context(), "counts", client.VisitorQuery{Since: visits[1].VisitedAt}))), 2)
	equal(t, "the allowance used", stats(t, c, "counts").Window.Visits, 0)
}

func testAwkwardIDs(t *testing.T, c *client.Client) {
	for _, id := range []string{"a/b", "%", "%2F", "...", "/x", "a.b", "*", "a b+c", "?x=1#y", "访客"} {
		record(t, c, client.Visit{SpaceID: id, VisitorID: "ann"})
		equal(t, "the visits of space "+id, stats(t, c, id).TotalVisits, 1)

		record(t, c, client.Visit{SpaceID: "*awkward", VisitorID: id})
		equal(t, "the visitor", collect(t, c.AllVisitors(t.Context(), "*awkward", client.VisitorQuery{}))[0].ID, id)
		check(t, c.Remove(t.Context(), "*awkward", id))
		equal(t, "the visitors after removing "+id, stats(t, c, "*awkward").UniqueVisitors, 0)
	}
	for _, id := range []string{".", "..", "../../*"} {
		check(t, errors.Join(c.Remove(t.Context(), "*", id), c.Unblock(t.Context(), "*", id), c.EraseSpace(t.Context(), id)))
	}
	equal(t, "the visitors of the space that those paths resolve to", stats(t, c, "*").UniqueVisitors, 1)
}

func testBadInput(t *testing.T, c *client.Client) {
	_, badText := c.Record(t.Context(), client.Visit{SpaceID: "bad", VisitorID: "a\xff"})
	_, badZone := c.Stats(t.Context(), "bad", "Mars/Olympus")
	_, tooMany := c.RecordBatch(t.Context(), crowd("bad", client.MaxBatch+1))
	for _, err := range []error{badText, badZone, tooMany, c.Remove(t.Context(), "bad", ""), c.EraseSpace(t.Context(), "")} {
		equal(t, fmt.Sprint(err, " is invalid"), errors.Is(err, client.ErrInvalid), true)
	}

	visits := crowd("bad", 5)
	visits[0].VisitorID, visits[2].VisitorID, visits[3].VisitedAt = "a\xff", "", time.Date(20000, 1, 1, 0, 0, 0, 0, time.UTC)
	results, err := c.RecordBatch(t.Context(), visits)
	check(t, err)
	for i, reason := range []client.Reason{client.ReasonInvalid, "", client.ReasonInvalid, client.ReasonInvalid, ""} {
		equal(t, "a reason", results[i].Reason, reason)
	}
	equal(t, "the visits kept", stats(t, c, "bad").TotalVisits, 2)
	equal(t, "the caller's VisitID", visits[1].VisitID, "")

	for _, url := range []string{"", "unix:", "localhost:8080", "ftp://localhost", "http://localhost/?a=b"} {
		_, err := client.New(url)
		equal(t, "New refuses "+url, err != nil, true)
	}
}

func testPrivacy(t *testing.T, c *client.Client) {
	ctx := t.Context()
	record(t, c, client.Visit{SpaceID: "dora", VisitorID: "eve", VisitorName: "Eve"})
	record(t, c, client.Visit{SpaceID: "eve", VisitorID: "dora"})
	check(t, c.Block(ctx, "finn", "eve"))
	equal(t, "the reason", record(t, c, client.Visit{SpaceID: "finn", VisitorID: "eve"}).Reason, client.ReasonBlocked)
	equal(t, "the block", collect(t, c.AllBlocks(ctx, "finn"))[0].VisitorID, "eve")
	equal(t, "the spaces visited", len(collect(t, c.AllSpacesVisited(ctx, "eve"))), 1)

	export, err := c.Export(ctx, "eve")
	check(t, err)
	equal(t, "the export", fmt.Sprint(export.Spaces[0].SpaceID, len(export.BlockedBy), export.Visitors[0].ID, export.DailyVisits[0].Visits), "dora1dora1")
	var text bytes.Buffer
	check(t, c.ExportTo(ctx, "eve", &text))
	var copied client.Export
	strict := json.NewDecoder(&text)
	strict.DisallowUnknownFields()
	check(t, strict.Decode(&copied))
	equal(t, "the copied export", copied.Spaces[0], export.Spaces[0])

	check(t, errors.Join(c.Unblock(ctx, "finn", "eve"), c.EraseVisitor(ctx, "eve"), c.EraseSpace(ctx, "eve")))
	export, err = c.Export(ctx, "eve")
	check(t, err)
	equal(t, "the rows left", len(export.Spaces)+len(export.BlockedBy)+len(export.Visitors)+len(export.DailyVisits), 0)
}

func testEvents(t *testing.T, c *client.Client) {
	stream, err := c.Watch(t.Context(), "events")
	check(t, err)
	defer stream.Close()
	named := record(t, c, client.Visit{SpaceID: "events", VisitorID: "ann", VisitorName: "data: Ann"})
	hidden := record(t, c, client.Visit{SpaceID: "events", VisitorID: "cal", Anonymous: true})
	check(t, c.Remove(t.Context(), "events", "ann"))
	want := []client.Event{
		{Kind: client.EventVisit, VisitorID: "ann", VisitorName: "data: Ann", VisitedAt: named.VisitedAt},
		{Kind: client.EventVisit, Anonymous: true, VisitedAt: hidden.VisitedAt},
		{Kind: client.EventRemoved, VisitorID: "ann"},
	}
	for event, err := range stream.Events() {
		if len(want) == 0 {
			equal(t, "the error after Close is Canceled", errors.Is(err, context.Canceled), true)
			continue
		}
		check(t, err)
		equal(t, "an event", event, want[0])
		if want = want[1:]; len(want) == 0 {
			stream.Close()
		}
	}
}

package client_test

import (
	"errors"
	"fmt"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/errgroup"

	"footprints/client"
)

func testPageBatch(t *testing.T, c *client.Client) {
	var b client.Batch
	visit := b.Record(client.Visit{SpaceID: "page", VisitorID: "ann"})
	refusedHere := b.Record(client.Visit{SpaceID: "page", VisitorID: ".."})
	refusedThere := b.Stats("page", "Mars/Olympus")
	before := b.Visitors("page", client.VisitorQuery{Stats: true})
	seen := b.MarkSeen("page", time.Time{})
	after := b.SelectStats("page", "", "unread")
	equal(t, "a reply has an error until it is sent", visit.Err != nil, true)
	check(t, c.Send(t.Context(), &b))
	check(t, errors.Join(visit.Err, before.Err, seen.Err, after.Err))
	equal(t, "the listed visit", before.Value.Visitors[0].VisitedAt, visit.Value.VisitedAt)
	equal(t, "the badge before and after", fmt.Sprint(before.Value.Stats.Unread, after.Value.Unread), "1 0")
	equal(t, "the bad calls are invalid", errors.Is(refusedHere.Err, client.ErrInvalid) && errors.Is(refusedThere.Err, client.ErrInvalid), true)

	for range client.MaxBatch + 1 {
		visit = b.Record(client.Visit{SpaceID: "page", Anonymous: true})
	}
	equal(t, "too long a batch is invalid", errors.Is(c.Send(t.Context(), &b), client.ErrInvalid) && errors.Is(visit.Err, client.ErrInvalid), true)
	equal(t, "the visits", stats(t, c, "page").TotalVisits, 1)
}

func testConcurrentCalls(t *testing.T, c *client.Client) {
	var callers errgroup.Group
	for _, v := range crowd("concurrent", 200) {
		callers.Go(func() error {
			result, err := c.Record(t.Context(), v)
			if err != nil {
				return err
			}
			entry, err := c.Visitor(t.Context(), v.SpaceID, v.VisitorID)
			if err == nil && (entry == nil || entry.Name != v.VisitorName || entry.VisitedAt != result.VisitedAt) {
				err = fmt.Errorf("%s reads %+v after %+v", v.VisitorID, entry, result)
			}
			return err
		})
	}
	check(t, callers.Wait())
	equal(t, "the visits", stats(t, c, "concurrent").TotalVisits, 200)
}

func TestBatchAfterALostAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := scripted(t, unknown, answer{200, "", `{"responses":[
			{"status":200,"body":{"recorded":false,"reason":"duplicate"}},
			{"status":503,"body":{"code":"unavailable"}},
			{"status":503,"body":{"code":"unavailable"}}]}`})
		var b client.Batch
		visit, removal, read := b.Record(client.Visit{SpaceID: "bob", VisitorID: "ann"}), b.Remove("cal", "ann"), b.Stats("cal", "")
		check(t, c.Send(t.Context(), &b))
		equal(t, "the visit", *visit, client.Reply[client.Result]{Value: client.Result{Recorded: true}})
		equal(t, "the write stays in doubt", errors.Is(removal.Err, client.ErrUnknown), true)
		equal(t, "the read is unavailable", errors.Is(read.Err, client.ErrUnavailable), true)
	})
}

func TestVisitWithoutAKeyIsNotRepeated(t *testing.T) {
	c, bodies := scripted(t, unknown)
	equal(t, "the outcome is unknown", errors.Is(c.RecordAsMember(t.Context(), "bob", client.MemberVisit{}), client.ErrUnknown), true)
	equal(t, "the attempts", len(*bodies), 1)
}

func TestIDsThatAProxyCouldRewrite(t *testing.T) {
	ctx := t.Context()
	for _, id := range []string{".", "..", "../../alice", "a/./b", "a/.."} {
		c, bodies := scripted(t, created)
		_, asSpace := c.Record(ctx, client.Visit{SpaceID: id, VisitorID: "ann"})
		_, asVisitor := c.Record(ctx, client.Visit{SpaceID: "bob", VisitorID: id})
		_, watch := c.Watch(ctx, id)
		for _, err := range []error{
			asSpace, asVisitor, watch, c.Block(ctx, "bob", id), c.UpdateProfile(ctx, id, client.ProfileChange{}), c.ExportTo(ctx, id, io.Discard),
		} {
			equal(t, fmt.Sprint(id, " gives ", err, ", which is invalid"), errors.Is(err, client.ErrInvalid), true)
		}
		equal(t, "the requests sent", len(*bodies), 0)
	}

	// Those that are stored already can be removed, but never through a URL.
	for id, escaped := range map[string]string{"..": "..", "../../alice": "..%2F..%2Falice", "/alice": "%2Falice"} {
		c, bodies := scripted(t, answer{200, "", `{"responses":[{"status":204}]}`})
		check(t, c.EraseSpace(ctx, id))
		equal(t, "the body", string((*bodies)[0]), `{"requests":[{"method":"DELETE","path":"/spaces/`+escaped+`"}]}`+"\n")
	}
}

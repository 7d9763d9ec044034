package client_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"footprints/client"
	"footprints/internal/testkit/proctest"
)

const tokenSecret = "a-secret-of-at-least-32-bytes-for-tests"

func testProfiles(t *testing.T, c *client.Client) {
	ctx := t.Context()
	data := client.Data(`{"avatar":"https://example.com/?` + strings.Repeat("&", 900) + `"}`)
	record(t, c, client.Visit{SpaceID: "profiles", VisitorID: "ida", VisitorName: "Old"})
	check(t, c.UpdateProfile(ctx, "ida", client.ProfileChange{Name: new("Ida"), Data: &data}))
	entry, err := c.Visitor(ctx, "profiles", "ida")
	check(t, err)
	equal(t, "the entry", *entry, client.Visitor{ID: "ida", Name: "Ida", Data: data, VisitedAt: entry.VisitedAt, VisitCount: 1, New: true})

	check(t, c.UpdateProfile(ctx, "ida", client.ProfileChange{Data: new(client.Data("")), State: client.Banned}))
	profile, err := c.Profile(ctx, "ida")
	check(t, err)
	equal(t, "the profile", profile, client.Profile{VisitorID: "ida", Name: "Ida", State: client.Banned})
	entry, err = c.Visitor(ctx, "profiles", "ida")
	check(t, err)
	equal(t, "a banned member's entry", entry, nil)
	equal(t, "the reason", record(t, c, client.Visit{SpaceID: "profiles", VisitorID: "ida"}).Reason, client.ReasonBanned)

	err = c.UpdateProfile(ctx, "ida", client.ProfileChange{Data: new(client.Data("{"))})
	equal(t, "broken data is invalid", errors.Is(err, client.ErrInvalid), true)
}

func testNewReads(t *testing.T, c *client.Client) {
	ctx := t.Context()
	for _, notify := range []bool{true, false} {
		result, err := c.RecordWithUnread(ctx, client.Visit{SpaceID: "jo", VisitorID: "kim", Source: "search"})
		check(t, err)
		equal(t, "the result", result, client.Result{Recorded: true, VisitedAt: result.VisitedAt, Unread: 1, Notify: notify})
	}
	record(t, c, client.Visit{SpaceID: "kim", VisitorID: "jo"})
	entry := collect(t, c.AllVisitors(ctx, "jo", client.VisitorQuery{Mutual: true}))[0]
	equal(t, "source and mutual", fmt.Sprint(entry.Source, entry.Mutual), "searchtrue")

	badge, err := c.SelectStats(ctx, "jo", "", "unread", "total_visits")
	check(t, err)
	equal(t, "the stats", badge, client.Stats{Unread: 1, TotalVisits: 2})

	counts, err := c.Counts(ctx, "jo", client.CountQuery{From: time.Now().AddDate(0, 0, -7), Step: client.Week, Visitors: true})
	check(t, err)
	equal(t, "visits, visitors and the first day", fmt.Sprint(counts.Total, *counts.Visitors, counts.Buckets[0].Start.Weekday()), "2 1 Monday")
}

func testDigest(t *testing.T, c *client.Client) {
	at := record(t, c, client.Visit{SpaceID: "digest", VisitorID: "lu"}).VisitedAt
	proctest.Eventually(t, "the space is in the digest", func() bool {
		rows := collect(t, c.AllSpaces(t.Context(), client.SpaceQuery{Limit: 2, VisitedSince: at.Time, Unread: true}))
		return slices.Contains(rows, client.DigestRow{SpaceID: "digest", LastVisitedAt: at, Unread: 1})
	})
}

func testTokens(t *testing.T, backend *client.Client, url string) {
	token, err := client.SignToken(tokenSecret, "mo", time.Hour, client.ScopeBadge, client.ScopeRecord)
	check(t, err)
	member := connect(t, url, client.WithKey(token))
	check(t, member.RecordAsMember(t.Context(), "tokens", client.MemberVisit{Source: "feed"}))
	entry := collect(t, backend.AllVisitors(t.Context(), "tokens", client.VisitorQuery{}))[0]
	equal(t, "the entry", entry.ID+" "+entry.Source, "mo feed")
	equal(t, "the member's own badge", stats(t, member, "mo").Unread, 0)
	_, err = member.Visitors(t.Context(), "mo", client.VisitorQuery{})
	equal(t, "the list is forbidden", errors.Is(err, client.ErrForbidden), true)

	_, shortSecret := client.SignToken("short", "mo", time.Hour)
	_, longLife := client.SignToken(tokenSecret, "mo", 25*time.Hour)
	equal(t, "bad tokens are refused", errors.Is(shortSecret, client.ErrInvalid) && errors.Is(longLife, client.ErrInvalid), true)
}

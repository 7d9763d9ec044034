package client

import (
	"cmp"
	"context"
	"iter"
	"time"
)

// MaxDigestLimit is the longest page of Spaces.
const MaxDigestLimit = 1000

// SpaceQuery picks a page of all spaces.
type SpaceQuery struct {
	Limit        int // zero means 20 for one page, and MaxDigestLimit for each page of AllSpaces
	Cursor       string
	VisitedSince time.Time // leaves out spaces whose latest visit is earlier
	Unread       bool      // leaves out spaces with no unread visitor
}

// DigestRow sums up one space.
type DigestRow struct {
	SpaceID       string `json:"space_id"`
	LastVisitedAt Time   `json:"last_visited_at"`
	Unread        int    `json:"unread"` // at most 100
}

// DigestPage is part of all spaces, in no set order. Only an empty NextCursor marks the end.
type DigestPage struct {
	Spaces     []DigestRow `json:"spaces"`
	NextCursor string      `json:"next_cursor"`
}

// Spaces reads one page of all spaces, for digests. It may lag by one flush.
func (c *Client) Spaces(ctx context.Context, q SpaceQuery) (DigestPage, error) {
	return listSpaces(q).run(ctx, c)
}

func listSpaces(q SpaceQuery) operation[DigestPage] {
	// It scans a table, and the rest of an automatic batch would wait for it.
	r := Paging{q.Limit, q.Cursor}.request("/spaces").with("visited_since", formatTime(q.VisitedSince)).unbatched()
	if q.Unread {
		r = r.with("unread", "true")
	}
	return expect[DigestPage](r)
}

// AllSpaces yields every page of Spaces, as AllVisitors does.
func (c *Client) AllSpaces(ctx context.Context, q SpaceQuery) iter.Seq2[DigestRow, error] {
	return everyPage(Paging{cmp.Or(q.Limit, MaxDigestLimit), q.Cursor}, func(p Paging) ([]DigestRow, string, error) {
		page, err := c.Spaces(ctx, SpaceQuery{Limit: p.Limit, Cursor: p.Cursor, VisitedSince: q.VisitedSince, Unread: q.Unread})
		return page.Spaces, page.NextCursor, err
	})
}

package client

import (
	"cmp"
	"context"
	"iter"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// MaxLimit is the longest page.
const MaxLimit = 100

const defaultLimit = 20

// Paging picks a page of any list.
type Paging struct {
	Limit  int    // zero means 20 for one page, and MaxLimit for each page of an iterator
	Cursor string // the NextCursor of the page before
}

// VisitorQuery picks a page of a space's visitors. The zero value asks for the latest 20.
type VisitorQuery struct {
	Limit       int // as in Paging
	Cursor      string
	Since       time.Time // leaves out visitors whose latest visit is earlier
	VisitCounts bool      // fills in Visitor.VisitCount
	Stats       bool      // fills in VisitorPage.Stats
	Mutual      bool      // fills in Visitor.Mutual
	TimeZone    string    // an IANA name, for Stats.VisitsToday; empty means UTC
}

// Visitor is an entry of a space's list.
type Visitor struct {
	ID         string `json:"visitor_id"`
	Name       string `json:"visitor_name"`
	VisitedAt  Time   `json:"visited_at"`
	VisitCount int64  `json:"visit_count"`
	New        bool   `json:"new"`                    // came after the owner last looked
	Data       Data   `json:"visitor_data,omitempty"` // from the visitor's Profile
	Source     string `json:"source,omitempty"`       // of the latest visit
	Mutual     bool   `json:"mutual,omitempty"`       // the space's owner is listed in this visitor's own space
}

// VisitorPage is part of a space's list, newest first.
type VisitorPage struct {
	Visitors   []Visitor `json:"visitors"`
	NextCursor string    `json:"next_cursor"` // empty on the last page
	Stats      *Stats    `json:"stats"`
}

// SpaceVisited is a space that a visitor has been to.
type SpaceVisited struct {
	SpaceID     string `json:"space_id"`
	VisitorName string `json:"visitor_name"`
	VisitedAt   Time   `json:"visited_at"`
	VisitCount  int64  `json:"visit_count"`
	Source      string `json:"source,omitempty"`
}

// SpacePage is part of the spaces that a visitor has been to, newest first.
type SpacePage struct {
	Spaces     []SpaceVisited `json:"spaces"`
	NextCursor string         `json:"next_cursor"`
}

// Block is a visitor whom a space ignores.
type Block struct {
	VisitorID string `json:"visitor_id"`
	BlockedAt Time   `json:"blocked_at"`
}

// BlockPage is part of a space's blocks, newest first.
type BlockPage struct {
	Blocks     []Block `json:"blocks"`
	NextCursor string  `json:"next_cursor"`
}

// Visitors reads one page of a space's visitors.
func (c *Client) Visitors(ctx context.Context, space string, q VisitorQuery) (VisitorPage, error) {
	return listVisitors(space, q).run(ctx, c)
}

func listVisitors(space string, q VisitorQuery) operation[VisitorPage] {
	var include []string
	if q.VisitCounts {
		include = append(include, "visit_count")
	}
	if q.Stats {
		include = append(include, "stats")
	}
	if q.Mutual {
		include = append(include, "mutual")
	}
	r := Paging{q.Limit, q.Cursor}.request("/spaces/*/visitors", space)
	return expect[VisitorPage](r.with("since", formatTime(q.Since)).with("include", strings.Join(include, ",")).with("tz", q.TimeZone))
}

// Visitor looks up one visitor's entry in a space, with its VisitCount. It is nil if there is none.
func (c *Client) Visitor(ctx context.Context, space, visitor string) (*Visitor, error) {
	return lookUpVisitor(space, visitor).run(ctx, c)
}

func lookUpVisitor(space, visitor string) operation[*Visitor] {
	type lookup struct{ Visitor *Visitor }
	return convert(newRequest(http.MethodGet, "/spaces/*/visitors/*", space, visitor), func(l lookup) *Visitor { return l.Visitor })
}

// AllVisitors yields a space's visitors, newest first, and reads pages as it needs them. An error is the last thing yielded.
func (c *Client) AllVisitors(ctx context.Context, space string, q VisitorQuery) iter.Seq2[Visitor, error] {
	return everyPage(Paging{q.Limit, q.Cursor}, func(p Paging) ([]Visitor, string, error) {
		page, err := c.Visitors(ctx, space, VisitorQuery{Limit: p.Limit, Cursor: p.Cursor, Since: q.Since, VisitCounts: q.VisitCounts, Mutual: q.Mutual})
		return page.Visitors, page.NextCursor, err
	})
}

// SpacesVisited reads one page of where a visitor has been.
func (c *Client) SpacesVisited(ctx context.Context, visitor string, p Paging) (SpacePage, error) {
	return listSpacesVisited(visitor, p).run(ctx, c)
}

func listSpacesVisited(visitor string, p Paging) operation[SpacePage] {
	return expect[SpacePage](p.request("/visitors/*/spaces", visitor))
}

// AllSpacesVisited yields every page of SpacesVisited, as AllVisitors does.
func (c *Client) AllSpacesVisited(ctx context.Context, visitor string) iter.Seq2[SpaceVisited, error] {
	return everyPage(Paging{}, func(p Paging) ([]SpaceVisited, string, error) {
		page, err := c.SpacesVisited(ctx, visitor, p)
		return page.Spaces, page.NextCursor, err
	})
}

// Blocks reads one page of the visitors whom a space has blocked.
func (c *Client) Blocks(ctx context.Context, space string, p Paging) (BlockPage, error) {
	return listBlocks(space, p).run(ctx, c)
}

func listBlocks(space string, p Paging) operation[BlockPage] {
	return expect[BlockPage](p.request("/spaces/*/blocks", space))
}

// AllBlocks yields every page of Blocks, as AllVisitors does.
func (c *Client) AllBlocks(ctx context.Context, space string) iter.Seq2[Block, error] {
	return everyPage(Paging{}, func(p Paging) ([]Block, string, error) {
		page, err := c.Blocks(ctx, space, p)
		return page.Blocks, page.NextCursor, err
	})
}

func (p Paging) request(route string, ids ...string) request {
	r := newRequest(http.MethodGet, route, ids...).with("cursor", p.Cursor)
	r.rows = max(cmp.Or(p.Limit, defaultLimit), 1)
	if p.Limit != 0 {
		r = r.with("limit", strconv.Itoa(p.Limit))
	}
	return r
}

func everyPage[T any](first Paging, read func(Paging) (items []T, next string, err error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for p := (Paging{cmp.Or(first.Limit, MaxLimit), first.Cursor}); ; {
			items, next, err := read(p)
			if err != nil {
				yield(*new(T), err)
				return
			}
			for _, item := range items {
				if !yield(item, nil) {
					return
				}
			}
			if p.Cursor = next; next == "" {
				return
			}
		}
	}
}

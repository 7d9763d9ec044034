package actors

import (
	"context"

	"footprints/internal/visit"
	"footprints/persistence"
)

// These lists are only in Postgres, so any node reads them itself.

// SpacesVisited returns a page of where a visitor has been, as of the last flush, and whether more follows.
func (n *Node) SpacesVisited(visitor string, after visit.Position, limit int) ([]visit.Link, bool, error) {
	return n.links(&persistence.LinkQuery{Kind: persistence.SpacesVisited, Subject: visitor, After: after, Since: n.horizon(n.Now()), Limit: limit})
}

// Blocks returns a page of those whom a space blocks, and whether more follows.
func (n *Node) Blocks(space string, after visit.Position, limit int) ([]visit.Link, bool, error) {
	return n.links(&persistence.LinkQuery{Kind: persistence.Blocks, Subject: space, After: after, Limit: limit})
}

func (n *Node) links(q *persistence.LinkQuery) (links []visit.Link, more bool, err error) {
	err = n.query(n.deadline(), func(ctx context.Context) (err error) {
		links, more, err = n.config.Store.Links(ctx, q)
		return err
	})
	return links, more, err
}

// EachSpaceVisited calls fn for every space that a visitor has been to, in no useful order.
func (n *Node) EachSpaceVisited(visitor string, fn func(*visit.Link) error) error {
	return n.eachSpace(&persistence.LinkQuery{Kind: persistence.SpacesVisited, Subject: visitor, Since: n.horizon(n.Now())}, fn)
}

// EachSpaceBlocking calls fn for every space that blocks a visitor, in no useful order.
func (n *Node) EachSpaceBlocking(visitor string, fn func(*visit.Link) error) error {
	return n.eachSpace(&persistence.LinkQuery{Kind: persistence.BlockedBy, Subject: visitor}, fn)
}

func (n *Node) eachSpace(q *persistence.LinkQuery, fn func(*visit.Link) error) error {
	q.Limit = 1000
	for after := ""; ; {
		var links []visit.Link
		err := n.query(n.deadline(), func(ctx context.Context) (err error) {
			links, err = n.config.Store.SpacesAfter(ctx, q, after)
			return err
		})
		for i := 0; i < len(links) && err == nil; i++ {
			after, err = links[i].ID, fn(&links[i])
		}
		if err != nil || len(links) < q.Limit {
			return err
		}
	}
}

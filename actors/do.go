package actors

import (
	"cmp"
	"context"

	"google.golang.org/protobuf/proto"

	"footprints/actors/command"
	"footprints/internal/visit"
)

// Do checks and carries out commands, and returns a reply for each.
func (n *Node) Do(_ context.Context, caller command.Caller, commands []command.Command) []command.Reply {
	replies := make([]command.Reply, len(commands))
	for i, c := range commands {
		traits := c.Traits()
		if replies[i].Err = cmp.Or(caller.Authorize(&traits), c.Validate()); replies[i].Err == nil {
			replies[i].Result, replies[i].Err = n.do(c)
		}
	}
	return replies
}

func (n *Node) do(c command.Command) (proto.Message, error) {
	after := func(at, key int64) visit.Position {
		return visit.Position{At: visit.Time(at), Key: visit.VisitorKey(key)}
	}
	relations := func(links []visit.Link, more bool, err error) (proto.Message, error) {
		r := &command.Relations{More: more}
		for _, l := range links {
			r.Rows = append(r.Rows, &command.Relation{At: int64(l.At), Key: int64(l.Key), Id: l.ID, Name: l.Name, Count: l.Count})
		}
		return r, err
	}
	switch c := c.(type) {
	case *command.RecordVisit:
		results := make([]visit.Result, 1)
		n.Record([]visit.Visit{{Space: c.Space, Visitor: c.Visitor, Name: c.Name, At: visit.Time(c.At), Anonymous: c.Anonymous, Idempotency: visit.IdempotencyKey(c.IdempotencyKey)}}, results, c.Backfill)
		r := results[0]
		if r.Err != nil {
			return nil, r.Err
		}
		return &command.VisitResult{
			Outcome: []command.Outcome{0, 1, 2, 4, 3, 6, 7, 9, 10}[r.Outcome], At: int64(r.At), RetryAfter: int64(r.RetryAfter),
			Limit: int64(r.Allowance.Limit), Used: int64(r.Allowance.Used), Window: int64(r.Allowance.Window), ResetAfter: int64(r.Allowance.Reset),
		}, nil
	case *command.ListVisitors:
		var page visit.Page
		err := n.Visitors(&visit.PageQuery{Space: c.Space, After: after(c.AfterAt, c.AfterKey), Since: visit.Time(c.Since), Limit: int(c.Limit), Counts: c.WithCounts}, &page)
		result := command.NewPage()
		for i := range page.Entries {
			result.Add(&page.Entries[i], page.IsNew(&page.Entries[i]))
		}
		result.More = page.More
		return result, err
	case *command.GetStats:
		s, err := n.Stats(c.Space, []visit.Time{visit.Time(c.Today), max(visit.Time(c.Tomorrow), 60e6)})
		return &command.Stats{
			Total: s.Total, Anonymous: s.Anonymous, Unique: s.Unique, Today: s.Today, Unread: int32(s.Unread), SeenAt: int64(s.SeenAt),
			Limit: int64(s.Allowance.Limit), Used: int64(s.Allowance.Used), Window: int64(s.Allowance.Window),
		}, err
	case *command.GetCounts:
		var edges []visit.Time
		for _, edge := range c.Edges {
			edges = append(edges, visit.Time(edge))
		}
		visits, err := n.Counts(c.Space, edges)
		return &command.Counts{Visits: visits}, err
	case *command.MarkSeen:
		return nil, n.MarkSeen(c.Space, visit.Time(c.Until))
	case *command.RemoveEntry:
		return nil, n.Remove(c.Space, c.Visitor)
	case *command.Block:
		return nil, n.Block(c.Space, c.Visitor)
	case *command.Unblock:
		return nil, n.Unblock(c.Space, c.Visitor)
	case *command.EraseSpace:
		return nil, n.Remove(c.Space, "")
	case *command.EraseVisitor:
		return nil, n.Remove("", c.Visitor)
	case *command.ListSpacesVisited:
		return relations(n.SpacesVisited(c.Visitor, after(c.AfterAt, c.AfterKey), int(c.Limit)))
	case *command.ListBlocks:
		return relations(n.Blocks(c.Space, after(c.AfterAt, c.AfterKey), int(c.Limit)))
	case *command.ExportSpaces:
		var links []visit.Link
		each := n.EachSpaceVisited
		if c.Blocking {
			each = n.EachSpaceBlocking
		}
		err := each(c.Visitor, func(l *visit.Link) error { links = append(links, *l); return nil })
		return relations(links, false, err)
	case *command.GetMember:
		return &command.Member{State: visit.Visible.String()}, nil // nothing stores a profile
	case *command.Flush:
		return nil, n.Flush()
	}
	return nil, visit.Errorf(visit.Unavailable, "this node does not carry out %T", c)
}

package actors

import (
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	"footprints/actors/command"
	"footprints/internal/visit"
	"footprints/persistence"
)

// This file has the reads that reach beyond one space.

const maxDigestScan = 100_000

// addMutual looks each listed visitor's own space up, for the pages that ask. That is one query on each node.
func (s *Service) addMutual(b batch) {
	var (
		pages   []int
		lookups []command.Command
	)
	for i, c := range b.commands {
		if list, ok := c.(*command.ListVisitors); ok && list.WithMutual && b.replies[i].Err == nil {
			pages = append(pages, i)
			for rows := b.replies[i].Result.(*command.Page).Reader(); rows.Next(); {
				lookups = append(lookups, &command.GetVisitor{Space: rows.Visitor, Visitor: list.Space})
			}
		}
	}
	if len(lookups) == 0 {
		return
	}
	found := b.with(lookups...)
	s.router.deliver(found)
	for _, i := range pages {
		page := b.replies[i].Result.(*command.Page)
		entries := page.AppendEntries(nil)
		for j, reply := range found.replies[:len(entries)] {
			if reply.Err != nil {
				b.replies[i].Err = reply.Err
			} else {
				entries[j].Mutual = !reply.Result.(*command.Page).IsEmpty()
			}
		}
		page.SetEntries(entries)
		found.replies = found.replies[len(entries):]
	}
}

// toOwners asks every owner, and merges their answers.
func (s *Service) toOwners(b batch) {
	answers, err := s.router.broadcast(b, visit.AllPartitions())
	for i, c := range b.commands {
		merged := &command.Relations{}
		b.replies[i].Err = err
		for _, replies := range answers {
			if part, ok := replies[i].Result.(*command.Relations); ok {
				merged.Rows, merged.More = append(merged.Rows, part.Rows...), merged.More || part.More
			}
			if replies[i].Err != nil {
				b.replies[i].Err = replies[i].Err
			}
		}
		if list, ok := c.(*command.ListSpacesVisited); ok && b.replies[i].Err == nil {
			slices.SortFunc(merged.Rows, func(a, b *command.Relation) int { return a.Position().Compare(b.Position()) })
			if limit := int(list.Limit); len(merged.Rows) > limit {
				merged.Rows, merged.More = merged.Rows[:limit], true
			}
			b.replies[i].Result = merged
		}
	}
}

// readDatabase answers, in one round trip, what only Postgres holds.
func (s *Service) readDatabase(b batch) {
	results := make([]func() proto.Message, len(b.commands))
	err := s.gate.Run(b.ctx, b.deadline, persistence.ForQuery, func(ctx context.Context) error {
		return s.store.Query(ctx, func(snap *persistence.Snapshot) {
			for i, c := range b.commands {
				results[i] = s.askDatabase(snap, c)
			}
		})
	})
	for i := range b.replies {
		if b.replies[i].Err = err; err == nil {
			b.replies[i].Result = results[i]()
		}
	}
}

// askDatabase returns what makes the result, once the snapshot has answered.
func (s *Service) askDatabase(snap *persistence.Snapshot, c command.Command) func() proto.Message {
	cutoff := s.spaces.RetentionCutoff(s.now())
	var page *persistence.Relations
	switch c := c.(type) {
	case *command.GetMember:
		var member persistence.Member
		snap.Members([]visit.MemberKey{visit.KeyOfMember(c.Visitor)}, func(p persistence.Member) { member = p })
		return func() proto.Message {
			return &command.Member{Name: member.Name, Data: member.Data, State: member.State.String()}
		}
	case *command.ListBlocks:
		page = snap.Blocks(visit.KeyOfSpace(c.Space), c.Range())
	case *command.ListSpaces:
		digest := persistence.Digest{
			VisitedSince: visit.Time(c.VisitedSince), OnlyUnread: c.OnlyUnread, RetentionCutoff: cutoff, Limit: int(c.Limit), MaxScan: maxDigestScan,
		}
		copy(digest.After[:], c.After)
		page = snap.Digest(&digest)
	case *command.ExportSpaces:
		after := persistence.ScopeOf(c.After, "").Space
		if c.Blocking {
			page = snap.AllSpacesBlocking(c.Visitor, after, int(c.Limit))
		} else {
			page = snap.AllSpacesVisited(c.Visitor, after, cutoff, int(c.Limit))
		}
	}
	return func() proto.Message {
		relations := command.RelationsOf(page.Rows, page.More)
		relations.Next = page.Next
		return relations
	}
}

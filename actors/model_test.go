package actors

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"footprints/actors/command"
	"footprints/internal/visit"
	"footprints/persistence"
)

// model is the service written the obvious way: everything in maps, for ever.
type model struct {
	spaces                     map[string]*modelSpace
	members                    map[string]*modelMember
	retention, dedupe, revisit time.Duration

	now     visit.Time
	elapsed time.Duration // in whole minutes, which the real time that a restart takes cannot blur
}

type modelMember struct {
	name, data, state string
	erasedAt          visit.Time
}

type modelSpace struct {
	entries         map[string]*modelEntry
	times           []visit.Time
	anonymous       int64
	seenAt, stamped visit.Time
	blocks          map[string]visit.Time
	removed         map[string]visit.Time // until when; "" is the whole space
	keys            map[int64]time.Duration
}

type modelEntry struct {
	visit.Position
	visitor, name, source string
	times                 []visit.Time
	late                  bool // it was posted after the owner last looked
}

func (m *model) space(id string) *modelSpace {
	if m.spaces[id] == nil {
		m.spaces[id] = &modelSpace{
			entries: map[string]*modelEntry{}, blocks: map[string]visit.Time{}, removed: map[string]visit.Time{}, keys: map[int64]time.Duration{},
		}
	}
	return m.spaces[id]
}

func (m *model) member(id string) *modelMember {
	if m.members[id] == nil {
		m.members[id] = &modelMember{state: "visible"}
	}
	return m.members[id]
}

func (m *model) cutoff() visit.Time {
	if m.retention == 0 {
		return 0
	}
	return m.now.Add(-m.retention)
}

// run carries out a command, and returns its result. got settles only what the promises leave open.
func (m *model) run(c command.Command, got proto.Message) proto.Message {
	switch c := c.(type) {
	case *command.RecordVisit:
		return m.visit(c, got.(*command.VisitResult).Outcome)
	case *command.MarkSeen:
		m.markSeen(c)
	case *command.RemoveEntry:
		m.remove(c.Space, c.Visitor)
	case *command.Block:
		m.remove(c.Space, c.Visitor)
		m.space(c.Space).blocks[c.Visitor] = cmp.Or(m.space(c.Space).blocks[c.Visitor], m.now)
	case *command.Unblock:
		delete(m.space(c.Space).blocks, c.Visitor)
	case *command.EraseSpace:
		s := m.space(c.Space)
		clear(s.entries)
		clear(s.blocks)
		s.removed[""], s.times, s.anonymous, s.seenAt = m.now, nil, 0, 0
	case *command.EraseVisitor:
		*m.member(c.Visitor) = modelMember{state: m.member(c.Visitor).state, erasedAt: m.now}
		for _, s := range m.spaces {
			delete(s.entries, c.Visitor)
		}
	case *command.UpdateMember:
		member := m.member(c.Visitor)
		member.name, member.data, member.state = *cmp.Or(c.Name, &member.name), *cmp.Or(c.Data, &member.data), *cmp.Or(c.State, &member.state)
	default:
		return m.read(c)
	}
	return nil
}

func (m *model) remove(space, visitor string) {
	m.space(space).removed[visitor] = m.now
	delete(m.space(space).entries, visitor)
}

func (m *model) visit(c *command.RecordVisit, got command.Outcome) *command.VisitResult {
	s, at := m.space(c.Space), visit.Time(c.At)
	if at == 0 || at > m.now {
		at = max(m.now, s.stamped+1, s.seenAt+1)
	}
	result, before := &command.VisitResult{Outcome: m.decide(c, at, got)}, m.unread(c.Space)
	if result.Outcome == command.Outcome_RECORDED {
		result.At = int64(at)
		m.record(c, at)
	}
	if c.WithUnread {
		result.Unread = m.unread(c.Space)
		result.Notify = result.Unread > before
	}
	return result
}

func (m *model) isNamed(c *command.RecordVisit) bool {
	return !c.Anonymous && m.member(c.Visitor).state == "visible"
}

func (m *model) decide(c *command.RecordVisit, at visit.Time, got command.Outcome) command.Outcome {
	s, named := m.space(c.Space), m.isNamed(c)
	erasedUntil := s.removed[""]
	if named {
		erasedUntil = max(erasedUntil, s.removed[c.Visitor], m.member(c.Visitor).erasedAt)
	}
	switch old := s.entries[c.Visitor]; {
	case c.Visitor == c.Space:
		return command.Outcome_SELF
	case s.keys[c.IdempotencyKey] > m.elapsed:
		return command.Outcome_DUPLICATE
	case m.member(c.Visitor).state == "banned":
		return command.Outcome_BANNED
	case s.blocks[c.Visitor] != 0:
		return command.Outcome_BLOCKED
	case at < m.cutoff() && (at > erasedUntil || got == command.Outcome_EXPIRED): // retention deletes old tombstones
		return command.Outcome_EXPIRED
	case at == visit.Time(c.At) && at <= erasedUntil:
		return command.Outcome_ERASED
	case c.Backfill || m.revisit == 0:
	case !named && got == command.Outcome_REPEAT: // which is judged in memory only
		return got
	case named && old != nil && old.At >= m.cutoff() && old.At <= at && at < old.At.Add(m.revisit):
		return command.Outcome_REPEAT
	}
	return command.Outcome_RECORDED
}

func (m *model) record(c *command.RecordVisit, at visit.Time) {
	s := m.space(c.Space)
	s.times, s.stamped = append(s.times, at), max(s.stamped, at)
	if c.IdempotencyKey != 0 {
		s.keys[c.IdempotencyKey] = m.elapsed + m.dedupe
	}
	if !m.isNamed(c) {
		s.anonymous++
		return
	}
	e := s.entries[c.Visitor]
	if e == nil || e.At < m.cutoff() {
		e = &modelEntry{visitor: c.Visitor}
		s.entries[c.Visitor] = e
	}
	if at >= e.At {
		e.Position, e.name, e.source = visit.Position{At: at, Key: visit.KeyOfVisitor(c.Visitor)}, c.Name, c.Source
	}
	e.times, e.late = append(e.times, at), e.late || !c.Backfill
}

func (m *model) markSeen(c *command.MarkSeen) {
	s := m.space(c.Space)
	until := min(visit.Time(c.Until), max(m.now, s.stamped)).EndOfMilli()
	// A mark from before the last one clears nothing, unless the latest visitors show that it reaches every late entry.
	for i, e := range m.listed(c.Space) {
		if until < s.seenAt && until < e.At && (i >= visit.ListSize || e.late && e.At <= s.seenAt) {
			return
		}
	}
	s.seenAt = max(s.seenAt, until)
	for _, e := range s.entries {
		e.late = false
	}
}

// listed is a space's whole list.
func (m *model) listed(space string) []*modelEntry {
	entries := slices.SortedFunc(maps.Values(m.space(space).entries), func(a, b *modelEntry) int { return a.Compare(b.Position) })
	return slices.DeleteFunc(entries, func(e *modelEntry) bool { return !m.isListed(e) })
}

func (m *model) isListed(e *modelEntry) bool {
	return e != nil && e.At >= m.cutoff() && m.member(e.visitor).state == "visible"
}

func (m *model) isUnread(space string, e *modelEntry) bool {
	return e.late || e.At > m.space(space).seenAt
}

func (m *model) unread(space string) (count int32) {
	for _, e := range m.space(space).entries {
		if m.isListed(e) && m.isUnread(space, e) {
			count++
		}
	}
	return min(count, visit.ListSize)
}

func (m *model) row(space string, e *modelEntry) *command.Entry {
	member := m.member(e.visitor)
	return &command.Entry{
		At: e.At, Visitor: e.visitor, Name: cmp.Or(member.name, e.name), Data: member.data, Source: e.source,
		Count: int64(len(e.times)), Unread: m.isUnread(space, e),
	}
}

func between(times []visit.Time, from, to int64) (count int64) {
	for _, at := range times {
		if from <= int64(at) && int64(at) < to {
			count++
		}
	}
	return count
}

func (m *model) read(c command.Command) proto.Message {
	switch c := c.(type) {
	case *command.ListVisitors:
		return m.page(c)
	case *command.GetVisitor:
		page := &command.Page{}
		if e := m.space(c.Space).entries[c.Visitor]; m.isListed(e) {
			page.Add(m.row(c.Space, e))
		}
		return page
	case *command.GetStats:
		s := m.space(c.Space)
		return &command.Stats{
			Total: int64(len(s.times)), Anonymous: s.anonymous, Unique: int64(len(m.listed(c.Space))), Today: between(s.times, c.Today, c.Tomorrow),
			Unread: m.unread(c.Space), SeenAt: int64(s.seenAt),
		}
	case *command.GetCounts:
		return m.counts(c)
	case *command.GetMember:
		member := m.member(c.Visitor)
		return &command.Member{Name: member.name, Data: member.data, State: member.state}
	case *command.ListSpacesVisited:
		var rows []visit.Relation
		for id, s := range m.spaces {
			if e := s.entries[c.Visitor]; e != nil {
				position := visit.Position{At: e.At, Key: persistence.TieOf(visit.KeyOfSpace(id))}
				rows = append(rows, visit.Relation{Position: position, ID: id, Name: m.row(id, e).Name, Source: e.source, Count: int64(len(e.times))})
			}
		}
		return relationsIn(rows, c.Range(m.cutoff()))
	case *command.ListBlocks:
		var rows []visit.Relation
		for visitor, at := range m.space(c.Space).blocks {
			rows = append(rows, visit.Relation{At: at, Key: visit.KeyOfVisitor(visitor), ID: visitor})
		}
		return relationsIn(rows, c.Range())
	}
	panic("the model lacks a command")
}

func relationsIn(rows []visit.Relation, r visit.Range) *command.Relations {
	rows = slices.DeleteFunc(rows, func(row visit.Relation) bool { return !r.Contains(row.Position) })
	slices.SortFunc(rows, func(a, b visit.Relation) int { return a.Compare(b.Position) })
	return command.RelationsOf(rows[:min(len(rows), r.Limit)], len(rows) > r.Limit)
}

func (m *model) page(c *command.ListVisitors) *command.Page {
	page, rows := &command.Page{}, c.Range(0)
	var entries []command.Entry
	for _, e := range m.listed(c.Space) {
		if !rows.Contains(e.Position) {
			continue
		}
		if page.More = len(entries) == rows.Limit; page.More {
			break
		}
		row := m.row(c.Space, e)
		row.Mutual = c.WithMutual && m.isListed(m.space(e.visitor).entries[c.Space])
		entries = append(entries, *row)
	}
	page.SetEntries(entries)
	return page
}

func (m *model) counts(c *command.GetCounts) *command.Counts {
	listed := m.listed(c.Space)
	visitors := func(from, to int64) (count int64) {
		if visit.Time(from) < m.now.Add(-90*visit.Day) {
			return -1
		}
		for _, e := range listed {
			count += min(between(e.times, from, to), 1)
		}
		return count
	}
	counts := &command.Counts{}
	for i, to := range c.Edges[1:] {
		counts.Visits = append(counts.Visits, between(m.space(c.Space).times, c.Edges[i], to))
		if c.WithVisitors {
			counts.Visitors, counts.TotalVisitors = append(counts.Visitors, visitors(c.Edges[i], to)), visitors(c.Edges[0], c.Edges[len(c.Edges)-1])
		}
	}
	return counts
}

// digest lists the spaces in no order.
func (m *model) digest(c *command.ListSpaces) map[string][2]int64 {
	rows := map[string][2]int64{}
	for id := range m.spaces {
		if listed := m.listed(id); len(listed) > 0 && int64(listed[0].At) >= c.VisitedSince && (!c.OnlyUnread || m.unread(id) > 0) {
			rows[id] = [2]int64{int64(listed[0].At), int64(m.unread(id))}
		}
	}
	return rows
}

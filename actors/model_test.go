package actors

import (
	"maps"
	"slices"
	"time"

	"footprints/internal/visit"
)

// model is the service written the obvious way: everything in maps, for ever.
type model struct {
	spaces    map[string]*modelSpace
	erased    map[string]visit.Time // visitors, until when
	retention time.Duration
	dedupe    time.Duration
}

type modelSpace struct {
	entries   map[string]visit.Entry
	times     []visit.Time
	anonymous int64
	seenAt    visit.Time
	blocks    map[string]bool
	removed   map[string]visit.Time // until when; "" is the whole space
	retries   map[visit.IdempotencyKey]time.Duration
}

func (m *model) space(id string) *modelSpace {
	if m.spaces[id] == nil {
		m.spaces[id] = &modelSpace{
			entries: map[string]visit.Entry{}, blocks: map[string]bool{},
			removed: map[string]visit.Time{}, retries: map[visit.IdempotencyKey]time.Duration{},
		}
	}
	return m.spaces[id]
}

func (m *model) horizon(now visit.Time) visit.Time {
	if m.retention == 0 {
		return 0
	}
	return now.Add(-m.retention)
}

func (m *model) decide(v *visit.Visit, now visit.Time, monotonic time.Duration) visit.Outcome {
	s := m.space(v.Space)
	late, erasedUntil := v.At != 0 && v.At <= now, s.removed[""]
	if !v.Anonymous {
		erasedUntil = max(erasedUntil, s.removed[v.Visitor], m.erased[v.Visitor])
	}
	switch {
	case v.Visitor == v.Space:
		return visit.Self
	case s.retries[v.Idempotency] > monotonic:
		return visit.Duplicate
	case s.blocks[v.Visitor]:
		return visit.Blocked
	case late && v.At <= erasedUntil:
		return visit.Erased
	case late && v.At < m.horizon(now):
		return visit.Expired
	}
	return visit.Recorded
}

func (m *model) record(v *visit.Visit, at, now visit.Time, monotonic time.Duration) {
	s := m.space(v.Space)
	s.times = append(s.times, at)
	if v.Idempotency != 0 {
		s.retries[v.Idempotency] = monotonic + m.dedupe
	}
	if v.Anonymous {
		s.anonymous++
		return
	}
	e := s.entries[v.Visitor]
	if e.At < m.horizon(now) {
		e = visit.Entry{}
	}
	if e.Count++; at >= e.At {
		e.Position, e.Visitor, e.Name = visit.Position{At: at, Key: visit.KeyOfVisitor(v.Visitor)}, v.Visitor, v.Name
	}
	s.entries[v.Visitor] = e
}

func (m *model) remove(space, visitor string, now visit.Time) {
	if space == "" {
		m.erased[visitor] = now
		for _, s := range m.spaces {
			delete(s.entries, visitor)
		}
		return
	}
	s := m.space(space)
	s.removed[visitor] = now
	delete(s.entries, visitor)
	if visitor == "" {
		clear(s.entries)
		clear(s.blocks)
		s.times, s.anonymous, s.seenAt = nil, 0, 0
	}
}

func (m *model) list(space string, since, now visit.Time) []visit.Entry {
	entries := slices.SortedFunc(maps.Values(m.space(space).entries), func(a, b visit.Entry) int { return a.Compare(b.Position) })
	return slices.DeleteFunc(entries, func(e visit.Entry) bool { return e.At < max(since, m.horizon(now)) })
}

func (m *model) counts(space string, edges []visit.Time) []int64 {
	counts := make([]int64, len(edges)-1)
	for _, at := range m.space(space).times {
		for i := range counts {
			if edges[i] <= at && at < edges[i+1] {
				counts[i]++
			}
		}
	}
	return counts
}

func (m *model) stats(space string, today []visit.Time, now visit.Time) visit.Stats {
	s, entries := m.space(space), m.list(space, 0, now)
	return visit.Stats{
		Total: int64(len(s.times)), Anonymous: s.anonymous, Unique: int64(len(entries)), Today: m.counts(space, today)[0],
		Unread: min(len(m.list(space, s.seenAt+1, now)), visit.ListSize), SeenAt: s.seenAt,
	}
}

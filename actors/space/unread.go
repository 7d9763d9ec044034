package space

import (
	"footprints/actors/command"
	"footprints/internal/visit"
)

var errBadgeUnknown = visit.Errorf(visit.Unavailable, "removals have shortened this space's list, and it could not be refilled from Postgres")

// unread counts the visitors whom the owner has not seen, up to a full list.
// If memory cannot tell, it says in d what it lacks.
func (s *Space) unread(env *Env, d *Decision) (count int, known bool) {
	if !s.canRead(env, d) {
		return 0, false
	}
	cutoff := env.RetentionCutoff(env.Wall)
	since := max(s.seen.At+1, cutoff)
	if s.stamped >= since { // or else nobody has come since the owner looked, and the list need not be read
		count = s.list.CountSince(since)
	}
	if count < visit.ListSize && s.list.Edge() >= since {
		d.Err = errBadgeUnknown
		return 0, false
	}
	for visitor := range s.sets().late {
		switch {
		case count == visit.ListSize:
			return count, true
		case s.lateAt(visitor) >= cutoff:
			count++
		case !env.RosterTried && s.timeOf(visitor) == 0 && !s.knowsEntriesSince(cutoff) && s.roster.wouldFit(env):
			// The late visit has expired, but the visitor may have a later entry that memory does not hold.
			d.Need = NeedRoster
			return 0, false
		}
	}
	return count, true
}

// lateAt is the time of a late entry, or zero for any other. The roster may know of a later visit than the late one.
func (s *Space) lateAt(visitor visit.VisitorKey) visit.Time {
	at := s.sets().late[visitor]
	if at == 0 {
		return 0
	}
	return max(at, s.timeOf(visitor))
}

// raisesBadge reports whether a visit makes its visitor unread. It holds while the badge is short of a full list.
func (s *Space) raisesBadge(r *visit.Record) bool {
	entry := r.Entry()
	since := max(s.seen.At+1, r.RetentionCutoff)
	wasUnread := s.list.TimeOf(entry.Key) >= since || s.lateAt(entry.Key) >= max(r.RetentionCutoff, 1)
	return entry.Key != 0 && !wasUnread && s.seen.IsUnread(&entry)
}

// noteLate keeps the set of late entries in step with a visit. previous is the time of its visitor's entry, if known.
// A visitor leaves the set when their date alone makes them unread, so that nobody is counted twice.
func (s *Space) noteLate(e *visit.Entry, previous, retentionCutoff visit.Time) {
	lateAt := s.sets().late[e.Key]
	wasLate := lateAt != 0 && max(lateAt, previous) >= retentionCutoff
	at := max(e.At, previous, lateAt)
	if at <= s.seen.At && (wasLate || s.seen.IsLate(e)) {
		put(&s.ownSets().late, e.Key, at)
	} else if lateAt != 0 {
		delete(s.rare.late, e.Key)
	}
}

// decideSeen takes "now" to include every stamp given so far, even if the clock has stepped back since.
func (s *Space) decideSeen(c *command.MarkSeen, env *Env, d *Decision) {
	until, marks := min(visit.Time(c.Until), max(env.Wall, s.stamped)).EndOfMilli(), s.seen.Marks+1
	if until < s.seen.At {
		if s.list.Short() && !env.LoadTried {
			d.Need = NeedList
			return
		}
		if s.mayBeLateSince(max(until+1, env.RetentionCutoff(env.Wall))) {
			marks = s.seen.Marks
		}
	}
	d.Record = visit.Record{Kind: visit.SeenRecord, Space: c.Space, At: until, Version: env.Version, Mark: marks}
}

// mayBeLateSince reports whether a late entry could be dated at or after a time.
// The late entries are cleared together, and only by a mark that is sure to reach them all.
func (s *Space) mayBeLateSince(since visit.Time) bool {
	for visitor := range s.sets().late {
		if s.list.TimeOf(visitor) >= since {
			return true
		}
	}
	return s.list.Edge() >= since
}

func (s *Space) applySeen(r *visit.Record) {
	if r.Mark > s.seen.Marks && s.rare != nil {
		s.rare.late = nil
	}
	s.seen = s.seen.Max(visit.Seen{At: r.At, Marks: r.Mark})
}

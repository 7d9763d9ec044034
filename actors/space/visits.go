package space

import (
	"time"

	"footprints/actors/command"
	"footprints/internal/visit"
)

var errTooManyKeys = visit.Errorf(visit.Unavailable, "this space remembers as many visit_id values as memory allows, until some expire")

// decideVisit runs the checks in the order that the API documents.
func (s *Space) decideVisit(c *command.RecordVisit, env *Env, d *Decision) {
	unread := 0
	if c.WithUnread {
		var known bool
		if unread, known = s.unread(env, d); !known {
			return
		}
	}
	r := s.recordOf(c, env)
	outcome := s.reasonToIgnore(c, &r, env)
	if outcome == command.Outcome_UNDECIDED && !c.Backfill && s.isRepeat(&r, env, d) {
		outcome = command.Outcome_REPEAT
	}
	if d.Need != NeedNothing || d.Err != nil {
		return
	}
	result := &command.VisitResult{Outcome: outcome, Unread: int32(unread)}
	if outcome != command.Outcome_UNDECIDED {
		d.Result = result
		return
	}
	if c.IdempotencyKey != 0 && int64(len(s.sets().idempotencyKeys))*mapEntryBytes > env.MaxMapBytes {
		d.Err = errTooManyKeys
		return
	}
	d.Result = result
	if !c.Backfill && !s.admit(c, env, result) {
		return
	}
	result.Outcome, result.At, d.Record = command.Outcome_RECORDED, int64(r.At), r
	if c.WithUnread && unread < visit.ListSize && s.raisesBadge(&r) {
		result.Unread, result.Notify = int32(unread+1), true
	}
}

// isBackdated reports whether a visit brings its own date. One dated a little ahead is stamped like any other.
func isBackdated(c *command.RecordVisit, env *Env) bool {
	return c.At != 0 && visit.Time(c.At) <= env.Wall
}

// recordOf is what the visit becomes if it is recorded.
func (s *Space) recordOf(c *command.RecordVisit, env *Env) visit.Record {
	r := visit.Record{
		Kind: visit.VisitRecord, Space: c.Space, At: visit.Time(c.At), Version: env.Version, RetentionCutoff: env.RetentionCutoff(env.Wall),
	}
	if !isBackdated(c, env) {
		// Stamps rise strictly, so the stored order is the accepted order whatever the clock does.
		r.At = max(env.Wall, s.stamped+1, s.seen.At+1)
	}
	if c.Anonymous || env.State != visit.Visible {
		r.Unlisted = env.Visitor
	} else {
		r.VisitorKey, r.Visitor, r.Name, r.Source = env.Visitor, c.Visitor, c.Name, c.Source
	}
	if !c.Backfill {
		r.Mark, r.QuotaExpiry = s.seen.Marks+1, env.Shape.Expiry(env.ClusterTime)
	}
	if c.IdempotencyKey != 0 {
		r.Idempotency = visit.Idempotency{Key: visit.IdempotencyKey(c.IdempotencyKey), Expiry: env.ClusterTime + env.DedupeWindow, Window: env.DedupeWindow}
	}
	return r
}

// reasonToIgnore returns UNDECIDED if there is none.
func (s *Space) reasonToIgnore(c *command.RecordVisit, r *visit.Record, env *Env) command.Outcome {
	sets := s.sets()
	_, blocked := sets.blocks[env.Visitor]
	switch {
	case c.Visitor == c.Space:
		return command.Outcome_SELF
	case c.IdempotencyKey != 0 && sets.idempotencyKeys[r.Idempotency.Key] > env.ClusterTime:
		return command.Outcome_DUPLICATE
	case env.State == visit.Banned:
		return command.Outcome_BANNED
	case blocked:
		return command.Outcome_BLOCKED
	case isBackdated(c, env) && r.At <= env.ErasedUntil:
		return command.Outcome_ERASED
	case r.At < r.RetentionCutoff:
		return command.Outcome_EXPIRED
	}
	return command.Outcome_UNDECIDED
}

// isRepeat reports whether a visit comes within the revisit interval after its visitor's latest.
// If memory cannot tell, it says in d what it lacks.
func (s *Space) isRepeat(r *visit.Record, env *Env, d *Decision) bool {
	if env.RevisitInterval == 0 || env.Visitor == 0 {
		return false
	}
	since := max(r.At.Add(-env.RevisitInterval)+1, r.RetentionCutoff, 1)
	latest := s.sets().anonymous[env.Visitor]
	if r.VisitorKey != 0 {
		latest = s.timeOf(r.VisitorKey)
	}
	if r.VisitorKey != 0 && latest == 0 && !s.knowsEntriesSince(since) {
		if !env.StoredKnown {
			d.Need = NeedEntry
			return false
		}
		latest = env.StoredAt
	}
	return since <= latest && latest <= r.At
}

// admit asks the limiters, and reports in result what they say. If several refuse,
// it gives the longest wait, so that a caller who keeps to it is accepted.
func (s *Space) admit(c *command.RecordVisit, env *Env, result *command.VisitResult) bool {
	refuse := func(outcome command.Outcome, wait time.Duration) {
		if int64(wait) > result.RetryAfter {
			result.Outcome, result.RetryAfter = outcome, int64(wait)
		}
	}
	now := env.ClusterTime
	refuse(command.Outcome_SPACE_LIMITED, s.ring.Wait(env.Shape, env.SpaceLimit, now))
	refuse(command.Outcome_VISITOR_LIMITED, s.visitors.Wait(env.Visitor, env.VisitorLimit, now))
	refuse(command.Outcome_VISITOR_TOTAL_LIMITED, time.Duration(c.TotalLimitWait))
	admitted := result.RetryAfter == 0

	used, resetAfter := s.ring.Used(env.Shape, now), s.ring.ResetAfter(env.Shape, now)
	if admitted {
		if used == 0 {
			resetAfter = env.Shape.Expiry(now) - now
		}
		used++
	}
	result.Limit, result.Used, result.Window, result.ResetAfter = int64(env.SpaceLimit), int64(used), int64(env.Window), int64(resetAfter)
	return admitted
}

func (s *Space) applyVisit(r *visit.Record, env *Env) {
	s.stamped = max(s.stamped, r.At)
	s.totals.add(r, env.Wall)
	if r.QuotaExpiry != 0 {
		s.ring.Restore(env.Shape, r.QuotaExpiry, 1, env.ClusterTime)
		if visitor := r.VisitorKey | r.Unlisted; visitor != 0 && env.VisitorLimit > 0 {
			s.visitors.Add(visitor, r.QuotaExpiry)
		}
	}
	if r.Idempotency.Key != 0 {
		put(&s.ownSets().idempotencyKeys, r.Idempotency.Key, r.Idempotency.Expiry)
	}
	switch {
	case r.VisitorKey != 0:
		s.putEntry(r, env)
	case r.Unlisted != 0 && env.RevisitInterval > 0 && r.At > s.sets().anonymous[r.Unlisted]:
		put(&s.ownSets().anonymous, r.Unlisted, r.At)
	}
}

func (s *Space) putEntry(r *visit.Record, env *Env) {
	entry := r.Entry()
	previous, overflow := s.list.Put(&entry)
	if previous == 0 {
		s.roster.noteUnlisted()
		previous = s.roster.take(entry.Key)
	}
	s.noteLate(&entry, previous, r.RetentionCutoff)
	if overflow.Key == entry.Key {
		overflow.At = max(overflow.At, previous)
	}
	if overflow.At != 0 {
		s.roster.add(overflow, env)
	}
}

package actors

import (
	"footprints/internal/visit"
	"footprints/persistence"
	"footprints/persistence/writebehind"
)

var errTooManyRetryKeys = visit.Errorf(visit.Unavailable, "this space remembers as many visit_id values as memory allows, until some expire")

func (s *space) admitAll(t *turn, now instant) {
	call := t.call
	for item := t.first; item >= 0; item = t.batch.next[item] {
		call.Results[item] = s.admit(&call.Visits[item], t.batch, now)
	}
	if len(call.Visits) == 1 { // a batch's answer has no room for it
		call.Results[0].Allowance = s.allowance(now)
	}
}

// admit decides one visit. Nothing changes unless the journal has taken it.
func (s *space) admit(v *visit.Visit, b *batch, now instant) visit.Result {
	config := &s.node.config
	var visitor visit.VisitorKey
	if v.Visitor != "" {
		visitor = visit.KeyOfVisitor(v.Visitor)
	}
	r := writebehind.Record{Space: v.Space, At: v.At, Version: s.version, RetentionCutoff: s.node.horizon(now.wall)}
	if !v.Anonymous {
		r.VisitorKey, r.Visitor, r.Name = visitor, v.Visitor, v.Name
	}
	late := v.At != 0 && v.At <= now.wall
	_, blocked := s.blocks[visitor]
	switch {
	case v.Idempotency != 0 && s.retries[v.Idempotency] > now.steady:
		return visit.Result{Outcome: visit.Duplicate}
	case blocked:
		return visit.Result{Outcome: visit.Blocked}
	case late && v.At <= s.erasedUntil(r.VisitorKey, b):
		return visit.Result{Outcome: visit.Erased}
	case late && v.At < r.RetentionCutoff:
		return visit.Result{Outcome: visit.Expired}
	case v.Idempotency != 0 && int64(len(s.retries))*mapEntryBytes > max(config.MaxSpaceBytes/4, 1<<20):
		return visit.Failure(errTooManyRetryKeys)
	}
	if !b.call.Backfill {
		if refusal := s.limit(visitor, now); refusal.Limited() {
			return refusal
		}
		r.QuotaExpiry = s.node.shape.Expiry(now.steady)
	}
	if !late {
		r.At = max(now.wall, s.stamped+1, s.seenAt+1)
	}
	if v.Idempotency != 0 {
		r.Idempotency = persistence.Idempotency{Key: v.Idempotency, Expiry: now.steady + config.DedupeWindow, Window: config.DedupeWindow}
	}
	if err := s.append(&r); err != nil {
		return visit.Failure(err)
	}
	s.remember(&r, visitor, now)
	return visit.Result{Outcome: visit.Recorded, At: r.At}
}

func (s *space) erasedUntil(visitor visit.VisitorKey, b *batch) visit.Time {
	entry := persistence.Scope{Space: s.key, Visitor: visitor}
	return max(s.node.feed.ErasedUntil(entry), b.cutoffs.Covering(entry).Until)
}

// limit reports the longer of the two waits, so that a caller who keeps to it is accepted.
func (s *space) limit(visitor visit.VisitorKey, now instant) (refusal visit.Result) {
	config := &s.node.config
	if wait := s.ring.Wait(s.node.shape, config.SpaceLimit, now.steady); wait > 0 {
		refusal = visit.Result{Outcome: visit.SpaceLimited, RetryAfter: wait}
	}
	if wait := s.visitors.Wait(visitor, config.VisitorLimit, now.steady); wait > refusal.RetryAfter {
		refusal = visit.Result{Outcome: visit.VisitorLimited, RetryAfter: wait}
	}
	return refusal
}

func (s *space) append(r *writebehind.Record) error {
	lsn, err := s.node.log.Append(s.key, r)
	if err != nil {
		return s.node.refusalByJournal(err)
	}
	s.lsn = lsn
	return nil
}

// remember brings memory in step with a record that the journal took.
func (s *space) remember(r *writebehind.Record, visitor visit.VisitorKey, now instant) {
	s.stamped = max(s.stamped, r.At)
	if r.QuotaExpiry != 0 {
		s.ring.Add(s.node.shape, now.steady)
		if visitor != 0 && s.node.config.VisitorLimit > 0 {
			s.visitors.Add(visitor, r.QuotaExpiry)
		}
	}
	if r.Idempotency.Key != 0 {
		put(&s.retries, r.Idempotency.Key, r.Idempotency.Expiry)
	}
	if r.VisitorKey != 0 {
		s.list.Put(&visit.Entry{Position: visit.Position{At: r.At, Key: r.VisitorKey}, Visitor: r.Visitor, Name: r.Name})
	}
	s.publish(visit.Event{Visitor: r.Visitor, Name: r.Name, At: r.At})
}

func (s *space) allowance(now instant) visit.Allowance {
	config, shape := &s.node.config, s.node.shape
	used := s.ring.Used(shape, now.steady)
	return visit.Allowance{Limit: config.SpaceLimit, Used: used, Window: config.Window, Reset: s.ring.Wait(shape, used, now.steady)}
}

// markSeen takes "now" to include every stamp given so far, even if the clock has stepped back since.
func (s *space) markSeen(call *Call, now instant) error {
	r := writebehind.Record{Space: call.Query.Space, Seen: true, Version: s.version}
	if r.At = min(call.Until, max(now.wall, s.stamped)).EndOfMilli(); r.At <= s.seenAt {
		return nil
	}
	err := s.append(&r)
	if err == nil {
		s.seenAt = r.At
	}
	return err
}

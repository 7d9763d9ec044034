package actors

import (
	"context"
	"time"

	"footprints/actors/command"
	"footprints/internal/visit"
)

// The limit on a visitor's visits to all spaces is kept by the visitor's own actor. A visit reserves its place
// there first, and gives it back unless it was recorded, so the limit holds although the two actors commit apart.

// maxQuotaRounds bounds the work of one batch. In the last round a refusal stands, even if a place then comes free.
const maxQuotaRounds = 4

// reservation is what a visitor's actor said about one visit of a batch.
type reservation struct {
	item  int
	visit *command.RecordVisit
	command.Reply
}

func (r *reservation) expiry() int64 {
	granted, _ := r.Result.(*command.Reservation)
	return granted.GetExpiry()
}

// deliverWithinQuotas is router.deliver under that limit.
func (s *Service) deliverWithinQuotas(b batch) {
	for round := 1; len(b.commands) > 0; round++ {
		reservations, end := s.reserve(b), len(b.commands)
		if round < maxQuotaRounds {
			end = decidable(reservations, end)
		}
		for _, r := range reservations {
			granted, _ := r.Result.(*command.Reservation)
			b.replies[r.item].Err, r.visit.TotalLimitWait = r.Err, granted.GetRetryAfter()
		}
		var items []int
		for i := range end {
			if b.replies[i].Err == nil {
				items = append(items, i)
			}
		}
		b.only(items, s.router.deliver)
		s.refund(b, reservations, end)
		b.commands, b.replies = b.commands[end:], b.replies[end:]
	}
}

func (s *Service) reserve(b batch) (reservations []reservation) {
	var commands []command.Command
	for i, c := range b.commands {
		if v, ok := c.(*command.RecordVisit); ok && v.Visitor != "" && v.Visitor != v.Space && !v.Backfill {
			reservations, commands = append(reservations, reservation{item: i, visit: v}), append(commands, &command.ReserveQuota{Visitor: v.Visitor})
		}
	}
	if len(commands) == 0 {
		return nil
	}
	asked := b.with(commands...)
	s.router.deliver(asked)
	for i := range reservations {
		reservations[i].Reply = asked.replies[i]
	}
	return reservations
}

// decidable is how many of the commands can run now. A refusal is not final while an
// earlier visit of the same batch holds a place that it may yet give back.
func decidable(reservations []reservation, commands int) int {
	holdsPlace := map[string]bool{}
	for _, r := range reservations {
		if r.expiry() != 0 {
			holdsPlace[r.visit.Visitor] = true
		} else if r.Err == nil && holdsPlace[r.visit.Visitor] {
			return r.item
		}
	}
	return commands
}

// refund gives back the places of the visits that are known not to have been recorded, and of those from end on.
func (s *Service) refund(b batch, reservations []reservation, end int) {
	var commands []command.Command
	for _, r := range reservations {
		if r.expiry() != 0 && (r.item >= end || !mayBeRecorded(b.replies[r.item])) {
			commands = append(commands, &command.RefundQuota{Visitor: r.visit.Visitor, Expiry: r.expiry()})
		}
	}
	if len(commands) > 0 {
		// A visit that failed because its time ran out must still give its place back.
		b.ctx, b.deadline = context.WithoutCancel(b.ctx), time.Now().Add(s.timeout/5)
		s.router.deliver(b.with(commands...))
	}
}

func mayBeRecorded(reply command.Reply) bool {
	if reply.Err != nil {
		return visit.AsError(reply.Err).Code == visit.Unknown
	}
	return reply.Result.(*command.VisitResult).Outcome == command.Outcome_RECORDED
}

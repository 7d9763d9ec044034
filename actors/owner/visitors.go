package owner

import (
	"context"
	"time"
	"unsafe"

	"footprints/actors/command"
	"footprints/actors/host"
	"footprints/actors/space"
	"footprints/actors/window"
	"footprints/internal/visit"
	"footprints/persistence"
)

// This file has what a visit needs to know about its visitor, beyond its own space.

// describeVisitor fills in the visitor's part of env. If it cannot, it answers the visit and reports false.
func (o *Owner) describeVisitor(r *request, c *command.RecordVisit, env *space.Env) bool {
	var scope persistence.Scope
	env.Visitor, env.State, scope = o.identify(r.Key, c)
	env.StoredAt, env.StoredKnown = r.revisits.storedAt(scope.Visitor)
	env.ErasedUntil = 0
	if c.At == 0 {
		return true
	}
	until, forgottenUntil := o.Feed.ErasedUntil(scope)
	_, wasRead := r.call.tombstones[scope]
	switch {
	case wasRead || visit.Time(c.At) > forgottenUntil:
		env.ErasedUntil = max(until, r.call.tombstones.Covering(scope).Until)
		return true
	case r.call.tombstoneErr != nil:
		r.answer(command.Reply{Err: r.call.tombstoneErr})
	default:
		// The feed or the visitor's state has moved on since the call began. Sending the rest again reads what is needed.
		r.refuseRest(command.ErrNotOwner)
	}
	return false
}

// identify returns a visit's visitor and their state, and the scope of the tombstones that could cover it.
// The scope may go to Postgres, so it never holds the key of a visitor who is anonymous or hidden.
func (o *Owner) identify(key visit.SpaceKey, c *command.RecordVisit) (visit.VisitorKey, visit.State, persistence.Scope) {
	scope := persistence.Scope{Space: key}
	if c.Visitor == "" {
		return 0, visit.Visible, scope
	}
	member := visit.KeyOfMember(c.Visitor)
	state := o.Feed.Members.State(member)
	if !c.Anonymous && state == visit.Visible {
		scope.Visitor = member.Visitor()
	}
	return member.Visitor(), state, scope
}

// readForgottenTombstones asks Postgres about backdated visits that a removal too old for the feed could cover.
func (o *Owner) readForgottenTombstones(c *call) {
	var scopes []persistence.Scope
	forgottenUntil := o.Feed.ForgottenUntil()
	for _, cmd := range c.commands {
		v, ok := cmd.(*command.RecordVisit)
		if ok && v.At != 0 && visit.Time(v.At) <= forgottenUntil {
			_, _, scope := o.identify(visit.KeyOfSpace(v.Space), v)
			scopes = append(scopes, scope)
		}
	}
	if len(scopes) == 0 {
		return
	}
	c.tombstoneErr = o.Gate.Run(c.ctx, c.deadline, persistence.ForVisit, func(ctx context.Context) error {
		found, err := o.Store.TombstonesCovering(ctx, scopes)
		if err != nil {
			return err
		}
		for _, scope := range scopes {
			found[scope] = found.Covering(scope)
		}
		c.tombstones = found
		return nil
	})
}

// visitorActor limits one visitor's visits to all spaces together. It lives in memory only, and only while that limit is on.
type visitorActor struct {
	owner *Owner
	ring  window.Ring
}

func (o *Owner) newVisitorActor(host.Key) host.Actor { return &visitorActor{owner: o} }

func (a *visitorActor) Handle(m *host.Message) *host.Load {
	r, shape, now := m.Body.(*request), a.owner.Space.Shape, a.owner.Clock.ClusterTime()
	for r.pending != none {
		switch c := r.command().(type) {
		case *command.ReserveQuota:
			reservation := &command.Reservation{RetryAfter: int64(a.ring.Wait(shape, a.owner.VisitorTotalLimit, now))}
			if reservation.RetryAfter == 0 {
				a.ring.Add(shape, now)
				reservation.Expiry = int64(shape.Expiry(now))
			}
			r.answer(command.Reply{Result: reservation})
		case *command.RefundQuota:
			a.ring.Refund(shape, time.Duration(c.Expiry), now)
			r.answer(command.Reply{})
		default:
			r.answer(command.Reply{Err: errMisrouted})
		}
	}
	return nil
}

func (*visitorActor) Loaded(*host.Load) {}
func (*visitorActor) Tidy()             {}
func (a *visitorActor) Bytes() int      { return host.Overhead + int(unsafe.Sizeof(*a)) + a.ring.Bytes() }

package actors

import (
	"cmp"
	"context"
	"time"

	"footprints/actors/command"
	"footprints/actors/events"
	"footprints/actors/query"
	"footprints/actors/space"
	"footprints/internal/visit"
	"footprints/persistence"
)

// Service answers every command, for any space, on any node. It is safe for concurrent use.
type Service struct {
	store   *persistence.Store
	gate    *query.Gate
	router  *router
	sweeper *sweeper
	events  *events.Hub
	now     func() visit.Time

	spaces            *space.Config
	visitorTotalLimit int
	timeout           time.Duration
}

// batch is commands with room for their replies.
type batch struct {
	ctx      context.Context
	deadline time.Time
	commands []command.Command
	replies  []command.Reply
}

// with returns a batch of other commands that shares the context and the deadline.
func (b batch) with(commands ...command.Command) batch {
	return batch{ctx: b.ctx, deadline: b.deadline, commands: commands, replies: make([]command.Reply, len(commands))}
}

// only calls run with some of the commands, whose indexes must rise, and takes over its replies.
func (b batch) only(items []int, run func(batch)) {
	if len(items) == len(b.commands) {
		run(b)
		return
	}
	if len(items) == 0 {
		return
	}
	part := b.with(make([]command.Command, len(items))...)
	for i, item := range items {
		part.commands[i] = b.commands[item]
	}
	run(part)
	for i, item := range items {
		b.replies[item] = part.replies[i]
	}
}

func (s *Service) newBatch(ctx context.Context, commands ...command.Command) batch {
	deadline := time.Now().Add(s.timeout)
	if sooner, ok := ctx.Deadline(); ok && sooner.Before(deadline) {
		deadline = sooner
	}
	return batch{ctx: ctx, deadline: deadline}.with(commands...)
}

// Do authorizes, validates and carries out commands, and returns a reply for each. Every error is a *visit.Error.
//
// Commands about one space take effect in order, and a change to a member is ordered against all the others.
// One that fails spoils no other.
func (s *Service) Do(ctx context.Context, caller command.Caller, commands []command.Command) []command.Reply {
	b := s.newBatch(ctx, commands...)
	oneStage := true
	for i, c := range commands {
		traits := c.Traits()
		b.replies[i].Err = check(caller, c, &traits)
		oneStage = oneStage && b.replies[i].Err == nil && traits.Route == command.ToSpace
	}
	if oneStage {
		s.toSpaces(b)
		return b.replies
	}
	for _, stage := range stagesOf(b.commands, b.replies) {
		b.only(stage.items, s.runnerOf(stage.route))
	}
	return b.replies
}

func check(caller command.Caller, c command.Command, traits *command.Traits) error {
	return cmp.Or(caller.Authorize(traits), c.Validate())
}

func (s *Service) runnerOf(route command.Route) func(batch) {
	switch route {
	case command.ToSpace:
		return s.toSpaces
	case command.ToOwners:
		return s.toOwners
	case command.ToDatabase:
		return s.readDatabase
	case command.SpaceChange:
		return s.changeSpaces
	case command.MemberChange:
		return s.changeMembers
	}
	return func(b batch) { command.Fail(b.replies, visit.Errorf(visit.Forbidden, "only nodes may send this")) }
}

func (s *Service) toSpaces(b batch) {
	if s.visitorTotalLimit > 0 {
		s.deliverWithinQuotas(b)
	} else {
		s.router.deliver(b)
	}
	s.addMutual(b)
}

// Watch begins a stream of a space's events. ctx covers only the start.
func (s *Service) Watch(ctx context.Context, caller command.Caller, space string) (*events.Stream, error) {
	subscribe := &command.Subscribe{Space: space}
	if err := check(caller, subscribe, new(subscribe.Traits())); err != nil {
		return nil, err
	}
	return s.events.Watch(ctx, space)
}

// Now is the wall time.
func (s *Service) Now() visit.Time { return s.now() }

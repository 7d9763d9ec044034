package actors

import (
	"context"
	"errors"

	"footprints/actors/command"
	"footprints/internal/visit"
	"footprints/persistence"
)

var (
	errNotCommitted = visit.Errorf(visit.Unknown, "Postgres did not confirm the change; it is safe to repeat")
	errNotSwept     = visit.Errorf(visit.Unknown, "the change is stored and will be completed, but has not reached every space yet; it is safe to repeat")
	errNotConfirmed = visit.Errorf(visit.Unknown, "the change is stored, but not every node has confirmed it; it is safe to repeat")
)

func (s *Service) changeSpaces(b batch) {
	changes, now := make([]persistence.SpaceChange, len(b.commands)), s.now()
	for i, c := range b.commands {
		switch c := c.(type) {
		case *command.RemoveEntry:
			changes[i] = persistence.SpaceChange{Kind: persistence.Removed, Space: c.Space, Visitor: c.Visitor, At: now}
		case *command.Block:
			changes[i] = persistence.SpaceChange{Kind: persistence.Blocked, Space: c.Space, Visitor: c.Visitor, At: now}
		case *command.Unblock:
			changes[i] = persistence.SpaceChange{Kind: persistence.Unblocked, Space: c.Space, Visitor: c.Visitor, At: now}
		case *command.EraseSpace:
			changes[i] = persistence.SpaceChange{Kind: persistence.Removed, Space: c.Space, At: now}
		}
	}
	command.Fail(b.replies, s.commit(b, persistence.PartitionsOfChanges(changes), func(ctx context.Context) (persistence.Committed, error) {
		return s.store.ChangeSpaces(ctx, changes)
	}))
}

func (s *Service) changeMembers(b batch) {
	changes, now := make([]persistence.MemberChange, len(b.commands)), s.now()
	for i, c := range b.commands {
		change := &changes[i]
		change.Key = visit.KeyOfMember(c.Traits().Subject)
		switch c := c.(type) {
		case *command.EraseVisitor:
			change.EraseAt = now
		case *command.UpdateMember:
			change.Name, change.Data = c.Name, c.Data
			if c.GetName() != "" || c.GetData() != "" {
				change.ID = c.Visitor
			}
			if c.State != nil {
				state, _ := visit.ParseState("state", *c.State) // Validate has checked it
				change.State = &state
			}
		}
	}
	command.Fail(b.replies, s.commit(b, visit.AllPartitions(), func(ctx context.Context) (persistence.Committed, error) {
		return s.store.ChangeMembers(ctx, changes)
	}))
}

// commit stores changes, and then waits until the partitions' owners have applied them, so that no later read misses them.
func (s *Service) commit(b batch, partitions []visit.Partition, store func(context.Context) (persistence.Committed, error)) error {
	var (
		committed persistence.Committed
		inDoubt   bool
	)
	err := s.gate.Run(b.ctx, b.deadline, persistence.ForQuery, func(ctx context.Context) (err error) {
		committed, err = store(ctx)
		inDoubt = errors.Is(err, persistence.ErrInDoubt)
		return err
	})
	switch {
	case inDoubt:
		return errNotCommitted
	case err != nil:
		return err
	}
	version, swept := s.sweeper.await(b.ctx, b.deadline, committed)
	if !swept {
		return errNotSwept
	}
	answers, err := s.router.broadcast(b.with(&command.CatchUp{Version: version}), partitions)
	for _, replies := range answers {
		err = errors.Join(err, replies[0].Err)
	}
	if err != nil {
		return errNotConfirmed
	}
	return nil
}

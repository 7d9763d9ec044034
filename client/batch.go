package client

import (
	"context"
	"errors"
	"time"
)

// Batch is up to MaxBatch calls that go in one request, in which those that name one space take effect in order.
// Each method adds the call of the Client method with the same name. The zero Batch is empty and ready for use.
type Batch struct {
	requests []request
	replies  []func(body []byte, err error)
}

// Reply is the outcome of one call of a Batch. Client.Send fills it in.
type Reply[T any] struct {
	Value T
	Err   error
}

// Done is the Value of a call that returns only an error.
type Done struct{}

var errNotSent = invalid("the batch has not been sent")

// Send sends a Batch and empties it. An error is about the batch as a whole, and is then also that of each call.
// The batch is retried only as a whole, since repeating a part would break its order.
func (c *Client) Send(ctx context.Context, b *Batch) error {
	requests, replies := b.requests, b.replies
	*b = Batch{}
	if len(requests) == 0 {
		return nil
	}
	strongest := readOnly
	for _, r := range requests {
		strongest = max(strongest, r.effect)
	}
	var responses []response
	var doubt error
	err := c.retry.run(ctx, strongest, func() (err error) {
		responses, err = c.sendBatch(ctx, requests)
		if errors.Is(err, ErrUnknown) {
			doubt = err
		}
		return err
	})
	for i, reply := range replies {
		if err != nil {
			reply(nil, err)
			continue
		}
		body, refusal := responses[i].outcome()
		// A write that is refused now may have gone through in the attempt whose answer was lost.
		if refusal != nil && doubt != nil && requests[i].effect != readOnly {
			refusal = doubt
		}
		reply(body, refusal)
	}
	return err
}

func add[T any](b *Batch, o operation[T]) *Reply[T] {
	if o.invalid != nil {
		return &Reply[T]{Err: o.invalid}
	}
	reply := &Reply[T]{Err: errNotSent}
	b.requests = append(b.requests, o.request)
	b.replies = append(b.replies, func(body []byte, err error) {
		reply.Err = err
		if err == nil {
			reply.Value, reply.Err = o.decode(body)
		}
	})
	return reply
}

func (b *Batch) change(r request) *Reply[Done] {
	return add(b, operation[Done]{r, func([]byte) (Done, error) { return Done{}, nil }})
}

func (b *Batch) Record(v Visit) *Reply[Result] { return add(b, recordVisit(v, "")) }

func (b *Batch) RecordWithUnread(v Visit) *Reply[Result] { return add(b, recordVisit(v, "unread")) }

func (b *Batch) RecordAsMember(space string, v MemberVisit) *Reply[Done] {
	return b.change(recordAsMember(space, v))
}

func (b *Batch) Visitors(space string, q VisitorQuery) *Reply[VisitorPage] {
	return add(b, listVisitors(space, q))
}

func (b *Batch) Visitor(space, visitor string) *Reply[*Visitor] {
	return add(b, lookUpVisitor(space, visitor))
}

func (b *Batch) Stats(space, timeZone string) *Reply[Stats] { return b.SelectStats(space, timeZone) }

func (b *Batch) SelectStats(space, timeZone string, fields ...string) *Reply[Stats] {
	return add(b, readStats(space, timeZone, fields))
}

func (b *Batch) Counts(space string, q CountQuery) *Reply[Counts] {
	return add(b, readCounts(space, q))
}

func (b *Batch) Blocks(space string, p Paging) *Reply[BlockPage] { return add(b, listBlocks(space, p)) }

func (b *Batch) SpacesVisited(visitor string, p Paging) *Reply[SpacePage] {
	return add(b, listSpacesVisited(visitor, p))
}

func (b *Batch) Spaces(q SpaceQuery) *Reply[DigestPage] { return add(b, listSpaces(q)) }

func (b *Batch) Profile(visitor string) *Reply[Profile] { return add(b, readProfile(visitor)) }

func (b *Batch) UpdateProfile(visitor string, change ProfileChange) *Reply[Done] {
	return b.change(updateProfile(visitor, change))
}

func (b *Batch) MarkSeen(space string, until time.Time) *Reply[Done] {
	return b.change(markSeen(space, until))
}

func (b *Batch) Remove(space, visitor string) *Reply[Done] { return b.change(remove(space, visitor)) }

func (b *Batch) Block(space, visitor string) *Reply[Done] { return b.change(block(space, visitor)) }

func (b *Batch) Unblock(space, visitor string) *Reply[Done] { return b.change(unblock(space, visitor)) }

func (b *Batch) EraseVisitor(visitor string) *Reply[Done] { return b.change(eraseVisitor(visitor)) }

func (b *Batch) EraseSpace(space string) *Reply[Done] { return b.change(eraseSpace(space)) }

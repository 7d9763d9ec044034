package client

import (
	"context"
	"net/http"
	"time"
)

// MarkSeen clears unread and new through the millisecond of until, or through now if that is zero.
// Pass the top row's VisitedAt to miss nobody.
func (c *Client) MarkSeen(ctx context.Context, space string, until time.Time) error {
	return c.change(ctx, markSeen(space, until))
}

func markSeen(space string, until time.Time) request {
	r := newRequest(http.MethodPut, "/spaces/*/seen", space)
	if until.IsZero() {
		return r
	}
	return r.withBody(map[string]string{"until": formatTime(until)})
}

// Remove takes a visitor off a space's list. A later visit shows again.
func (c *Client) Remove(ctx context.Context, space, visitor string) error {
	return c.change(ctx, remove(space, visitor))
}

func remove(space, visitor string) request {
	return newRequest(http.MethodDelete, "/spaces/*/visitors/*", space, visitor)
}

// Block removes a visitor from a space, and ignores their later visits to it.
func (c *Client) Block(ctx context.Context, space, visitor string) error {
	return c.change(ctx, block(space, visitor))
}

func block(space, visitor string) request {
	return newRequest(http.MethodPut, "/spaces/*/blocks/*", space, visitor).refusingDots(space, visitor)
}

// Unblock ends a block. The removed entry does not come back.
func (c *Client) Unblock(ctx context.Context, space, visitor string) error {
	return c.change(ctx, unblock(space, visitor))
}

func unblock(space, visitor string) request {
	return newRequest(http.MethodDelete, "/spaces/*/blocks/*", space, visitor)
}

// EraseVisitor erases a visitor's entries, name and data. Their State, and blocks against them, stay.
func (c *Client) EraseVisitor(ctx context.Context, visitor string) error {
	return c.change(ctx, eraseVisitor(visitor))
}

// An erasure can be slow, and the rest of an automatic batch would wait for it.
func eraseVisitor(visitor string) request {
	return newRequest(http.MethodDelete, "/visitors/*", visitor).unbatched()
}

// EraseSpace erases a space's list, counts and blocks.
func (c *Client) EraseSpace(ctx context.Context, space string) error {
	return c.change(ctx, eraseSpace(space))
}

func eraseSpace(space string) request {
	return newRequest(http.MethodDelete, "/spaces/*", space).unbatched()
}

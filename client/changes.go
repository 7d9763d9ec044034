package client

import (
	"context"
	"net/http"
	"time"
)

// MarkSeen clears unread and new through the millisecond of until, or through now if that is zero.
// Pass the top row's VisitedAt to miss nobody.
func (c *Client) MarkSeen(ctx context.Context, space string, until time.Time) error {
	r := newRequest(http.MethodPut, "/spaces/*/seen", space)
	if !until.IsZero() {
		r.body = map[string]string{"until": formatTime(until)}
	}
	return c.call(ctx, r, nil)
}

// Remove takes a visitor off a space's list. A later visit shows again.
func (c *Client) Remove(ctx context.Context, space, visitor string) error {
	return c.call(ctx, newRequest(http.MethodDelete, "/spaces/*/visitors/*", space, visitor), nil)
}

// Block removes a visitor from a space, and ignores their later visits to it.
func (c *Client) Block(ctx context.Context, space, visitor string) error {
	return c.call(ctx, newRequest(http.MethodPut, "/spaces/*/blocks/*", space, visitor), nil)
}

// Unblock ends a block. The removed entry does not come back.
func (c *Client) Unblock(ctx context.Context, space, visitor string) error {
	return c.call(ctx, newRequest(http.MethodDelete, "/spaces/*/blocks/*", space, visitor), nil)
}

// EraseVisitor erases a visitor's id and name from every list. Blocks against them stay.
func (c *Client) EraseVisitor(ctx context.Context, visitor string) error {
	return c.call(ctx, newRequest(http.MethodDelete, "/visitors/*", visitor), nil)
}

// EraseSpace erases a space's list, counts and blocks.
func (c *Client) EraseSpace(ctx context.Context, space string) error {
	return c.call(ctx, newRequest(http.MethodDelete, "/spaces/*", space), nil)
}

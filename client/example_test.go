package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"footprints/client"
)

func newClient(options ...client.Option) *client.Client {
	c, err := client.New(serverURL(), options...)
	if err != nil {
		log.Fatal(err)
	}
	return c
}

func Example() {
	c, err := client.New(serverURL()) // such as http://127.0.0.1:8080
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()
	if _, err := c.Record(ctx, client.Visit{SpaceID: "bob", VisitorID: "ann", VisitorName: "Ann"}); err != nil {
		log.Fatal(err)
	}
	page, err := c.Visitors(ctx, "bob", client.VisitorQuery{Stats: true})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(page.Visitors[0].Name, "came by;", page.Stats.Unread, "unread")
	// Output: Ann came by; 1 unread
}

// A profile page records the visit, and reads the list and the viewer's own badge, in one request.
func ExampleClient_Send() {
	c, ctx := newClient(), context.Background()
	var b client.Batch
	visit := b.RecordWithUnread(client.Visit{SpaceID: "gus", VisitorID: "hal", Source: "search"})
	page := b.Visitors("gus", client.VisitorQuery{Limit: 20})
	badge := b.SelectStats("hal", "", "unread")
	if err := errors.Join(c.Send(ctx, &b), visit.Err, page.Err, badge.Err); err != nil {
		log.Fatal(err)
	}
	fmt.Println(visit.Value.Notify, page.Value.Visitors[0].ID, badge.Value.Unread)
	// Output: true hal 0
}

func ExampleClient_RecordBatch() {
	c, ctx := newClient(), context.Background()
	results, err := c.RecordBatch(ctx, []client.Visit{
		{SpaceID: "cal", VisitorID: "ann"},
		{SpaceID: "cal", VisitorID: "cal"},
		{SpaceID: "cal", VisitorID: "bob"},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(results[0].Recorded, results[1].Reason)

	for visitor, err := range c.AllVisitors(ctx, "cal", client.VisitorQuery{}) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(visitor.ID)
	}
	// Output:
	// true self
	// bob
	// ann
}

func ExampleClient_Watch() {
	c, ctx := newClient(), context.Background()
	stream, err := c.Watch(ctx, "dee")
	if err != nil {
		log.Fatal(err)
	}
	if _, err := c.Record(ctx, client.Visit{SpaceID: "dee", VisitorID: "ann"}); err != nil {
		log.Fatal(err)
	}
	event, err := stream.Next()
	stream.Close()
	fmt.Println(event.Kind, event.VisitorID, err)
	// Output: visit ann <nil>
}

func ExampleError() {
	// A page view should not wait for the limiter, so this client never retries.
	c := newClient(client.WithRetry(client.Retry{}))
	for {
		_, err := c.Record(context.Background(), client.Visit{SpaceID: "eli", VisitorID: "ann"})
		if refusal, ok := errors.AsType[*client.Error](err); ok {
			fmt.Println(errors.Is(err, client.ErrRateLimited), refusal.Scope, refusal.RetryAfter >= time.Second)
			return
		}
	}
	// Output: true visitor true
}

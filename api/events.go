package api

import (
	"context"
	"time"

	"footprints/internal/visit"
)

const (
	maxStreams = 1000
	// heartbeat keeps proxies from closing a quiet stream, and finds a reader that has gone.
	heartbeat = 5 * time.Second
)

func (s *Server) streamEvents(x *exchange) error {
	space, err := x.spaceID()
	if err != nil {
		return err
	}
	defer s.streams.Add(-1)
	if s.streams.Add(1) > maxStreams || s.isLeaving() {
		return visit.Errorf(visit.Unavailable, "this node takes no more event streams")
	}
	ctx, cancel := context.WithCancel(x.r.Context())
	defer cancel()
	defer context.AfterFunc(s.staying, cancel)()

	var sent time.Time
	err = s.Node.Watch(ctx, space, func(events []visit.Event) error {
		if sent.IsZero() {
			header := x.w.Header()
			header["Content-Type"], header["Cache-Control"] = []string{"text/event-stream"}, noStore
			header.Set("X-Accel-Buffering", "no")
		}
		for i := range events {
			x.appendEvent(&events[i])
		}
		if len(events) == 0 {
			if time.Since(sent) < heartbeat {
				return nil
			}
			x.out = append(x.out, ": watching\n\n"...)
		}
		sent = time.Now()
		return x.flush()
	})
	if sent.IsZero() {
		return err
	}
	return nil // a stream that has begun can only close
}

func (x *exchange) appendEvent(e *visit.Event) {
	switch {
	case e.Removed:
		x.appendText("event: removed\ndata: {\"visitor_id\":", e.Visitor)
	case e.Visitor == "":
		x.appendNumber("event: visit\ndata: {\"anonymous\":true,\"visited_at\":", e.At.Millis())
	default:
		x.appendText("event: visit\ndata: {\"visitor_id\":", e.Visitor)
		x.appendName(e.Name)
		x.appendNumber(`,"visited_at":`, e.At.Millis())
	}
	x.out = append(x.out, "}\n\n"...)
}

package client

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"net/http"
	"strings"
)

// ErrStreamEnded means that the server or the network closed a Stream. Events are not replayed: watch again, then read the list.
var ErrStreamEnded = errors.New("footprints: the event stream ended")

// EventKind tells events apart.
type EventKind string

// The kinds of Event.
const (
	EventVisit   EventKind = "visit"
	EventRemoved EventKind = "removed" // only VisitorID is set
)

// Event is a change to a space's list.
type Event struct {
	Kind        EventKind `json:"kind"`
	VisitorID   string    `json:"visitor_id"` // empty when Anonymous
	VisitorName string    `json:"visitor_name"`
	VisitedAt   Time      `json:"visited_at"`
	Anonymous   bool      `json:"anonymous"`
	VisitorData Data      `json:"visitor_data"`
	Source      string    `json:"source"`
}

// Stream is a watch on one space. One goroutine at a time may read it; any may Close it.
type Stream struct {
	body   io.Closer
	lines  *bufio.Scanner
	ctx    context.Context
	cancel context.CancelFunc
}

// Watch returns once the server is watching, so a list that is read afterwards misses nothing in between.
// The Stream lasts until ctx ends or Close is called.
func (c *Client) Watch(ctx context.Context, space string) (*Stream, error) {
	ctx, cancel := context.WithCancel(ctx)
	body, err := c.stream(ctx, newRequest(http.MethodGet, "/spaces/*/events", space).refusingDots(space))
	if err != nil {
		cancel()
		return nil, err
	}
	return &Stream{body: body, lines: bufio.NewScanner(body), ctx: ctx, cancel: cancel}, nil
}

// Next waits for an event. Its error is ErrStreamEnded, or the context's once that has ended or the Stream is closed.
func (s *Stream) Next() (Event, error) {
	var event Event
	var data string
	for s.lines.Scan() {
		field, value, _ := strings.Cut(s.lines.Text(), ": ")
		switch {
		case field == "event":
			event.Kind = EventKind(value)
		case field == "data":
			data = value
		case s.lines.Text() == "" && data != "":
			if err := json.Unmarshal([]byte(data), &event); err != nil {
				return Event{}, errors.Join(ErrStreamEnded, err)
			}
			return event, nil
		}
	}
	if err := s.ctx.Err(); err != nil {
		return Event{}, err
	}
	return Event{}, errors.Join(ErrStreamEnded, s.lines.Err())
}

// Events yields what Next returns, up to and including its error.
func (s *Stream) Events() iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		for {
			if event, err := s.Next(); !yield(event, err) || err != nil {
				return
			}
		}
	}
}

// Close ends the watch.
func (s *Stream) Close() {
	s.cancel()
	_ = s.body.Close() // nothing was written, so nothing can be lost
}

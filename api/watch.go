package api

import (
	"cmp"
	"context"
	"sync"

	"footprints/actors/command"
	"footprints/internal/visit"
)

type event struct {
	Removed                     bool
	Visitor, Name, Data, Source string
	At                          int64
}

// eventQueue collects what Service.Watch passes to its callback.
type eventQueue struct {
	Close  context.CancelFunc
	ready  chan struct{}
	mu     sync.Mutex
	events []*event
	err    error
}

func (s *Server) watch(_ context.Context, caller command.Caller, space string) (*eventQueue, error) {
	touch := &command.Touch{Space: space}
	if err := cmp.Or(caller.Authorize(new(touch.Traits())), touch.Validate()); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	q := &eventQueue{Close: cancel, ready: make(chan struct{}, 1)}
	go func() {
		q.push(nil, s.Service.Watch(ctx, space, func(events []visit.Event) error { return q.push(events, nil) }))
	}()
	<-q.ready
	q.mu.Lock()
	defer q.mu.Unlock()
	q.signal()
	return q, q.err
}

func (q *eventQueue) push(events []visit.Event, err error) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, e := range events {
		q.events = append(q.events, &event{Removed: e.Removed, Visitor: e.Visitor, Name: e.Name, At: int64(e.At)})
	}
	q.err = err
	q.signal()
	if len(q.events) > 4096 {
		return visit.Errorf(visit.Unavailable, "the reader fell behind")
	}
	return nil
}

func (q *eventQueue) signal() {
	select {
	case q.ready <- struct{}{}:
	default:
	}
}

func (q *eventQueue) Ready() <-chan struct{} { return q.ready }

func (q *eventQueue) Take() (events []*event, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	events, q.events = q.events, nil
	return events, q.err
}

package api_test

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"footprints/actors"
	"footprints/actors/command"
	"footprints/api"
	"footprints/internal/testkit/apitest"
	"footprints/internal/visit"
)

// fakeService gives fixed replies, so that a test or a benchmark sees the HTTP layer alone.
type fakeService struct {
	api.Service // for the methods that no user of the fake calls
	entries     []visit.Entry
	calls       atomic.Int64
	// answer, if set, replies in place of the fixed replies.
	answer func(context.Context, command.Command) command.Reply
}

func newFakeService() *fakeService {
	f := &fakeService{entries: make([]visit.Entry, 20)}
	for i := range f.entries {
		f.entries[i] = visit.Entry{At: f.Now(), Key: 1, Visitor: fmt.Sprintf("u%010d", i), Name: "Abcdefghijkl"}
	}
	return f
}

func fakeConfig(service api.Service) api.Config {
	return api.Config{Service: service, Logger: slog.New(slog.DiscardHandler), MaxWorkBytes: 64 << 20, MaxSocketBytes: 1 << 30, MaxSockets: 10_000}
}

func newFake(t testing.TB, adjust func(*api.Config, *fakeService)) (*fakeService, apitest.Client) {
	fake := newFakeService()
	config := fakeConfig(fake)
	if adjust != nil {
		adjust(&config, fake)
	}
	_, client := serve(t, config)
	return fake, client
}

func (*fakeService) Now() visit.Time { return noon * 1000 }

func (*fakeService) Status() actors.Status { return actors.Status{} }

func (f *fakeService) Do(ctx context.Context, caller command.Caller, commands []command.Command) []command.Reply {
	f.calls.Add(1)
	replies := make([]command.Reply, len(commands))
	for i, c := range commands {
		traits := c.Traits()
		switch err := cmp.Or(caller.Authorize(&traits), c.Validate()); {
		case err != nil:
			replies[i].Err = err
		case f.answer != nil:
			replies[i] = f.answer(ctx, c)
		default:
			replies[i] = f.fixedReply(c)
		}
	}
	return replies
}

var (
	fixedVisit = &command.VisitResult{Outcome: command.Outcome_RECORDED, At: noon * 1000, Limit: 600_000, Used: 1, Window: int64(time.Minute)}
	fixedStats = &command.Stats{Total: 12345, Unique: 678, Today: 90, Unread: 3, Limit: 600_000, Used: 1, Window: int64(time.Minute)}
)

func (f *fakeService) fixedReply(c command.Command) command.Reply {
	switch c.(type) {
	case *command.RecordVisit:
		return command.Reply{Result: fixedVisit}
	case *command.GetStats:
		return command.Reply{Result: fixedStats}
	case *command.ListVisitors:
		page := command.NewPage(len(f.entries), 32*len(f.entries))
		page.More = true
		for i := range f.entries {
			e := &f.entries[i]
			page.Add(&command.Entry{At: e.At, Visitor: e.Visitor, Name: e.Name, Source: e.Source, Unread: true})
		}
		return command.Reply{Result: page}
	}
	return command.Reply{}
}

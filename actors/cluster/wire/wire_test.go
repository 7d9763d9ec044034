package wire

import (
	"errors"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"footprints/actors"
	"footprints/internal/visit"
)

// exchange is a call as it is asked, and a function that answers it.
type exchange struct {
	ask    actors.Call
	answer func(*actors.Call)
}

// largest has each op at the greatest size that a node can produce.
func largest() map[string]exchange {
	id, name, at := strings.Repeat("i", visit.MaxID), strings.Repeat("é", visit.MaxName/2), visit.Time(math.MaxInt64)
	query := visit.PageQuery{Space: id, After: visit.Position{At: 5, Key: -6}, Since: 7, Limit: maxRows, Counts: true}
	allowance := visit.Allowance{Limit: 1, Used: 2, Window: 3, Reset: 4}
	full := visit.Visit{Space: id, Visitor: strings.ToUpper(id), Name: name, At: at, Idempotency: -1}
	visits := append(slices.Repeat([]visit.Visit{full}, maxRows-1), visit.Visit{Space: "s", Anonymous: true})
	return map[string]exchange{
		"batch": {actors.Call{Op: actors.OpRecord, Visits: visits, Results: make([]visit.Result, maxRows), Backfill: true}, func(c *actors.Call) {
			copy(c.Results, []visit.Result{
				{Outcome: visit.Recorded, At: at}, visit.Failure(visit.Errorf(visit.Unavailable, "full")), {Outcome: visit.Duplicate},
				{Outcome: visit.VisitorLimited, RetryAfter: time.Second}, visit.Failure(visit.Errorf(visit.Unknown, "lost")),
			})
		}},
		"visit": {actors.Call{Op: actors.OpRecord, Visits: visits[:1], Results: make([]visit.Result, 1)}, func(c *actors.Call) {
			c.Results[0] = visit.Result{Outcome: visit.SpaceLimited, RetryAfter: 9, Allowance: allowance}
		}},
		"page": {actors.Call{Op: actors.OpVisitors, Query: query}, func(c *actors.Call) {
			entry := visit.Entry{Position: visit.Position{At: at, Key: -2}, Visitor: id, Name: name, Count: 3}
			c.Page = visit.Page{Entries: slices.Repeat([]visit.Entry{entry}, maxRows), More: true, SeenAt: 8}
		}},
		"stats": {actors.Call{Op: actors.OpStats, Query: query, Edges: []visit.Time{-1, 2}}, func(c *actors.Call) {
			c.Stats = visit.Stats{Total: 1, Anonymous: 2, Unique: 3, Today: 4, Unread: 5, SeenAt: 6, Allowance: allowance}
		}},
		"counts": {actors.Call{Op: actors.OpCounts, Query: query, Edges: slices.Repeat([]visit.Time{at}, maxEdges)}, func(c *actors.Call) {
			c.Counts = slices.Repeat([]int64{math.MaxInt64}, maxEdges-1)
		}},
		"seen": {actors.Call{Op: actors.OpMarkSeen, Query: query, Until: at}, func(*actors.Call) {}},
		"events": {actors.Call{Op: actors.OpEvents, Query: query, Cursor: 1}, func(c *actors.Call) {
			c.Events, c.Cursor = slices.Repeat([]visit.Event{{Visitor: id, Name: name, At: at}}, 2048), 2
			c.Events[1] = visit.Event{Removed: true, Visitor: id}
		}},
		"sync": {actors.Call{Op: actors.OpSync, Partitions: visit.AllPartitions(), Version: 3}, func(c *actors.Call) {
			c.Partitions = c.Partitions[250:]
		}},
	}
}

func travel[M interface {
	proto.Message
	Weight() int
}](t *testing.T, from, to M) M {
	t.Helper()
	data, err := proto.Marshal(from)
	if err = errors.Join(err, proto.Unmarshal(data, to)); err != nil {
		t.Fatal(err)
	}
	if len(data) > from.Weight() || from.Weight() > MaxItemBytes {
		t.Errorf("%T has %d bytes and weighs %d", from, len(data), from.Weight())
	}
	return to
}

func TestCallsAndAnswersArriveWhole(t *testing.T) {
	for name, e := range largest() {
		t.Run(name, func(t *testing.T) {
			var served actors.Call
			if err := travel(t, NewRequest(&e.ask, time.Second), &Request{}).Open(&served); err != nil || !reflect.DeepEqual(served, e.ask) {
				t.Fatalf("the call changed on its way: %v", err)
			}
			e.answer(&served)
			if err := travel(t, NewReply(1, &served, nil), &Reply{}).Fill(&e.ask); err != nil || !reflect.DeepEqual(served, e.ask) {
				t.Fatalf("the answer changed on its way: %v", err)
			}
		})
	}
}

func TestMalformedRequestsAreRefused(t *testing.T) {
	for name, c := range map[string]struct {
		of    string
		spoil func(*Request)
	}{
		"short text":        {"visit", func(r *Request) { r.Text = r.Text[1:] }},
		"sizes that wrap":   {"visit", func(r *Request) { r.TextSizes[0] += 1 << 31; r.TextSizes[1] += 1 << 31 }},
		"long id":           {"visit", func(r *Request) { r.TextSizes[0]++; r.TextSizes[1]-- }},
		"NUL":               {"visit", func(r *Request) { r.Text[130] = 0 }},
		"invalid UTF-8":     {"visit", func(r *Request) { r.Text[300] = 0xff }},
		"before 1970":       {"visit", func(r *Request) { r.Times[0] = -1 }},
		"op that wraps":     {"visit", func(r *Request) { r.Op += 256 }},
		"no visitor":        {"batch", func(r *Request) { r.Anonymous = nil }},
		"short column":      {"batch", func(r *Request) { r.RetryKeys = r.RetryKeys[1:] }},
		"endless page":      {"page", func(r *Request) { r.Limit++ }},
		"empty page":        {"page", func(r *Request) { r.Limit = 0 }},
		"one edge":          {"stats", func(r *Request) { r.Edges = r.Edges[:1] }},
		"falling edges":     {"stats", func(r *Request) { slices.Reverse(r.Edges) }},
		"too many edges":    {"counts", func(r *Request) { r.Edges = append(r.Edges, r.Edges[0]) }},
		"seen in no space":  {"seen", func(r *Request) { r.Space = "" }},
		"one more than all": {"sync", func(r *Request) { r.Partitions = append(r.Partitions, 0) }},
	} {
		request := NewRequest(new(largest()[c.of].ask), time.Second)
		if c.spoil(request); request.Open(&actors.Call{}) == nil {
			t.Errorf("%s was accepted", name)
		}
	}
}

func TestAReplyThatDoesNotFitDecidesNothing(t *testing.T) {
	for name, spoil := range map[string]func(*Reply){
		"batch":  func(r *Reply) { r.Failures = r.Failures[1:] },
		"visit":  func(r *Reply) { r.Kinds[0] = 200 },
		"page":   func(r *Reply) { r.Keys = nil },
		"stats":  func(r *Reply) { r.Totals = nil },
		"counts": func(r *Reply) { r.Counts = append(r.Counts, 1) },
		"events": func(r *Reply) { r.Text = nil },
	} {
		asked, served := largest()[name].ask, largest()[name]
		served.answer(&served.ask)
		reply := NewReply(1, &served.ask, nil)
		spoil(reply)
		if err := reply.Fill(&asked); !errors.Is(err, actors.ErrNoAnswer) || !reflect.DeepEqual(asked.Results, largest()[name].ask.Results) {
			t.Errorf("%s: got %v, or results changed", name, err)
		}
	}
}

func FuzzEnvelope(f *testing.F) {
	for _, name := range []string{"visit", "stats", "seen", "sync"} {
		e := largest()[name]
		request := NewRequest(&e.ask, time.Second)
		e.answer(&e.ask)
		data, _ := proto.Marshal(&Envelope{Requests: []*Request{request}, Replies: []*Reply{NewReply(1, &e.ask, nil)}})
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var envelope Envelope
		if proto.Unmarshal(data, &envelope) != nil {
			return
		}
		for _, request := range envelope.Requests {
			var call, again actors.Call
			if request.Open(&call) != nil {
				continue
			}
			if err := NewRequest(&call, 0).Open(&again); err != nil || !reflect.DeepEqual(call, again) {
				t.Errorf("%+v came back as %+v, %v", call, again, err)
			}
			for _, reply := range envelope.Replies {
				_ = reply.Fill(&call)
			}
		}
	})
}

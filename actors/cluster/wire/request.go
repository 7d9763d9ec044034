package wire

import (
	"cmp"
	"math"
	"slices"
	"time"

	"footprints/actors"
	"footprints/internal/visit"
)

// The most that a request may hold or ask for. With these no request or reply passes MaxItemBytes.
const (
	maxRows  = 1000
	maxEdges = 1 << 16

	// MaxItemBytes bounds one encoded Request or Reply. The largest is a full backlog of events.
	MaxItemBytes = 1 << 20
)

// NewRequest copies what a call asks, so the caller may reuse the call while the request waits to be sent.
func NewRequest(call *actors.Call, deadline time.Duration) *Request {
	q := &call.Query
	r := &Request{
		Op: uint32(call.Op), Deadline: int64(deadline), Backfill: call.Backfill,
		Space: q.Space, AfterTime: int64(q.After.At), AfterKey: int64(q.After.Key), Since: int64(q.Since),
		Limit: uint32(q.Limit), WithCounts: q.Counts, Edges: convert[int64](call.Edges), Until: int64(call.Until),
		Version: call.Version, Cursor: call.Cursor, Partitions: convert[byte](call.Partitions),
	}
	visits := call.Visits
	r.Text, r.TextSizes = joinTexts(len(visits), 3, func(i int) [3]string {
		return [3]string{visits[i].Space, visits[i].Visitor, visits[i].Name}
	})
	for i := range visits {
		setSparse(&r.Times, len(visits), i, int64(visits[i].At))
		setSparse(&r.RetryKeys, len(visits), i, int64(visits[i].Idempotency))
		setSparse(&r.Anonymous, len(visits), i, visits[i].Anonymous)
	}
	return r
}

// Open fills in a call but for its deadline, and refuses whatever the API would not have let through.
func (r *Request) Open(call *actors.Call) error {
	if r.Op > math.MaxUint8 || r.Limit > maxRows || len(r.Edges) > maxEdges || len(r.Partitions) > visit.Partitions {
		return malformed("a field is past its limit")
	}
	*call = actors.Call{
		Op: actors.Op(r.Op), Backfill: r.Backfill, Edges: convert[visit.Time](r.Edges), Until: visit.Time(r.Until),
		Version: r.Version, Cursor: r.Cursor, Partitions: convert[visit.Partition](r.Partitions),
		Query: visit.PageQuery{
			Space: r.Space, After: visit.Position{At: visit.Time(r.AfterTime), Key: visit.VisitorKey(r.AfterKey)},
			Since: visit.Time(r.Since), Limit: int(r.Limit), Counts: r.WithCounts,
		},
	}
	switch call.Op {
	case actors.OpRecord:
		return r.openVisits(call)
	case actors.OpVisitors:
		if r.Limit == 0 {
			return malformed("the page has no room")
		}
	case actors.OpStats, actors.OpCounts:
		if len(r.Edges) < 2 || !slices.IsSorted(r.Edges) {
			return malformed("the edges do not rise")
		}
	case actors.OpMarkSeen, actors.OpEvents:
	default: // it names no space, or is for the node to refuse
		return nil
	}
	return malformedIf(visit.CheckID("the space id", r.Space))
}

func (r *Request) openVisits(call *actors.Call) error {
	rows := len(r.TextSizes) / 3
	texts, ok := splitTexts(r.Text, r.TextSizes, 3*rows)
	if !ok || rows == 0 || rows > maxRows || !fitsSparse(r.Times, rows) || !fitsSparse(r.RetryKeys, rows) || !fitsSparse(r.Anonymous, rows) {
		return malformed("the columns of the visits do not fit")
	}
	call.Visits, call.Results = make([]visit.Visit, rows), make([]visit.Result, rows)
	for i := range call.Visits {
		v := &call.Visits[i]
		*v = visit.Visit{
			Space: texts.next(), Visitor: texts.next(), Name: texts.next(), Anonymous: getSparse(r.Anonymous, i),
			At: visit.Time(getSparse(r.Times, i)), Idempotency: visit.IdempotencyKey(getSparse(r.RetryKeys, i)),
		}
		err := cmp.Or(visit.CheckID("space_id", v.Space), visit.CheckName("visitor_name", v.Name))
		if err == nil && (v.Visitor != "" || !v.Anonymous) {
			err = visit.CheckID("visitor_id", v.Visitor)
		}
		if err != nil {
			return malformedIf(err)
		}
		if v.At < 0 || v.Visitor == v.Space {
			return malformed("a visit is dated before 1970, or is to the visitor's own space")
		}
	}
	return nil
}

// Weight is about the memory that the request holds, and no less than its encoded size.
func (r *Request) Weight() int {
	return baseWeight + len(r.Text) + 10*(len(r.TextSizes)+len(r.Edges))
}

// baseWeight covers the fields whose size has a small bound.
const baseWeight = 1024

func malformed(why string) error {
	return visit.Errorf(visit.Internal, "a node refused a malformed call from another: %s", why)
}

func malformedIf(err error) error {
	if err != nil {
		return malformed(err.Error())
	}
	return nil
}

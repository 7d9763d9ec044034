package wire

import (
	"errors"
	"time"

	"footprints/actors"
	"footprints/internal/visit"
)

// NewReply packs the answer to a call, or the error that it met.
func NewReply(id uint64, call *actors.Call, err error) *Reply {
	r := &Reply{Id: id}
	switch {
	case errors.Is(err, actors.ErrNotOwner):
		r.NotOwner = true
		return r
	case err != nil:
		r.Error = newError(visit.AsError(err))
		return r
	}
	switch call.Op {
	case actors.OpRecord:
		r.putResults(call.Results)
	case actors.OpVisitors:
		r.putPage(&call.Page)
	case actors.OpStats:
		s := &call.Stats
		r.Totals = &Totals{Visits: s.Total, Anonymous: s.Anonymous, Unique: s.Unique, Today: s.Today, Unread: int64(s.Unread)}
		r.SeenAt, r.Allowance = int64(s.SeenAt), newAllowance(s.Allowance)
	case actors.OpEvents:
		r.putEvents(call.Events)
		r.Cursor = call.Cursor
	default:
		r.Counts, r.Partitions = call.Counts, convert[byte](call.Partitions)
	}
	return r
}

// Fill puts the answer into the call that asked for it. A reply that does not fit the call is actors.ErrNoAnswer.
func (r *Reply) Fill(call *actors.Call) error {
	switch {
	case r.NotOwner:
		return actors.ErrNotOwner
	case r.Error != nil:
		return r.Error.open()
	}
	fits := true
	switch call.Op {
	case actors.OpRecord:
		fits = r.fillResults(call.Results)
	case actors.OpVisitors:
		fits = r.fillPage(&call.Page, call.Query.Limit)
	case actors.OpStats:
		t := r.Totals
		fits, call.Stats = t != nil, visit.Stats{
			Total: t.GetVisits(), Anonymous: t.GetAnonymous(), Unique: t.GetUnique(), Today: t.GetToday(),
			Unread: int(t.GetUnread()), SeenAt: visit.Time(r.SeenAt), Allowance: r.Allowance.open(),
		}
	case actors.OpCounts:
		fits, call.Counts = len(r.Counts) == len(call.Edges)-1, r.Counts
	case actors.OpEvents:
		fits = r.fillEvents(call)
	default:
		call.Partitions = convert[visit.Partition](r.Partitions)
	}
	if !fits {
		return actors.ErrNoAnswer
	}
	return nil
}

// Weight is about the memory that the reply holds, and no less than its encoded size.
func (r *Reply) Weight() int {
	weight := baseWeight + len(r.Text) + len(r.Kinds) + 10*(len(r.TextSizes)+len(r.Times)+len(r.Keys)+len(r.Counts))
	for _, failure := range r.Failures {
		weight += 10 + len(failure.Code) + len(failure.Detail)
	}
	return weight
}

func (r *Reply) putResults(results []visit.Result) {
	r.Kinds, r.Times = make([]byte, len(results)), make([]int64, len(results))
	for i := range results {
		result := &results[i]
		r.Kinds[i], r.Times[i] = byte(result.Outcome), int64(result.At)
		switch {
		case result.Limited():
			r.Times[i] = int64(result.RetryAfter)
		case result.Outcome == visit.Failed:
			r.Failures = append(r.Failures, newError(result.Err))
		}
	}
	if len(results) == 1 {
		r.Allowance = newAllowance(results[0].Allowance)
	}
}

// fillResults changes nothing unless the whole reply fits.
func (r *Reply) fillResults(results []visit.Result) bool {
	failed := 0
	for _, kind := range r.Kinds {
		switch outcome := visit.Outcome(kind); {
		case outcome > visit.Failed:
			return false
		case outcome == visit.Failed:
			failed++
		}
	}
	if len(r.Kinds) != len(results) || len(r.Times) != len(results) || len(r.Failures) != failed {
		return false
	}
	failures, allowance := r.Failures, r.Allowance.open()
	for i := range results {
		result := &results[i]
		*result = visit.Result{Outcome: visit.Outcome(r.Kinds[i]), Allowance: allowance}
		switch {
		case result.Limited():
			result.RetryAfter = time.Duration(r.Times[i])
		case result.Outcome == visit.Failed:
			result.Err, failures = failures[0].open(), failures[1:]
		default:
			result.At = visit.Time(r.Times[i])
		}
	}
	return true
}

func (r *Reply) putPage(page *visit.Page) {
	entries, rows := page.Entries, len(page.Entries)
	r.More, r.SeenAt, r.Times, r.Keys = page.More, int64(page.SeenAt), make([]int64, rows), make([]int64, rows)
	r.Text, r.TextSizes = joinTexts(rows, 2, func(i int) [3]string { return [3]string{entries[i].Visitor, entries[i].Name} })
	for i := range entries {
		r.Times[i], r.Keys[i] = int64(entries[i].At), int64(entries[i].Key)
		setSparse(&r.Counts, rows, i, entries[i].Count)
	}
}

func (r *Reply) fillPage(page *visit.Page, limit int) bool {
	rows := len(r.Times)
	texts, ok := splitTexts(r.Text, r.TextSizes, 2*rows)
	if !ok || rows > limit || len(r.Keys) != rows || !fitsSparse(r.Counts, rows) || r.More && rows == 0 {
		return false
	}
	page.Entries, page.More, page.SeenAt = page.Entries[:0], r.More, visit.Time(r.SeenAt)
	for i := range rows {
		page.Entries = append(page.Entries, visit.Entry{
			Position: visit.Position{At: visit.Time(r.Times[i]), Key: visit.VisitorKey(r.Keys[i])},
			Visitor:  texts.next(), Name: texts.next(), Count: getSparse(r.Counts, i),
		})
	}
	return true
}

func (r *Reply) putEvents(events []visit.Event) {
	r.Kinds, r.Times = make([]byte, len(events)), make([]int64, len(events))
	r.Text, r.TextSizes = joinTexts(len(events), 2, func(i int) [3]string { return [3]string{events[i].Visitor, events[i].Name} })
	for i := range events {
		if r.Times[i] = int64(events[i].At); events[i].Removed {
			r.Kinds[i] = 1
		}
	}
}

func (r *Reply) fillEvents(call *actors.Call) bool {
	texts, ok := splitTexts(r.Text, r.TextSizes, 2*len(r.Kinds))
	if !ok || len(r.Times) != len(r.Kinds) {
		return false
	}
	call.Events, call.Cursor = nil, r.Cursor
	for i, kind := range r.Kinds {
		call.Events = append(call.Events, visit.Event{Removed: kind == 1, Visitor: texts.next(), Name: texts.next(), At: visit.Time(r.Times[i])})
	}
	return true
}

func newError(err *visit.Error) *Error { return &Error{Code: string(err.Code), Detail: err.Detail} }

// open keeps to the codes that an owner gives, since they become HTTP statuses and labels of metrics.
func (e *Error) open() *visit.Error {
	code := visit.Code(e.Code)
	if code != visit.Unavailable && code != visit.Internal {
		code = visit.Unknown
	}
	return &visit.Error{Code: code, Detail: e.Detail}
}

func newAllowance(a visit.Allowance) *Allowance {
	return &Allowance{Limit: int64(a.Limit), Used: int64(a.Used), Window: int64(a.Window), ResetAfter: int64(a.Reset)}
}

func (a *Allowance) open() visit.Allowance {
	return visit.Allowance{
		Limit: int(a.GetLimit()), Used: int(a.GetUsed()), Window: time.Duration(a.GetWindow()), Reset: time.Duration(a.GetResetAfter()),
	}
}

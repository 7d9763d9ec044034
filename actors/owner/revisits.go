package owner

import (
	"footprints/actors/command"
	"footprints/internal/visit"
	"footprints/persistence/writebehind"
)

// revisits holds the stored entries of one request's visitors, for a space that is too large or
// a visit that is too old for memory to tell whether it is a revisit. Its methods accept nil.
type revisits struct {
	asked map[visit.VisitorKey]*writebehind.EntryQuery // not nil while storage has yet to answer
	times map[visit.VisitorKey]visit.Time
	err   error
}

// lookUpVisitors asks about the pending visit's visitor, and with them about those of the rest of the request.
// If that has failed before, it answers the pending visit with the error.
func (o *Owner) lookUpVisitors(r *request) {
	if r.revisits != nil && r.revisits.err != nil {
		r.answer(command.Reply{Err: r.revisits.err})
		return
	}
	r.revisits = &revisits{asked: map[visit.VisitorKey]*writebehind.EntryQuery{}}
	for item := r.pending; item != none; item = r.call.next[item] {
		c, isVisit := r.call.commands[item].(*command.RecordVisit)
		if !isVisit {
			continue
		}
		if visitor, _, scope := o.identify(r.Key, c); scope.Visitor != 0 {
			r.revisits.asked[visitor] = &writebehind.EntryQuery{Space: r.Key, Visitor: c.Visitor}
		}
	}
}

func (v *revisits) isWaiting() bool { return v != nil && v.asked != nil }

func (v *revisits) queries() (queries []writebehind.Query) {
	for _, q := range v.asked {
		queries = append(queries, q)
	}
	return queries
}

func (v *revisits) finish(err error) {
	asked := v.asked
	if v.asked, v.err = nil, err; err != nil {
		return
	}
	v.times = map[visit.VisitorKey]visit.Time{}
	for visitor, q := range asked {
		v.times[visitor] = 0
		for _, e := range q.Entries {
			v.times[visitor] = e.At
		}
	}
}

func (v *revisits) storedAt(visitor visit.VisitorKey) (at visit.Time, known bool) {
	if v != nil {
		at, known = v.times[visitor]
	}
	return at, known
}

// note keeps the times in step with the request's own visits.
func (v *revisits) note(r *visit.Record) {
	if at, known := v.storedAt(r.VisitorKey); known {
		v.times[r.VisitorKey] = max(at, r.At)
	}
}

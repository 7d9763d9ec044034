package api

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"

	"footprints/internal/visit"
)

const (
	maxBatch = 1000
	// itemBytes is what an item of a batch counts for, beyond its text.
	itemBytes = 320
)

var (
	itemFields  = []string{"space_id", "visitor_id", "visitor_name", "visited_at", "anonymous", "visit_id"}
	visitFields = itemFields[1:]
	batchFields = []string{"visits", "backfill"}
)

func (s *Server) recordVisit(x *exchange) error {
	space, err := x.spaceID()
	if err != nil {
		return err
	}
	if err := x.readBody(maxBody); err != nil {
		return err
	}
	x.visits = append(x.visits, visit.Visit{Space: space})
	if err := x.reader.finish(s.readVisit(&x.reader, "the body", visitFields, &x.visits[0])); err != nil {
		return err
	}
	x.results = append(x.results[:0], visit.Result{})
	s.Node.Record(x.visits, x.results, false)
	s.metrics.countVisits(x.results)

	result := &x.results[0]
	switch {
	case result.Outcome == visit.Failed:
		return result.Err
	case result.Limited():
		setAllowance(x.w.Header(), result.Allowance)
		return x.refuse(&problem{
			Code: visit.RateLimited, Scope: scopeOf(result), RetryAfter: wholeSeconds(result.RetryAfter),
			Detail: "the " + scopeOf(result) + " limit allows no more visits for now",
		})
	case result.Outcome == visit.Recorded:
		setAllowance(x.w.Header(), result.Allowance)
		x.status = http.StatusCreated
	}
	x.appendResult(result)
	return x.send(x.status)
}

func (s *Server) recordBatch(x *exchange) error {
	if err := x.readBody(maxBatchBody); err != nil {
		return err
	}
	backfill, err := s.readBatch(x)
	if err != nil {
		return err
	}
	if backfill && x.granted != mayDoAll {
		return visit.Errorf(visit.Forbidden, "backfill needs a full key")
	}
	if err := x.charge(itemBytes * len(x.visits)); err != nil {
		return err
	}
	s.Node.Record(x.visits, x.results, backfill)
	s.metrics.countVisits(x.results)

	x.out = append(x.out, `{"results":[`...)
	for i := range x.results {
		x.appendResult(&x.results[i])
		x.out = append(x.out, ',')
	}
	x.closeList()
	x.out = append(x.out, '}')
	return x.send(http.StatusOK)
}

// readBatch fills in x.visits, and x.results for those that are invalid.
func (s *Server) readBatch(x *exchange) (backfill bool, err error) {
	b := &x.reader
	x.results = x.results[:0]
	hasVisits := false
	err = b.object("the body", batchFields, func(field string) (err error) {
		if field == "backfill" {
			backfill, err = b.boolean(field)
			return err
		}
		hasVisits = b.enter('[')
		for hasVisits && b.more(']') {
			if len(x.visits) == maxBatch {
				b.broken = errBatchTooLong
				break
			}
			x.visits, x.results = append(x.visits, visit.Visit{}), append(x.results, visit.Result{})
			if err := s.readVisit(b, "a visit", itemFields, &x.visits[len(x.visits)-1]); err != nil {
				x.results[len(x.results)-1] = visit.Failure(err)
			}
		}
		return nil
	})
	if err == nil && !hasVisits {
		err = visit.Invalidf("visits is required, and must be an array")
	}
	return backfill, b.finish(err)
}

var errBatchTooLong = visit.Invalidf("visits has more than %d items; send them in several batches", maxBatch)

func (s *Server) readVisit(b *bodyReader, what string, fields []string, v *visit.Visit) error {
	err := b.object(what, fields, func(field string) (err error) {
		switch field {
		case "space_id":
			v.Space, err = b.id(field)
		case "visitor_id":
			v.Visitor, err = b.id(field)
		case "visitor_name":
			v.Name, err = unquote(field, b.value())
		case "anonymous":
			v.Anonymous, err = b.boolean(field)
		case "visited_at":
			if v.At, err = b.time(field); err == nil {
				err = visit.CheckVisitTime(field, v.At, s.Node.Now())
			}
		case "visit_id":
			key, err := b.id(field)
			v.Idempotency = visit.KeyOfVisit(key)
			return cmp.Or(err, visit.CheckID(field, key))
		}
		return err
	})
	if err == nil && (v.Visitor != "" || !v.Anonymous) {
		err = visit.CheckID("visitor_id", v.Visitor)
	}
	return cmp.Or(err, visit.CheckID("space_id", v.Space), visit.CheckName("visitor_name", v.Name))
}

func (x *exchange) appendResult(r *visit.Result) {
	if r.Outcome == visit.Recorded {
		x.appendNumber(`{"recorded":true,"visited_at":`, r.At.Millis())
	} else {
		x.appendText(`{"recorded":false,"reason":`, r.Reason())
	}
	switch {
	case r.Limited():
		x.appendText(`,"scope":`, scopeOf(r))
		x.appendNumber(`,"retry_after":`, wholeSeconds(r.RetryAfter))
	case r.Outcome == visit.Failed:
		x.appendText(`,"detail":`, r.Err.Detail)
	}
	x.out = append(x.out, '}')
}

func scopeOf(r *visit.Result) string {
	if r.Outcome == visit.VisitorLimited {
		return "visitor"
	}
	return "space"
}

// setAllowance writes the fields of the IETF RateLimit draft. Both share one allocation for their text.
func setAllowance(header http.Header, a visit.Allowance) {
	if a.Limit == 0 {
		return
	}
	b := make([]byte, 0, 96)
	b = strconv.AppendInt(append(b, `"space";q=`...), int64(a.Limit), 10)
	b = strconv.AppendInt(append(b, `;w=`...), wholeSeconds(a.Window), 10)
	split := len(b)
	b = strconv.AppendInt(append(b, `"space";r=`...), int64(a.Remaining()), 10)
	b = strconv.AppendInt(append(b, `;t=`...), wholeSeconds(a.Reset), 10)
	text := string(b)
	values := []string{text[:split], text[split:]}
	header["RateLimit-Policy"], header["RateLimit"] = slices.Clip(values[:1]), values[1:]
}

package api

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"time"

	"footprints/actors/command"
	"footprints/internal/visit"
)

const includeUnread wordSet = 1

var (
	visitExtras = []string{"unread"}

	itemFields   = []string{"space_id", "visitor_id", "visitor_name", "visited_at", "anonymous", "visit_id", "source"}
	visitFields  = itemFields[1:]
	visitsFields = []string{"visits", "backfill"}

	errTokenField = visit.Errorf(visit.Forbidden, "a token records visits as its own member, and may give only source and anonymous")
)

func parseVisit(r *request) (err error) {
	v := r.visits.new()
	v.Space, v.Visitor = r.id, r.caller.Member
	r.add(v)
	if r.include, err = r.wordsParameter("include", visitExtras); err != nil {
		return err
	}
	v.WithUnread = r.include.has(includeUnread)
	if r.hasToken() && r.body.isEmpty() {
		return nil
	}
	return r.readObject(visitFields, func(field string) error {
		if r.hasToken() && field != "source" && field != "anonymous" {
			r.reader.value()
			return errTokenField
		}
		return r.readVisitField(field, v)
	})
}

func (r *request) readVisitField(field string, v *command.RecordVisit) (err error) {
	b := &r.reader
	switch field {
	case "space_id":
		v.Space, err = b.id(field)
	case "visitor_id":
		v.Visitor, err = b.id(field)
	case "visitor_name":
		v.Name, err = b.string(field)
	case "source":
		v.Source, err = b.string(field)
	case "anonymous":
		v.Anonymous, err = b.boolean(field)
	case "visited_at":
		at, err := b.time(field)
		v.At = int64(at)
		return cmp.Or(err, visit.CheckVisitTime(field, at, r.now))
	case "visit_id":
		key, err := b.id(field)
		v.IdempotencyKey = int64(visit.KeyOfVisit(key))
		return cmp.Or(err, visit.CheckID(field, key))
	}
	return err
}

func renderVisit(r *request) (int, error) {
	outcome, err := result[command.VisitResult](r, 0)
	r.server.metrics.countVisit(outcome, err)
	if r.hasToken() {
		return r.concealOutcome(err)
	}
	if err != nil {
		return 0, err
	}
	if scope := outcome.LimitScope(); scope != "" {
		r.quota = outcome
		return 0, &limitError{scope, time.Duration(outcome.RetryAfter)}
	}
	status := http.StatusOK
	if outcome.Outcome == command.Outcome_RECORDED {
		status, r.quota = http.StatusCreated, outcome
	}
	r.appendOutcome(outcome)
	if r.include.has(includeUnread) {
		r.number(`,"unread":`, int64(outcome.Unread))
		r.boolean(`,"notify":`, outcome.Notify)
	}
	r.raw("}")
	return status, nil
}

// concealOutcome answers a browser, which may learn only that its own request was wrong. Even a 503 would
// tell it something, since a blocked visit writes nothing and so succeeds while others fail.
func (r *request) concealOutcome(err error) (int, error) {
	if err != nil {
		if code := r.server.problemFor(r.route, err).code; code == visit.Invalid || code == visit.Forbidden {
			return 0, err
		}
	}
	return http.StatusNoContent, nil
}

// appendOutcome leaves the object open.
func (e *encoder) appendOutcome(outcome *command.VisitResult) {
	if outcome.Outcome == command.Outcome_RECORDED {
		e.time(`{"recorded":true,"visited_at":`, outcome.At)
		return
	}
	e.text(`{"recorded":false,"reason":`, outcome.Reason())
	if scope := outcome.LimitScope(); scope != "" {
		e.text(`,"scope":`, scope)
		e.number(`,"retry_after":`, wholeSeconds(time.Duration(outcome.RetryAfter)))
	}
}

// parseVisits refuses a caller for the list as a whole. That also keeps out tokens, which must not see outcomes.
func parseVisits(r *request) error {
	if err := r.authorize(&command.RecordVisit{}); err != nil {
		return err
	}
	first := len(r.commands)
	var backfill, found bool
	err := r.readObject(visitsFields, func(field string) (err error) {
		if field == "backfill" {
			backfill, err = r.reader.boolean(field)
			return err
		}
		found = r.reader.array(field, r.readVisitItem)
		return nil
	})
	switch {
	case err != nil:
		return err
	case !found:
		return visit.Invalidf("visits is required, and must be an array")
	}
	for _, v := range r.commands[first:] {
		v.(*command.RecordVisit).Backfill = backfill
	}
	return r.authorize(&command.RecordVisit{Backfill: backfill})
}

func (r *request) readVisitItem() {
	v := r.visits.new()
	err := r.reader.object("a visit", itemFields, func(field string) error { return r.readVisitField(field, v) })
	if err == nil {
		r.add(v)
	} else {
		r.badItems = append(r.badItems, badItem{r.items, err})
	}
	r.items++
	r.rows++
}

// badItem is an item of POST /visits that did not become a command.
type badItem struct {
	index int
	err   error
}

func renderVisits(r *request) (int, error) {
	r.raw(`{"results":[`)
	skipped := 0
	for i := range r.items {
		var (
			outcome *command.VisitResult
			err     error
		)
		if skipped < len(r.badItems) && r.badItems[skipped].index == i {
			err = r.badItems[skipped].err
			skipped++
		} else {
			outcome, err = result[command.VisitResult](r, i-skipped)
		}
		r.server.metrics.countVisit(outcome, err)
		if err == nil {
			r.appendOutcome(outcome)
		} else {
			failure := visit.AsError(err)
			r.text(`{"recorded":false,"reason":`, string(failure.Code))
			r.text(`,"detail":`, failure.Detail)
		}
		r.raw("},")
	}
	r.closeList()
	r.raw("}")
	return http.StatusOK, nil
}

// setRateLimit writes the fields of the IETF RateLimit draft. Both share one allocation for their text.
func setRateLimit(header http.Header, quota *command.VisitResult) {
	if quota.Limit == 0 {
		return
	}
	b := make([]byte, 0, 96)
	b = strconv.AppendInt(append(b, `"space";q=`...), quota.Limit, 10)
	b = strconv.AppendInt(append(b, `;w=`...), wholeSeconds(time.Duration(quota.Window)), 10)
	split := len(b)
	b = strconv.AppendInt(append(b, `"space";r=`...), max(quota.Limit-quota.Used, 0), 10)
	b = strconv.AppendInt(append(b, `;t=`...), wholeSeconds(time.Duration(quota.ResetAfter)), 10)
	text := string(b)
	values := []string{text[:split], text[split:]}
	header["RateLimit-Policy"], header["RateLimit"] = slices.Clip(values[:1]), values[1:]
}

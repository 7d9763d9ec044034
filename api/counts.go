package api

import (
	"cmp"
	"net/http"
	"time"

	"footprints/actors/command"
	"footprints/internal/visit"
)

const (
	maxBuckets = 2000

	includeVisitors wordSet = 1
)

var (
	countsExtras = []string{"visitors"}
	steps        = map[string]time.Duration{"minute": time.Minute, "hour": time.Hour, "day": visit.Day, "week": visit.Week, "month": visit.Month}

	errTooManyBuckets = visit.Invalidf("from and to span more than %d buckets; narrow the range or use a longer step", maxBuckets)
)

func parseCounts(r *request) (err error) {
	counts := &command.GetCounts{Space: r.id}
	r.add(counts)
	zone, err := findZone(r.parameter("tz"))
	if err != nil {
		return err
	}
	step, ok := steps[cmp.Or(r.parameter("step"), "day")]
	if !ok {
		return visit.Invalidf("step must be minute, hour, day, week or month")
	}
	if r.include, err = r.wordsParameter("include", countsExtras); err != nil {
		return err
	}
	if counts.WithVisitors = r.include.has(includeVisitors); counts.WithVisitors && step < visit.Day {
		return visit.Invalidf("include=visitors needs a step of day, week or month")
	}
	r.edges, err = r.bucketEdges(visit.Calendar{Step: step, Zone: zone.location})
	counts.Edges = r.edges
	return err
}

// bucketEdges reads from and to, and counts the buckets among the rows that the call asks for.
func (r *request) bucketEdges(calendar visit.Calendar) ([]int64, error) {
	to, err := r.timeParameter("to", r.now+1)
	if err != nil {
		return nil, err
	}
	from, err := r.timeParameter("from", defaultFrom(calendar, to-1))
	if err != nil {
		return nil, err
	}
	if from >= to {
		return nil, visit.Invalidf("from must be before to, which is now unless given")
	}
	// Finding edges takes time, so a range that is plainly too long is refused without it, and any other is counted.
	if int64(to-from)/calendar.Step.Microseconds() > maxBuckets {
		return nil, errTooManyBuckets
	}
	edges, ok := calendar.Edges(from, to, maxBuckets)
	if !ok {
		r.rows += maxBuckets
		return nil, errTooManyBuckets
	}
	r.rows += len(edges) - 1
	return microseconds(edges), nil
}

// defaultFrom is a time in the first of 60 minutes, 720 hours, 30 days, 12 weeks or 12 months, of which the last holds last.
func defaultFrom(calendar visit.Calendar, last visit.Time) visit.Time {
	year, month, day := last.Std().In(calendar.Zone).Date()
	switch calendar.Step {
	case time.Minute:
		return last.Add(time.Minute - time.Hour)
	case time.Hour:
		return last.Add(time.Hour - 30*visit.Day)
	case visit.Day:
		day -= 29
	case visit.Week:
		day -= 11 * 7
	case visit.Month:
		month, day = month-11, 15
	}
	const noon = 12 // which no change of the clocks moves into another day
	return visit.TimeOf(time.Date(year, month, day, noon, 0, 0, 0, calendar.Zone))
}

func microseconds(times []visit.Time) []int64 {
	numbers := make([]int64, len(times))
	for i, t := range times {
		numbers[i] = int64(t)
	}
	return numbers
}

func renderCounts(r *request) (int, error) {
	counts, err := result[command.Counts](r, 0)
	if err != nil {
		return 0, err
	}
	var total int64
	for _, visits := range counts.Visits {
		total += visits
	}
	r.number(`{"total":`, total)
	if r.include.has(includeVisitors) {
		r.numberOrNull(`,"visitors":`, counts.TotalVisitors, counts.TotalVisitors >= 0)
	}
	r.raw(`,"buckets":[`)
	for i, visits := range counts.Visits {
		r.appendBucket(r.edges[i], visits)
		if i < len(counts.Visitors) {
			r.numberOrNull(`,"visitors":`, counts.Visitors[i], counts.Visitors[i] >= 0)
		}
		r.raw("},")
	}
	r.closeList()
	r.raw("}")
	return http.StatusOK, nil
}

// appendBucket leaves the object open.
func (e *encoder) appendBucket(start, visits int64) {
	e.time(`{"start":`, start)
	e.number(`,"visits":`, visits)
}

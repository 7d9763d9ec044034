package visit

import "time"

// These Steps stand for the days, weeks and months of a Calendar, each of which lasts as long as its zone says.
const (
	Day   = 24 * time.Hour
	Week  = 7 * Day // from Monday
	Month = 31 * Day
)

// Calendar divides time into the minutes, hours, days, weeks or months of a zone.
type Calendar struct {
	Step time.Duration
	Zone *time.Location
}

// Edges returns the bounds of the buckets that cover from <= t < to, unless there are more than limit.
func (c Calendar) Edges(from, to Time, limit int) (edges []Time, ok bool) {
	edge := c.next(from.Add(-3 * c.Step).Std().In(c.Zone))
	for next := c.next(edge); TimeOf(next) <= from; next = c.next(edge) {
		edge = next
	}
	edges = append(edges, TimeOf(edge))
	for TimeOf(edge) < to {
		if len(edges) > limit {
			return nil, false
		}
		edge = c.next(edge)
		edges = append(edges, TimeOf(edge))
	}
	return edges, true
}

// next is the first edge after t. time.Date cannot find it: a midnight or an hour can be skipped, or come twice.
func (c Calendar) next(t time.Time) time.Time {
	if c.Step > Day {
		return c.nextFirstDay(t)
	}
	start, past := c.place(t)
	for {
		_, zoneEnd := t.ZoneBounds()
		whole := t.Truncate(time.Second).Add(c.Step - past)
		if zoneEnd.After(t) && zoneEnd.Before(whole) {
			whole = zoneEnd
		}
		t = whole
		var bucket int64
		// An hour that comes twice is two buckets, but a day is one however often its midnight comes.
		if bucket, past = c.place(t); bucket > start || past == 0 && c.Step < Day {
			return t
		}
	}
}

// nextFirstDay is the start of the first day of the week or month after t's.
func (c Calendar) nextFirstDay(t time.Time) time.Time {
	days, start := Calendar{Step: Day, Zone: c.Zone}, c.period(t)
	for c.period(t) == start {
		t = days.next(t)
	}
	return t
}

func (c Calendar) period(t time.Time) int {
	if c.Step == Month {
		return int(t.Month())
	}
	_, week := t.ISOWeek()
	return week
}

// place numbers the step that a clock on the wall is in at t, and says how far in.
func (c Calendar) place(t time.Time) (bucket int64, past time.Duration) {
	const daysBefore1970 = 1000 // keeps the division from rounding up
	_, offset := t.Zone()
	local, step := t.Unix()+int64(offset)+daysBefore1970*86400, int64(c.Step/time.Second)
	return local / step, time.Duration(local%step) * time.Second
}

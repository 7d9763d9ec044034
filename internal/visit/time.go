package visit

import (
	"math"
	"strconv"
	"strings"
	"time"
)

// Time is Unix microseconds, UTC. Zero means "none".
type Time int64

const (
	// MaxAhead is how far in the future a visit may be dated and still be taken as now.
	MaxAhead = 5 * time.Minute

	// EarliestVisit is the start of 1990. An earlier time is in the wrong unit, or is a date written as a number.
	EarliestVisit Time = 631152000e6

	firstMillis = 1e11            // smaller numbers are seconds
	endOfMillis = 253402300800000 // the year 10000
)

// TimeOf converts t.
func TimeOf(t time.Time) Time { return Time(t.UnixMicro()) }

// Std converts t back, in UTC.
func (t Time) Std() time.Time { return time.UnixMicro(int64(t)).UTC() }

// Millis is t as answers give it.
func (t Time) Millis() int64 { return int64(t) / 1000 }

// Minute numbers the minute that holds t.
func (t Time) Minute() int64 { return int64(t) / 60e6 }

// Add moves t by d.
func (t Time) Add(d time.Duration) Time { return t + Time(d.Microseconds()) }

// EndOfMilli is the last microsecond of t's millisecond.
func (t Time) EndOfMilli() Time { return Time(t.Millis()*1000 + 999) }

// ParseTime reads Unix seconds, Unix milliseconds or RFC 3339, from 1970 to 9999.
func ParseTime(field, text string) (Time, error) {
	micros, ok := parseMicros(text)
	switch {
	case !ok:
		return 0, Invalidf("%s must be Unix seconds, Unix milliseconds or an RFC 3339 time such as 2027-01-02T15:04:05Z", field)
	case micros < 0:
		return 0, Invalidf("%s is before 1970", field)
	case micros >= endOfMillis*1000:
		return 0, Invalidf("%s is too large for Unix seconds or milliseconds", field)
	}
	return Time(micros), nil
}

func parseMicros(text string) (int64, bool) {
	if strings.Contains(text, ":") {
		text = strings.Replace(strings.ToUpper(text), " ", "T", 1)
		t, err := time.Parse(time.RFC3339, text)
		if err != nil { // PHP and Java often write the offset with no colon
			t, err = time.Parse("2006-01-02T15:04:05Z0700", text)
		}
		return t.UnixMicro(), err == nil
	}
	number, err := strconv.ParseFloat(text, 64)
	if err != nil || strings.Trim(text, "0123456789.eE+-") != "" {
		return 0, false
	}
	if number < firstMillis {
		number *= 1000
	}
	// The whole milliseconds are split off so that they stay exact past 2^53 microseconds.
	millis, fraction := math.Modf(min(max(number, -1), endOfMillis))
	return int64(millis)*1000 + int64(math.Round(fraction*1000)), true
}

// CheckVisitTime refuses a visit dated at zero, which is nearly always an unset field, or too far ahead of now.
func CheckVisitTime(field string, at, now Time) error {
	switch {
	case at <= 0:
		return Invalidf("%s is zero; leave it out to mean now", field)
	case at > now.Add(MaxAhead):
		return Invalidf("%s is more than %.0f minutes in the future", field, MaxAhead.Minutes())
	}
	return nil
}

// Clock tells the wall time, and a reading of a monotonic clock that no step of the wall clock moves.
type Clock func() (wall Time, monotonic time.Duration)

// SystemClock is the machine's Clock.
func SystemClock() Clock {
	start := time.Now()
	return func() (Time, time.Duration) {
		now := time.Now()
		return TimeOf(now), now.Sub(start)
	}
}

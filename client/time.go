package client

import (
	"strconv"
	"time"
)

// Time is a time in an answer: whole milliseconds, UTC. It is zero where the server gave none.
type Time struct{ time.Time }

// UnmarshalJSON reads Unix milliseconds or null.
func (t *Time) UnmarshalJSON(text []byte) error {
	if string(text) == "null" {
		return nil
	}
	millis, err := strconv.ParseInt(string(text), 10, 64)
	t.Time = time.UnixMilli(millis).UTC()
	return err
}

// MarshalJSON writes what UnmarshalJSON reads.
func (t Time) MarshalJSON() ([]byte, error) {
	if t.IsZero() {
		return []byte("null"), nil
	}
	return strconv.AppendInt(nil, t.UnixMilli(), 10), nil
}

// formatTime is empty for the zero time. It uses RFC 3339, since the server reads small numbers as seconds.
func formatTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339Nano)
}

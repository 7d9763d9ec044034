package visit

import (
	"slices"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"
)

func TestParseTime(t *testing.T) {
	for text, want := range map[string]Time{
		"1700000000":                       1700000000e6,
		"1700000000.25":                    1700000000250e3,
		"99999999999":                      99999999999e6,
		"100000000000":                     100000000000e3,
		"1700000000123":                    1700000000123e3,
		"1.700000000123e12":                1700000000123e3,
		"2023-11-14 23:13:20+0100":         1700000000e6,
		"2023-11-14T22:13:20Z":             1700000000e6,
		"2023-11-15t03:58:20.123456+05:45": 1700000000123456,
	} {
		if got, err := ParseTime("at", text); got != want || err != nil {
			t.Errorf("%s: got %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"", "now", "-1", "NaN", "Inf", "0x10", "1700000000123456", "1e999", "2023-11-14", "2023-11-14T22:13:20", "1969-12-31T23:59:59Z"} {
		if got, err := ParseTime("at", text); err == nil || !strings.HasPrefix(err.Error(), "at ") {
			t.Errorf("%q: got %d, %v; want an error that names the field", text, got, err)
		}
	}
}

// Stored rows are found by these, so they must never change.
func TestKeysAreTheStartOfSHA256(t *testing.T) {
	if key := KeyOfSpace("abc"); key.Partition() != 0xba || key[15] != 0x23 || KeyOfVisitor("abc") != 0xba7816bf8f01cfea-1<<64 {
		t.Fatalf("got %x and %x", key, KeyOfVisitor("abc"))
	}
}

func TestCalendarFollowsTheZone(t *testing.T) {
	for _, c := range []struct {
		zone, from string
		step       time.Duration
		first      string
		minutes    []float64 // the length of each bucket
	}{
		{"America/New_York", "2026-03-07T12:00:00Z", Day, "2026-03-07T05:00:00Z", []float64{1440, 1380, 1440}},
		{"America/New_York", "2026-11-01T05:30:00Z", time.Hour, "2026-11-01T05:00:00Z", []float64{60, 60, 60}},
		{"Asia/Kathmandu", "2026-01-01T00:00:00Z", time.Hour, "2025-12-31T23:15:00Z", []float64{60, 60}},
		{"Asia/Kathmandu", "2026-01-01T00:00:00Z", Day, "2025-12-31T18:15:00Z", []float64{1440}},
		{"America/Havana", "2026-03-08T12:00:00Z", Day, "2026-03-08T05:00:00Z", []float64{1380, 1440}},   // no midnight
		{"America/Havana", "2026-11-01T12:00:00Z", Day, "2026-11-01T04:00:00Z", []float64{1500, 1440}},   // two of them
		{"America/Santiago", "2026-04-04T12:00:00Z", Day, "2026-04-04T03:00:00Z", []float64{1500, 1440}}, // back from 24:00 to 23:00
		{"Australia/Lord_Howe", "2026-10-03T14:30:00Z", time.Hour, "2026-10-03T14:30:00Z", []float64{60, 30, 60}},
		{"Pacific/Apia", "2011-12-29T22:00:00Z", Day, "2011-12-29T10:00:00Z", []float64{1440, 1440}}, // 30 December never came
		{"Europe/Berlin", "2040-12-30T12:00:00Z", Day, "2040-12-29T23:00:00Z", []float64{1440, 1440, 1440}},
		{"America/Los_Angeles", "1970-01-01T00:00:00Z", Day, "1969-12-31T08:00:00Z", []float64{1440}},
		{"UTC", "2026-01-01T00:00:59Z", time.Minute, "2026-01-01T00:00:00Z", []float64{1, 1}},
	} {
		zone, err := time.LoadLocation(c.zone)
		if err != nil {
			t.Fatal(err)
		}
		from, _ := ParseTime("from", c.from)
		first, _ := time.Parse(time.RFC3339, c.first)
		want := []Time{TimeOf(first)}
		for i, minutes := range c.minutes {
			want = append(want, want[i].Add(time.Duration(minutes)*time.Minute))
		}
		calendar, to := Calendar{Step: c.step, Zone: zone}, want[len(want)-1]
		if got, ok := calendar.Edges(from, to, len(c.minutes)); !ok || !slices.Equal(got, want) {
			t.Errorf("%s from %s: got %v, want %v", c.zone, c.from, got, want)
		}
		if _, ok := calendar.Edges(from, to+1, len(c.minutes)); ok {
			t.Errorf("%s from %s: one bucket too many was allowed", c.zone, c.from)
		}
	}
}

// FuzzCursor checks that only the very tokens that were handed out are accepted, and only on their own list.
func FuzzCursor(f *testing.F) {
	f.Add(string(Position{At: 1700000000e6, Key: -5}.AppendCursor(nil, "bob")), int64(1), int64(2))
	f.Fuzz(func(t *testing.T, token string, at, key int64) {
		if p, err := ParseCursor(token, "bob"); err == nil && (p.At <= 0 || string(p.AppendCursor(nil, "bob")) != token) {
			t.Fatalf("%q was read as %+v", token, p)
		}
		p := Position{At: Time(max(at, 1)), Key: VisitorKey(key)}
		token = string(p.AppendCursor(nil, "bob"))
		if got, err := ParseCursor(token, "bob"); got != p || err != nil {
			t.Fatalf("%+v came back as %+v, %v", p, got, err)
		}
		if _, err := ParseCursor(token, "eve"); err == nil {
			t.Fatal("a cursor opened on another list")
		}
	})
}

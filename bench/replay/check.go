package replay

import (
	"context"
	"fmt"
	"maps"
	"math"
	"net/url"
	"slices"
)

const (
	day = 24 * 60 * 60 * 1000
	// pageSize does not divide 100, so that one page straddles memory and Postgres.
	pageSize = 30
	// daysPerRequest is the most buckets that the counts route gives.
	daysPerRequest = 2000
)

// Getter decodes the JSON answer to a GET.
type Getter func(ctx context.Context, path string, into any) error

type entry struct {
	At    int64 `json:"visited_at"`
	Count int   `json:"visit_count"`
}

type space struct {
	total    int
	visitors map[string]entry
	days     map[int64]int // by the start of the UTC day
}

// Tally is what a server must answer after the rows, worked out with no code of the server's.
type Tally struct {
	Entries     int // distinct (space, visitor) pairs
	LongestList int

	spaces map[string]*space
}

// NewTally counts the rows.
func NewTally(rows []Row) *Tally {
	t := &Tally{spaces: map[string]*space{}}
	for _, row := range rows {
		s := t.spaces[row.Space]
		if s == nil {
			s = &space{visitors: map[string]entry{}, days: map[int64]int{}}
			t.spaces[row.Space] = s
		}
		e, known := s.visitors[row.Visitor]
		if !known {
			t.Entries++
		}
		s.visitors[row.Visitor] = entry{At: max(e.At, row.At), Count: e.Count + 1}
		s.days[row.At-row.At%day]++
		s.total++
		t.LongestList = max(t.LongestList, len(s.visitors))
	}
	return t
}

// Spaces is the number of spaces visited.
func (t *Tally) Spaces() int { return len(t.spaces) }

// Check compares every space's list, visit counts, totals and daily trend, and reports the first difference.
func (t *Tally) Check(ctx context.Context, get Getter) error {
	for _, id := range slices.Sorted(maps.Keys(t.spaces)) {
		s := t.spaces[id]
		for _, check := range []func(context.Context, Getter, string) error{s.checkList, s.checkStats, s.checkTrend} {
			if err := check(ctx, get, spacePath(id)); err != nil {
				return fmt.Errorf("space %q: %w", id, err)
			}
		}
	}
	return nil
}

// checkList allows visitors with equal times in any order: concurrent posts give them none.
func (s *space) checkList(ctx context.Context, get Getter, path string) error {
	missing := maps.Clone(s.visitors)
	previous := int64(math.MaxInt64)
	first := fmt.Sprintf("%s/visitors?limit=%d&include=visit_count", path, pageSize)
	for next := first; ; {
		var page struct {
			Visitors []struct {
				ID string `json:"visitor_id"`
				entry
			}
			Cursor string `json:"next_cursor"`
		}
		if err := get(ctx, next, &page); err != nil {
			return err
		}
		for _, got := range page.Visitors {
			switch want, expected := missing[got.ID]; {
			case !expected:
				return fmt.Errorf("visitor %q is listed twice, or never came", got.ID)
			case got.entry != want:
				return fmt.Errorf("visitor %q is listed as %+v, want %+v", got.ID, got.entry, want)
			case got.At > previous:
				return fmt.Errorf("visitor %q is out of order", got.ID)
			}
			delete(missing, got.ID)
			previous = got.At
		}
		if page.Cursor == "" || len(page.Visitors) == 0 {
			break
		}
		next = first + "&cursor=" + url.QueryEscape(page.Cursor)
	}
	if len(missing) > 0 {
		return fmt.Errorf("%d of %d visitors are missing", len(missing), len(s.visitors))
	}
	return nil
}

func (s *space) checkStats(ctx context.Context, get Getter, path string) error {
	type stats struct {
		Total  int `json:"total_visits"`
		Unique int `json:"unique_visitors"`
	}
	var got stats
	if err := get(ctx, path+"/stats", &got); err != nil {
		return err
	}
	if want := (stats{s.total, len(s.visitors)}); got != want {
		return fmt.Errorf("the stats are %+v, want %+v", got, want)
	}
	return nil
}

func (s *space) checkTrend(ctx context.Context, get Getter, path string) error {
	days := slices.Sorted(maps.Keys(s.days))
	end := days[len(days)-1] + day
	got := map[int64]int{}
	for from := days[0]; from < end; from += daysPerRequest * day {
		var counts struct {
			Buckets []struct {
				Start  int64
				Visits int
			}
		}
		to := min(end, from+daysPerRequest*day)
		if err := get(ctx, fmt.Sprintf("%s/counts?step=day&from=%d&to=%d", path, from/1000, to/1000), &counts); err != nil {
			return err
		}
		for _, bucket := range counts.Buckets {
			if bucket.Visits != 0 {
				got[bucket.Start] += bucket.Visits
			}
		}
	}
	if !maps.Equal(got, s.days) {
		return fmt.Errorf("the daily trend is %v, want %v", got, s.days)
	}
	return nil
}

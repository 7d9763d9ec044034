package api

import (
	"cmp"
	"net/http"
	"time"

	"footprints/internal/visit"
)

const maxBuckets = 2000

var steps = map[string]time.Duration{"minute": time.Minute, "hour": time.Hour, "day": visit.Day}

type statsAnswer struct {
	Total     int64  `json:"total_visits"`
	Anonymous int64  `json:"anonymous_visits"`
	Unique    int64  `json:"unique_visitors"`
	Today     int64  `json:"visits_today"`
	Unread    int    `json:"unread"`
	SeenAt    *int64 `json:"seen_at"` // null until the owner has looked
	Window    struct {
		Seconds   float64 `json:"seconds"`
		Visits    int     `json:"visits"`
		Limit     int     `json:"limit"`
		Remaining *int    `json:"remaining"` // null when there is no limit
	} `json:"window"`
}

func (s *Server) showStats(x *exchange) error {
	space, err := x.spaceID()
	if err != nil {
		return err
	}
	zone, err := x.zone()
	if err != nil {
		return err
	}
	stats, err := s.stats(space, zone)
	if err != nil {
		return err
	}
	return x.sendValue(http.StatusOK, stats)
}

func (s *Server) stats(space string, zone *time.Location) (*statsAnswer, error) {
	now := s.Node.Now()
	today, _ := visit.Calendar{Step: visit.Day, Zone: zone}.Edges(now, now+1, 1)
	stats, err := s.Node.Stats(space, today)
	a := &statsAnswer{Total: stats.Total, Anonymous: stats.Anonymous, Unique: stats.Unique, Today: stats.Today, Unread: stats.Unread}
	if stats.SeenAt != 0 {
		a.SeenAt = new(stats.SeenAt.Millis())
	}
	a.Window.Seconds, a.Window.Visits, a.Window.Limit = stats.Allowance.Window.Seconds(), stats.Allowance.Used, stats.Allowance.Limit
	if a.Window.Limit != 0 {
		a.Window.Remaining = new(stats.Allowance.Remaining())
	}
	return a, err
}

func (s *Server) showCounts(x *exchange) error {
	space, err := x.spaceID()
	if err != nil {
		return err
	}
	edges, err := x.edges(s.Node.Now())
	if err != nil {
		return err
	}
	counts, err := s.Node.Counts(space, edges)
	if err != nil {
		return err
	}
	var total int64
	for _, visits := range counts {
		total += visits
	}
	x.appendNumber(`{"total":`, total)
	x.out = append(x.out, `,"buckets":[`...)
	for i, visits := range counts {
		x.appendBucket(edges[i], visits)
	}
	x.closeList()
	x.out = append(x.out, '}')
	return x.send(http.StatusOK)
}

// edges reads from, to, step and tz.
func (x *exchange) edges(now visit.Time) ([]visit.Time, error) {
	zone, err := x.zone()
	if err != nil {
		return nil, err
	}
	step, ok := steps[cmp.Or(x.parameter("step"), "day")]
	if !ok {
		return nil, visit.Invalidf("step must be minute, hour or day")
	}
	to, err := x.timeParameter("to", now+1)
	if err != nil {
		return nil, err
	}
	// Widening makes these 30 days, or, where that would be too many buckets, 60 minutes.
	start := visit.TimeOf((to - 1).Std().In(zone).AddDate(0, 0, -29))
	switch step {
	case time.Hour:
		start = (to - 1).Add(time.Hour - 30*visit.Day)
	case time.Minute:
		start = (to - 1).Add(time.Minute - time.Hour)
	}
	from, err := x.timeParameter("from", start)
	if err != nil {
		return nil, err
	}
	if from >= to {
		return nil, visit.Invalidf("from must be before to, which is now unless given")
	}
	edges, ok := visit.Calendar{Step: step, Zone: zone}.Edges(from, to, maxBuckets)
	if !ok {
		return nil, visit.Invalidf("from and to span more than %d buckets; narrow the range or use a longer step", maxBuckets)
	}
	return edges, nil
}

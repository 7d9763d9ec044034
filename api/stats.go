package api

import (
	"cmp"
	"net/http"
	"time"

	"footprints/actors/command"
	"footprints/internal/visit"
)

// The bits follow the order of statsFields.
const (
	statsTotal wordSet = 1 << iota
	statsAnonymous
	statsUnique
	statsToday
	statsUnread
	statsSeenAt
	statsWindow

	allStats = statsWindow<<1 - 1
)

var statsFields = []string{"total_visits", "anonymous_visits", "unique_visitors", "visits_today", "unread", "seen_at", "window"}

func parseStats(r *request) error {
	zone, zoneErr := findZone(r.parameter("tz"))
	fields, fieldsErr := r.wordsParameter("fields", statsFields)
	r.fields = cmp.Or(fields, allStats)
	r.add(r.statsCommand(r.fields, cmp.Or(zone, utc)))
	return cmp.Or(zoneErr, fieldsErr)
}

// statsCommand asks for the costlier figures only if they are among the fields.
func (r *request) statsCommand(fields wordSet, zone *zone) *command.GetStats {
	stats := r.stats.new()
	stats.Space, stats.WithUnique = r.id, fields.has(statsUnique)
	if fields.has(statsToday) {
		today := zone.dayOf(r.now)
		stats.Today, stats.Tomorrow = int64(today.start), int64(today.end)
	}
	return stats
}

func renderStats(r *request) (int, error) {
	stats, err := result[command.Stats](r, 0)
	if err != nil {
		return 0, err
	}
	r.appendStats(stats, r.fields)
	return http.StatusOK, nil
}

// appendStats starts every field with a comma, and then turns the first into the opening brace.
func (e *encoder) appendStats(stats *command.Stats, fields wordSet) {
	start := len(e.out)
	if fields.has(statsTotal) {
		e.number(`,"total_visits":`, stats.Total)
	}
	if fields.has(statsAnonymous) {
		e.number(`,"anonymous_visits":`, stats.Anonymous)
	}
	if fields.has(statsUnique) {
		e.number(`,"unique_visitors":`, stats.Unique)
	}
	if fields.has(statsToday) {
		e.number(`,"visits_today":`, stats.Today)
	}
	if fields.has(statsUnread) {
		e.number(`,"unread":`, int64(stats.Unread))
	}
	if fields.has(statsSeenAt) {
		e.numberOrNull(`,"seen_at":`, visit.Time(stats.SeenAt).Millis(), stats.SeenAt != 0)
	}
	if fields.has(statsWindow) {
		e.seconds(`,"window":{"seconds":`, time.Duration(stats.Window))
		e.number(`,"visits":`, stats.Used)
		e.number(`,"limit":`, stats.Limit)
		e.numberOrNull(`,"remaining":`, max(stats.Limit-stats.Used, 0), stats.Limit != 0)
		e.raw("}")
	}
	e.out[start] = '{'
	e.raw("}")
}

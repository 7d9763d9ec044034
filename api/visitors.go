package api

import (
	"net/http"
	"strconv"

	"footprints/actors/command"
	"footprints/internal/visit"
)

// The bits follow the order of listExtras.
const (
	includeCount wordSet = 1 << iota
	includeMutual
	includeStats
)

var listExtras = []string{"visit_count", "mutual", "stats"}

func parseVisitors(r *request) (err error) {
	list := r.lists.new()
	list.Space = r.id
	r.add(list)
	if list.AfterAt, list.AfterKey, list.Limit, err = r.paging(r.id); err != nil {
		return err
	}
	if r.include, err = r.wordsParameter("include", listExtras); err != nil {
		return err
	}
	since, err := r.timeParameter("since", 0)
	if err != nil {
		return err
	}
	list.Since, list.WithCounts, list.WithMutual = int64(since), r.include.has(includeCount), r.include.has(includeMutual)
	zone, err := findZone(r.parameter("tz"))
	if err == nil && r.include.has(includeStats) {
		r.add(r.statsCommand(allStats, zone))
	}
	return err
}

func renderVisitors(r *request) (int, error) {
	page, err := result[command.Page](r, 0)
	if err != nil {
		return 0, err
	}
	r.raw(`{"visitors":[`)
	rows := page.Reader()
	for rows.Next() {
		r.appendEntry(&rows.Entry, r.include)
		r.raw(",")
	}
	r.closeList()
	if page.More && !page.IsEmpty() {
		r.cursor(rows.Position(), r.id)
	}
	if r.include.has(includeStats) {
		stats, err := result[command.Stats](r, 1)
		if err != nil {
			return 0, err
		}
		r.raw(`,"stats":`)
		r.appendStats(stats, allStats)
	}
	r.raw("}")
	return http.StatusOK, nil
}

func parseLookup(r *request) error {
	r.add(&command.GetVisitor{Space: r.id, Visitor: r.visitor})
	return nil
}

func renderLookup(r *request) (int, error) {
	page, err := result[command.Page](r, 0)
	if err != nil {
		return 0, err
	}
	r.raw(`{"visitor":`)
	if rows := page.Reader(); rows.Next() {
		r.appendEntry(&rows.Entry, includeCount)
	} else {
		r.raw("null")
	}
	r.raw("}")
	return http.StatusOK, nil
}

// appendEntry is most of what a page costs. It works on a local slice with constant
// prefixes, which the compiler turns into plain stores.
func (e *encoder) appendEntry(entry *command.Entry, include wordSet) {
	out := appendString(append(e.out, `{"visitor_id":`...), entry.Visitor)
	out = appendVisitDetails(out, entry.Name, entry.Data, entry.Source, int64(entry.At))
	if include.has(includeCount) {
		out = strconv.AppendInt(append(out, `,"visit_count":`...), entry.Count, 10)
	}
	if include.has(includeMutual) {
		out = strconv.AppendBool(append(out, `,"mutual":`...), entry.Mutual)
	}
	e.out = append(strconv.AppendBool(append(out, `,"new":`...), entry.Unread), '}')
}

// appendVisitDetails writes the fields that lists and events share.
func appendVisitDetails(out []byte, name, data, source string, at int64) []byte {
	if name != "" {
		out = appendString(append(out, `,"visitor_name":`...), name)
	}
	if data != "" {
		out = append(append(out, `,"visitor_data":`...), data...)
	}
	if source != "" {
		out = appendString(append(out, `,"source":`...), source)
	}
	return appendMillis(append(out, `,"visited_at":`...), visit.Time(at))
}

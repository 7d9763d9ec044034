package api

import (
	"net/http"

	"footprints/actors/command"
)

// The bits follow the order of listExtras.
const (
	includeCount wordSet = 1 << iota
	includeMutual
	includeStats
)

var listExtras = []string{"visit_count", "mutual", "stats"}

func parseVisitors(r *request) (err error) {
	list := &command.ListVisitors{Space: r.id}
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
		r.add(statsCommand(r.id, allStats, zone, r.now))
	}
	return err
}

func renderVisitors(r *request) (int, error) {
	page, err := result[command.Page](r, 0)
	if err != nil {
		return 0, err
	}
	r.raw(`{"visitors":[`)
	for _, entry := range page.Entries {
		r.appendEntry(entry, r.include)
		r.raw(",")
	}
	r.closeList()
	if page.More && len(page.Entries) > 0 {
		r.cursor(page.Entries[len(page.Entries)-1].Position(), r.id)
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
	if len(page.Entries) == 0 {
		r.raw("null")
	} else {
		r.appendEntry(page.Entries[0], includeCount)
	}
	r.raw("}")
	return http.StatusOK, nil
}

func (e *encoder) appendEntry(entry *command.Entry, include wordSet) {
	e.text(`{"visitor_id":`, entry.Visitor)
	e.appendVisitDetails(entry.Name, entry.Data, entry.Source, entry.At)
	if include.has(includeCount) {
		e.number(`,"visit_count":`, entry.Count)
	}
	if include.has(includeMutual) {
		e.boolean(`,"mutual":`, entry.Mutual)
	}
	e.boolean(`,"new":`, entry.Unread)
	e.raw("}")
}

// appendVisitDetails writes the fields that lists and events share.
func (e *encoder) appendVisitDetails(name, data, source string, at int64) {
	e.optionalText(`,"visitor_name":`, name)
	e.optionalJSON(`,"visitor_data":`, data)
	e.optionalText(`,"source":`, source)
	e.time(`,"visited_at":`, at)
}

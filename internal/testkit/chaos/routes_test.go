package chaos

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"footprints/internal/testkit/chaos/history"
)

// request is an Op that is yet to be sent.
type request struct {
	history.Op
	space *space

	keyed     bool          // a visit with a visit_id
	inDoubt   bool          // an earlier attempt may have taken effect
	firstCall time.Duration // of its first attempt

	limit  int // of a page
	counts bool
	cursor string // moves on with each answer
	after  int64  // the time of the entry that the cursor came from
}

func readOf(kind history.Kind, s *space) *request {
	return &request{space: s, Kind: kind, Space: s.id}
}

func pageOf(s *space, limit int, counts bool) *request {
	r := readOf(history.Page, s)
	r.limit, r.counts = limit, counts
	return r
}

var states = map[history.Kind]string{history.Hide: "hidden", history.Ban: "banned", history.Show: "visible"}

func (r *request) call() call {
	space, visitor := "/spaces/"+r.Space, "/visitors/"+r.Visitor
	switch r.Kind {
	case history.Visit:
		return call{"POST", space + "/visits", r.visitBody()}
	case history.Seen:
		return call{"PUT", space + "/seen", map[string]int64{"until": r.Date}}
	case history.Remove:
		return call{"DELETE", space + visitor, nil}
	case history.Block:
		return call{"PUT", space + "/blocks/" + r.Visitor, nil}
	case history.Unblock:
		return call{"DELETE", space + "/blocks/" + r.Visitor, nil}
	case history.EraseVisitor:
		return call{"DELETE", visitor, nil}
	case history.EraseSpace:
		return call{"DELETE", space, nil}
	case history.Rename:
		return call{"PATCH", visitor, map[string]string{"name": fmt.Sprint(namePrefix, r.Write)}}
	case history.Hide, history.Ban, history.Show:
		return call{"PATCH", visitor, map[string]string{"state": states[r.Kind]}}
	case history.Page:
		path := fmt.Sprintf("%s/visitors?limit=%d&cursor=%s", space, r.limit, r.cursor)
		if r.counts {
			path += "&include=visit_count"
		}
		return call{"GET", path, nil}
	case history.Lookup:
		return call{"GET", space + visitor, nil}
	case history.Stats:
		return call{"GET", space + "/stats", nil}
	default:
		now := time.Now()
		return call{"GET", fmt.Sprintf("%s/counts?step=hour&from=%d&to=%d", space, now.Add(-3*time.Hour).Unix(), now.Add(time.Hour).Unix()), nil}
	}
}

type visitBody struct {
	Space     string `json:"space_id,omitempty"`
	Visitor   string `json:"visitor_id"`
	Name      string `json:"visitor_name"`
	Source    string `json:"source"`
	Date      int64  `json:"visited_at,omitempty"`
	Anonymous bool   `json:"anonymous,omitempty"`
	Key       string `json:"visit_id,omitempty"`
}

func (r *request) visitBody() visitBody {
	number := strconv.FormatInt(r.Write, 10)
	b := visitBody{Visitor: r.Visitor, Name: namePrefix + number, Source: number, Date: r.Date}
	if r.Visitor == "" {
		b.Visitor, b.Name = anonymousIDs[int(r.Write)%len(anonymousIDs)], anonymousPrefix+number
		b.Anonymous = b.Visitor != alwaysHidden
	}
	if r.keyed {
		b.Key = number
	}
	return b
}

// conclude adds a response to the history.
func (c *client) conclude(r *request, sent call, got response) (served bool) {
	switch r.Kind {
	case history.Visit:
		var result visitResult
		r.Outcome = c.decode(sent, got, &result)
		c.readVisit(r, result)
	case history.Page, history.Lookup:
		var answer listAnswer
		r.Outcome = c.decode(sent, got, &answer)
		c.readList(r, answer)
	case history.Stats, history.Counts:
		var answer struct {
			Counted   int64 `json:"total"`
			Total     int64 `json:"total_visits"`
			Anonymous int64 `json:"anonymous_visits"`
			Unique    int64 `json:"unique_visitors"`
			SeenAt    int64 `json:"seen_at"`
		}
		r.Outcome = c.decode(sent, got, &answer)
		r.Reading = &history.Reading{Total: answer.Total + answer.Counted, Anonymous: answer.Anonymous, Unique: answer.Unique, SeenAt: answer.SeenAt}
	default:
		r.Outcome = c.decode(sent, got, nil)
	}
	return c.record(r)
}

type visitResult struct {
	Recorded      bool
	Reason, Scope string
	At            int64 `json:"visited_at"`
}

var outcomes = map[visitResult]history.Outcome{
	{Recorded: true}: history.Done, {Reason: "duplicate"}: history.Duplicate,
	{Reason: "blocked"}: history.Blocked, {Reason: "banned"}: history.Banned, {Reason: "erased"}: history.Erased,
	{Scope: "space"}: history.SpaceLimited, {Scope: "visitor"}: history.VisitorLimited,
	{Reason: "unavailable"}: history.Refused, {Reason: "unknown"}: history.Unknown,
}

func (c *client) readVisit(r *request, result visitResult) {
	if r.Outcome != history.Done {
		return
	}
	r.At, result.At = result.At, 0
	if result.Reason == "rate_limited" {
		result.Reason = ""
	}
	var known bool
	if r.Outcome, known = outcomes[result]; !known {
		c.t.Errorf("%s was answered %+v", &r.Op, result)
	}
}

type row struct {
	ID     string `json:"visitor_id"`
	Name   string `json:"visitor_name"`
	Source string
	At     int64 `json:"visited_at"`
	Count  int64 `json:"visit_count"`
	New    bool
}

// listAnswer is the answer to a page or to a look-up.
type listAnswer struct {
	Visitors []row
	Visitor  *row
	Next     string `json:"next_cursor"`
}

func (c *client) readList(r *request, answer listAnswer) {
	rows := answer.Visitors
	if answer.Visitor != nil {
		rows = append(rows, *answer.Visitor)
	}
	if answer.Next != "" && len(rows) != r.limit {
		c.t.Errorf("%s has %d of %d rows, and is not the last", &r.Op, len(rows), r.limit)
	}
	r.Reading = &history.Reading{After: r.after, More: answer.Next != "", Entries: make([]history.Entry, len(rows))}
	for i, v := range rows {
		// The checker reports a source or a name that nobody sent.
		write, _ := strconv.ParseInt(v.Source, 10, 64)
		name, _ := strconv.ParseInt(strings.TrimPrefix(v.Name, namePrefix), 10, 64)
		r.Reading.Entries[i] = history.Entry{Visitor: v.ID, Write: write, Name: name, At: v.At, Count: v.Count, New: v.New}
		r.cursor, r.after = answer.Next, v.At
		if (r.counts || r.Kind == history.Lookup) && v.Count < 1 {
			c.t.Errorf("%s lists %+v with no visits", r.Space, v)
		}
	}
}

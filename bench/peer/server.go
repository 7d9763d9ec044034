// Package peer holds the services that Footprints is measured against, behind its routes and JSON.
// They do only what the workloads need: no counts over time, blocks, cursors or rate-limit headers.
package peer

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/goccy/go-json"
)

// listSize is how many visitors a read can ask for, and how many Valkey keeps for a space.
const listSize = 100

// pageSize is how many visitors a page shows.
const pageSize = 20

// Visit is one visit, as posted and as stored.
type Visit struct {
	Space   string `json:"space_id"`
	Visitor string `json:"visitor_id"`
	Name    string `json:"visitor_name"`

	at      int64 // Unix microseconds
	refused bool  // set by a store's limiter
}

// Entry is one row of a visitor list.
type Entry struct {
	Visitor string `json:"visitor_id"`
	Name    string `json:"visitor_name,omitempty"`
	At      int64  `json:"visited_at"` // microseconds in a store, milliseconds in an answer
	New     bool   `json:"new"`
}

// Read asks for the latest visitors of a space.
type Read struct {
	Space string
	Limit int
}

// Store is what differs between the peers.
type Store interface {
	// Record makes the visits durable, and marks those that its limiter refused.
	Record(ctx context.Context, visits []Visit) error
	// Recent lists a space's latest visitors, newest first.
	Recent(ctx context.Context, space string, limit int) ([]Entry, error)
	// RecentOfEach is Recent for many spaces at once.
	RecentOfEach(ctx context.Context, reads []Read) ([][]Entry, error)
	// Unflushed is the size of what has been answered but has not reached Postgres.
	Unflushed() int64
}

type result struct {
	Recorded  bool   `json:"recorded"`
	VisitedAt int64  `json:"visited_at,omitempty"`
	Reason    string `json:"reason,omitempty"`
}

func (v *Visit) result() result {
	if v.refused {
		return result{Reason: "rate_limited"}
	}
	return result{Recorded: true, VisitedAt: v.at / 1000}
}

var (
	errBadRequest = errors.New("the body or the limit is not valid")
	jsonType      = []string{"application/json"}
	buffers       = sync.Pool{New: func() any { return new(bytes.Buffer) }}
)

type server struct {
	store Store
	clock
}

// Handler serves a store. now gives the time of a visit.
func Handler(store Store, now func() time.Time) http.Handler {
	s := &server{store: store, now: now}
	return routes(answer(s.visit), answer(s.batch), answer(s.visitors), answer(s.lists), store.Unflushed)
}

func routes(visit, batch, visitors, many http.HandlerFunc, unflushed func() int64) http.Handler {
	r := chi.NewRouter()
	r.Post("/spaces/{id}/visits", visit)
	r.Post("/visits", batch)
	r.Get("/spaces/{id}/visitors", visitors)
	r.Post("/batch", many)
	r.Get("/status", answer(func(context.Context, *http.Request) (int, any, error) {
		return http.StatusOK, map[string]any{"journal": map[string]int64{"unflushed_bytes": unflushed()}}, nil
	}))
	return r
}

func (s *server) visit(ctx context.Context, r *http.Request) (int, any, error) {
	visits := make([]Visit, 1)
	if err := decode(r, &visits[0]); err != nil {
		return 0, nil, err
	}
	visits[0].Space = chi.URLParam(r, "id")
	if err := s.record(ctx, visits); err != nil {
		return 0, nil, err
	}
	if visits[0].refused {
		return http.StatusTooManyRequests, map[string]string{"code": "rate_limited"}, nil
	}
	return http.StatusCreated, visits[0].result(), nil
}

func (s *server) batch(ctx context.Context, r *http.Request) (int, any, error) {
	var body struct {
		Visits []Visit `json:"visits"`
	}
	if err := decode(r, &body); err != nil {
		return 0, nil, err
	}
	if err := s.record(ctx, body.Visits); err != nil {
		return 0, nil, err
	}
	results := make([]result, len(body.Visits))
	for i := range results {
		results[i] = body.Visits[i].result()
	}
	return http.StatusOK, struct {
		Results []result `json:"results"`
	}{results}, nil
}

func (s *server) record(ctx context.Context, visits []Visit) error {
	for i := range visits {
		if visits[i].Space == "" || visits[i].Visitor == "" {
			return errBadRequest
		}
	}
	s.stamp(visits)
	return s.store.Record(ctx, visits)
}

// clock stamps visits.
type clock struct {
	now  func() time.Time
	last atomic.Int64
}

// stamp gives the visits strictly rising times in microseconds, so that a list has one order.
func (c *clock) stamp(visits []Visit) {
	var first int64
	for now := c.now().UnixMicro(); ; {
		last := c.last.Load()
		if first = max(now, last+1); c.last.CompareAndSwap(last, first+int64(len(visits))-1) {
			break
		}
	}
	for i := range visits {
		visits[i].at = first + int64(i)
	}
}

type list struct {
	Visitors []Entry `json:"visitors"`
}

func listOf(entries []Entry) list {
	for i := range entries {
		entries[i].At /= 1000
		entries[i].New = true // a peer has no route by which an owner could have looked
	}
	return list{entries}
}

func parseLimit(text string) (int, error) {
	if text == "" {
		return pageSize, nil
	}
	limit, err := strconv.Atoi(text)
	if err != nil || limit < 1 || limit > listSize {
		return 0, errBadRequest
	}
	return limit, nil
}

func (s *server) visitors(ctx context.Context, r *http.Request) (int, any, error) {
	limit, err := parseLimit(r.URL.Query().Get("limit"))
	if err != nil {
		return 0, nil, err
	}
	entries, err := s.store.Recent(ctx, chi.URLParam(r, "id"), limit)
	return http.StatusOK, listOf(entries), err
}

// lists is POST /batch for requests of the one form /spaces/ID/visitors?limit=N.
func (s *server) lists(ctx context.Context, r *http.Request) (int, any, error) {
	var body struct {
		Requests []struct {
			Path string `json:"path"`
		} `json:"requests"`
	}
	if err := decode(r, &body); err != nil {
		return 0, nil, err
	}
	reads := make([]Read, len(body.Requests))
	for i, request := range body.Requests {
		space, text, isList := strings.Cut(strings.TrimPrefix(request.Path, "/spaces/"), "/visitors?limit=")
		limit, err := parseLimit(text)
		if err != nil || !isList {
			return 0, nil, errBadRequest
		}
		reads[i] = Read{space, limit}
	}
	lists, err := s.store.RecentOfEach(ctx, reads)
	type response struct {
		Status int  `json:"status"`
		Body   list `json:"body"`
	}
	responses := make([]response, len(lists))
	for i, entries := range lists {
		responses[i] = response{http.StatusOK, listOf(entries)}
	}
	return http.StatusOK, struct {
		Responses []response `json:"responses"`
	}{responses}, err
}

func decode(r *http.Request, into any) error {
	buffer := buffers.Get().(*bytes.Buffer)
	defer buffers.Put(buffer)
	buffer.Reset()
	if _, err := buffer.ReadFrom(r.Body); err != nil || json.Unmarshal(buffer.Bytes(), into) != nil {
		return errBadRequest
	}
	return nil
}

func answer(handle func(context.Context, *http.Request) (int, any, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		// Watching a context costs rueidis and pgx CPU on every call, and the generator never cancels.
		status, body, err := handle(context.WithoutCancel(r.Context()), r)
		buffer := buffers.Get().(*bytes.Buffer)
		defer buffers.Put(buffer)
		buffer.Reset()
		if err == nil {
			err = json.NewEncoder(buffer).Encode(body)
		}
		switch {
		case errors.Is(err, errBadRequest):
			http.Error(w, err.Error(), http.StatusBadRequest)
		case err != nil:
			http.Error(w, err.Error(), http.StatusInternalServerError)
		default:
			write(w, status, buffer.Bytes())
		}
	}
}

func write(w http.ResponseWriter, status int, body []byte) {
	w.Header()["Content-Type"] = jsonType
	w.Header()["Content-Length"] = []string{strconv.Itoa(len(body))}
	w.WriteHeader(status)
	_, _ = w.Write(body)
}

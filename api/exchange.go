package api

import (
	"bytes"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/go-json-experiment/json"

	"footprints/internal/visit"
)

const (
	// requestBytes is what a request in flight counts for, before its body.
	requestBytes = 4 << 10
	// keptBytes is the largest buffer that is worth keeping for the next request.
	keptBytes = 256 << 10
)

var (
	errOverloaded = visit.Errorf(visit.Unavailable, "the server has as much work in flight as it can hold")

	jsonType = []string{"application/json"}
	noStore  = []string{"no-store"}
)

// endpoint is one route.
type endpoint struct {
	method, pattern string
	needs           permission
	parameters      []string
	unbounded       bool
	run             func(*exchange) error
	observe         func(status int, took time.Duration)
}

// exchange is one request and its answer. Its buffers are reused, so nothing may keep them.
type exchange struct {
	server  *Server
	w       http.ResponseWriter
	r       *http.Request
	route   chi.Context
	granted permission
	query   []parameter
	status  int
	charged int64

	body    bytes.Buffer
	reader  bodyReader
	visits  []visit.Visit
	results []visit.Result
	page    visit.Page
	out     []byte
}

var exchanges = sync.Pool{New: func() any { return new(exchange) }}

// ServeHTTP does for every route what is the same: access, bounds, errors and metrics.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	start := time.Since(s.started) // one clock reading, where time.Now takes two
	x := exchanges.Get().(*exchange)
	x.server, x.w, x.r, x.status = s, w, r, http.StatusOK
	defer x.recycle()
	if s.isLeaving() {
		w.Header().Set("Connection", "close")
	}
	e := s.find(x)
	if err := x.serve(e); err != nil {
		x.sendProblem(e, err)
	}
	e.observe(x.status, time.Since(s.started)-start)
}

func (x *exchange) serve(e *endpoint) (err error) {
	if x.granted, err = x.server.gate.admit(x.r, e.needs); err != nil {
		return err
	}
	if e.unbounded {
		return e.run(x)
	}
	if err := x.parseQuery(e.parameters); err != nil {
		return err
	}
	// A request with a body is charged once that has come, so that slow senders hold nothing.
	if e.method != "POST" {
		if err := x.charge(requestBytes); err != nil {
			return err
		}
	}
	return e.run(x)
}

// charge counts memory against the bound on work in flight, until the request ends.
func (x *exchange) charge(bytes int) error {
	x.charged += int64(bytes)
	if x.server.workBytes.Add(int64(bytes)) > x.server.MaxWorkBytes {
		return errOverloaded
	}
	return nil
}

func (x *exchange) recycle() {
	x.server.workBytes.Add(-x.charged)
	if x.body.Cap() > keptBytes || cap(x.out) > keptBytes {
		return
	}
	clear(x.visits)
	clear(x.page.Entries)
	x.body.Reset()
	x.w, x.r, x.charged, x.query, x.visits, x.out = nil, nil, 0, x.query[:0], x.visits[:0], x.out[:0]
	x.page.Entries = x.page.Entries[:0]
	exchanges.Put(x)
}

// send answers with the JSON in x.out.
func (x *exchange) send(status int) error {
	x.out = append(x.out, '\n')
	header := x.w.Header()
	if status < http.StatusBadRequest {
		header["Content-Type"] = jsonType
	}
	if x.r.Method == http.MethodGet {
		header["Cache-Control"] = noStore
	}
	if len(x.out) > 2048 { // net/http would send it in chunks
		header["Content-Length"] = []string{strconv.Itoa(len(x.out))}
	}
	x.status = status
	x.w.WriteHeader(status)
	_, _ = x.w.Write(x.out) // the client has gone, and there is nobody to tell
	return nil
}

func (x *exchange) sendValue(status int, value any) error {
	x.appendValue(value)
	return x.send(status)
}

func (x *exchange) appendValue(value any) {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err) // answers are plain structs of checked text
	}
	x.out = append(x.out, text...)
}

// sendDone answers a change that succeeded, or returns its error.
func (x *exchange) sendDone(err error) error {
	if err == nil {
		x.status = http.StatusNoContent
		x.w.WriteHeader(x.status)
	}
	return err
}

// flush sends x.out as the next part of a long answer.
func (x *exchange) flush() error {
	const patience = 30 * time.Second
	controller := http.NewResponseController(x.w)
	_ = controller.SetWriteDeadline(time.Now().Add(patience)) // a writer without deadlines has none to extend
	_, err := x.w.Write(x.out)
	if x.out = x.out[:0]; err != nil {
		return err
	}
	return controller.Flush()
}

package api

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"net/http"
	"strconv"
	"sync"

	"footprints/actors/command"
	"footprints/internal/visit"
)

const (
	// These are what a call, each of its commands and each row asked for count against MaxWorkBytes.
	callBytes    = 4 << 10
	commandBytes = 320
	rowBytes     = 128

	// maxPooledBytes is the largest buffer that is worth keeping for the next call.
	maxPooledBytes = 256 << 10
	// unchunkedBytes is the longest body for which net/http works out the Content-Length itself.
	unchunkedBytes = 2048
)

var (
	errOverloaded = visit.Errorf(visit.Unavailable, "the server has as much work in flight as it can hold")

	jsonType = []string{"application/json"}
	noStore  = []string{"no-store"}
)

// call is one HTTP request and its response. It holds one API request, or all those of a batch,
// and sends their commands to the Service together. Calls are pooled, so nothing may keep one.
type call struct {
	identity
	encoder
	server  *Server
	w       callWriter
	r       *http.Request
	matched *route // nil until chi has dispatched
	now     visit.Time

	*input         // nil once the commands have been sent
	output *[]byte // where encoder.out came from, if from the pool

	requests []request
	commands []command.Command
	rows     int // and buckets and visits, asked for by all the requests
	charged  int64

	// These hold the commands of a profile page, which are nearly all that a site sends.
	visits arena[command.RecordVisit]
	lists  arena[command.ListVisitors]
	stats  arena[command.GetStats]
}

// input is what parsing needs.
type input struct {
	body   bytes.Buffer
	reader bodyReader
}

// Dozens of calls wait for each commit. They hold neither an input nor an output
// meanwhile, so all take turns with a few buffers that stay in the processor's cache.
var (
	calls   = sync.Pool{New: func() any { return new(call) }}
	inputs  = sync.Pool{New: func() any { return new(input) }}
	outputs = sync.Pool{New: func() any { return new([]byte) }}
)

func (s *Server) newCall(w http.ResponseWriter, r *http.Request) *call {
	c := calls.Get().(*call)
	c.input = inputs.Get().(*input)
	c.server, c.w, c.r = s, callWriter{statusWriter{w, http.StatusOK}, c}, r
	return c
}

func (c *call) releaseInput() {
	if c.input != nil && c.body.Cap() <= maxPooledBytes {
		c.body.Reset()
		inputs.Put(c.input)
	}
	c.input = nil
}

func (c *call) release() {
	c.server.workBytes.Add(-c.charged)
	c.releaseInput()
	if c.output != nil && cap(c.out) <= maxPooledBytes {
		*c.output = c.out[:0]
		outputs.Put(c.output)
	}
	if len(c.visits.items) > maxBatchItems {
		return
	}
	clear(c.requests)
	clear(c.commands)
	c.visits.reset()
	c.lists.reset()
	c.stats.reset()
	c.requests, c.commands, c.out, c.output = c.requests[:0], c.commands[:0], nil, nil
	c.identity, c.server, c.w, c.r, c.matched, c.rows, c.charged = identity{}, nil, callWriter{}, nil, nil, 0, 0
	calls.Put(c)
}

func (c *call) serve(route *route) error {
	if route.operating {
		return route.serve(c, route)
	}
	if route.maxBody > 0 {
		if err := c.readBody(route.maxBody); err != nil {
			return err
		}
	}
	// A call is charged only once its body has come, so that slow senders of small bodies hold nothing.
	if err := c.charge(callBytes); err != nil {
		return err
	}
	c.now = c.server.Service.Now()
	return route.serve(c, route)
}

// charge counts memory against the bound on work in flight, until the call ends. Browsers are refused
// at half of the bound, so that members who send large bodies slowly cannot lock out the site's own servers.
func (c *call) charge(bytes int) error {
	bound := c.server.MaxWorkBytes
	if c.hasToken() {
		bound /= 2
	}
	c.charged += int64(bytes)
	if c.server.workBytes.Add(int64(bytes)) > bound {
		return errOverloaded
	}
	return nil
}

func (c *call) readBody(limit int) error {
	for charged := 0; c.r.ContentLength <= int64(limit) && c.body.Len() <= limit; {
		c.body.Grow(bytes.MinRead)
		room := c.body.AvailableBuffer()
		n, err := c.r.Body.Read(room[:cap(room)])
		c.body.Write(room[:n])
		done := errors.Is(err, io.EOF)
		if err != nil && !done {
			return visit.Invalidf("the body was cut short, or came too slowly")
		}
		if c.body.Len() > maxBody {
			if err := c.charge(c.body.Len() - charged); err != nil {
				return err
			}
			charged = c.body.Len()
		}
		if done && c.body.Len() <= limit {
			return nil
		}
	}
	return errTooLarge(limit)
}

func errTooLarge(limit int) error {
	return visit.Errorf(visit.TooLarge, "the body is larger than this route's limit of %d KiB", limit>>10)
}

// routedPath is the path that chi matches. It is percent-encoded only if RawPath is set.
func (c *call) routedPath() string { return cmp.Or(c.r.URL.RawPath, c.r.URL.Path) }

// do sends the commands of all the requests to the Service, and hands each request its replies.
func (c *call) do() error {
	if err := c.charge(commandBytes*len(c.commands) + rowBytes*c.rows); err != nil || len(c.commands) == 0 {
		return err
	}
	c.releaseInput()
	replies := c.server.Service.Do(c.r.Context(), c.caller, c.commands)
	c.output = outputs.Get().(*[]byte)
	c.out = *c.output
	for i := range c.requests {
		r := &c.requests[i]
		r.replies, replies = replies[:r.commandCount], replies[r.commandCount:]
	}
	return nil
}

// serveAlone serves an ordinary route as a whole HTTP request.
func serveAlone(c *call, route *route) error {
	r, err := c.wholeRequest(route)
	if err == nil {
		err = r.parse()
	}
	if err != nil {
		return err
	}
	if err := c.do(); err != nil {
		return err
	}
	status, err := route.render(r)
	if r.quota != nil {
		setRateLimit(c.w.Header(), r.quota)
	}
	if err != nil {
		return err
	}
	return c.send(status)
}

// send answers with the JSON in c.out. It makes one Write, which is one system call up to net/http's buffer of 4 KiB.
func (c *call) send(status int) error {
	if status == http.StatusNoContent {
		c.w.WriteHeader(status)
		return nil
	}
	c.out = append(c.out, '\n')
	header := c.w.Header()
	if status < http.StatusBadRequest {
		header["Content-Type"] = jsonType
	}
	if c.r.Method == http.MethodGet {
		header["Cache-Control"] = noStore
	}
	if len(c.out) > unchunkedBytes {
		header["Content-Length"] = []string{strconv.Itoa(len(c.out))}
		_ = c.charge(len(c.out)) // too late to refuse this call, but a slow reader must count against later ones
	}
	c.w.WriteHeader(status)
	_, _ = c.w.Write(c.out) // the client has gone, and there is nobody to tell
	return nil
}

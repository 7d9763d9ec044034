package api

import (
	"cmp"
	"net/http"
	"strings"

	"footprints/internal/visit"
)

const (
	// maxBatchItems bounds the requests of POST /batch, and the visits of POST /visits.
	maxBatchItems = 1000
	maxBatchRows  = 20_000
)

var (
	batchFields   = []string{"requests"}
	requestFields = []string{"method", "path", "body"}

	errTooManyRows = visit.Invalidf("the requests ask for more than %d rows, buckets and visits in all; send them in several batches", maxBatchRows)
	errUnbatched   = visit.Invalidf("a stream, an export, an operating route or another batch cannot be part of a batch")
)

// serveBatch parses every request before any is carried out, so a batch that is past a limit does nothing.
func serveBatch(c *call, route *route) error {
	whole, err := c.wholeRequest(route)
	if err != nil {
		return err
	}
	c.reader.reset(whole.body)
	if err := c.readRequests(); err != nil {
		return err
	}
	requests := c.requests[1:]
	for i := range requests {
		if r := &requests[i]; r.err == nil {
			r.err = r.parse()
		}
		if c.rows > maxBatchRows {
			return errTooManyRows
		}
	}
	if err := c.do(); err != nil {
		return err
	}
	c.raw(`{"responses":[`)
	for i := range requests {
		requests[i].appendResponse()
	}
	c.closeList()
	c.raw("}")
	return c.send(http.StatusOK)
}

// readRequests appends the batch's requests to c.requests. One that is malformed has its err set.
func (c *call) readRequests() error {
	b := &c.reader
	found := false
	err := b.object("the body", batchFields, func(field string) error {
		found = b.array(field, func() {
			c.requests = append(c.requests, request{call: c, route: unknownRoute})
			r := &c.requests[len(c.requests)-1]
			r.err = r.read()
		})
		return nil
	})
	if err == nil && !found {
		err = visit.Invalidf("requests is required, and must be an array")
	}
	return b.finish(err)
}

// read consumes one item of a batch, and does for it what net/http and chi do for a request that comes alone.
func (r *request) read() error {
	var method, target string
	err := r.reader.object("a request", requestFields, func(field string) (err error) {
		switch field {
		case "method":
			method, err = r.reader.string(field)
		case "path":
			target, err = r.reader.string(field)
		case "body":
			r.body = r.reader.nested()
		}
		return err
	})
	if err != nil {
		return err
	}
	if !strings.HasPrefix(target, "/") {
		return visit.Invalidf("path is required, and must start with /")
	}
	path, query, _ := strings.Cut(target, "?")
	if err := r.findRoute(cmp.Or(strings.ToUpper(method), http.MethodGet), path); err != nil {
		return err
	}
	if limit := r.route.maxBody; limit > 0 && len(r.body.text) > limit {
		return errTooLarge(limit)
	}
	return cmp.Or(r.decodeIDs(), r.parseQuery(query))
}

func (r *request) findRoute(method, path string) error {
	segments := splitPath(path)
	route := findRoute(method, &segments)
	if route == nil {
		_, err := explainNoRoute(method, &segments)
		return err
	}
	if r.route = route; route.parse == nil {
		return errUnbatched
	}
	for i, segment := range route.segments {
		switch segment {
		case "{id}":
			r.id = segments.parts[i]
		case "{visitor}":
			r.visitor = segments.parts[i]
		}
	}
	return nil
}

// appendResponse renders the body in place, and fills in the status ahead of it afterwards.
func (r *request) appendResponse() {
	r.raw(`{"status":000`)
	statusEnd := len(r.out)
	r.raw(`,"body":`)
	bodyStart := len(r.out)

	status, err := 0, r.err
	if err == nil {
		status, err = r.route.render(r)
	}
	switch {
	case err != nil:
		r.out = r.out[:bodyStart]
		p := r.server.problemFor(r.route, err)
		r.appendProblem(&p)
		status = p.status
	case status == http.StatusNoContent:
		r.out = r.out[:statusEnd]
	}
	digits := r.out[statusEnd-3 : statusEnd]
	digits[0], digits[1], digits[2] = '0'+byte(status/100), '0'+byte(status/10%10), '0'+byte(status%10)
	r.raw("},")
	r.server.metrics.countBatched(r.route, status)
}

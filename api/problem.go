package api

import (
	"errors"
	"net/http"
	"strconv"
	"time"

	"footprints/internal/visit"
)

var statuses = map[visit.Code]int{
	visit.Invalid:          http.StatusBadRequest,
	visit.Unauthorized:     http.StatusUnauthorized,
	visit.Forbidden:        http.StatusForbidden,
	visit.NotFound:         http.StatusNotFound,
	visit.MethodNotAllowed: http.StatusMethodNotAllowed,
	visit.TooLarge:         http.StatusRequestEntityTooLarge,
	visit.RateLimited:      http.StatusTooManyRequests,
	visit.Internal:         http.StatusInternalServerError,
	visit.Unavailable:      http.StatusServiceUnavailable,
	visit.Unknown:          http.StatusGatewayTimeout,
}

// problem is an RFC 9457 error.
type problem struct {
	status     int
	code       visit.Code
	detail     string
	scope      string
	retryAfter int64 // seconds
}

// limitError is a visit that a rate limit refused.
type limitError struct {
	scope string
	wait  time.Duration
}

func (e *limitError) Error() string { return "the " + e.scope + " limit allows no more visits for now" }

// problemFor describes an error to the caller, and logs it if it is the server's own fault.
func (s *Server) problemFor(route *route, err error) problem {
	if limited, ok := errors.AsType[*limitError](err); ok {
		return problem{http.StatusTooManyRequests, visit.RateLimited, limited.Error(), limited.scope, wholeSeconds(limited.wait)}
	}
	known := visit.AsError(err)
	p := problem{status: statuses[known.Code], code: known.Code, detail: known.Detail}
	if p.status == 0 { // a newer node has sent a code that this one does not know
		p.status, p.code = http.StatusInternalServerError, visit.Internal
	}
	switch p.code {
	case visit.Internal:
		s.Logger.Error("a request failed", "method", route.method, "route", route.pattern, "error", err)
	case visit.Unavailable:
		p.retryAfter = 1
	}
	return p
}

func (e *encoder) appendProblem(p *problem) {
	e.text(`{"title":`, http.StatusText(p.status))
	e.number(`,"status":`, int64(p.status))
	e.text(`,"code":`, string(p.code))
	e.text(`,"detail":`, p.detail)
	e.optionalText(`,"scope":`, p.scope)
	if p.retryAfter > 0 {
		e.number(`,"retry_after":`, p.retryAfter)
	}
	e.raw("}")
}

func (c *call) sendProblem(route *route, err error) {
	p := c.server.problemFor(route, err)
	header := c.w.Header()
	header.Set("Content-Type", "application/problem+json")
	header.Set("X-Content-Type-Options", "nosniff")
	if p.retryAfter > 0 {
		header.Set("Retry-After", strconv.FormatInt(p.retryAfter, 10))
	}
	if p.code == visit.Unauthorized {
		header.Set("WWW-Authenticate", "Bearer")
	}
	c.out = c.out[:0]
	c.appendProblem(&p)
	_ = c.send(p.status)
}

// wholeSeconds rounds up, so that waiting that long is enough.
func wholeSeconds(d time.Duration) int64 { return int64((d + time.Second - 1) / time.Second) }

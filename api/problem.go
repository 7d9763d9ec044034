package api

import (
	"net/http"
	"strconv"
	"strings"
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
	Title      string     `json:"title"`
	Status     int        `json:"status"`
	Code       visit.Code `json:"code"`
	Detail     string     `json:"detail"`
	Scope      string     `json:"scope,omitempty"`
	RetryAfter int64      `json:"retry_after,omitzero"`
}

func (x *exchange) sendProblem(e *endpoint, err error) {
	known := visit.AsError(err)
	if known.Code == visit.Internal {
		x.server.Logger.Error("a request failed", "method", e.method, "route", e.pattern, "error", err)
	}
	p := problem{Code: known.Code, Detail: known.Detail}
	if p.Code == visit.Unavailable {
		p.RetryAfter = 1
	}
	_ = x.refuse(&p)
}

func (x *exchange) refuse(p *problem) error {
	p.Status = statuses[p.Code]
	p.Title, p.Detail = http.StatusText(p.Status), strings.ToValidUTF8(p.Detail, "\uFFFD")
	header := x.w.Header()
	header.Set("Content-Type", "application/problem+json")
	header.Set("X-Content-Type-Options", "nosniff")
	if p.RetryAfter > 0 {
		header.Set("Retry-After", strconv.FormatInt(p.RetryAfter, 10))
	}
	if p.Code == visit.Unauthorized {
		header.Set("WWW-Authenticate", "Bearer")
	}
	x.out = x.out[:0]
	return x.sendValue(p.Status, p)
}

// wholeSeconds rounds up, so that waiting that long is enough.
func wholeSeconds(d time.Duration) int64 { return int64((d + time.Second - 1) / time.Second) }

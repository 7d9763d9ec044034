package client

import (
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// Error says why a call failed.
type Error struct {
	Status     int           // zero when the server gave no answer
	Code       string        // stable; each has an Err value below
	Detail     string        // names the field and the cause
	Scope      string        // "space", "visitor" or "visitor_total", when rate limited
	RetryAfter time.Duration // zero when the server named no time

	cause error
}

// Targets for errors.Is, one for each Code.
var (
	ErrInvalid      = &Error{Code: "invalid"}
	ErrTooLarge     = &Error{Code: "too_large"}
	ErrUnauthorized = &Error{Code: "unauthorized"}
	ErrForbidden    = &Error{Code: "forbidden"}
	ErrNotFound     = &Error{Code: "not_found"}
	ErrRateLimited  = &Error{Code: "rate_limited"}
	ErrInternal     = &Error{Code: "internal"}
	// ErrUnavailable means that nothing was changed, and that a later call may work.
	ErrUnavailable = &Error{Code: "unavailable"}
	// ErrUnknown means that an answer was lost, so a write may or may not have happened.
	ErrUnknown = &Error{Code: "unknown"}
	// ErrUnexpected is an answer that did not come from Footprints, as when the base URL is wrong.
	ErrUnexpected = &Error{Code: "unexpected"}
)

func (e *Error) Error() string {
	text := "footprints: " + e.Code
	if e.Detail != "" {
		text += ": " + e.Detail
	}
	if e.cause != nil {
		text += ": " + e.cause.Error()
	}
	return text
}

// Is matches any Error with the same Code.
func (e *Error) Is(target error) bool {
	other, ok := target.(*Error)
	return ok && other.Code == e.Code
}

// Unwrap returns the network's or the context's error, if there was one.
func (e *Error) Unwrap() error { return e.cause }

func invalid(detail string) *Error { return &Error{Code: ErrInvalid.Code, Detail: detail} }

func unexpected(detail string, cause error) *Error {
	return &Error{Code: ErrUnexpected.Code, Detail: detail, cause: cause}
}

func connectionFailure(err error) *Error {
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err // the URL holds ids, and errors end up in logs
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		return &Error{Code: ErrUnavailable.Code, cause: err}
	}
	return &Error{Code: ErrUnknown.Code, cause: err}
}

func readProblem(resp *http.Response) *Error {
	text, _ := io.ReadAll(io.LimitReader(resp.Body, 64<<10))                // a part fails to decode
	seconds, _ := strconv.ParseUint(resp.Header.Get("Retry-After"), 10, 31) // absent means zero
	failure := parseProblem(resp.StatusCode, text)
	failure.RetryAfter = max(failure.RetryAfter, time.Duration(seconds)*time.Second)
	return failure
}

// parseProblem reads the body of a refusal, which may come from a proxy.
func parseProblem(status int, text []byte) *Error {
	var problem struct {
		Code, Detail, Scope string
		RetryAfter          int32 `json:"retry_after"`
	}
	if json.Unmarshal(text, &problem) != nil || problem.Code == "" {
		problem.Detail = "something other than Footprints answered " + strconv.Itoa(status) + " " + http.StatusText(status)
		switch {
		case status == http.StatusTooManyRequests:
			problem.Code = ErrRateLimited.Code
		case status >= http.StatusInternalServerError:
			problem.Code = ErrUnknown.Code // even a proxy's 503 may come after it has passed the request on
		default:
			problem.Code = ErrUnexpected.Code
		}
	}
	return &Error{
		Status: status, Code: problem.Code, Detail: problem.Detail, Scope: problem.Scope,
		RetryAfter: time.Duration(problem.RetryAfter) * time.Second,
	}
}

package visit

import (
	"errors"
	"fmt"
)

// Code is the stable name of a kind of error.
type Code string

// The kinds of error that callers see.
const (
	Invalid          Code = "invalid"
	TooLarge         Code = "too_large"
	Unauthorized     Code = "unauthorized"
	Forbidden        Code = "forbidden"
	NotFound         Code = "not_found"
	MethodNotAllowed Code = "method_not_allowed"
	RateLimited      Code = "rate_limited"
	Unavailable      Code = "unavailable" // nothing was changed: try again
	Unknown          Code = "unknown"     // the write may or may not have happened
	Internal         Code = "internal"
)

// Error is an error that is fit to show to a caller. Detail never holds a visitor's id or name.
type Error struct {
	Code   Code
	Detail string
}

func (e *Error) Error() string { return e.Detail }

// Errorf makes an Error.
func Errorf(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Detail: fmt.Sprintf(format, args...)}
}

// Invalidf makes an Error for bad input.
func Invalidf(format string, args ...any) *Error { return Errorf(Invalid, format, args...) }

// AsError finds the Error in err. Any other error is Internal, and its text is kept from callers.
func AsError(err error) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		return known
	}
	return &Error{Code: Internal, Detail: "internal error; see the server's log"}
}

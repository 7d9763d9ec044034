package client

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"
)

// Retry bounds how a call is repeated after ErrRateLimited, ErrUnavailable or ErrUnknown. The zero Retry never repeats.
//
// A call waits for Retry-After, or else 50 ms and then twice as long each time, plus up to a tenth at random.
// If that would pass MaxWait or the context's deadline, it returns its error at once.
type Retry struct {
	Attempts int // the first included
	// MaxWait is the sum of all waits. Keep it well below the server's --dedupe-window.
	MaxWait time.Duration
}

// effect says what a request changes, and so whether it may be sent again after its answer was lost.
type effect int

const (
	readOnly   effect = iota
	idempotent        // a write that is safe to repeat
	atMostOnce        // a write that could count twice
)

// run repeats attempt. Once a write is in doubt, a later refusal cannot be taken to mean that nothing happened.
func (p Retry) run(ctx context.Context, effect effect, attempt func() error) error {
	var doubt *Error
	for backoff := p.start(); ; {
		err := attempt()
		failure, ok := errors.AsType[*Error](err)
		if !ok {
			return err
		}
		if effect != readOnly && failure.Is(ErrUnknown) {
			doubt = failure
		}
		repeatable := failure.transient() && (doubt == nil || effect != atMostOnce)
		if repeatable && backoff.wait(ctx, failure.RetryAfter) {
			continue
		}
		if doubt != nil {
			failure = doubt
		}
		if failure.cause == nil {
			failure.cause = ctx.Err()
		}
		return failure
	}
}

// transient reports whether the same request may succeed later.
func (e *Error) transient() bool {
	return e.Is(ErrRateLimited) || e.Is(ErrUnavailable) || e.Is(ErrUnknown)
}

// backoff is what is left of a Retry during one call.
type backoff struct {
	left Retry
	next time.Duration
}

func (p Retry) start() *backoff { return &backoff{left: p, next: 50 * time.Millisecond} }

// wait pauses before the next attempt, or reports that there will be none.
func (p *backoff) wait(ctx context.Context, retryAfter time.Duration) bool {
	pause := max(retryAfter, p.next)
	pause += rand.N(pause / 10)
	p.next = min(2*p.next, 5*time.Second)
	p.left.Attempts--
	p.left.MaxWait -= pause
	if deadline, ok := ctx.Deadline(); p.left.Attempts <= 0 || p.left.MaxWait < 0 || ok && time.Until(deadline) <= pause {
		return false
	}
	select {
	case <-time.After(pause):
		return true
	case <-ctx.Done():
		return false
	}
}

package persistence

import (
	"context"
	"errors"
	"testing"
	"time"

	"footprints/internal/testkit/pgtest"
)

func openStore(t *testing.T, url string) *Store {
	t.Helper()
	s, err := Open(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

// readWithin runs an empty transaction.
func readWithin(t *testing.T, pool *pool, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	defer cancel()
	return read(ctx, pool, func(*tx) error { return nil })
}

func TestAFullPoolIsBusyAndHoldsUpNoOther(t *testing.T) {
	s := newTestNode(t, pgtest.URL(t), "a").store
	for range s.reads.Config().MaxConns {
		conn, err := s.reads.Acquire(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Release()
	}
	if err := readWithin(t, s.reads, 50*time.Millisecond); !errors.Is(err, ErrBusy) {
		t.Errorf("a query on the full pool: %v, want ErrBusy", err)
	}
	if err := readWithin(t, s.loads, time.Minute); err != nil {
		t.Errorf("a load beside the full pool: %v", err)
	}
}

func TestASilentPostgresIsNotBusy(t *testing.T) {
	proxy := pgtest.NewProxy(t, pgtest.URL(t))
	s := openStore(t, proxy.URL())
	proxy.Hang()
	defer proxy.Restore()
	if err := readWithin(t, s.reads, 200*time.Millisecond); err == nil || errors.Is(err, ErrBusy) {
		t.Errorf("got %v, want an error other than ErrBusy", err)
	}
}

package client_test

import (
	"iter"
	"log"
	"os"
	"slices"
	"sync"
	"testing"

	"footprints/client"
	"footprints/internal/testkit/pgtest"
	"footprints/internal/testkit/proctest"
)

func TestMain(m *testing.M) {
	code := pgtest.Main(m)
	for _, cleanUp := range slices.Backward(examples.cleanups) {
		cleanUp()
	}
	os.Exit(code)
}

// serverURL is the server that the examples share.
var serverURL = sync.OnceValue(func() string { return proctest.Start(&examples).URL })

var examples exampleRun

// exampleRun is as much of a testing.TB as it takes to start a server, since examples are given none.
type exampleRun struct {
	testing.TB
	cleanups []func()
}

func (*exampleRun) Helper()                           {}
func (*exampleRun) Failed() bool                      { return false }
func (*exampleRun) Fatal(args ...any)                 { log.Panic(args...) }
func (*exampleRun) Fatalf(format string, args ...any) { log.Panicf(format, args...) }
func (r *exampleRun) Cleanup(f func())                { r.cleanups = append(r.cleanups, f) }

func (r *exampleRun) TempDir() string {
	dir, err := os.MkdirTemp("", "footprints-examples")
	check(r, err)
	r.Cleanup(func() { check(r, os.RemoveAll(dir)) })
	return dir
}

func serve(t testing.TB, args ...string) *proctest.Process {
	t.Helper()
	return proctest.Start(t, append(args, "--database-url", pgtest.URL(t))...)
}

func connect(t testing.TB, url string, options ...client.Option) *client.Client {
	t.Helper()
	c, err := client.New(url, options...)
	check(t, err)
	t.Cleanup(c.Close)
	return c
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %+v, want %+v", what, got, want)
	}
}

func collect[T any](t testing.TB, items iter.Seq2[T, error]) (all []T) {
	t.Helper()
	for item, err := range items {
		check(t, err)
		all = append(all, item)
	}
	return all
}

func record(t testing.TB, c *client.Client, v client.Visit) client.Result {
	t.Helper()
	result, err := c.Record(t.Context(), v)
	check(t, err)
	return result
}

func stats(t testing.TB, c *client.Client, space string) client.Stats {
	t.Helper()
	s, err := c.Stats(t.Context(), space, "")
	check(t, err)
	return s
}

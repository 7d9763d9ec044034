package client_test

import (
	"iter"
	"os"
	"testing"

	"footprints/client"
	"footprints/internal/pgtest"
	"footprints/internal/proctest"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }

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

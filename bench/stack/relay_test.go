package stack

import (
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

func TestRelayCountsAndDelaysQueries(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx := t.Context()
	lab, err := Open(ctx, Options{})
	must(err)
	defer lab.Close()
	relay, err := newRelay(lab.admin().URL)
	must(err)
	defer relay.close()
	conn, err := pgx.Connect(ctx, relay.url)
	must(err)
	defer conn.Close(ctx)

	relay.SetRoundTrip(50 * time.Millisecond)
	start := time.Now()
	_, err = conn.Exec(ctx, "SELECT 1")
	must(err)
	if took := time.Since(start); took < 50*time.Millisecond {
		t.Errorf("a round trip took %s", took)
	}
	_, err = conn.Exec(ctx, "SELECT $1::int", 1)
	must(err)
	var batch pgx.Batch
	batch.Queue("SELECT $1::int + 1", 1)
	batch.Queue("SELECT $1::int + 2", 1)
	must(conn.SendBatch(ctx, &batch).Close())
	if got := relay.Queries(); got != 3 {
		t.Errorf("%d queries were counted, want 3", got)
	}
}

package pgtest_test

import (
	"testing"

	"footprints/internal/testkit/pgtest"
)

func TestAFailoverKeepsWhatALaggingStandbyDidNotShow(t *testing.T) {
	t.Parallel()
	primary := pgtest.NewServer(t)
	pgtest.Exec(t, primary.URL(), `CREATE TABLE numbers (n int)`)
	for committed := range int64(2) {
		standby := primary.AddStandby()
		standby.PauseReplay()
		pgtest.Exec(t, primary.URL(), `INSERT INTO numbers VALUES (1)`)
		if rows := pgtest.Exec(t, standby.URL(), `TABLE numbers`); rows != committed {
			t.Fatalf("the paused standby shows %d rows, want %d", rows, committed)
		}
		primary.FailOver(standby)
		if rows := pgtest.Exec(t, pgtest.MultiHostURL(t, primary.URL(), standby.URL()), `UPDATE numbers SET n = 2`); rows != committed+1 {
			t.Fatalf("the promoted standby has %d rows, want %d", rows, committed+1)
		}
		primary = standby
	}
}

package chaos

import (
	"time"

	"github.com/jackc/pgx/v5"

	"footprints/internal/testkit/pgtest"
)

// The triggers change no row. They are deferred, so the test can hold a transaction that has already been told to commit.
// A node's connections carry its name in the setting chaos.node.
const triggers = `
	CREATE FUNCTION public.gate() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
		PERFORM pg_advisory_xact_lock_shared(hashtext(TG_ARGV[0]), hashtext(current_setting('chaos.node', true)));
		RETURN NULL;
	END $$;
	CREATE CONSTRAINT TRIGGER gate AFTER INSERT OR UPDATE ON footprints.checkpoints INITIALLY DEFERRED
		FOR EACH ROW EXECUTE FUNCTION public.gate('flush');
	CREATE CONSTRAINT TRIGGER gate AFTER INSERT ON footprints.journal_frames INITIALLY DEFERRED
		FOR EACH ROW EXECUTE FUNCTION public.gate('append');
	CREATE CONSTRAINT TRIGGER gate AFTER INSERT ON footprints.changes INITIALLY DEFERRED
		FOR EACH ROW EXECUTE FUNCTION public.gate('change');
	CREATE CONSTRAINT TRIGGER gate AFTER UPDATE ON footprints.leases INITIALLY DEFERRED
		FOR EACH ROW WHEN (NEW.incarnation IS NULL) EXECUTE FUNCTION public.gate('release');`

// withDatabase connects anew each time, as Postgres may have crashed since the last.
func (r *run) withDatabase(fn func(*pgx.Conn)) {
	conn, err := pgx.Connect(r.t.Context(), r.postgres.URL())
	must(r.t, err)
	defer conn.Close(r.t.Context())
	fn(conn)
}

func (r *run) exec(conn *pgx.Conn, sql string, args ...any) {
	r.t.Helper()
	_, err := conn.Exec(r.t.Context(), sql, args...)
	must(r.t, err)
}

// checkEntriesAreUnique stands in for a constraint, which the table does not have.
func (r *run) checkEntriesAreUnique() {
	const repeated = `SELECT FROM footprints.visitors GROUP BY space_key, visitor_key HAVING count(*) > 1`
	if count := pgtest.Exec(r.t, r.postgres.URL(), repeated); count > 0 {
		r.t.Errorf("%d entries have more than one row", count)
	}
}

// atGate calls provoke, and then strike while the node's next flush, append, change or release is about to commit.
// The transaction then commits or is rolled back. atGate reports whether one came.
func (r *run) atGate(gate string, n *node, commit bool, provoke, strike func()) (caught bool) {
	const waiters = `FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 2 AND NOT granted`
	r.withDatabase(func(conn *pgx.Conn) {
		r.exec(conn, `SELECT pg_advisory_lock(hashtext($1), hashtext($2))`, gate, n.name)
		provoke()
		for deadline := time.Now().Add(5 * time.Second); !caught && time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
			must(r.t, conn.QueryRow(r.t.Context(), `SELECT count(*) > 0 `+waiters).Scan(&caught))
		}
		strike()
		if !commit {
			r.exec(conn, `SELECT pg_terminate_backend(pid) `+waiters)
		}
	})
	return caught
}

package chaos

import (
	"time"

	"github.com/jackc/pgx/v5"

	"footprints/internal/testkit/chaos/history"
	"footprints/internal/visit"
)

// The triggers change no row of the service. One notes each lease that is taken from another node.
// The others let the test stop a node's transaction just short of its commit.
const triggers = `
	CREATE TABLE public.takeovers (partition smallint, journal text, at timestamptz);
	CREATE FUNCTION public.note_takeover() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
		INSERT INTO public.takeovers VALUES (OLD.partition, OLD.journal, clock_timestamp());
		RETURN NULL;
	END $$;
	CREATE TRIGGER takeover AFTER UPDATE ON footprints.leases FOR EACH ROW WHEN (OLD.journal <> NEW.journal)
		EXECUTE FUNCTION public.note_takeover();

	CREATE FUNCTION public.gate() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
		PERFORM pg_advisory_xact_lock_shared(hashtext(TG_ARGV[0]), hashtext(split_part(current_setting('application_name'), ' ', 2)));
		RETURN NULL;
	END $$;
	CREATE TRIGGER gate AFTER INSERT OR UPDATE ON footprints.journals FOR EACH ROW EXECUTE FUNCTION public.gate('flush');
	CREATE TRIGGER gate AFTER INSERT ON footprints.changes FOR EACH ROW EXECUTE FUNCTION public.gate('change');
	CREATE TRIGGER gate AFTER UPDATE ON footprints.leases FOR EACH ROW WHEN (NEW.incarnation IS NULL) EXECUTE FUNCTION public.gate('release');`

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

// atGate calls provoke, and then strike while the node's next flush, change or release is about to commit.
// The transaction then commits or is rolled back. atGate reports whether one came.
func (r *run) atGate(gate string, n *node, commit bool, provoke, strike func()) (caught bool) {
	const waiters = `FROM pg_locks WHERE locktype = 'advisory' AND NOT granted`
	r.withDatabase(func(conn *pgx.Conn) {
		r.exec(conn, `SELECT pg_advisory_lock(hashtext($1), hashtext($2))`, gate, n.id)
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

// progress says that by one time, a node had flushed all that it accepted before another.
type progress struct{ by, flushed time.Duration }

func (r *run) noteProgress(journal string, flushed time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.progress[journal] = append(r.progress[journal], progress{r.traffic.now(), flushed})
}

// gaps finds where the limit of a cluster applies from what happened, not from what was injected:
// a kill that costs a node no lease excuses nothing.
func (r *run) gaps() (gaps []history.Gap) {
	r.withDatabase(func(conn *pgx.Conn) {
		var (
			partition int16
			journal   string
			at        time.Time
		)
		rows, _ := conn.Query(r.t.Context(), `SELECT partition, journal, at FROM public.takeovers`) // ForEachRow returns its error
		_, err := pgx.ForEachRow(rows, []any{&partition, &journal, &at}, func() error {
			gap := history.Gap{Partition: visit.Partition(partition), From: at.Sub(r.traffic.began)}
			for _, p := range r.progress[journal] {
				if p.by < gap.From {
					gap.Flushed = p.flushed
				} else if p.flushed > gap.From {
					gap.Until = p.by + lease // an owner hears of a late flush when it next renews
					break
				}
			}
			gaps = append(gaps, gap)
			return nil
		})
		must(r.t, err)
	})
	return gaps
}

package persistence

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

const insufficientPrivilege = "42501"

// Identify names this process on its write transactions. Call it before the first of them.
func (s *Store) Identify(journal, incarnation string) { s.writer = writerName(journal, incarnation) }

func writerName(journal, incarnation string) string {
	return "footprints " + journal + " " + incarnation
}

// EndAbandonedWrites ends the transactions that the journal's writers have open. One whose
// connection broke, or whose machine died, would otherwise keep its locks until TCP gives up.
func (s *Store) EndAbandonedWrites(ctx context.Context, journal string) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	return s.endWritesWhere(ctx, `starts_with(application_name, $1)`, writerName(journal, ""))
}

// endWritesWhere ends this role's other sessions that meet a condition on pg_stat_activity. It does nothing if an
// administrator has revoked that right: an abandoned write then keeps its locks until its idle timeout (writerSettings).
func (s *Store) endWritesWhere(ctx context.Context, condition string, args ...any) error {
	_, err := s.control.Exec(ctx, endWrites+condition, args...)
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.Code == insufficientPrivilege {
		return nil
	}
	return err
}

const endWrites = `SELECT pg_terminate_backend(pid) FROM pg_stat_activity
	WHERE datname = current_database() AND usename = current_user AND pid <> pg_backend_pid() AND `

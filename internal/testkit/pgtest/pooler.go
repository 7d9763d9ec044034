package pgtest

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"footprints/internal/localpg/child"
	"footprints/internal/testkit/proctest/freeport"
)

// Exec runs one statement, and returns how many rows it touched or selected.
func Exec(t testing.TB, database, sql string) int64 {
	t.Helper()
	rows, err := execute(t.Context(), database, sql)
	must(t, err)
	return rows
}

func execute(ctx context.Context, database, sql string) (int64, error) {
	conn, err := pgx.Connect(ctx, database)
	if err != nil {
		return 0, err
	}
	defer func() { _ = conn.Close(ctx) }()
	tag, err := conn.Exec(ctx, sql, pgx.QueryExecModeSimpleProtocol)
	return tag.RowsAffected(), err
}

// ThroughPgBouncer returns the URL of a PgBouncer in transaction mode in front of a database.
// It hands out its server connections in turn, so that nothing left on one goes unnoticed.
func ThroughPgBouncer(t testing.TB, database string) string {
	t.Helper()
	return ThroughPgBouncerOf(t, database, 5)
}

// ThroughPgBouncerOf is ThroughPgBouncer with this many server connections.
func ThroughPgBouncerOf(t testing.TB, database string, poolSize int) string {
	t.Helper()
	target, err := url.Parse(database)
	must(t, err)
	port, err := freeport.Next()
	must(t, err)
	password, _ := target.User.Password()
	settings := filepath.Join(t.TempDir(), "pgbouncer.ini")
	must(t, os.WriteFile(settings, fmt.Appendf(nil, `[databases]
%s = host=%s port=%s user=%s password=%s
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = %d
server_round_robin = 1
`, target.Path[1:], target.Hostname(), target.Port(), target.User.Username(), password, port, poolSize), 0o600))

	cmd := exec.CommandContext(t.Context(), "pgbouncer", "--quiet", settings)
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--user", "nobody")
	}
	cmd.Stderr = t.Output()
	exited, err := child.Start(cmd, syscall.SIGKILL)
	must(t, err)
	t.Cleanup(func() { <-exited })

	target.Host = fmt.Sprint("127.0.0.1:", port)
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		if _, err := execute(t.Context(), target.String(), "SELECT"); err == nil || time.Now().After(deadline) {
			must(t, err)
			return target.String()
		}
	}
}

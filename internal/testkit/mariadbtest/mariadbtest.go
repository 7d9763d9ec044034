// Package mariadbtest gives tests a real, throw-away MariaDB server on loopback.
package mariadbtest

import (
	"database/sql"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	_ "github.com/go-sql-driver/mysql" // registers the driver

	"footprints/internal/localpg/child"
	"footprints/internal/testkit/proctest"
)

// Password is that of the user site, who owns the database site.
const Password = "s3cret/maria"

const setup = `CREATE DATABASE site CHARACTER SET utf8mb4;
CREATE USER site@'127.0.0.1' IDENTIFIED BY '` + Password + `';
GRANT ALL ON site.* TO site@'127.0.0.1';
`

// Server is the server's address, and a client of the database site.
type Server struct {
	Addr string
	DB   *sql.DB

	t testing.TB
}

// Start runs a server until the test ends. Its time zone is +08:00, so that code that assumes UTC is found out.
func Start(t testing.TB) *Server {
	t.Helper()
	s := &Server{Addr: proctest.FreeAddr(t), t: t}
	host, port, _ := net.SplitHostPort(s.Addr)
	dir := t.TempDir()
	settings := []string{"--no-defaults", "--datadir=" + filepath.Join(dir, "data"), "--skip-name-resolve",
		"--innodb-log-file-size=16M", "--innodb-flush-log-at-trx-commit=0", "--innodb-use-native-aio=0"}
	if os.Geteuid() == 0 {
		settings = append(settings, "--user=root")
	}
	if out, err := exec.Command(program(t, "mariadb-install-db"), append(settings, "--skip-test-db", "--force")...).CombinedOutput(); err != nil {
		t.Fatalf("mariadb-install-db: %v: %s", err, out)
	}
	initFile := filepath.Join(dir, "init.sql")
	must(t, os.WriteFile(initFile, []byte(setup), 0o600))
	// The socket's path is relative to the data directory, since a whole one may be too long.
	cmd := exec.CommandContext(t.Context(), program(t, "mariadbd"), append(settings,
		"--bind-address="+host, "--port="+port, "--socket=socket", "--default-time-zone=+08:00", "--init-file="+initFile)...)
	exited, err := child.Start(cmd, syscall.SIGKILL)
	must(t, err)
	t.Cleanup(func() { <-exited })

	s.DB, err = sql.Open("mysql", "site:"+Password+"@tcp("+s.Addr+")/site?multiStatements=true&interpolateParams=true")
	must(t, err)
	t.Cleanup(func() { _ = s.DB.Close() })
	proctest.Eventually(t, "MariaDB to start", func() bool { return s.DB.Ping() == nil })
	return s
}

// URL has no password.
func (s *Server) URL() string { return "mysql://site@" + s.Addr + "/site" }

// Exec runs statements, which must succeed.
func (s *Server) Exec(statements string, args ...any) {
	s.t.Helper()
	_, err := s.DB.ExecContext(s.t.Context(), statements, args...)
	must(s.t, err)
}

// program also looks in /usr/sbin, which Debian keeps off an ordinary user's PATH.
func program(t testing.TB, name string) string {
	t.Helper()
	for _, candidate := range []string{name, "/usr/sbin/" + name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	t.Fatalf("there is no %s: run scripts/need mariadb", name)
	return ""
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

package localpg

import (
	"net/url"
	"path/filepath"
	"strconv"
	"strings"
)

const (
	// defaultPort only names the socket.
	defaultPort = 5432
	// maxSocketPath is the limit on macOS. Linux allows 107 bytes.
	maxSocketPath = 103
)

// socket is a way for clients to reach the socket in a Postgres data folder.
type socket struct {
	dir   string
	port  int
	close func()
}

func socketName(port int) string { return ".s.PGSQL." + strconv.Itoa(port) }

func openSocket(homeDir string, port int) (*socket, error) {
	dir, err := filepath.Abs(filepath.Join(homeDir, dataFolder))
	if err != nil {
		return nil, err
	}
	s := &socket{dir: dir, port: port, close: func() {}}
	// Clients split a host at commas.
	if len(s.path()) > maxSocketPath || strings.Contains(dir, ",") {
		s.dir, s.close, err = shortcut(dir)
	}
	return s, err
}

func (s *socket) path() string { return filepath.Join(s.dir, socketName(s.port)) }

// url spells out the port and sslmode so that PGPORT and PGSSLMODE cannot change them.
func (s *socket) url() string {
	// libpq does not read "+" as a space.
	host := strings.NewReplacer("+", "%20", "%2F", "/").Replace(url.QueryEscape(s.dir))
	return "postgres://" + superuser + "@/postgres?host=" + host + "&port=" + strconv.Itoa(s.port) + "&sslmode=disable"
}

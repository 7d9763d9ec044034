package valkeytest

import (
	"net"
	"os/exec"
	"strconv"
	"syscall"
	"testing"

	"github.com/redis/rueidis"

	"footprints/internal/localpg/child"
	"footprints/internal/testkit/proctest"
)

// Password is what a Server asks for.
const Password = "s3cret/valkey"

// Server is a throw-away Valkey on loopback, and a client of it.
type Server struct {
	Addr string
	// BusPort is where the other nodes of a cluster reach it.
	BusPort string

	t      testing.TB
	client rueidis.Client
}

// Start runs a server until the test ends. settings are its own flags.
func Start(t testing.TB, settings ...string) *Server {
	t.Helper()
	program, err := Program()
	if err != nil {
		t.Fatal(err)
	}
	s := &Server{Addr: proctest.FreeAddr(t), t: t}
	host, port, _ := net.SplitHostPort(s.Addr)
	_, s.BusPort, _ = net.SplitHostPort(proctest.FreeAddr(t))
	cmd := exec.CommandContext(t.Context(), program, "--bind", host, "--port", port, "--cluster-port", s.BusPort,
		"--dir", t.TempDir(), "--save", "", "--requirepass", Password)
	cmd.Args = append(cmd.Args, settings...)
	exited, err := child.Start(cmd, syscall.SIGKILL)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { <-exited })
	proctest.Eventually(t, "Valkey to start", func() bool {
		s.client, err = rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{s.Addr}, Password: Password, ForceSingleClient: true, DisableCache: true})
		return err == nil
	})
	t.Cleanup(s.client.Close)
	return s
}

// Try runs one command. Unlike Do, any goroutine may call it.
func (s *Server) Try(words ...string) rueidis.RedisResult {
	return s.client.Do(s.t.Context(), s.client.B().Arbitrary(words...).Build())
}

// Do runs one command, which must succeed.
func (s *Server) Do(words ...string) {
	s.t.Helper()
	if err := s.Try(words...).Error(); err != nil {
		s.t.Fatalf("%.10q: %v", words[:min(len(words), 4)], err)
	}
}

// Add puts a member in a sorted set.
func (s *Server) Add(key, member string, score int64) error {
	return s.Try("ZADD", key, strconv.FormatInt(score, 10), member).Error()
}

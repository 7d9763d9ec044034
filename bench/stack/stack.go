package stack

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"footprints/internal/testkit/valkeytest"
)

// Kind is a design of the service.
type Kind int

// The kinds. All but Ours are peers.
const (
	Ours Kind = iota
	Floor
	Redis
	Postgres
)

const (
	// neverRefuse keeps both limiters running, with an allowance that no load can use up.
	neverRefuse = "1000000000"
	// RedisSocket is relative to Redis's folder, since a socket's path must be short.
	RedisSocket = "redis.sock"
)

// Spec describes a stack to start.
type Spec struct {
	Kind     Kind
	Template *Database // what its database starts as a copy of; nil for an empty one
	Nodes    int       // more than one makes a cluster of Footprints
	Flags    []string  // for `footprints serve`
}

// Stack is a running service with all that it needs, on a database of its own.
type Stack struct {
	Servers  []*Server
	Database *Database // nil for the floor

	lab    *Lab
	spec   Spec
	dir    string
	secret string
	redis  *Process
}

// Start returns once every server listens, and a cluster has spread its partitions.
func (l *Lab) Start(ctx context.Context, spec Spec) (*Stack, error) {
	dir, err := os.MkdirTemp(l.Dir, "stack")
	if err != nil {
		return nil, err
	}
	s := &Stack{lab: l, spec: spec, dir: dir, secret: rand.Text()}
	if err := s.start(ctx); err != nil {
		s.Close(ctx)
		return nil, err
	}
	return s, nil
}

func (s *Stack) start(ctx context.Context) (err error) {
	if s.spec.Kind != Floor {
		if s.Database, err = s.lab.NewDatabase(ctx, s.spec.Template); err != nil {
			return err
		}
	}
	if s.spec.Kind != Ours {
		return s.startPeer(ctx)
	}
	for range max(1, s.spec.Nodes) {
		server := &Server{DataDir: filepath.Join(s.dir, rand.Text())}
		if err := s.Serve(ctx, server); err != nil {
			return err
		}
		s.Servers = append(s.Servers, server)
	}
	if s.spec.Nodes > 1 {
		return s.awaitSpread(ctx)
	}
	return nil
}

// Serve starts Footprints on the server's data directory. Call it again after a Kill or Stop to restart it.
func (s *Stack) Serve(ctx context.Context, server *Server, flags ...string) (err error) {
	if server.debugAddr, err = freeAddr(); err != nil {
		return err
	}
	args := []string{
		"serve", "--listen", "127.0.0.1:0", "--debug-listen", server.debugAddr, "--data-dir", server.DataDir,
		"--database-url", s.Database.URL, "--space-limit", neverRefuse, "--visitor-limit", neverRefuse,
	}
	if s.spec.Nodes > 1 {
		addr, err := freeAddr()
		if err != nil {
			return err
		}
		args = append(args, "--cluster-listen", addr, "--cluster-secret", s.secret)
	}
	cmd, err := s.lab.Command(ctx, s.Database, slices.Concat(args, s.spec.Flags, s.lab.options.Flags, flags)...)
	if err != nil {
		return err
	}
	return server.start(ctx, s.dir, cmd)
}

func (s *Stack) startPeer(ctx context.Context) error {
	binary, err := s.lab.build(ctx, "bench", "./peer/serve")
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, binary, "-limit", neverRefuse)
	cmd.Dir = s.dir
	if s.Database != nil {
		cmd.Args = append(cmd.Args, "-database-url", s.Database.URL)
	}
	if s.spec.Kind == Redis {
		if s.redis, err = StartRedis(ctx, s.dir); err != nil {
			return err
		}
		cmd.Args = append(cmd.Args, "-redis", RedisSocket)
	}
	server := &Server{}
	if err := server.start(ctx, s.dir, cmd); err != nil {
		return err
	}
	s.Servers = append(s.Servers, server)
	return nil
}

// StartRedis runs a Redis in dir that syncs before it answers. It never rewrites its log or saves
// a snapshot, which spares it work that a long-running one has.
func StartRedis(ctx context.Context, dir string) (*Process, error) {
	program, err := valkeytest.Program()
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, program, "--port", "0", "--unixsocket", RedisSocket, "--unixsocketperm", "700",
		"--appendonly", "yes", "--appendfsync", "always", "--auto-aof-rewrite-percentage", "0", "--save", "",
		"--latency-tracking", "no", "--slowlog-log-slower-than", "-1")
	cmd.Dir = dir
	redis, err := startProcess(dir, cmd)
	if err != nil {
		return nil, err
	}
	if _, err := redis.awaitOutput(ctx, redisReady); err != nil {
		return nil, err
	}
	return redis, nil
}

// Settle waits until every answered write has reached Postgres.
func (s *Stack) Settle(ctx context.Context) error {
	for _, server := range s.Servers {
		err := server.await(ctx, "the last flush", askEvery, func() (bool, error) {
			status, err := server.Status(ctx)
			return err == nil && *status.Journal.UnflushedBytes == 0, err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Explain adds the end of each server's output to an error.
func (s *Stack) Explain(err error) error {
	if errors.Is(err, context.Canceled) {
		return err
	}
	for _, server := range s.Servers {
		if err != nil {
			err = server.explain(err)
		}
	}
	return err
}

// Keep stops the stack, and hands over its database as a template for others.
func (s *Stack) Keep(ctx context.Context) (*Database, error) {
	db, server := s.Database, s.Servers[0]
	if s.spec.Kind == Ours {
		if err := server.Stop(); err != nil {
			return nil, err
		}
	}
	server.Kill()
	s.Database = nil
	return db, db.Vacuum(ctx)
}

// Close kills the stack's processes and deletes its data.
func (s *Stack) Close(ctx context.Context) {
	for _, server := range s.Servers {
		server.Kill()
	}
	if s.redis != nil {
		s.redis.Kill()
	}
	if s.Database != nil {
		s.Database.Drop(ctx)
	}
	_ = os.RemoveAll(s.dir)
}

package stack

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"

	"footprints/bench/load"
	"footprints/internal/testkit/valkeytest"
)

// Kind is a design of the service.
type Kind int

// The kinds. All but Ours are peers.
const (
	Ours Kind = iota
	Floor
	Valkey
	Postgres
	Site // calls Valkey itself, and has no server
)

const (
	// neverRefuse keeps both limiters running, with a quota that no load can use up.
	neverRefuse = 1_000_000_000
	// ValkeySocket is relative to Valkey's folder, since a socket's path must be short.
	ValkeySocket = "valkey.sock"
)

// Spec describes a stack to start.
type Spec struct {
	Kind          Kind
	Template      *Database // what its database starts as a copy of; nil for an empty one
	Nodes         int       // more than one makes a cluster of Footprints
	Flags         []string  // for `footprints serve`
	Binary        string    // a footprints to run in place of the lab's
	DefaultLimits bool      // keeps the limits of a plain `footprints serve`, which can refuse
	Socket        bool      // has Footprints listen on a Unix socket, as Valkey does, and not on TCP
	Relayed       bool      // puts a Relay between Footprints and Postgres
}

// Stack is a running service with all that it needs, on a database of its own.
type Stack struct {
	Servers  []*Server
	Database *Database // nil for the floor
	Relay    *Relay

	lab    *Lab
	spec   Spec
	dir    string
	secret string
	valkey *Process
	site   *site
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
	if s.spec.Kind == Site {
		return s.startSite(ctx)
	}
	if s.spec.Kind != Ours {
		return s.startPeer(ctx)
	}
	if s.spec.Relayed {
		if s.Relay, err = newRelay(s.Database.URL); err != nil {
			return err
		}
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
	databaseURL := s.Database.URL
	if s.Relay != nil {
		databaseURL = s.Relay.url
	}
	listen := "127.0.0.1:0"
	if s.spec.Socket {
		listen = "unix:" + s.socketPath()
	}
	args := []string{"serve", "--listen", listen, "--debug-listen", server.debugAddr, "--data-dir", server.DataDir, "--database-url", databaseURL}
	if !s.spec.DefaultLimits {
		args = append(args, "--space-limit", strconv.Itoa(neverRefuse), "--visitor-limit", strconv.Itoa(neverRefuse))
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
	cmd.Path = cmp.Or(s.spec.Binary, cmd.Path)
	return server.start(ctx, s.dir, cmd)
}

// socketPath is outside the stack's folder, since a socket's path must be short.
func (s *Stack) socketPath() string {
	return filepath.Join(os.TempDir(), "footprints-"+filepath.Base(s.dir)+".sock")
}

func (s *Stack) startPeer(ctx context.Context) error {
	binary, err := s.lab.build(ctx, "bench", "./peer/serve")
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, binary, "-limit", strconv.Itoa(neverRefuse))
	cmd.Dir = s.dir
	if s.Database != nil {
		cmd.Args = append(cmd.Args, "-database-url", s.Database.URL)
	}
	if s.spec.Kind == Valkey {
		if s.valkey, err = StartValkey(ctx, s.dir); err != nil {
			return err
		}
		cmd.Args = append(cmd.Args, "-valkey", ValkeySocket)
	}
	server := &Server{}
	if err := server.start(ctx, s.dir, cmd); err != nil {
		return err
	}
	s.Servers = append(s.Servers, server)
	return nil
}

// StartValkey runs a Valkey in dir that syncs before it answers. It never rewrites its log or saves
// a snapshot, which spares it work that a long-running one has.
func StartValkey(ctx context.Context, dir string) (*Process, error) {
	program, err := valkeytest.Program()
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, program, "--port", "0", "--unixsocket", ValkeySocket, "--unixsocketperm", "700",
		"--appendonly", "yes", "--appendfsync", "always", "--auto-aof-rewrite-percentage", "0", "--save", "",
		"--latency-tracking", "no", "--slowlog-log-slower-than", "-1")
	cmd.Dir = dir
	valkey, err := startProcess(dir, cmd)
	if err != nil {
		return nil, err
	}
	if _, err := valkey.awaitOutput(ctx, valkeyReady); err != nil {
		return nil, err
	}
	return valkey, nil
}

// Dialer reaches one of the stack's servers, or the site's workers.
func (s *Stack) Dialer(node int) load.Dialer {
	if s.site != nil {
		return func(context.Context) (load.Caller, error) { return worker{s.site.Site}, nil }
	}
	return load.HTTP(s.Servers[node].Addr)
}

// Preload records n visits, and waits until they are in Postgres and vacuumed.
func (s *Stack) Preload(ctx context.Context, n int, visit func(i int) load.Visit) (err error) {
	if s.site != nil {
		err = s.site.preload(ctx, n, visit)
	} else {
		_, err = load.Fill(ctx, s.Servers[0].Addr, 4, n, load.LargestBatch, true, func(b []byte, i int) []byte { return visit(i).Item(b) })
	}
	if err == nil {
		err = s.Settle(ctx)
	}
	if err != nil {
		return fmt.Errorf("preloading: %w", err)
	}
	return s.Database.Vacuum(ctx)
}

// Settle waits until every answered write has reached Postgres.
func (s *Stack) Settle(ctx context.Context) error {
	if s.site != nil {
		return s.site.settle(ctx)
	}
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
	if s.site != nil {
		s.site.close()
	}
	if s.Relay != nil {
		s.Relay.close()
	}
	if s.valkey != nil {
		s.valkey.Kill()
	}
	if s.Database != nil {
		s.Database.Drop(ctx)
	}
	_ = os.Remove(s.socketPath())
	_ = os.RemoveAll(s.dir)
}

// Package localpg runs a private Postgres from the installed programs, so that
// the service needs no database set-up. It listens only on a Unix socket inside
// its own folder, and never deletes a cluster.
package localpg

import (
	"context"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

const (
	firstRestartDelay = 100 * time.Millisecond
	maxRestartDelay   = 10 * time.Second
)

// Server is a private Postgres that is started again whenever it dies.
type Server struct {
	socket  *socket
	cancel  context.CancelFunc
	stopped chan struct{}
	stopErr error // set before stopped closes
}

// Start runs the Postgres in dir, creating it on first use, and returns once it
// accepts connections. The caller must hold a lock that keeps other servers out
// of dir. ctx bounds only the start: Postgres runs until Stop.
func Start(ctx context.Context, dir string, log *slog.Logger) (*Server, error) {
	config := Config{Dir: dir, Settings: Settings(), Log: log}
	process, err := Launch(ctx, config)
	if err != nil {
		return nil, err
	}
	sock, err := openSocket(dir, defaultPort)
	if err != nil {
		_ = process.Stop()
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	s := &Server{socket: sock, cancel: cancel, stopped: make(chan struct{})}
	go func() {
		defer close(s.stopped)
		s.stopErr = supervise(ctx, config, process)
		sock.close()
	}()
	return s, nil
}

// URL connects as the superuser. It stays the same across restarts of Postgres.
func (s *Server) URL() string { return s.socket.url() }

// Stop shuts Postgres down cleanly and waits for it. It may be called again.
func (s *Server) Stop() error {
	s.cancel()
	<-s.stopped
	return s.stopErr
}

// Attach returns the URL of the Postgres that another process is running in
// dir, if it accepts connections now. The URL is valid until this process exits.
func Attach(ctx context.Context, dir string) (url string, ok bool) {
	sock, err := openSocket(dir, defaultPort)
	if err != nil {
		return "", false
	}
	conn, err := pgconn.Connect(ctx, sock.url())
	if err != nil {
		sock.close()
		return "", false
	}
	_ = conn.Close(ctx)
	return sock.url(), true
}

// supervise keeps Postgres running until ctx ends, then stops it.
func supervise(ctx context.Context, config Config, process *Process) error {
	delay := firstRestartDelay
	for {
		began := time.Now()
		select {
		case <-ctx.Done():
			return process.Stop()
		case <-process.exited:
		}
		if time.Since(began) > maxRestartDelay {
			delay = firstRestartDelay
		}
		for err := process.failure(); err != nil; {
			config.Log.Error("the private Postgres is down; starting it again", "error", err, "delay", delay)
			select {
			case <-ctx.Done():
				return nil
			case <-time.After(delay):
			}
			delay = min(2*delay, maxRestartDelay)
			process, err = Launch(ctx, config)
		}
		config.Log.Info("the private Postgres is back")
	}
}

package localpg

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	dataFolder = "data"
	// initFolder becomes dataFolder when initdb has finished, so dataFolder is
	// never half made and initFolder never holds anyone's data.
	initFolder = "initdb"
	pidFile    = "postmaster.pid"
	superuser  = "postgres"
)

// home is the folder of one private Postgres, open and locked. Every Postgres
// process inherits the descriptor, and with it the lock, so the lock is free
// exactly when the last of them is gone.
type home struct {
	dir    string
	port   int
	handle *os.File
	runAs  *syscall.Credential // nil unless we are root
}

// claimHome makes the folder ready for a start, whatever the last run left behind.
func claimHome(ctx context.Context, config Config) (*home, error) {
	dir, err := filepath.Abs(config.Dir)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	handle, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	h := &home{dir: dir, port: cmp.Or(config.Port, defaultPort), handle: handle}
	if err := h.prepare(ctx, config.Log); err != nil {
		h.close()
		return nil, err
	}
	return h, nil
}

func (h *home) close() { _ = h.handle.Close() }

func (h *home) prepare(ctx context.Context, log *slog.Logger) (err error) {
	if err := h.lock(ctx, log); err != nil {
		return err
	}
	// Connections need no password, so this mode is the access control.
	if err := h.handle.Chmod(0o700); err != nil {
		return err
	}
	if h.runAs, err = unprivilegedOwner(h.dir); err != nil {
		return err
	}
	// Postgres gives up on a lock file that a crash left empty.
	for _, name := range []string{pidFile, socketName(h.port) + ".lock"} {
		if info, err := os.Stat(h.dataPath(name)); err == nil && info.Size() == 0 {
			if err := os.Remove(h.dataPath(name)); err != nil {
				return err
			}
		}
	}
	return nil
}

// lock waits out the processes of an earlier run, and stops its postmaster if
// that outlived the server.
func (h *home) lock(ctx context.Context, log *slog.Logger) error {
	ctx, cancel := context.WithTimeoutCause(ctx, stopTimeout,
		errors.New("processes of an earlier Postgres are still using the folder; end them and try again"))
	defer cancel()
	for first := true; ; first = false {
		err := syscall.Flock(int(h.handle.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if !errors.Is(err, syscall.EWOULDBLOCK) {
			return err
		}
		if first {
			log.Info("waiting for the previous private Postgres to stop")
		}
		// Only a live postmaster listens, which proves that the pid is still its own.
		if pid, ready := h.postmaster(); ready && h.listening(ctx) {
			_ = syscall.Kill(pid, syscall.SIGINT)
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(pollInterval):
		}
	}
}

func (h *home) dataPath(name string) string { return filepath.Join(h.dir, dataFolder, name) }

// postmaster reads the pid file, whose first line is the pid and whose eighth is the status.
func (h *home) postmaster() (pid int, ready bool) {
	text, _ := os.ReadFile(h.dataPath(pidFile))
	lines := strings.Split(string(text), "\n")
	pid, _ = strconv.Atoi(lines[0])
	return pid, pid > 0 && len(lines) >= 8 && strings.TrimSpace(lines[7]) == "ready"
}

func (h *home) listening(ctx context.Context) bool {
	sock, err := openSocket(h.dir, h.port)
	if err != nil {
		return false
	}
	defer sock.close()
	conn, err := new(net.Dialer).DialContext(ctx, "unix", sock.path())
	if err != nil {
		return false
	}
	_ = conn.Close()
	return true
}

// version is the major version that wrote the data, or anyVersion if there is none yet.
func (h *home) version() (int, error) {
	if _, err := os.Lstat(h.dataPath("")); errors.Is(err, fs.ErrNotExist) {
		return anyVersion, nil
	}
	text, err := os.ReadFile(h.dataPath("PG_VERSION"))
	if err != nil {
		return 0, fmt.Errorf("the data is damaged or unreadable, and was left as it is: %w", err)
	}
	version, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil || version <= 0 {
		return 0, fmt.Errorf("%s holds %q, which is not a supported Postgres version", h.dataPath("PG_VERSION"), text)
	}
	return version, nil
}

func (h *home) create(ctx context.Context, config Config) error {
	config.Log.Info("creating a private Postgres", "dir", h.dir, "programs", config.Bin)
	if err := os.RemoveAll(filepath.Join(h.dir, initFolder)); err != nil {
		return err
	}
	args := []string{
		"--pgdata", h.childPath(initFolder), "--username", superuser, "--encoding", "UTF8", "--locale", "C",
		"--auth-local", "trust", "--auth-host", "scram-sha-256",
	}
	if config.Throwaway {
		args = append(args, "--no-sync")
	}
	p, err := start(h.command(config.Bin, "initdb", args...), config.Log)
	if err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		_ = p.Stop()
		return ctx.Err()
	case <-p.exited:
	}
	if !p.cmd.ProcessState.Success() {
		return p.failure()
	}
	if err := os.Rename(filepath.Join(h.dir, initFolder), h.dataPath("")); err != nil {
		return err
	}
	return h.handle.Sync()
}

// command runs a Postgres program with the home as descriptor 3. It gets none
// of our environment, which holds keys and may hold PG* settings for another database.
func (h *home) command(bin, name string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(bin, name), args...)
	cmd.Dir = "/"
	cmd.Env = []string{"LC_ALL=C", "TZ=UTC", "PATH=/usr/bin:/bin"}
	cmd.ExtraFiles = []*os.File{h.handle}
	// A session of its own keeps the terminal's Ctrl-C away until our last flush is done.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Credential: h.runAs}
	return cmd
}

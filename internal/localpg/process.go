package localpg

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"syscall"
	"time"

	"footprints/internal/localpg/child"
)

const (
	pollInterval = 10 * time.Millisecond
	// stopTimeout leaves time for the shutdown checkpoint on a slow disk.
	stopTimeout = time.Minute
)

// Config describes one Postgres for Launch.
type Config struct {
	Dir string
	// Bin is the folder of the Postgres programs. Empty means an installed
	// version that suits the data in Dir.
	Bin string
	// Port, if set, is opened on 127.0.0.1 for roles that have a password.
	Port int
	// Settings are "name=value" pairs. They override the private defaults.
	Settings []string
	// Throwaway creates the cluster without waiting for the disk.
	Throwaway bool
	Log       *slog.Logger
}

// Process is one run of one Postgres program.
type Process struct {
	cmd    *exec.Cmd
	output *output
	exited <-chan struct{}
	url    string
}

// Launch runs Postgres once, with no restart, and returns when it accepts
// connections. The service uses Start; tests and benchmarks build on this.
func Launch(ctx context.Context, config Config) (*Process, error) {
	p, err := launch(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("start the private Postgres in %s: %w", config.Dir, err)
	}
	return p, nil
}

func launch(ctx context.Context, config Config) (*Process, error) {
	h, err := claimHome(ctx, config)
	if err != nil {
		return nil, err
	}
	defer h.close()

	version, err := h.version()
	if err != nil {
		return nil, err
	}
	if config.Bin == "" {
		if config.Bin, err = findBin(ctx, version); err != nil {
			return nil, err
		}
	}
	if version == anyVersion {
		if err := h.create(ctx, config); err != nil {
			return nil, err
		}
	}

	args := []string{"-D", h.childPath(dataFolder), "-p", strconv.Itoa(h.port)}
	for _, setting := range slices.Concat(privateSettings, config.Settings) {
		args = append(args, "-c", setting)
	}
	if config.Port != 0 {
		args = append(args, "-h", "127.0.0.1")
	}
	cmd := h.command(config.Bin, "postgres", args...)
	// The pid in a stale lock file may be some other process by now. Postgres
	// overlooks the pid in this variable, as it does for pg_ctl, and still
	// refuses to start while anything uses the old shared memory.
	stalePid, _ := h.postmaster()
	cmd.Env = append(cmd.Env, "PG_GRANDPARENT_PID="+strconv.Itoa(stalePid))
	p, err := start(cmd, config.Log)
	if err != nil {
		return nil, err
	}
	sock, err := openSocket(h.dir, h.port)
	if err != nil {
		_ = p.Stop()
		return nil, err
	}
	p.url = sock.url()
	go func() {
		<-p.exited
		sock.close()
	}()
	return p, p.awaitReady(ctx, h)
}

func (p *Process) awaitReady(ctx context.Context, h *home) error {
	for {
		select {
		case <-p.exited:
			return p.failure()
		case <-ctx.Done():
			_ = p.Stop()
			return ctx.Err()
		case <-time.After(pollInterval):
		}
		// A stale file can name the same pid, as it often does in a container.
		if pid, ready := h.postmaster(); ready && pid == p.Pid() && h.listening(ctx) {
			return nil
		}
	}
}

func start(cmd *exec.Cmd, log *slog.Logger) (*Process, error) {
	p := &Process{cmd: cmd, output: &output{log: log}}
	cmd.Stderr = p.output
	// Backends can hold the pipe open after their postmaster was killed.
	cmd.WaitDelay = time.Second
	var err error
	p.exited, err = child.Start(cmd, syscall.SIGINT)
	if os.IsPermission(err) && cmd.SysProcAttr.Credential != nil {
		err = fmt.Errorf("%w: Postgres refuses to run as root, so user %d must be able to run this program",
			err, cmd.SysProcAttr.Credential.Uid)
	}
	return p, err
}

// URL connects as the superuser, through the socket, while this process runs.
func (p *Process) URL() string { return p.url }

// Pid is the postmaster's process id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Stop asks for a fast shutdown, which ends sessions and writes a checkpoint.
func (p *Process) Stop() error {
	_ = p.cmd.Process.Signal(syscall.SIGINT) // if it is gone, the exit status tells
	select {
	case <-p.exited:
	case <-time.After(stopTimeout):
		_ = p.cmd.Process.Kill()
		<-p.exited
	}
	if !p.cmd.ProcessState.Success() {
		return p.failure()
	}
	return nil
}

// Crash ends Postgres at once with no checkpoint, so the next start replays its log.
func (p *Process) Crash() {
	_ = p.cmd.Process.Signal(syscall.SIGQUIT)
	<-p.exited
}

// failure describes the end of a process that has exited.
func (p *Process) failure() error {
	return fmt.Errorf("%s ended with %s: %s", p.cmd.Path, p.cmd.ProcessState, p.output.tail())
}

package stack

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"syscall"
	"time"

	"footprints/internal/localpg/child"
	"footprints/internal/testkit/proctest/freeport"
)

const (
	// Asking a server costs it CPU that is being metered; reading its output does not.
	askEvery, lookEvery = 100 * time.Millisecond, 2 * time.Millisecond

	pollTimeout = 5 * time.Minute
	stopTimeout = 5 * time.Minute
)

// Process is a child of the benchmark, with its output in a file.
type Process struct {
	cmd    *exec.Cmd
	log    string
	exited <-chan struct{}
}

func startProcess(dir string, cmd *exec.Cmd) (*Process, error) {
	log, err := os.CreateTemp(dir, "*.log")
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	cmd.Stdout, cmd.Stderr = log, log
	// Its own group keeps Ctrl-C from the child, which the benchmark then ends in order.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	exited, err := child.Start(cmd, syscall.SIGKILL)
	if err != nil {
		return nil, err
	}
	return &Process{cmd: cmd, log: log.Name(), exited: exited}, nil
}

// Kill ends the process as kill -9 does.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill()
	<-p.exited
}

// Stop asks the process to end, and reports an unclean exit.
func (p *Process) Stop() error {
	_ = p.cmd.Process.Signal(syscall.SIGTERM)
	defer time.AfterFunc(stopTimeout, p.Kill).Stop()
	if <-p.exited; !p.cmd.ProcessState.Success() {
		return p.explain(fmt.Errorf("it stopped with %s", p.cmd.ProcessState))
	}
	return nil
}

func (p *Process) output() []byte {
	text, _ := os.ReadFile(p.log)
	return text
}

func (p *Process) explain(err error) error {
	text := p.output()
	return fmt.Errorf("%w\nthe output of %s ends:\n%s", err, filepath.Base(p.cmd.Path), text[max(0, len(text)-2000):])
}

// await polls until the condition holds or fails, the process exits, or time runs out.
func (p *Process) await(ctx context.Context, what string, every time.Duration, holds func() (bool, error)) error {
	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	for {
		ok, err := holds()
		if err == nil && !ok {
			select {
			case <-time.After(every):
				continue
			case <-ctx.Done():
				err = ctx.Err()
			case <-p.exited:
				err = fmt.Errorf("it ended with %s", p.cmd.ProcessState)
			}
		}
		if err != nil {
			return p.explain(fmt.Errorf("waiting for %s: %w", what, err))
		}
		return nil
	}
}

// awaitOutput waits for the line by which a process says that it has started, and kills one that does not.
func (p *Process) awaitOutput(ctx context.Context, line *regexp.Regexp) (match []string, err error) {
	err = p.await(ctx, "the start", lookEvery, func() (bool, error) {
		match = line.FindStringSubmatch(string(p.output()))
		return match != nil, nil
	})
	if err != nil {
		p.Kill()
	}
	return match, err
}

// freeAddr finds a loopback address that nothing listens on.
func freeAddr() (string, error) {
	port, err := freeport.Next()
	return fmt.Sprintf("127.0.0.1:%d", port), err
}

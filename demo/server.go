package main

import (
	"bufio"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"footprints/internal/localpg/child"
)

// server is a `footprints serve` process with a private Postgres in a temporary folder.
type server struct {
	url, appKey, tokenSecret string

	dir    string
	cmd    *exec.Cmd
	exited <-chan struct{}
}

// startServer returns once the server is listening. Pages of the given origins may call it with a token.
func startServer(binary string, origins ...string) (*server, error) {
	dir, err := os.MkdirTemp("", "footprints-demo-")
	if err != nil {
		return nil, err
	}
	s := &server{appKey: rand.Text(), tokenSecret: rand.Text() + rand.Text(), dir: dir}
	s.cmd = exec.Command(binary, "serve", "--listen", "127.0.0.1:0", "--data-dir", filepath.Join(dir, "data"), "--log-level", "warn")
	for _, origin := range origins {
		s.cmd.Args = append(s.cmd.Args, "--cors-origin", origin)
	}
	// The user's own settings are left out, so that the demo's members never reach a real database.
	s.cmd.Env = append(slices.DeleteFunc(os.Environ(), isServerSetting), "FOOTPRINTS_APP_KEY="+s.appKey, "FOOTPRINTS_TOKEN_SECRET="+s.tokenSecret)
	// In a group of its own it misses the terminal's Ctrl-C, and so gets only the one signal from stop.
	s.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	output, stdout := io.Pipe()
	s.cmd.Stdout, s.cmd.Stderr = stdout, os.Stderr
	if s.exited, err = child.Start(s.cmd, syscall.SIGTERM); err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	go func() {
		<-s.exited
		stdout.Close()
	}()

	for lines := bufio.NewScanner(output); lines.Scan(); {
		if url, ok := strings.CutPrefix(lines.Text(), "Footprints is listening on "); ok {
			s.url = url
			go io.Copy(io.Discard, output) //nolint:errcheck // neither end can fail
			return s, nil
		}
	}
	s.stop()
	return nil, errors.New("the Footprints server did not start")
}

func isServerSetting(variable string) bool {
	return strings.HasPrefix(variable, "FOOTPRINTS_") || strings.HasPrefix(variable, "DATABASE_URL=")
}

func (s *server) stop() {
	_ = s.cmd.Process.Signal(syscall.SIGTERM) // it may have exited already
	<-s.exited
	if err := os.RemoveAll(s.dir); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
	}
}

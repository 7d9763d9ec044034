// Package valkeytest finds the Valkey server that scripts/need installs, for tests and the benchmark.
package valkeytest

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
)

// Program is the path of the checkout's own valkey-server, or else of the system's Valkey or Redis.
func Program() (string, error) {
	root, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "footprints").Output()
	if err != nil {
		return "", fmt.Errorf("find the module's folder: %w", err)
	}
	own := filepath.Join(strings.TrimSpace(string(root)), ".cache", "tools", "valkey", "bin", "valkey-server")
	for _, name := range []string{own, "valkey-server", "redis-server"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", errors.New("there is no Valkey: run scripts/need valkey")
}

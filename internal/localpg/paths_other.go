//go:build !linux

package localpg

import (
	"os"
	"path/filepath"
)

// childPath is how a Postgres program finds name inside the home.
func (h *home) childPath(name string) string { return filepath.Join(h.dir, name) }

// shortcut names dir by a symbolic link in a private temporary folder.
func shortcut(dir string) (short string, release func(), err error) {
	temp, err := os.MkdirTemp("", "footprints")
	if err != nil {
		return "", nil, err
	}
	short, release = filepath.Join(temp, "pg"), func() { _ = os.RemoveAll(temp) }
	if err := os.Symlink(dir, short); err != nil {
		release()
		return "", nil, err
	}
	return short, release, nil
}

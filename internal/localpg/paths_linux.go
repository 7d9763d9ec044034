package localpg

import (
	"fmt"
	"path/filepath"
	"syscall"
)

// childPath is how a Postgres program finds name inside the home.
//
// Root's stand-in may not pass through the folders above the home (/root, a
// 0700 temporary folder), so it enters by the descriptor it inherits. That
// needs no capability, no mount and no change to anyone's permissions, works in
// a default container, and opens nothing but the home.
func (h *home) childPath(name string) string {
	if h.runAs != nil {
		return filepath.Join("/proc/self/fd/3", name)
	}
	return filepath.Join(h.dir, name)
}

// shortcut names dir by a descriptor of this process, which leaves nothing to clean up after a kill.
func shortcut(dir string) (short string, release func(), err error) {
	fd, err := syscall.Open(dir, syscall.O_DIRECTORY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return "", nil, fmt.Errorf("open %s: %w", dir, err)
	}
	return fmt.Sprintf("/proc/%d/fd/%d", syscall.Getpid(), fd), func() { _ = syscall.Close(fd) }, nil
}

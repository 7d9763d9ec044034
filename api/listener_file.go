package api

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strings"
	"syscall"
)

// SocketPath returns the path in an address such as unix:/run/footprints.sock.
func SocketPath(address string) (path string, isSocket bool) {
	return strings.CutPrefix(address, "unix:")
}

// listenOnSocket lets the process's own user and group connect. Closing the listener removes the file.
func listenOnSocket(path string) (net.Listener, error) {
	// Linux takes a leading @ for a socket with no file, which any user could reach.
	if path == "" || path[0] == '@' {
		return nil, errors.New("unix: must be followed by the path of a file")
	}
	if limit := len(syscall.RawSockaddrUnix{}.Path) - 1; len(path) > limit {
		return nil, fmt.Errorf("the path of the socket is %d bytes long; the system's limit is %d", len(path), limit)
	}
	if isAbandonedSocket(path) {
		_ = os.Remove(path) // or else Listen says that it is in use
	}
	listener, err := net.Listen("unix", path)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(path, 0o660); err != nil { //nolint:gosec // the group is how a site's own user is let in
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

// isAbandonedSocket recognizes what a killed server leaves behind.
func isAbandonedSocket(path string) bool {
	if info, err := os.Lstat(path); err != nil || info.Mode().Type() != fs.ModeSocket {
		return false
	}
	conn, err := net.Dial("unix", path)
	if err == nil {
		_ = conn.Close()
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}

//go:build !linux || 386

package api

import (
	"io"
	"net"
)

func socketIO(conn *net.TCPConn) io.ReadWriter { return conn }

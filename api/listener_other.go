//go:build !linux || 386

package api

import "io"

func socketIO(conn socket) io.ReadWriter { return conn }

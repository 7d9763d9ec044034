// Package freeport finds loopback ports for servers that tests stop and start again.
package freeport

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
)

// The kernel hands out ports from 32768 up, to listeners on port 0 and to
// outgoing connections. A port below that is not taken while its server is down.
const first, count = 12000, 20000

var (
	mu sync.Mutex
	// claims holds each port's UDP twin for the life of the process, which keeps
	// this test binary and others from choosing the port twice.
	claims []net.PacketConn
)

// Next returns a TCP port that is free now, and that Next gives to nobody else.
func Next() (int, error) {
	mu.Lock()
	defer mu.Unlock()
	for range 100 {
		port := first + rand.IntN(count)
		addr := fmt.Sprintf("127.0.0.1:%d", port)
		claim, err := net.ListenPacket("udp", addr)
		if err != nil {
			continue
		}
		claims = append(claims, claim)
		if listener, err := net.Listen("tcp", addr); err == nil {
			return port, listener.Close()
		}
	}
	return 0, errors.New("found no free port on 127.0.0.1")
}

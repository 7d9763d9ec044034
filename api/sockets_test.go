package api

import (
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"testing"
)

// closingConn only notes that it was closed.
type closingConn struct {
	net.Conn
	closed bool
}

func (c *closingConn) Close() error {
	c.closed = true
	return nil
}

func TestAFullPortAlwaysClosesTheConnectionThatAnsweredLongestAgo(t *testing.T) {
	const maxCount = 20
	s, random := newSockets(1<<30, maxCount), rand.New(rand.NewPCG(1, 1))
	var open []*closingConn // stalest first
	for step := range 5000 {
		if action := random.IntN(10); action < 7 && len(open) > 0 {
			i := random.IntN(len(open))
			conn, state := open[i], http.StateClosed
			if open = slices.Delete(open, i, i+1); action > 0 {
				open, state = append(open, conn), http.StateIdle
			}
			s.track(conn, state)
			continue
		}
		conn := &closingConn{}
		s.accept(t.Context(), conn)
		if open = append(open, conn); len(open) > maxCount && open[0].closed {
			s.track(open[0], http.StateClosed)
			open = open[1:]
		}
		if len(open) > maxCount || slices.ContainsFunc(open, func(c *closingConn) bool { return c.closed }) {
			t.Fatalf("step %d did not close the stalest connection, and only that", step)
		}
	}
}

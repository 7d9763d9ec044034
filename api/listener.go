package api

import (
	"cmp"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
)

// Listen opens a port that holds at most maxConnections. When it is full, those that have gone
// longest without an answer are closed, so that idle and slow clients cannot keep others out.
func Listen(address string, maxConnections int) (net.Listener, error) {
	inner, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	return &listener{TCPListener: inner.(*net.TCPListener), most: maxConnections, open: map[*connection]int64{}}, nil
}

type listener struct {
	*net.TCPListener
	most     int
	accepted atomic.Int64 // serves as the clock

	mu   sync.Mutex
	open map[*connection]int64 // to its usedAt, as of the last search for the stalest
}

func (l *listener) Accept() (net.Conn, error) {
	inner, err := l.AcceptTCP()
	if err != nil {
		return nil, err
	}
	c := &connection{TCPConn: inner, listener: l}
	c.reads.arm, c.writes.arm = inner.SetReadDeadline, inner.SetWriteDeadline
	c.usedAt.Store(l.accepted.Add(1))
	for _, stale := range l.add(c) {
		_ = stale.Close()
	}
	return c, nil
}

// add returns the connections that must go. It picks many at once, so that the search is rare.
func (l *listener) add(newcomer *connection) (stale []*connection) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.open) >= l.most {
		for c := range l.open {
			l.open[c] = c.usedAt.Load()
		}
		stale = slices.SortedFunc(maps.Keys(l.open), func(a, b *connection) int { return cmp.Compare(l.open[a], l.open[b]) })
		stale = stale[:len(stale)/16+1]
	}
	l.open[newcomer] = 0
	return stale
}

func (l *listener) remove(c *connection) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.open, c)
}

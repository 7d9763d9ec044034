package pgtest

import (
	"bytes"
	"net"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"
)

// commitAnswer is the CommandComplete message that answers a COMMIT. Watching
// for the answer works however the statement was sent, and proves that it took effect.
var commitAnswer = []byte("C\x00\x00\x00\x0bCOMMIT\x00")

// Proxy forwards TCP on loopback, and fails on request. It is safe for concurrent use.
type Proxy struct {
	listener net.Listener
	url      string
	running  sync.WaitGroup

	mu         sync.Mutex
	changed    *sync.Cond
	target     string
	links      map[*link]bool
	fault      fault
	commitLost chan struct{} // not nil while an answer is to be lost

	sent, answered *bytes.Buffer // not nil while they are captured
}

type fault struct {
	cut, hung bool
	delay     time.Duration
}

type link struct {
	client, server net.Conn
	stranded       bool // it hangs, whatever the others do
}

// NewProxy stands in front of a database URL or a plain host:port until the test ends.
func NewProxy(t testing.TB, target string) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	p := &Proxy{listener: listener, target: target, url: listener.Addr().String(), links: map[*link]bool{}}
	p.changed = sync.NewCond(&p.mu)
	t.Cleanup(func() {
		_ = listener.Close()
		p.Cut()
		p.running.Wait()
	})
	if strings.Contains(target, "://") {
		u, err := url.Parse(target)
		must(t, err)
		p.target, u.Host = u.Host, p.Addr()
		p.url = u.String()
	}
	p.running.Go(p.accept)
	return p
}

// URL is the target with the proxy's address in place of its own.
func (p *Proxy) URL() string { return p.url }

// Addr is the proxy's host:port.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Redirect sends new connections to the host of another database URL.
func (p *Proxy) Redirect(t testing.TB, target string) {
	t.Helper()
	u, err := url.Parse(target)
	must(t, err)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.target = u.Host
}

// Cut closes every connection, and each new one at once, until Restore.
func (p *Proxy) Cut() { p.set(fault{cut: true}) }

// Hang passes nothing either way, not even a close, until Restore. As after a
// real partition, what was sent meanwhile then arrives late.
func (p *Proxy) Hang() { p.set(fault{hung: true}) }

// HangExisting hangs the connections that are open now, until the next fault or Restore. New ones
// work, as after a failover or once a firewall has forgotten the old ones.
func (p *Proxy) HangExisting() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		l.stranded = true
	}
}

// Delay holds each piece of data for d, in each direction, until Restore.
func (p *Proxy) Delay(d time.Duration) { p.set(fault{delay: d}) }

// Restore ends a Cut, Hang or Delay. Each of those also replaces the one before.
func (p *Proxy) Restore() { p.set(fault{}) }

// LoseNextCommitAnswer lets the next explicit COMMIT on any connection take
// effect, then drops that connection in place of the answer, and closes lost.
func (p *Proxy) LoseNextCommitAnswer() (lost <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.commitLost == nil {
		p.commitLost = make(chan struct{})
	}
	return p.commitLost
}

// Capture keeps what clients send, until the function that it returns is called for it.
func (p *Proxy) Capture() (stop func() []byte) { return p.capture(&p.sent) }

// CaptureAnswers does the same for what the server sends.
func (p *Proxy) CaptureAnswers() (stop func() []byte) { return p.capture(&p.answered) }

func (p *Proxy) capture(into **bytes.Buffer) (stop func() []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	captured := new(bytes.Buffer)
	*into = captured
	return func() []byte {
		p.mu.Lock()
		defer p.mu.Unlock()
		*into = nil
		return captured.Bytes()
	}
}

func (p *Proxy) keep(data []byte, isAnswer bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	into := p.sent
	if isAnswer {
		into = p.answered
	}
	if into != nil {
		into.Write(data)
	}
}

func (p *Proxy) set(f fault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.fault = f
	for l := range p.links {
		l.stranded = false
		if f.cut {
			l.close()
		}
	}
	p.changed.Broadcast()
}

func (p *Proxy) accept() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.running.Go(func() { p.serve(client) })
	}
}

func (p *Proxy) serve(client net.Conn) {
	defer client.Close()
	if !p.pass(&link{}) {
		return
	}
	p.mu.Lock()
	target := p.target
	p.mu.Unlock()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	l := &link{client: client, server: server}
	p.mu.Lock()
	p.links[l] = true
	if p.fault.cut {
		l.close()
	}
	p.mu.Unlock()

	p.running.Go(func() { p.forward(l, client, server) })
	p.forward(l, server, client)

	p.mu.Lock()
	delete(p.links, l)
	p.mu.Unlock()
}

func (p *Proxy) forward(l *link, from, to net.Conn) {
	defer l.close()
	buf := make([]byte, 64<<10)
	kept := 0 // the end of the last read stays in buf, since an answer can straddle two
	for {
		n, err := from.Read(buf[kept:])
		if !p.pass(l) || err != nil {
			return
		}
		seen := buf[:kept+n]
		if from == l.server && bytes.Contains(seen, commitAnswer) && p.loseAnswer() {
			return
		}
		p.keep(seen[kept:], from == l.server)
		if _, err := to.Write(seen[kept:]); err != nil {
			return
		}
		kept = copy(buf, seen[max(0, len(seen)-len(commitAnswer)+1):])
	}
}

// pass waits out a hang or a delay, and reports whether the link is up.
func (p *Proxy) pass(l *link) bool {
	p.mu.Lock()
	for p.fault.hung || l.stranded {
		p.changed.Wait()
	}
	f := p.fault
	p.mu.Unlock()
	time.Sleep(f.delay)
	return !f.cut
}

func (p *Proxy) loseAnswer() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.commitLost == nil {
		return false
	}
	close(p.commitLost)
	p.commitLost = nil
	return true
}

func (l *link) close() {
	_ = l.client.Close()
	_ = l.server.Close()
}

// Package load is the load generator. It shares the machine with the stack that it measures,
// so it writes HTTP/1.1 by hand on kept-alive connections and allocates nothing for a request.
package load

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"
)

// answerTimeout bounds one exchange, so that a stuck server ends a run instead of hanging it.
const answerTimeout = 5 * time.Minute

// Conn is one kept-alive connection, for one goroutine at a time.
type Conn struct {
	host      string
	socket    net.Conn
	reader    *bufio.Reader
	out, body []byte
}

// Connect opens a socket to a loopback address or to unix:PATH, and refuses any other. It also returns the Host to send.
func Connect(ctx context.Context, addr string) (socket net.Conn, host string, err error) {
	if path, isSocket := strings.CutPrefix(addr, "unix:"); isSocket {
		socket, err = new(net.Dialer).DialContext(ctx, "unix", path)
		return socket, "localhost", err
	}
	if target, err := netip.ParseAddrPort(addr); err != nil || !target.Addr().IsLoopback() {
		return nil, "", fmt.Errorf("%q is not a loopback address and port: load goes to this machine only", addr)
	}
	socket, err = new(net.Dialer).DialContext(ctx, "tcp", addr)
	return socket, addr, err
}

// Dial connects as Connect does.
func Dial(ctx context.Context, addr string) (*Conn, error) {
	socket, host, err := Connect(ctx, addr)
	if err != nil {
		return nil, err
	}
	return &Conn{host: host, socket: socket, reader: bufio.NewReaderSize(socket, 16<<10)}, nil
}

// HTTP dials the server at addr.
func HTTP(addr string) Dialer {
	return func(ctx context.Context) (Caller, error) { return Dial(ctx, addr) }
}

// Close closes the connection.
func (c *Conn) Close() { _ = c.socket.Close() }

// Call sends a request and judges its answer.
func (c *Conn) Call(r *Request) (Outcome, error) {
	status, body, err := c.Do(r)
	if err != nil {
		return Outcome{}, fmt.Errorf("%s %s: %w", r.Method, r.Path, err)
	}
	outcome := Outcome{Done: r.done(status, body)}
	if outcome.Done < r.Ops {
		outcome.Refusal = fmt.Errorf("%s %s: wrong answer %d %s", r.Method, r.Path, status, excerpt(body))
	}
	return outcome, nil
}

// Do sends a request and reads its answer. The body is valid until the next call.
func (c *Conn) Do(r *Request) (status int, body []byte, err error) {
	if err := c.send(r); err != nil {
		return 0, nil, err
	}
	status, length, chunked, err := c.readHead()
	if err != nil {
		return 0, nil, err
	}
	c.body = c.body[:0]
	if chunked {
		err = c.readChunks()
	} else {
		err = c.readBody(length)
	}
	return status, c.body, err
}

func (c *Conn) send(r *Request) error {
	out := append(c.out[:0], r.Method...)
	out = append(append(out, ' '), r.Path...)
	out = append(append(out, " HTTP/1.1\r\nHost: "...), c.host...)
	if len(r.Body) > 0 {
		out = append(out, "\r\nContent-Type: application/json\r\nContent-Length: "...)
		out = strconv.AppendInt(out, int64(len(r.Body)), 10)
	}
	c.out = append(append(out, "\r\n\r\n"...), r.Body...)
	if err := c.socket.SetDeadline(time.Now().Add(answerTimeout)); err != nil {
		return err
	}
	_, err := c.socket.Write(c.out)
	return err
}

// readHead relies on net/http's canonical header names: every contender answers through it.
func (c *Conn) readHead() (status, length int, chunked bool, err error) {
	line, err := c.readLine()
	if err != nil {
		return 0, 0, false, err
	}
	if len(line) < len("HTTP/1.1 200") {
		return 0, 0, false, fmt.Errorf("malformed status line %q", line)
	}
	status, err = strconv.Atoi(string(line[9:12]))
	for err == nil {
		if line, err = c.readLine(); len(line) == 0 {
			break
		}
		if value, ok := bytes.CutPrefix(line, []byte("Content-Length: ")); ok {
			length, err = strconv.Atoi(string(value))
		}
		chunked = chunked || string(line) == "Transfer-Encoding: chunked"
	}
	return status, length, chunked, err
}

func (c *Conn) readChunks() error {
	for {
		line, err := c.readLine()
		if err != nil {
			return err
		}
		size, err := strconv.ParseUint(string(line), 16, 31)
		if err != nil {
			return err
		}
		if err := c.readBody(int(size)); err != nil {
			return err
		}
		if _, err := c.readLine(); err != nil || size == 0 {
			return err
		}
	}
}

func (c *Conn) readBody(n int) error {
	start := len(c.body)
	c.body = slices.Grow(c.body, n)[:start+n]
	_, err := io.ReadFull(c.reader, c.body[start:])
	return err
}

func (c *Conn) readLine() ([]byte, error) {
	line, err := c.reader.ReadSlice('\n')
	return bytes.TrimRight(line, "\r\n"), err
}

//go:build !386

package api

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"unsafe"
)

// rawSocket reads and writes with recvfrom and sendto, which skip the kernel's file layer. The socket never blocks,
// so Go's scheduler need not be told of the calls either. Together that saves 4 to 7% of a visit or a read.
type rawSocket struct {
	conn          syscall.RawConn
	reads, writes transfer
}

// transfer is the Read or the Write that is under way. Keeping it here spares each an allocation.
type transfer struct {
	attempt func(fd uintptr) (finished bool)

	mu     sync.Mutex
	buffer []byte
	done   int
	errno  syscall.Errno
}

func socketIO(conn socket) io.ReadWriter {
	raw, _ := conn.SyscallConn() // it only fails for a nil connection
	s := &rawSocket{conn: raw}
	s.reads.attempt, s.writes.attempt = s.reads.receive, s.writes.send
	return s
}

func (s *rawSocket) Read(b []byte) (int, error) {
	n, err := s.reads.run("read", b, s.conn.Read)
	if n == 0 && err == nil && len(b) > 0 {
		return 0, io.EOF
	}
	return n, err
}

func (s *rawSocket) Write(b []byte) (int, error) { return s.writes.run("write", b, s.conn.Write) }

// run has whenReady repeat the attempt until it is finished. Its errors are those that a net.Conn gives.
func (t *transfer) run(op string, b []byte, whenReady func(func(uintptr) bool) error) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.buffer, t.done, t.errno = b, 0, 0
	err := whenReady(t.attempt)
	t.buffer = nil
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		failure.Op = op
	} else if t.errno != 0 {
		err = &net.OpError{Op: op, Err: os.NewSyscallError(op, t.errno)}
	}
	return t.done, err
}

func (t *transfer) receive(fd uintptr) bool {
	return len(t.buffer) == 0 || t.call(syscall.SYS_RECVFROM, fd, 0)
}

func (t *transfer) send(fd uintptr) bool {
	for t.done < len(t.buffer) && t.errno == 0 {
		if !t.call(syscall.SYS_SENDTO, fd, syscall.MSG_NOSIGNAL) {
			return false
		}
	}
	return true
}

// call makes one system call on the rest of the buffer, and reports whether the socket was ready for it.
func (t *transfer) call(trap, fd, flags uintptr) (wasReady bool) {
	rest := t.buffer[t.done:]
	n, _, errno := syscall.RawSyscall6(trap, fd, uintptr(unsafe.Pointer(&rest[0])), uintptr(len(rest)), flags, 0, 0)
	switch errno {
	case 0:
		t.done += int(n)
	case syscall.EAGAIN:
		return false
	case syscall.EINTR:
		return t.call(trap, fd, flags)
	default:
		t.errno = errno
	}
	return true
}

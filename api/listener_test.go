package api_test

import (
	"errors"
	"net"
	"syscall"
	"testing"

	"golang.org/x/net/nettest"

	"footprints/api"
)

func connect(t *testing.T) (ours, theirs net.Conn, stop func(), err error) {
	listener, err := api.Listen("127.0.0.1:0")
	if err != nil {
		return nil, nil, nil, err
	}
	defer func() { _ = listener.Close() }()
	if theirs, err = new(net.Dialer).DialContext(t.Context(), "tcp", listener.Addr().String()); err != nil {
		return nil, nil, nil, err
	}
	ours, err = listener.Accept()
	return ours, theirs, func() { _, _ = ours.Close(), theirs.Close() }, err
}

func TestConnectionsKeepTheContractOfNetConn(t *testing.T) {
	t.Parallel()
	nettest.TestConn(t, func() (net.Conn, net.Conn, func(), error) { return connect(t) })
}

func TestConnectionsReportAResetAsTheStandardOnesDo(t *testing.T) {
	t.Parallel()
	ours, theirs, stop, err := connect(t)
	if err != nil {
		t.Fatal(err)
	}
	defer stop()
	if err := errors.Join(theirs.(*net.TCPConn).SetLinger(0), theirs.Close()); err != nil {
		t.Fatal(err)
	}
	n, err := ours.Read(make([]byte, 8))
	if failure, _ := errors.AsType[*net.OpError](err); n != 0 || !errors.Is(err, syscall.ECONNRESET) || failure.Op != "read" {
		t.Fatalf("the read gave %d bytes and %v", n, err)
	}
	if n, err := ours.Write([]byte("late")); n != 0 || !errors.Is(err, syscall.EPIPE) {
		t.Fatalf("the write took %d bytes and gave %v", n, err)
	}
}

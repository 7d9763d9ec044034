package api_test

import (
	"net"
	"testing"

	"golang.org/x/net/nettest"

	"footprints/api"
)

func TestConnectionsKeepTheContractOfNetConn(t *testing.T) {
	t.Parallel()
	nettest.TestConn(t, func() (ours, theirs net.Conn, stop func(), err error) {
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
	})
}

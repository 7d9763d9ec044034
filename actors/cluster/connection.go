package cluster

import (
	"context"
	"errors"
	"net/url"
	"runtime"
	"strconv"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/asynkron/protoactor-go/remote"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
)

const (
	// redialPause keeps the callers of a dead peer from dialling it without a break.
	redialPause = 50 * time.Millisecond
	// linger is how long a busy link gathers calls. An envelope costs as much as several visits in it.
	linger = 300 * time.Microsecond
)

var (
	errEnded         = errors.New("the connection has ended")
	errNothingToSend = errors.New("nothing to send")
)

// connection is one Proto.Remote endpoint, used for one stream. The library sleeps for seconds
// after a failed dial, and the end of an old stream closes a new one to the same address, so each
// connection has an address of its own.
type connection struct {
	link    *link
	address string
	life    context.Context
	end     context.CancelCauseFunc
}

func (p *Peers) newConnection(l *link) *connection {
	c := &connection{link: l, address: l.address + "?" + strconv.FormatUint(p.serial.Add(1), 10)}
	c.life, c.end = context.WithCancelCause(context.Background())
	p.connections.Store(c.address, c)
	context.AfterFunc(c.life, func() {
		p.connections.Delete(c.address)
		time.Sleep(redialPause)
		l.disconnected(c)
	})
	return c
}

// openStream ties the stream that the library opens to the life of its connection.
func (p *Peers) openStream(_ context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string,
	open grpc.Streamer, options ...grpc.CallOption,
) (grpc.ClientStream, error) {
	found, ok := p.connections.Load(conn.Target())
	if !ok {
		return nil, errEnded
	}
	c := found.(*connection)
	target, err := url.Parse(c.address)
	if err != nil {
		c.end(err)
		return nil, err
	}
	ctx := metadata.AppendToOutgoingContext(c.life, runHeader, target.Host)
	return open(ctx, desc, conn, method, append(options, grpc.OnFinish(c.end))...)
}

// post asks the endpoint for a turn to write to a grain. The message is the connection itself.
func (c *connection) post(grain string) {
	c.link.peers.system.Root.Send(actor.NewPID(c.address, grain), c)
}

// Serialize is called by the endpoint just before it writes. All that has gathered by then shares
// one envelope, and whatever has not been taken is known not to have been sent.
func (c *connection) Serialize() (remote.RootSerialized, error) {
	if c.link.expectsMore() {
		time.Sleep(linger)
	} else {
		runtime.Gosched() // calls that are ready to run join this write; with none it costs nothing
	}
	return c.link.pack(c)
}

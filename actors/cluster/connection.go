package cluster

import (
	"context"
	"errors"
	"net/url"
	"strconv"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/asynkron/protoactor-go/remote"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"footprints/actors/cluster/wire"
)

const (
	// redialPause keeps the callers of a dead peer from dialling it without a break.
	redialPause = 50 * time.Millisecond
	// writeTimeout bounds the write of one envelope, and so the time that a frozen peer can hold a queue.
	writeTimeout = 2 * handshakeTimeout
)

var (
	errEnded        = errors.New("the connection has ended")
	errWriteTimeout = errors.New("the node does not read what it is sent")
)

// connection is one Proto.Remote endpoint, used for one gRPC stream. The library sleeps for seconds
// after a failed dial, and the end of an old stream closes a new one to the same address, so each
// connection has an address of its own.
//
// The endpoint's mailbox has no bound and drops messages silently, so it is given one envelope at a
// time. Whatever is still in the link's queue is therefore known not to have been sent.
type connection struct {
	link    *link
	inbox   *actor.PID // the peer's
	ctx     context.Context
	end     context.CancelCauseFunc
	queued  chan struct{} // the link has something to send
	written chan struct{} // gRPC has taken the envelope
}

func (l *link) connect() *connection {
	address := l.address + "?" + strconv.FormatUint(l.peers.serial.Add(1), 10)
	c := &connection{link: l, inbox: actor.NewPID(address, inboxName), queued: make(chan struct{}, 1), written: make(chan struct{}, 1)}
	c.ctx, c.end = context.WithCancelCause(l.peers.ctx)
	go c.run()
	return c
}

func (c *connection) run() {
	peers := c.link.peers
	peers.connections.Store(c.inbox.Address, c)
	timeout := time.NewTimer(writeTimeout)
	// The first envelope is empty, so that no call is in doubt if the peer cannot be reached.
	for envelope := new(wire.Envelope); envelope != nil; envelope = c.nextEnvelope() {
		timeout.Reset(writeTimeout)
		peers.system.Root.Send(c.inbox, envelope)
		select {
		case <-c.written:
		case <-c.ctx.Done():
		case <-timeout.C:
			c.end(errWriteTimeout)
		}
		timeout.Stop()
	}
	peers.connections.Delete(c.inbox.Address)
	time.Sleep(redialPause)
	c.link.disconnected(context.Cause(c.ctx))
}

// nextEnvelope is nil once the connection has ended.
func (c *connection) nextEnvelope() *wire.Envelope {
	for c.ctx.Err() == nil {
		if envelope := c.link.pack(c.ctx); envelope != nil {
			return envelope
		}
		select {
		case <-c.queued:
		case <-c.ctx.Done():
		}
	}
	return nil
}

// openStream is a gRPC interceptor. It ties the stream that the library opens to its connection.
func (p *Peers) openStream(_ context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string,
	open grpc.Streamer, options ...grpc.CallOption,
) (grpc.ClientStream, error) {
	found, ok := p.connections.Load(conn.Target())
	if !ok {
		return nil, errEnded
	}
	c := found.(*connection)
	target, err := url.Parse(c.inbox.Address)
	if err != nil {
		c.end(err)
		return nil, err
	}
	ctx := metadata.AppendToOutgoingContext(c.ctx, incarnationHeader, target.Host)
	stream, err := open(ctx, desc, conn, method, append(options, grpc.OnFinish(c.end))...)
	if err != nil {
		return nil, err
	}
	return &reportingStream{ClientStream: stream, written: c.written}, nil
}

// reportingStream reports each envelope that it has written.
type reportingStream struct {
	grpc.ClientStream
	written chan<- struct{}
}

func (s *reportingStream) SendMsg(message any) error {
	err := s.ClientStream.SendMsg(message)
	if err == nil && message.(*remote.RemoteMessage).GetMessageBatch() != nil {
		signal(s.written)
	}
	return err
}

// signal wakes the receiver of a channel that has room for one.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

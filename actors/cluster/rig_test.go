package cluster

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/asynkron/protoactor-go/remote"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/protobuf/proto"

	"footprints/actors/cluster/wire"
	"footprints/actors/command"
	"footprints/internal/visit"
	"footprints/persistence"
)

const (
	testSecret = "a secret for tests only"
	long       = 30 * time.Second
)

// rig is real Peers on a node that records every visit and has only the longest entries. The tests share one,
// because each start of Proto.Remote rewrites gRPC's global logger.
type rig struct {
	*Peers
	hostPort        string
	secure          credentials.TransportCredentials
	began           time.Time
	recorded, woken atomic.Int32
}

var startRig = sync.OnceValues(func() (*rig, error) {
	quiet := slog.New(slog.DiscardHandler)
	r := &rig{Peers: New(Config{Listen: "127.0.0.1:0", Secrets: []string{testSecret}, Logger: quiet}), began: time.Now()}
	system := actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return quiet }))
	id, err := deriveIdentity(testSecret)
	if err == nil {
		r.secure = credentials.NewTLS(id.tls)
		r.hostPort, _, err = r.Start(system, r)
	}
	return r, err
})

func theRig(t *testing.T) *rig {
	t.Helper()
	r, err := startRig()
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func (r *rig) Wake()                      { r.woken.Add(1) }
func (r *rig) ClusterTime() time.Duration { return time.Hour + time.Since(r.began) }

var longestEntry = command.Entry{
	At: 1 << 60, Count: 1 << 40, Unread: true, Mutual: true, Source: strings.Repeat("s", 32),
	Visitor: strings.Repeat("v", visit.MaxID), Name: strings.Repeat("n", visit.MaxName), Data: strings.Repeat("d", 1024),
}

func (r *rig) Serve(_ context.Context, _ time.Time, commands []command.Command, replies []command.Reply) {
	for i, c := range commands {
		switch c := c.(type) {
		case *command.RecordVisit:
			r.recorded.Add(1)
			replies[i].Result = &command.VisitResult{At: c.At}
		case *command.ListVisitors:
			page := &command.Page{}
			page.SetEntries(slices.Repeat([]command.Entry{longestEntry}, int(c.Limit)))
			replies[i].Result = page
		case *command.GetStats:
			replies[i].Err = command.ErrNotOwner
		case *command.GetVisitor:
			replies[i].Err = c.Validate()
		case *command.GetCounts:
			panic("a bug")
		}
	}
}

// follow shows the rig a view in which one process holds every lease.
func (r *rig) follow(incarnation, hostPort string, live bool) {
	view := &persistence.View{Members: []persistence.Node{{Incarnation: incarnation, Address: hostPort, Live: live}}}
	for p := range view.Leases {
		view.Leases[p] = persistence.Lease{Incarnation: incarnation, Live: live}
	}
	r.Update(view)
}

func visits(count int, name string) (commands []command.Command) {
	for range count {
		commands = append(commands, &command.RecordVisit{Space: "bob", Visitor: "ann", Name: name})
	}
	return commands
}

// mockPeer accepts streams, and reads an envelope only when the test has taken the one before.
type mockPeer struct {
	remote.UnimplementedRemotingServer
	server    *grpc.Server
	hostPort  string
	envelopes chan *wire.Envelope
}

func (r *rig) newMockPeer(t *testing.T, hostPort string) *mockPeer {
	t.Helper()
	listener, err := net.Listen("tcp", hostPort)
	if err != nil {
		t.Fatal(err)
	}
	m := &mockPeer{
		server:   grpc.NewServer(grpc.Creds(r.secure), grpc.MaxRecvMsgSize(maxMessage), grpc.StaticStreamWindowSize(window)),
		hostPort: listener.Addr().String(), envelopes: make(chan *wire.Envelope),
	}
	remote.RegisterRemotingServer(m.server, m)
	go func() { _ = m.server.Serve(listener) }()
	t.Cleanup(m.server.Stop)
	return m
}

func (m *mockPeer) Receive(stream remote.Remoting_ReceiveServer) error {
	err := stream.Send(&remote.RemoteMessage{MessageType: &remote.RemoteMessage_ConnectResponse{ConnectResponse: &remote.ConnectResponse{}}})
	for err == nil {
		var message *remote.RemoteMessage
		message, err = stream.Recv()
		for _, packed := range message.GetMessageBatch().GetEnvelopes() {
			envelope := &wire.Envelope{}
			err = errors.Join(err, proto.Unmarshal(packed.MessageData, envelope))
			if envelope.From == "" {
				continue // it only opens the connection
			}
			select {
			case m.envelopes <- envelope:
			case <-stream.Context().Done():
			}
		}
	}
	return err
}

func receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(long):
		t.Fatal("nothing came")
	}
	return value
}

func (r *rig) askLater(ctx context.Context, commands []command.Command) <-chan error {
	done := make(chan error, 1)
	go func() {
		done <- r.Ask(ctx, time.Now().Add(time.Hour), 7, commands, make([]command.Reply, len(commands)))
	}()
	return done
}

// askItself sends the rig its own calls over a real connection. It goes by another name for its
// address, since a node refuses to call itself, and the answers come back under that name too.
func (r *rig) askItself(t *testing.T) func(commands ...command.Command) ([]command.Reply, error) {
	t.Helper()
	alias := r.linkTo(addressOf(r.system.ID, strings.Replace(r.hostPort, ":", ":0", 1)))
	r.links.Store(r.address, alias)
	t.Cleanup(func() { r.links.Delete(r.address) })
	return func(commands ...command.Command) ([]command.Reply, error) {
		replies := make([]command.Reply, len(commands))
		return replies, r.ask(t.Context(), time.Now().Add(long), actor.NewPID(alias.address, inboxName), commands, replies)
	}
}

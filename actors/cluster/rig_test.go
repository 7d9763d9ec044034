package cluster

import (
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/asynkron/protoactor-go/remote"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/protobuf/proto"

	"footprints/actors"
	"footprints/actors/cluster/wire"
	"footprints/internal/visit"
	"footprints/persistence"
)

const (
	testSecret = "a secret for tests only"
	long       = 30 * time.Second
)

// rig is real Peers on a node that records every visit it is asked to. The tests share one,
// because each start of Proto.Remote rewrites gRPC's global logger.
type rig struct {
	*Peers
	hostPort string
	secure   credentials.TransportCredentials
	began    time.Time
	recorded atomic.Int32
}

var startRig = sync.OnceValues(func() (*rig, error) {
	quiet := slog.New(slog.DiscardHandler)
	r := &rig{Peers: New(Config{Listen: "127.0.0.1:0", Secret: testSecret, Logger: quiet}), began: time.Now()}
	system := actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return quiet }))
	for _, grain := range grains {
		if _, err := system.Root.SpawnNamed(actor.PropsFromFunc(r.Receive), grain.Identity); err != nil {
			return nil, err
		}
	}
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

func (r *rig) Wake()                      {}
func (r *rig) ClusterTime() time.Duration { return time.Hour + time.Since(r.began) }

func (r *rig) Serve(call *actors.Call) error {
	if time.Now().After(call.Deadline) {
		return visit.Errorf(visit.Unavailable, "late")
	}
	for i := range call.Results {
		call.Results[i].Outcome = visit.Recorded
		r.recorded.Add(1)
	}
	return nil
}

// follow shows the rig a view in which one run holds every lease.
func (r *rig) follow(run, hostPort string, live bool) {
	view := &persistence.View{Members: []persistence.Member{{Incarnation: run, Address: hostPort, Live: live}}}
	for p := range view.Leases {
		view.Leases[p] = persistence.Lease{Incarnation: run, Live: live}
	}
	r.Update(view)
}

func visits(count int, name string, timeout time.Duration) *actors.Call {
	call := &actors.Call{Op: actors.OpRecord, Deadline: time.Now().Add(timeout), Results: make([]visit.Result, count)}
	for range count {
		call.Visits = append(call.Visits, visit.Visit{Space: "bob", Visitor: "ann", Name: name})
	}
	return call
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

func (r *rig) askLater(call *actors.Call) <-chan error {
	done := make(chan error, 1)
	go func() { done <- r.Ask(7, call) }()
	return done
}

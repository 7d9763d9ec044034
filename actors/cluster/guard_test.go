package cluster

import (
	"context"
	"crypto/tls"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/asynkron/protoactor-go/remote"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"footprints/actors/cluster/wire"
	"footprints/internal/visit"
)

func (r *rig) dial(t *testing.T, secure credentials.TransportCredentials) remote.RemotingClient {
	t.Helper()
	conn, err := grpc.NewClient("passthrough:///"+r.hostPort, grpc.WithTransportCredentials(secure), grpc.WithNoProxy())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return remote.NewRemotingClient(conn)
}

// send writes one batch on a new stream, and returns how the stream ended.
func send(t *testing.T, client remote.RemotingClient, run string, batch *remote.MessageBatch) codes.Code {
	t.Helper()
	ctx, cancel := context.WithTimeout(metadata.AppendToOutgoingContext(t.Context(), runHeader, run), long)
	defer cancel()
	stream, err := client.Receive(ctx)
	if err != nil {
		return status.Code(err)
	}
	_ = stream.Send(&remote.RemoteMessage{MessageType: &remote.RemoteMessage_MessageBatch{MessageBatch: batch}})
	_ = stream.CloseSend()
	_, err = stream.Recv()
	if refusal, ok := status.FromError(err); ok {
		return refusal.Code()
	}
	return codes.OK
}

func batchOf(target string, message proto.Message) *remote.MessageBatch {
	data, _ := proto.Marshal(message)
	return &remote.MessageBatch{
		TypeNames: []string{string(proto.MessageName(message))}, Targets: []*actor.PID{{Id: target}},
		Envelopes: []*remote.MessageEnvelope{{MessageData: data}},
	}
}

func TestThePortTakesOnlyEnvelopesForPartitionsFromHoldersOfTheSecret(t *testing.T) {
	r := theRig(t)
	peer, member, run, grain := r.newMockPeer(t, "127.0.0.1:0"), r.dial(t, r.secure), r.system.ID, grains[3].Identity
	envelope := func(name string, timeout time.Duration) *wire.Envelope {
		request := wire.NewRequest(visits(1, name, 0), r.ClusterTime()+timeout)
		return &wire.Envelope{From: addressOf("caller", peer.hostPort), Requests: []*wire.Request{request}}
	}
	good := func() *remote.MessageBatch { return batchOf(grain, envelope("Ann", long)) }
	before := r.recorded.Load()

	other, err := deriveIdentity("some other cluster's secret")
	if err != nil {
		t.Fatal(err)
	}
	ours, _ := deriveIdentity(testSecret)
	older := ours.tls.Clone()
	older.MinVersion, older.MaxVersion = tls.VersionTLS12, tls.VersionTLS12
	for name, secure := range map[string]credentials.TransportCredentials{
		"plain text":        insecure.NewCredentials(),
		"TLS 1.2":           credentials.NewTLS(older),
		"another secret":    credentials.NewTLS(other.tls),
		"no certificate":    credentials.NewTLS(&tls.Config{InsecureSkipVerify: true}),
		"wrong certificate": credentials.NewTLS(&tls.Config{InsecureSkipVerify: true, Certificates: other.tls.Certificates}),
	} {
		if code := send(t, r.dial(t, secure), run, good()); code != codes.Unavailable {
			t.Errorf("%s: the stream ended with %v", name, code)
		}
	}
	if _, err := member.ListProcesses(t.Context(), &remote.ListProcessesRequest{}); status.Code(err) != codes.PermissionDenied {
		t.Errorf("a unary call got %v", err)
	}
	if code := send(t, member, "an-earlier-run", good()); code != codes.NotFound {
		t.Errorf("a stream for an earlier process ended with %v", code)
	}
	unknown, badIndex, withSender := good(), good(), good()
	unknown.TypeNames[0], badIndex.Envelopes[0].Target, withSender.Senders = "no.Such", 9, []*actor.PID{{Id: grain}}
	for name, batch := range map[string]*remote.MessageBatch{
		"Stop": batchOf(grain, &actor.Stop{}), "another actor": batchOf("activator", envelope("Ann", long)),
		"unknown type": unknown, "bad index": badIndex, "sender": withSender, "empty": {},
	} {
		if code := send(t, member, run, batch); code != codes.PermissionDenied {
			t.Errorf("%s: the stream ended with %v", name, code)
		}
	}

	for _, c := range []struct {
		name    string
		timeout time.Duration
		want    visit.Code
	}{{"a\x00", long, visit.Internal}, {"too late", -time.Millisecond, visit.Unavailable}, {"Ann", long, ""}} {
		if code := send(t, member, run, batchOf(grain, envelope(c.name, c.timeout))); code != codes.OK {
			t.Fatalf("%q: the stream ended with %v", c.name, code)
		}
		if got := receive(t, peer.envelopes).Replies[0].Error; got.GetCode() != string(c.want) {
			t.Errorf("%q: the reply has the error %v", c.name, got)
		}
	}
	if recorded := r.recorded.Load() - before; recorded != 1 {
		t.Errorf("%d visits were recorded, want only the last", recorded)
	}
}

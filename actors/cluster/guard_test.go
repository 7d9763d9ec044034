package cluster

import (
	"context"
	"crypto/tls"
	"fmt"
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
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"footprints/actors/cluster/wire"
	"footprints/actors/command"
	"footprints/internal/testkit/proctest"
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
func send(t *testing.T, client remote.RemotingClient, incarnation string, batch *remote.MessageBatch) codes.Code {
	t.Helper()
	ctx, cancel := context.WithTimeout(metadata.AppendToOutgoingContext(t.Context(), incarnationHeader, incarnation), long)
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

func TestThePortTakesOnlyEnvelopesForTheInboxFromHoldersOfTheSecret(t *testing.T) {
	r := theRig(t)
	peer, member, incarnation, inbox := r.newMockPeer(t, "127.0.0.1:0"), r.dial(t, r.secure), r.system.ID, inboxName
	envelope := func(request []byte, timeout time.Duration) *wire.Envelope {
		call := &wire.Call{Deadline: int64(r.ClusterTime() + timeout), Requests: request, Count: 1}
		return &wire.Envelope{From: addressOf("caller", peer.hostPort), Calls: []*wire.Call{call}}
	}
	aVisit := command.Encode(visits(1, "Ann"))
	good := func() *remote.MessageBatch { return batchOf(inbox, envelope(aVisit, long)) }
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
		if code := send(t, r.dial(t, secure), incarnation, good()); code != codes.Unavailable {
			t.Errorf("%s: the stream ended with %v", name, code)
		}
	}
	if _, err := member.ListProcesses(t.Context(), &remote.ListProcessesRequest{}); status.Code(err) != codes.PermissionDenied {
		t.Errorf("a unary call got %v", err)
	}
	if code := send(t, member, "an-earlier-process", good()); code != codes.NotFound {
		t.Errorf("a stream for an earlier process ended with %v", code)
	}
	unknown, badIndex, withSender := good(), good(), good()
	unknown.TypeNames[0], badIndex.Envelopes[0].Target, withSender.Senders = "no.Such", 9, []*actor.PID{{Id: inbox}}
	for name, batch := range map[string]*remote.MessageBatch{
		"Stop": batchOf(inbox, &actor.Stop{}), "another actor": batchOf("activator", envelope(aVisit, long)),
		"unknown type": unknown, "bad index": badIndex, "sender": withSender, "empty": {},
	} {
		if code := send(t, member, incarnation, batch); code != codes.PermissionDenied {
			t.Errorf("%s: the stream ended with %v", name, code)
		}
	}

	for _, c := range []struct {
		name    string
		request []byte
		timeout time.Duration
		want    error
	}{
		{"cut short", aVisit[:5], long, command.ErrGarbled},
		{"from a later release", protowire.AppendBytes(protowire.AppendTag(nil, 999, protowire.BytesType), nil), long, command.ErrUnknownCommand},
		{"too late", aVisit, -time.Millisecond, errLate},
		{"good", aVisit, long, nil},
	} {
		if code := send(t, member, incarnation, batchOf(inbox, envelope(c.request, c.timeout))); code != codes.OK {
			t.Fatalf("%s: the stream ended with %v", c.name, code)
		}
		if err := decodeAnswer(receive(t, peer.envelopes).Answers[0], make([]command.Reply, 1)); fmt.Sprint(err) != fmt.Sprint(c.want) {
			t.Errorf("%s: the answer has the error %v", c.name, err)
		}
	}
	if recorded := r.recorded.Load() - before; recorded != 1 {
		t.Errorf("%d visits were recorded, want only the last", recorded)
	}
}

func TestNodesTalkIfTheyHaveAnySecretInCommon(t *testing.T) {
	r := theRig(t)
	rotating, err := deriveIdentity("the secret that comes next", testSecret)
	if err != nil {
		t.Fatal(err)
	}
	secure, woken := credentials.NewTLS(rotating.tls), r.woken.Load()
	if code := send(t, r.dial(t, secure), r.system.ID, batchOf(inboxName, &wire.Envelope{Nudge: true})); code != codes.OK {
		t.Errorf("a stream from a node with two secrets ended with %v", code)
	}
	proctest.Eventually(t, "the nudge to wake the node", func() bool { return r.woken.Load() > woken })

	peer := (&rig{secure: secure}).newMockPeer(t, "127.0.0.1:0")
	r.follow("rotating", peer.hostPort, true)
	r.Nudge()
	if !receive(t, peer.envelopes).Nudge {
		t.Error("a node with two secrets was not nudged")
	}
}

package cluster

import (
	"context"
	"slices"

	"github.com/asynkron/protoactor-go/remote"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"footprints/actors/cluster/wire"
)

// Proto.Remote lets a caller send anything to any actor, and panics on much of it. These gRPC
// interceptors let through only envelopes for the inbox.

// incarnationHeader names the process that a stream is meant for, so that a later one on the same address gets none of it.
const incarnationHeader = "footprints-incarnation"

var (
	errStray            = status.Error(codes.PermissionDenied, "only envelopes for the inbox are accepted")
	errWrongIncarnation = status.Error(codes.NotFound, "another process has this address now")
)

func refuseUnary(context.Context, any, *grpc.UnaryServerInfo, grpc.UnaryHandler) (any, error) {
	return nil, errStray
}

func (p *Peers) guardStream(server any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handler grpc.StreamHandler) (err error) {
	if !slices.Contains(metadata.ValueFromIncomingContext(stream.Context(), incarnationHeader), p.system.ID) {
		return errWrongIncarnation
	}
	defer func() {
		if recover() != nil {
			err = errStray
		}
	}()
	return handler(server, &guardedStream{ServerStream: stream, here: p.system.Address()})
}

type guardedStream struct {
	grpc.ServerStream
	here string
}

func (s *guardedStream) RecvMsg(into any) error {
	if err := s.ServerStream.RecvMsg(into); err != nil {
		return err
	}
	message := into.(*remote.RemoteMessage)
	if message.GetConnectRequest().GetServerConnection() != nil {
		return nil
	}
	batch := message.GetMessageBatch()
	if len(batch.GetEnvelopes()) != 1 || len(batch.TypeNames) != 1 || len(batch.Targets) != 1 || len(batch.Senders) != 0 {
		return errStray
	}
	if batch.Targets[0].Id != inboxName || batch.TypeNames[0] != string(proto.MessageName((*wire.Envelope)(nil))) || batch.Envelopes[0].SerializerId != 0 {
		return errStray
	}
	batch.Targets[0].Address = s.here // or the library would pass it on
	return nil
}

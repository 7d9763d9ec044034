package cluster

import (
	"footprints/actors/cluster/wire"
	"footprints/actors/command"
	"footprints/internal/visit"
)

// Decoded strings share the memory of their encoded command or reply, which is never reused.

var (
	errUnknownCommand = visit.Errorf(visit.Unavailable, "the node that serves this space runs an earlier release, which cannot do this")
	errGarbledCall    = visit.Errorf(visit.Internal, "a node could not decode a call from another")
)

// encodable is what vtprotobuf generates for a message.
type encodable[T any] interface {
	*T
	SizeVT() int
	MarshalToSizedBufferVT([]byte) (int, error)
}

// encodeAll encodes messages into one allocation.
func encodeAll[T any, P encodable[T]](messages []T) [][]byte {
	size := 0
	for i := range messages {
		size += P(&messages[i]).SizeVT()
	}
	buffer, encoded := make([]byte, size), make([][]byte, len(messages))
	for i := range messages {
		// It fills the end of the buffer, and has no way to fail.
		n, _ := P(&messages[i]).MarshalToSizedBufferVT(buffer)
		buffer, encoded[i] = buffer[:len(buffer)-n], buffer[len(buffer)-n:]
	}
	return encoded
}

func encodeCommands(commands []command.Command) [][]byte {
	requests := make([]command.Request, len(commands))
	for i, c := range commands {
		requests[i].Wrap(c)
	}
	return encodeAll(requests)
}

func decodeCommands(encoded [][]byte) ([]command.Command, error) {
	commands := make([]command.Command, len(encoded))
	var request command.Request
	for i := range encoded {
		request.Command = nil
		if request.UnmarshalVTUnsafe(encoded[i]) != nil {
			return nil, errGarbledCall
		}
		if commands[i] = request.Unwrap(); commands[i] == nil {
			return nil, errUnknownCommand
		}
	}
	return commands, nil
}

func newAnswer(id uint64, replies []command.Reply) *wire.Answer {
	responses := make([]command.Response, len(replies))
	for i, reply := range replies {
		responses[i].Wrap(reply)
	}
	return &wire.Answer{Id: id, Responses: encodeAll(responses)}
}

func failedAnswer(id uint64, err error) *wire.Answer {
	answer := newAnswer(id, []command.Reply{{Err: err}})
	answer.Failed = true
	return answer
}

// decodeAnswer fills in replies. An answer that makes no sense is as good as none.
func decodeAnswer(answer *wire.Answer, replies []command.Reply) error {
	if answer.Failed {
		failure := make([]command.Reply, 1)
		if !decodeReplies(answer.Responses, failure) || failure[0].Err == nil {
			return command.ErrNoAnswer
		}
		return failure[0].Err
	}
	if !decodeReplies(answer.Responses, replies) {
		return command.ErrNoAnswer
	}
	return nil
}

func decodeReplies(encoded [][]byte, replies []command.Reply) (ok bool) {
	if len(encoded) != len(replies) {
		return false
	}
	var response command.Response
	for i := range replies {
		response = command.Response{}
		if response.UnmarshalVTUnsafe(encoded[i]) != nil {
			return false
		}
		replies[i] = response.Unwrap()
	}
	return true
}

// sizeOf is an upper bound on what a call or an answer with these parts takes in an envelope, and about what it takes in memory.
func sizeOf(parts [][]byte) int {
	const perMessage, perPart = 128, 32
	size := perMessage
	for _, part := range parts {
		size += perPart + len(part)
	}
	return size
}

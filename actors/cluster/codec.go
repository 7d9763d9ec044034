package cluster

import (
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/mem"

	"footprints/actors/cluster/wire"
	"footprints/actors/command"
)

// gRPC clears a whole buffer for each message, and by default has no size between 32 KiB and 1 MiB, where most envelopes lie.
func init() {
	pool, _ := mem.NewBinaryTieredBufferPool(8, 12, 13, 14, 15, 16, 17, 18, 19, 20) // it only fails for an absurd size
	experimental.SetDefaultBufferPool(pool)
}

func newAnswer(id uint64, replies []command.Reply) *wire.Answer {
	return &wire.Answer{Id: id, Responses: command.EncodeReplies(replies)}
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
		if command.DecodeReplies(answer.Responses, failure) != nil || failure[0].Err == nil {
			return command.ErrNoAnswer
		}
		return failure[0].Err
	}
	if command.DecodeReplies(answer.Responses, replies) != nil {
		return command.ErrNoAnswer
	}
	return nil
}

// sizeOf is an upper bound on what a call or an answer with this content takes in an envelope, and about what it takes in memory.
func sizeOf(content []byte) int {
	const perMessage = 128
	return perMessage + len(content)
}

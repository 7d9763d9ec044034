package cluster

import (
	"fmt"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"footprints/actors/cluster/wire"
	"footprints/actors/command"
	"footprints/internal/visit"
)

const (
	// inboxName names the one actor that other nodes can reach.
	inboxName = "peer-inbox"
	// maxServing bounds the memory of the calls that a node is carrying out for others.
	maxServing = 48 << 20
	// Besides its encoded form, a call takes a goroutine, and each of its commands a struct and a reply.
	goroutineSize  = 8 << 10
	commandSize    = 256
	maxIdleWorkers = 256
)

var (
	errBusy      = visit.Errorf(visit.Unavailable, "the node that serves this space has too many requests from other nodes")
	errLate      = visit.Errorf(visit.Unavailable, "the request reached the node that serves this space too late")
	errPanicked  = visit.Errorf(visit.Unknown, "the node that serves this space failed; see its log")
	errBigAnswer = visit.Errorf(visit.Unknown, "the answer is too large to pass between nodes; ask for less at a time")
)

// job is a call from another node.
type job struct {
	call *wire.Call
	from *link
	size int64
}

// workers carry out jobs. They are kept between jobs because a new goroutine has to grow its stack again.
type workers struct {
	jobs    chan job
	idle    atomic.Int32
	serving atomic.Int64 // the size of the jobs in hand
}

// receive is the inbox actor. It never blocks, so its mailbox stays short.
func (p *Peers) receive(ctx actor.Context) {
	envelope, ok := ctx.Message().(*wire.Envelope)
	if !ok {
		return
	}
	if envelope.Nudge {
		p.local.Wake()
	}
	from := p.linkTo(envelope.From)
	if from == nil {
		return
	}
	hasRoom := from.receive(envelope.Answers)
	for _, call := range envelope.Calls {
		if hasRoom && p.workers.serving.Load() < maxServing {
			p.start(call, from)
		} else {
			from.queueAnswer(failedAnswer(call.Id, errBusy))
		}
	}
}

func (p *Peers) start(call *wire.Call, from *link) {
	j := job{call: call, from: from, size: int64(goroutineSize + sizeOf(call.Requests) + commandSize*min(int(call.Count), len(call.Requests)))}
	p.workers.serving.Add(j.size)
	from.inProgress.Add(1)
	select {
	case p.workers.jobs <- j:
	default:
		go p.work(j)
	}
}

func (p *Peers) work(j job) {
	for {
		j.from.queueAnswer(p.serve(j.call))
		j.from.inProgress.Add(-1)
		p.workers.serving.Add(-j.size)
		if p.workers.idle.Add(1) > maxIdleWorkers {
			p.workers.idle.Add(-1)
			return
		}
		select {
		case j = <-p.workers.jobs:
			p.workers.idle.Add(-1)
		case <-p.ctx.Done():
			return
		}
	}
}

func (p *Peers) serve(call *wire.Call) (answer *wire.Answer) {
	defer func() {
		if cause := recover(); cause != nil {
			p.config.Logger.Error("a call from another node panicked", "panic", fmt.Sprint(cause), "stack", string(debug.Stack()))
			answer = failedAnswer(call.Id, errPanicked)
		}
	}()
	if p.closing.Load() {
		return failedAnswer(call.Id, command.ErrNotOwner)
	}
	timeLeft := time.Duration(max(call.Deadline, 0)) - p.local.ClusterTime()
	if timeLeft <= 0 {
		return failedAnswer(call.Id, errLate)
	}
	commands, err := command.Decode(call.Requests, int(call.Count))
	if err != nil {
		p.rateLimitedLog.Do(func() { p.config.Logger.Error("refused a call from another node", "error", err) })
		return failedAnswer(call.Id, err)
	}
	replies := make([]command.Reply, len(commands))
	p.local.Serve(p.ctx, time.Now().Add(timeLeft), commands, replies)
	answer = newAnswer(call.Id, replies)
	if sizeOf(answer.Responses) > maxAnswer {
		return failedAnswer(call.Id, errBigAnswer)
	}
	return answer
}

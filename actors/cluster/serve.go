package cluster

import (
	"fmt"
	"net/url"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"footprints/actors"
	"footprints/actors/cluster/wire"
	"footprints/internal/visit"
)

const (
	// maxServing bounds the weight of the calls that a node is carrying out for others.
	maxServing = 48 << 20
	// A call weighs its goroutine, and its request twice over: as it came, and decoded.
	goroutineWeight = 8 << 10
	mostIdleWorkers = 256
)

var (
	errBusy     = visit.Errorf(visit.Unavailable, "the node that serves this space has too many requests from other nodes")
	errPanicked = visit.Errorf(visit.Unknown, "the node that serves this space failed; see its log")
)

// job is a request from another node.
type job struct {
	request *wire.Request
	from    *link
	grain   string
}

func (j *job) weight() int64 { return int64(goroutineWeight + 2*j.request.Weight()) }

func (j *job) reply(call *actors.Call, err error) {
	reply := wire.NewReply(j.request.Id, call, err)
	// A peer with a full queue has stopped reading, and its call times out.
	j.from.send(parcel{reply: reply, grain: j.grain, weight: reply.Weight()}, nil)
}

// workers carry out jobs. They are kept between jobs because a new goroutine has to grow its stack again.
type workers struct {
	jobs    chan job
	idle    atomic.Int32
	serving atomic.Int64 // the weight of the jobs in hand
}

// Receive takes an envelope in a partition's turn. It never blocks.
func (p *Peers) Receive(ctx actor.Context) {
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
	from.deliver(envelope.Replies)
	for _, request := range envelope.Requests {
		p.start(job{request: request, from: from, grain: ctx.Self().Id})
	}
}

func (p *Peers) start(j job) {
	if p.workers.serving.Add(j.weight()) > maxServing {
		p.workers.serving.Add(-j.weight())
		j.reply(nil, errBusy)
		return
	}
	select {
	case p.workers.jobs <- j:
	default:
		go p.work(j)
	}
}

func (p *Peers) work(j job) {
	var call actors.Call
	for {
		j.reply(&call, p.serve(j.request, &call))
		p.workers.serving.Add(-j.weight())
		call = actors.Call{}
		if p.workers.idle.Add(1) > mostIdleWorkers {
			p.workers.idle.Add(-1)
			return
		}
		select {
		case j = <-p.workers.jobs:
			p.workers.idle.Add(-1)
		case <-p.closed:
			return
		}
	}
}

func (p *Peers) serve(request *wire.Request, call *actors.Call) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			p.config.Logger.Error("a call from another node panicked", "panic", fmt.Sprint(cause), "stack", string(debug.Stack()))
			err = errPanicked
		}
	}()
	if p.closing.Load() {
		return actors.ErrNotOwner
	}
	if err := request.Open(call); err != nil {
		p.complain.Do(func() { p.config.Logger.Error("refused a call from another node", "error", err) })
		return err
	}
	call.Deadline = time.Now().Add(time.Duration(max(request.Deadline, 0)) - p.local.ClusterTime())
	return p.local.Serve(call)
}

// isAddress reports whether addressOf could have made address.
func isAddress(address string) bool {
	u, err := url.Parse(address)
	return err == nil && len(u.Path) > 1 && addressOf(u.Host, u.Path[1:]) == address
}

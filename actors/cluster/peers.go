// Package cluster carries calls between nodes, on Proto.Cluster and Proto.Remote. Members and the
// places of grains come from Postgres (members.go).
//
// A call goes from Ask into the queue of a link (link.go), out in a connection's next envelope
// (connection.go), past the owner's guard (guard.go) to its inbox actor, and from there to a
// worker (serve.go). The answer comes back the same way.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	protocluster "github.com/asynkron/protoactor-go/cluster"
	"github.com/asynkron/protoactor-go/remote"
	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"

	"footprints/actors/cluster/wire"
	"footprints/actors/command"
	"footprints/internal/visit"
	"footprints/persistence"
)

const (
	// handshakeTimeout bounds a handshake, and the wait for the answer to a ping.
	handshakeTimeout = 5 * time.Second
	// window is how much may be on its way to a peer. A fixed one saves the pings that would tune it.
	window = 4 << 20
	// closeTimeout bounds the wait for the last answers to go out.
	closeTimeout = time.Second
)

var errLeft = errors.New("the node is no longer a member")

// Config sets up Peers.
type Config struct {
	Listen    string // HOST:PORT
	Advertise string // empty for the address that it listens on
	// Secrets are what this node proves itself by. It talks to every node that has one of them.
	Secrets []string
	Logger  *slog.Logger
}

// Local is what Peers may ask of their own node.
type Local interface {
	// Serve validates commands from a peer, and carries them out on this node's own partitions.
	Serve(ctx context.Context, deadline time.Time, commands []command.Command, replies []command.Reply)
	// Wake has the node look at the leases now. It must not block.
	Wake()
	// ClusterTime reads the monotonic clock that all nodes share.
	ClusterTime() time.Duration
}

// Peers is a node's connection to the rest of its cluster.
type Peers struct {
	config  Config
	system  *actor.ActorSystem
	local   Local
	address string // among actors

	provider provider
	lookup   lookup
	workers  workers

	links          sync.Map // address to *link
	connections    sync.Map // address to *connection
	serial         atomic.Uint64
	rateLimitedLog rate.Sometimes

	closing atomic.Bool
	ctx     context.Context // ends once Close has let the last answers go out
	cancel  context.CancelFunc
}

// New opens nothing until Start.
func New(config Config) *Peers {
	p := &Peers{config: config, workers: workers{jobs: make(chan job)}, rateLimitedLog: rate.Sometimes{Interval: 5 * time.Second}}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	return p
}

// Start opens the peer port, and returns the address to reach it by and the fingerprints of the secrets.
func (p *Peers) Start(system *actor.ActorSystem, local Local) (address, fingerprints string, err error) {
	p.system, p.local = system, local
	id, err := deriveIdentity(p.config.Secrets...)
	if err != nil {
		return "", "", fmt.Errorf("--cluster-secret: %w", err)
	}
	transport, err := p.transport(credentials.NewTLS(id.tls))
	if err == nil {
		err = p.startCluster(protocluster.Configure("footprints", &p.provider, &p.lookup, transport))
	}
	if err != nil {
		return "", "", fmt.Errorf("--cluster-listen: %w", err)
	}
	p.address = addressOf(system.ID, system.Address())
	p.provider.onLeave(func(address string) {
		if l, ok := p.links.Load(address); ok {
			l.(*link).hangUp(errLeft)
		}
	})
	_, err = system.Root.SpawnNamed(actor.PropsFromFunc(p.receive), inboxName)
	return system.Address(), id.fingerprints, err
}

// startCluster does not sit through the second that StartMember sleeps when it is done.
func (p *Peers) startCluster(config *protocluster.Config) error {
	started := make(chan error, 1)
	p.provider.started = started
	go func() {
		defer func() {
			if cause := recover(); cause != nil { // how it reports a port in use
				started <- fmt.Errorf("%v", cause)
			}
		}()
		protocluster.New(p.system, config).StartMember()
	}()
	return <-started
}

func (p *Peers) transport(secure credentials.TransportCredentials) (*remote.Config, error) {
	host, portText, err := net.SplitHostPort(p.config.Listen)
	if err != nil {
		return nil, err
	}
	port, err := strconv.Atoi(portText)
	if strings.Contains(host, ":") {
		host = "[" + host + "]" // the library joins them with a bare colon
	}
	config := remote.Configure(host, port,
		remote.WithAdvertisedHost(p.config.Advertise),
		// Links queue and batch by weight. The library would only count messages.
		remote.WithEndpointWriterBatchSize(1), remote.WithEndpointWriterQueueSize(8),
		remote.WithServerOptions(
			grpc.Creds(secure), grpc.ConnectionTimeout(handshakeTimeout), grpc.MaxRecvMsgSize(maxMessage),
			grpc.UnaryInterceptor(refuseUnary), grpc.StreamInterceptor(p.guardStream),
			grpc.StaticStreamWindowSize(window), grpc.StaticConnWindowSize(window),
			grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: handshakeTimeout}),
			grpc.KeepaliveParams(keepalive.ServerParameters{Time: time.Minute, Timeout: handshakeTimeout, MaxConnectionIdle: time.Minute}),
		),
		remote.WithDialOptions(
			grpc.WithTransportCredentials(secure), grpc.WithStreamInterceptor(p.openStream), grpc.WithNoProxy(),
			grpc.WithDisableRetry(), grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.DefaultConfig, MinConnectTimeout: handshakeTimeout}),
			grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 2 * handshakeTimeout, Timeout: handshakeTimeout}),
		))
	config.MaxRetryCount = 1
	return config, err
}

// Update follows a new view of the members and leases. Only one goroutine may call it.
func (p *Peers) Update(view *persistence.View) {
	p.lookup.follow(view)
	p.provider.publish(view)
	p.eachLink(func(l *link) {
		if _, unused := l.state(); unused && p.provider.listed[l.address] == nil {
			p.links.Delete(l.address)
		}
	})
}

// Ask has the owner of a partition serve the commands, at most once and by the deadline. It fills in
// one reply for each, unless it returns command.ErrNotOwner, command.ErrNoAnswer or a *visit.Error.
func (p *Peers) Ask(ctx context.Context, deadline time.Time, via visit.Partition, commands []command.Command, replies []command.Reply) error {
	return p.ask(ctx, deadline, p.provider.cluster.IdentityLookup.Get(grains[via]), commands, replies)
}

// AskMember is Ask for the live member with this incarnation, whatever it owns.
func (p *Peers) AskMember(ctx context.Context, deadline time.Time, member string, commands []command.Command, replies []command.Reply) error {
	return p.ask(ctx, deadline, p.lookup.current.Load().ofMember[member], commands, replies)
}

func (p *Peers) ask(ctx context.Context, deadline time.Time, inbox *actor.PID, commands []command.Command, replies []command.Reply) error {
	owner := p.linkTo(inbox.GetAddress())
	if owner == nil {
		return command.ErrNotOwner
	}
	answer, err := owner.ask(ctx, deadline, &wire.Call{
		Id: p.serial.Add(1), Deadline: int64(p.local.ClusterTime() + time.Until(deadline)),
		Requests: command.Encode(commands), Count: uint32(len(commands)),
	})
	if err != nil {
		return err
	}
	return decodeAnswer(answer, replies)
}

// Nudge calls Wake on every other member, without waiting.
func (p *Peers) Nudge() {
	for _, inbox := range p.lookup.current.Load().ofMember {
		if l := p.linkTo(inbox.Address); l != nil {
			l.queueNudge()
		}
	}
}

// linkTo is nil for this node's own address, and for what is no address. The process need not be a
// member yet, since one that has just joined can call before this node has heard of it.
func (p *Peers) linkTo(address string) *link {
	l, ok := p.links.Load(address)
	if !ok {
		if address == p.address || !isAddress(address) {
			return nil
		}
		l, _ = p.links.LoadOrStore(address, &link{peers: p, address: address, waiting: map[uint64]*waiter{}})
	}
	return l.(*link)
}

func (p *Peers) eachLink(fn func(*link)) {
	for _, l := range p.links.Range {
		fn(l.(*link))
	}
}

// Close lets the last answers go out, and closes the port. It may be called even if Start failed.
// The library's graceful stop is not used, because it sleeps and races with itself.
func (p *Peers) Close() {
	if p.provider.cluster == nil || p.closing.Swap(true) {
		return
	}
	p.lookup.Shutdown()
	const pause = 10 * time.Millisecond
	for deadline, busy := time.Now().Add(closeTimeout), true; busy && time.Now().Before(deadline); time.Sleep(pause) {
		busy = p.workers.serving.Load() > 0
		p.eachLink(func(l *link) {
			sending, _ := l.state()
			busy = busy || sending
		})
	}
	p.provider.cluster.Remote.Shutdown(false)
	p.cancel()
}

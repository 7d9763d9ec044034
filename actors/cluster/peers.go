// Package cluster carries calls between nodes, on Proto.Cluster and Proto.Remote. Members and the
// places of grains come from Postgres (members.go).
//
// A call goes from Ask into the queue of a link (link.go), out with a connection's next write
// (connection.go), past the owner's guard (guard.go) to a partition's grain, and from there to a
// worker (serve.go). The reply comes back the same way.
package cluster

import (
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

	"footprints/actors"
	"footprints/actors/cluster/wire"
	"footprints/internal/visit"
	"footprints/persistence"
)

const (
	// patience bounds a handshake, and the wait for the answer to a ping.
	patience = 5 * time.Second
	// window is how much may be on its way to a peer. A fixed one saves the pings that would tune it.
	window = 4 << 20
	// closeTimeout bounds the wait for the last replies to go out.
	closeTimeout = time.Second
)

var errLeft = errors.New("the node is no longer a member")

// Config sets up Peers.
type Config struct {
	Listen    string // HOST:PORT
	Advertise string // empty for the address that it listens on
	Secret    string
	Logger    *slog.Logger
}

// Peers is a node's connection to the rest of its cluster. It implements actors.Peers.
type Peers struct {
	config  Config
	system  *actor.ActorSystem
	local   actors.Local
	address string // among actors

	provider provider
	lookup   lookup
	workers  workers

	links       sync.Map // address to *link
	connections sync.Map // address to *connection
	serial      atomic.Uint64
	complain    rate.Sometimes
	closing     atomic.Bool
	closed      chan struct{}
}

// New opens nothing until Start.
func New(config Config) *Peers {
	return &Peers{
		config: config, workers: workers{jobs: make(chan job)},
		complain: rate.Sometimes{Interval: 5 * time.Second}, closed: make(chan struct{}),
	}
}

// Start opens the peer port.
func (p *Peers) Start(system *actor.ActorSystem, local actors.Local) (address, key string, err error) {
	p.system, p.local = system, local
	id, err := deriveIdentity(p.config.Secret)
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
	return system.Address(), id.fingerprint, nil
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
			grpc.Creds(secure), grpc.ConnectionTimeout(patience), grpc.MaxRecvMsgSize(maxMessage),
			grpc.UnaryInterceptor(refuseUnary), grpc.StreamInterceptor(p.guardStream),
			grpc.StaticStreamWindowSize(window), grpc.StaticConnWindowSize(window),
			grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: patience}),
			grpc.KeepaliveParams(keepalive.ServerParameters{Time: time.Minute, Timeout: patience, MaxConnectionIdle: time.Minute}),
		),
		remote.WithDialOptions(
			grpc.WithTransportCredentials(secure), grpc.WithStreamInterceptor(p.openStream), grpc.WithNoProxy(),
			grpc.WithDisableRetry(), grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.DefaultConfig, MinConnectTimeout: patience}),
			grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 2 * patience, Timeout: patience}),
		))
	config.MaxRetryCount = 1
	return config, err
}

// Update follows a new view of the members and leases.
func (p *Peers) Update(view *persistence.View) {
	p.lookup.follow(view)
	p.provider.publish(view)
	p.eachLink(func(l *link) {
		if _, unused := l.state(); unused && p.provider.listed[l.address] == nil {
			p.links.Delete(l.address)
		}
	})
}

// Ask has the partition's owner serve the call. It never sends a call twice.
func (p *Peers) Ask(partition visit.Partition, call *actors.Call) error {
	grain := p.provider.cluster.IdentityLookup.Get(grains[partition])
	if grain == nil || grain.Address == p.address {
		return actors.ErrNotOwner
	}
	owner := p.linkTo(grain.Address)
	if owner == nil {
		return actors.ErrNotOwner
	}
	request := wire.NewRequest(call, p.local.ClusterTime()+time.Until(call.Deadline))
	request.Id = p.serial.Add(1)
	reply, err := owner.ask(grain.Id, request, call.Deadline)
	if err != nil {
		return err
	}
	return reply.Fill(call)
}

// Nudge wakes every other member. It is called from the goroutine that calls Update.
func (p *Peers) Nudge() {
	for address := range p.provider.listed {
		if l := p.linkTo(address); l != nil {
			l.send(parcel{grain: grains[0].Identity}, nil)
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

// Close lets the last replies go out, and closes the port. The library's graceful stop sleeps, and races with itself.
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
	p.eachLink(func(l *link) { l.hangUp(errEnded) })
	close(p.closed)
}

package cluster

import (
	"fmt"
	"net"
	"net/url"
	"strconv"
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"
	protocluster "github.com/asynkron/protoactor-go/cluster"

	"footprints/internal/visit"
	"footprints/persistence"
)

const grainKind = "partition"

var grains, partitionOf = nameGrains()

func nameGrains() (identities [visit.Partitions]*protocluster.ClusterIdentity, numbers map[string]visit.Partition) {
	numbers = map[string]visit.Partition{}
	for _, p := range visit.AllPartitions() {
		name := strconv.Itoa(int(p))
		identities[p], numbers[name] = protocluster.NewClusterIdentity(name, grainKind), p
	}
	return identities, numbers
}

// addressOf is a process's address among actors. gRPC dials the path; the incarnation tells it from
// earlier and later processes on the same port.
func addressOf(incarnation, hostPort string) string {
	return (&url.URL{Scheme: "passthrough", Host: incarnation, Path: "/" + hostPort}).String()
}

// isAddress reports whether addressOf could have made address.
func isAddress(address string) bool {
	u, err := url.Parse(address)
	return err == nil && len(u.Path) > 1 && addressOf(u.Host, u.Path[1:]) == address
}

// provider is the ClusterProvider. Its members are the live rows of the nodes table.
type provider struct {
	cluster *protocluster.Cluster
	started chan<- error

	// Proto.Cluster bans a member's id for good once it has been missing, so one that comes back
	// after a freeze or an outage is listed under a new id.
	listed    map[string]*protocluster.Member // by address
	addresses map[string]string               // by id, until the member has left
	joins     int
}

// StartMember is the last step of starting a Cluster.
func (p *provider) StartMember(c *protocluster.Cluster) error {
	c.Gossip.Shutdown() // Postgres is the only source of truth
	p.cluster, p.addresses = c, map[string]string{}
	p.started <- nil
	return nil
}

func (p *provider) StartClient(c *protocluster.Cluster) error { return p.StartMember(c) }
func (*provider) Shutdown(bool) error                         { return nil }

func (p *provider) publish(view *persistence.View) {
	var members protocluster.Members
	listed := map[string]*protocluster.Member{}
	for _, m := range view.Members {
		if !m.Live || m.Address == "" {
			continue
		}
		address := addressOf(m.Incarnation, m.Address)
		member := p.listed[address]
		if member == nil {
			host, port, _ := net.SplitHostPort(m.Address)
			number, _ := strconv.ParseUint(port, 10, 16)
			p.joins++
			member = &protocluster.Member{Id: fmt.Sprint(m.Incarnation, ".", p.joins), Host: host, Port: int32(number), Kinds: []string{grainKind}}
			p.addresses[member.Id] = address
		}
		listed[address], members = member, append(members, member)
	}
	p.listed = listed
	p.cluster.MemberList.UpdateClusterTopology(members)
}

// onLeave has left called with the address of each member that leaves the topology, from within publish.
func (p *provider) onLeave(left func(address string)) {
	p.cluster.ActorSystem.EventStream.Subscribe(func(event any) {
		if topology, ok := event.(*protocluster.ClusterTopology); ok {
			for _, member := range topology.Left {
				left(p.addresses[member.Id])
				delete(p.addresses, member.Id)
			}
		}
	})
}

// lookup is the IdentityLookup. A grain is where its partition's lease is, so it places and caches nothing.
type lookup struct {
	current atomic.Pointer[inboxes]
}

// inboxes is where one view says that calls go. It is never modified, only replaced.
type inboxes struct {
	ofPartition [visit.Partitions]*actor.PID
	ofMember    map[string]*actor.PID // by incarnation, for the live members
}

// Get returns the inbox of the grain's owner, or nil while it has no live one.
func (l *lookup) Get(grain *protocluster.ClusterIdentity) *actor.PID {
	if p, ok := partitionOf[grain.Identity]; ok {
		return l.current.Load().ofPartition[p]
	}
	return nil
}

func (l *lookup) Setup(*protocluster.Cluster, []string, bool)       { l.current.Store(&inboxes{}) }
func (*lookup) RemovePid(*protocluster.ClusterIdentity, *actor.PID) {}
func (l *lookup) Shutdown()                                         { l.current.Store(&inboxes{}) }

func (l *lookup) follow(view *persistence.View) {
	next := &inboxes{ofMember: map[string]*actor.PID{}}
	for _, m := range view.Members {
		if m.Live && m.Address != "" {
			next.ofMember[m.Incarnation] = actor.NewPID(addressOf(m.Incarnation, m.Address), inboxName)
		}
	}
	for p, lease := range view.Leases {
		if lease.Live {
			next.ofPartition[p] = next.ofMember[lease.Incarnation]
		}
	}
	l.current.Store(next)
}

package actors

import (
	"footprints/actors/leases"
	"footprints/internal/visit"
)

func (n *Node) newLeaseManager() *leases.Manager {
	config := leases.Config{
		Store: n.config.Store, Log: n.log, Feed: n.feed, Partitions: leasedPartitions{n}, Clock: n.clock,
		Logger: n.config.Logger, OnFailure: n.fail,
		Journal: n.log.ID(), JournalInPostgres: n.config.Journal == nil, Incarnation: n.system.ID, Database: n.log.Database(), Lease: n.config.Lease,
	}
	if n.config.Peers != nil {
		config.Peers = nodePeers{n.config.Peers, n}
	}
	return leases.New(config)
}

// Wake has the node look at the leases now.
func (n *Node) Wake() { n.leases.Wake() }

type leasedPartitions struct{ node *Node }

func (l leasedPartitions) Open(p visit.Partition)  { l.node.partitions[p].do((*partition).open) }
func (l leasedPartitions) Close(p visit.Partition) { l.node.partitions[p].do((*partition).close) }

// nodePeers starts the peers on behalf of one node.
type nodePeers struct {
	Peers
	node *Node
}

func (p nodePeers) Start() (address, key string, err error) {
	return p.Peers.Start(p.node.system, p.node)
}

package actors

import (
	"context"
	"time"

	"footprints/actors/cluster"
	"footprints/actors/command"
)

// peerPort joins a node to its cluster. It is the leases.Peers of the lease manager, and the cluster.Local of the transport.
type peerPort struct {
	*cluster.Peers
	node *Node
}

func (p peerPort) Start() (address, fingerprints string, err error) {
	return p.Peers.Start(p.node.system, p)
}
func (p peerPort) Wake()                      { p.node.leases.Wake() }
func (p peerPort) ClusterTime() time.Duration { return p.node.clock.ClusterTime() }

// Serve validates a peer's commands again, since one that Postgres would refuse must never reach the journal.
func (p peerPort) Serve(ctx context.Context, deadline time.Time, commands []command.Command, replies []command.Reply) {
	valid := make([]int, 0, len(commands))
	for i, c := range commands {
		if replies[i].Err = c.Validate(); replies[i].Err == nil {
			valid = append(valid, i)
		}
	}
	batch{ctx, deadline, commands, replies}.only(valid, func(b batch) { p.node.owner.Serve(b.ctx, b.deadline, b.commands, b.replies) })
}

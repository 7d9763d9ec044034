package actors

import (
	"time"

	"footprints/persistence"
	"footprints/persistence/writebehind"
)

// Status describes a node, and the cluster as of its latest renewal.
type Status struct {
	Journal    string // the node's lasting id
	Clustered  bool
	Ready      bool
	PostgresUp bool
	RestoredAt time.Time // when the database was found to have gone back in time, if it was

	Spaces, SpaceBytes, MaxSpaceBytes int64
	Activations, Evictions            int64
	Backlog                           writebehind.Backlog

	Members []Member
	// Unclean lists the nodes that are gone and did not stop cleanly. Their journals may hold visits.
	Unclean []Member
	Unowned int // partitions
}

// Member is a node and the partitions that it holds.
type Member struct {
	persistence.Node
	Partitions []int
}

// Ready reports whether the node can serve.
func (n *Node) Ready() bool { return n.leases.Routes().Valid() }

// Status needs nothing from Postgres.
func (n *Node) Status() Status {
	r, spaces := n.leases.Routes(), n.owner.Stats()
	s := Status{
		Journal: n.log.ID(), Clustered: n.config.Peers != nil, Ready: r.Valid(), PostgresUp: !r.PostgresDown, RestoredAt: r.RestoredAt,
		Spaces: spaces.Active, SpaceBytes: spaces.Bytes, MaxSpaceBytes: spaces.MaxBytes,
		Activations: spaces.Activations, Evictions: spaces.Evictions, Backlog: n.log.Backlog(),
	}
	held := map[string][]int{}
	for p, lease := range r.View.Leases {
		if lease.Live {
			held[lease.Incarnation] = append(held[lease.Incarnation], p)
		}
		if r.Owners[p] == "" {
			s.Unowned++
		}
	}
	for _, m := range r.View.Members {
		if m.Live {
			s.Members = append(s.Members, Member{m, held[m.Incarnation]})
		} else if !m.JournalInPostgres {
			s.Unclean = append(s.Unclean, Member{Node: m})
		}
	}
	return s
}

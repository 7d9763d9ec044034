package actors

import (
	"errors"
	"strconv"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"footprints/internal/visit"
	"footprints/persistence"
)

// Op says what a Call asks for. The numbers travel between nodes: add to the end.
type Op uint8

// Each Op names the fields of Call that it reads, and those that it fills in.
const (
	OpRecord   Op = iota + 1 // Visits, Backfill -> Results, which must be as long and all Undecided
	OpVisitors               // Query -> Page
	OpStats                  // Query.Space, Edges of today -> Stats
	OpCounts                 // Query.Space, Edges -> Counts
	OpMarkSeen               // Query.Space, Until
	OpEvents                 // Query.Space, Cursor -> Events, Cursor
	OpSync                   // Partitions, Version -> Partitions, now those that this node does not own
	OpFlush                  // Partitions -> Partitions, likewise
)

// Call is one request to the owner of a space, with room for its answer. It is all that nodes send each other.
type Call struct {
	Op       Op
	Deadline time.Time

	Visits     []visit.Visit
	Backfill   bool
	Query      visit.PageQuery
	Edges      []visit.Time
	Until      visit.Time
	Version    int64
	Cursor     uint64
	Partitions []visit.Partition

	Results []visit.Result
	Page    visit.Page
	Stats   visit.Stats
	Counts  []int64
	Events  []visit.Event
}

var (
	// ErrNotOwner means that a Call reached no owner and did nothing, so it may be sent again.
	ErrNotOwner = errors.New("not the owner of the partition")
	// ErrNoAnswer means that a Call was sent to another node, and may or may not have been carried out.
	ErrNoAnswer = errors.New("the owner of the partition did not answer")
)

// Peers carries calls to the other nodes of a cluster.
type Peers interface {
	// Start opens the peer port, and returns the address to reach it by and the fingerprint of the secret.
	Start(system *actor.ActorSystem, local Local) (address, key string, err error)
	// Update is given each new view of the members and leases, from one goroutine. It must not block.
	Update(view *persistence.View)
	// Ask has the partition's owner Serve the call, and returns by the call's deadline.
	// Its error is ErrNotOwner, ErrNoAnswer or a *visit.Error.
	Ask(partition visit.Partition, call *Call) error
	// Nudge calls Wake on every other member, without waiting. It is for the goroutine that calls Update.
	Nudge()
	// Receive runs in a partition's turn, for each message that the partition does not know. It must not block.
	Receive(ctx actor.Context)
	// Close may be called even if Start was not, or failed.
	Close()
}

// Local is what Peers may ask of their own node.
type Local interface {
	// Serve carries out a call on this node's own partitions. Its error is ErrNotOwner or a *visit.Error.
	Serve(call *Call) error
	// Wake has the node look at the leases now.
	Wake()
	// ClusterTime reads the clock that all nodes share.
	ClusterTime() time.Duration
}

// GrainName is the name of a partition's actor. Every node has all of them, open or not.
func GrainName(p visit.Partition) string { return "partition-" + strconv.Itoa(int(p)) }

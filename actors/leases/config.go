package leases

import (
	"context"
	"log/slog"
	"time"

	"footprints/internal/visit"
	"footprints/persistence"
	"footprints/persistence/writebehind"
)

// Config sets up a Manager.
type Config struct {
	Store      Store
	Log        Log
	Feed       Feed
	Peers      Peers // nil for a standalone node
	Partitions Partitions
	Clock      *Clock
	Logger     *slog.Logger
	// OnFailure is told why the node can serve no longer. It must not block.
	OnFailure func(error)

	Journal           string // the node's id
	JournalInPostgres bool
	Incarnation       string // new at each start
	Database          string // the id of the database that the journal belongs to
	Lease             time.Duration
}

// Store is the nodes and leases tables, as persistence.Store offers them.
type Store interface {
	Join(ctx context.Context, me *persistence.Node, lease, clusterTime time.Duration) error
	Renew(ctx context.Context, renewal *persistence.Renewal) (*persistence.View, error)
	Retire(ctx context.Context, journal string) error
}

// Log is the node's unflushed writes, as writebehind.Log offers them.
type Log interface {
	// Flush returns once Postgres holds every write appended before the call.
	Flush(ctx context.Context) error
	// Recover applies what other nodes left in the Postgres journal for the partitions. It is safe to repeat.
	Recover(ctx context.Context, partitions []visit.Partition) error
	Backlog() writebehind.Backlog
	// Applied, Compare and WentBack together detect a database that has lost flushes.
	Applied() persistence.Checkpoint
	Compare(confirmed, found persistence.Checkpoint)
	WentBack() bool
}

// Feed is the node's copy of the list of changes, as changes.Feed offers it.
type Feed interface {
	Version() int64
	Reach(ctx context.Context, version int64) error
	Refetch(ctx context.Context) error
}

// Peers is the transport to the other nodes. The Manager calls it from one goroutine at a time.
type Peers interface {
	// Start opens the peer port, and returns the address to reach it by and the fingerprints of the node's secrets.
	Start() (address, key string, err error)
	// Update is given each new view. It must not block.
	Update(view *persistence.View)
	// Nudge calls Wake on every other member, without waiting.
	Nudge()
}

// Partitions is the node's partitions, which start closed. Renewals wait for these calls, so they must do no I/O.
type Partitions interface {
	Open(p visit.Partition)
	// Close returns once nothing more of the partition can reach the journal.
	Close(p visit.Partition)
}

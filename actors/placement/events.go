package placement

import (
	"log/slog"

	"footprints/internal/visit"
	"footprints/persistence"
)

// Event is something that happened to a node.
type Event interface{ isEvent() }

type (
	// Tick says that it is time to renew: Machine.Due has passed.
	Tick struct{}
	// Wake brings the next renewal forward.
	Wake struct{}
	// Leave asks the node to hand its partitions over, and then to stop.
	Leave struct{}
	// Stop asks the node to close its partitions at once.
	Stop struct{}

	// Renewed answers Renew.
	Renewed struct {
		View     *persistence.View
		WentBack bool // the database lacks changes or flushes that it had confirmed
		Err      error
	}
	// FeedSynced answers SyncFeed.
	FeedSynced struct{ Err error }
	// Replayed answers Replay.
	Replayed struct{ Err error }
	// Flushed answers Flush.
	Flushed struct{ Err error }
)

// Action is something that the caller of Step must do. Actions are carried out in order.
// Renew, SyncFeed, Replay and Flush are each answered by one event, and only one of each is outstanding at a time.
type Action interface{ isAction() }

type (
	// Renew sends a renewal to Postgres. The caller fills in its readings of the cluster monotonic clock.
	Renew struct{ persistence.Renewal }
	// SyncFeed brings the change feed up to a version.
	SyncFeed struct {
		Version int64
		Refetch bool // the feed must first forget what it knows
	}
	// Replay applies what earlier owners of the partitions left in the Postgres journal.
	Replay struct{ Partitions []visit.Partition }
	// Flush writes to Postgres everything that the node has accepted so far.
	Flush struct{}

	// Open lets the partitions accept requests.
	Open struct{ Partitions []visit.Partition }
	// Close returns once nothing more of the partitions can reach the journal.
	Close struct{ Partitions []visit.Partition }
	// Publish replaces the routes that requests read.
	Publish struct{ Routes }
	// UpdatePeers gives the transport the latest members and owners.
	UpdatePeers struct{ View *persistence.View }
	// Nudge wakes every other member.
	Nudge struct{}

	// Joined says that the node has opened its first partitions, or why it could not.
	Joined struct{ Err error }
	// Stopped says that every partition is closed for good. Renewals go on, so that the node can flush under its leases.
	Stopped struct{}
	// Fail says why the node can serve no longer.
	Fail struct{ Err error }
	// Log is a line for the operator.
	Log struct {
		Level   slog.Level
		Message string
		Attrs   []any
	}
)

func (Tick) isEvent()       {}
func (Wake) isEvent()       {}
func (Leave) isEvent()      {}
func (Stop) isEvent()       {}
func (Renewed) isEvent()    {}
func (FeedSynced) isEvent() {}
func (Replayed) isEvent()   {}
func (Flushed) isEvent()    {}

func (Renew) isAction()       {}
func (SyncFeed) isAction()    {}
func (Replay) isAction()      {}
func (Flush) isAction()       {}
func (Open) isAction()        {}
func (Close) isAction()       {}
func (Publish) isAction()     {}
func (UpdatePeers) isAction() {}
func (Nudge) isAction()       {}
func (Joined) isAction()      {}
func (Stopped) isAction()     {}
func (Fail) isAction()        {}
func (Log) isAction()         {}

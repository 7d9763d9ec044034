// Package placement decides which partitions a node takes, serves and hands over. It is a pure state machine:
// events and the time go in, actions come out, and package leases carries them out.
//
// A node renews all of its leases in one round trip, which also releases and takes leases and returns a view of the
// cluster. A lease that it takes passes through these states:
//
//	taken -> replaying -> open -> draining -> releasing
//
// A partition is opened only after its earlier owners' journals have been replayed, and released only after a flush
// that began when it was already closed. The node stops answering a little before its leases can expire in Postgres,
// so two nodes never answer for one partition. The scripts in testdata show each race.
package placement

import (
	"log/slog"
	"slices"
	"time"

	"footprints/internal/visit"
	"footprints/persistence"
)

// Routes is what a node knows of the leases at one moment.
type Routes struct {
	// Local marks the partitions that are open on this node.
	Local [visit.Partitions]bool
	// Owners has the incarnation that serves each partition, or "" while none is known to.
	Owners [visit.Partitions]string
	// ValidUntil is when this node must stop answering for its partitions, unless it renews first.
	ValidUntil time.Time
	// Losses rises whenever a partition goes without a handover. A write that spans a rise is in doubt.
	Losses int
	// PostgresDown says that the latest renewal failed.
	PostgresDown bool
	// RestoredAt is when the database was last found to have gone back in time, or zero.
	RestoredAt time.Time
	// Supplanted says that a later process has joined with this node's journal.
	Supplanted bool
	// View is from the latest renewal that succeeded. It is never nil.
	View *persistence.View
}

type leaseState uint8

const (
	notHeld   leaseState = iota
	taken                // waits for a replay to begin
	replaying            // part of the Replay that is outstanding
	open
	draining  // closed, until its last writes are flushed
	releasing // flushed, until Postgres confirms that it is free
)

type heldLease struct {
	epoch int64 // zero when not held
	state leaseState
}

type phase uint8

const (
	joining phase = iota
	serving
	leaving
	stopped
)

// Machine is the placement state of one node. It is for one goroutine.
type Machine struct {
	me       persistence.Node
	database string
	lease    time.Duration

	phase        phase
	failed       bool
	joinDeadline time.Time
	held         [visit.Partitions]heldLease
	routes       Routes // Local and Owners are derived as it is published

	renewal       renewalState
	handover      handoverStep
	departure     departure
	replayRunning bool
	replayFailing bool

	actions []Action // of the current step
}

// New starts a member that has just joined the given database. A member with no address is a standalone node.
func New(me persistence.Node, database string, lease time.Duration, now time.Time) *Machine {
	return &Machine{me: me, database: database, lease: lease, joinDeadline: now.Add(2 * lease), routes: Routes{View: &persistence.View{}}}
}

// Step applies an event, and returns what to do about it. now is a reading of the node's monotonic clock.
func (m *Machine) Step(event Event, now time.Time) []Action {
	m.actions = nil
	switch e := event.(type) {
	case Tick:
		m.beginRenewal(now)
	case Wake:
		m.renewal.urgent = true
	case Renewed:
		m.reviewRenewal(e, now)
	case FeedSynced:
		m.finishRenewal(e.Err, now)
	case Replayed:
		m.finishReplay(e.Err, now)
	case Flushed:
		m.continueHandover(e.Err)
	case Leave:
		m.leave()
	case Stop:
		m.stop()
	}
	return m.actions
}

func (m *Machine) emit(action Action) { m.actions = append(m.actions, action) }

func (m *Machine) log(level slog.Level, message string, attrs ...any) {
	m.emit(Log{Level: level, Message: message, Attrs: attrs})
}

func (m *Machine) standalone() bool { return m.me.Address == "" }

// servesOffline reports whether the node goes on without Postgres. Nothing fences its journal,
// so it can never take back a lease that another server has had.
func (m *Machine) servesOffline() bool { return m.standalone() && !m.me.JournalInPostgres }

// inState lists the partitions that are in any of the states.
func (m *Machine) inState(states ...leaseState) (partitions []visit.Partition) {
	for p, h := range m.held {
		if slices.Contains(states, h.state) {
			partitions = append(partitions, visit.Partition(p))
		}
	}
	return partitions
}

func (m *Machine) setState(partitions []visit.Partition, state leaseState) {
	for _, p := range partitions {
		m.held[p].state = state
	}
}

func (m *Machine) heldCount() int { return visit.Partitions - len(m.inState(notHeld)) }

// open publishes last, so that no request is routed to a partition that is still closed.
func (m *Machine) open(partitions []visit.Partition) {
	if len(partitions) == 0 {
		return
	}
	m.emit(Open{partitions})
	m.setState(partitions, open)
	m.publish()
}

// drain publishes first, so that requests stop arriving before the partitions close.
func (m *Machine) drain(partitions []visit.Partition) {
	if len(partitions) == 0 {
		return
	}
	m.setState(partitions, draining)
	m.publish()
	m.emit(Close{partitions})
}

// lose gives up partitions without a handover.
func (m *Machine) lose(partitions []visit.Partition) {
	var wereOpen []visit.Partition
	for _, p := range partitions {
		if m.held[p].state == open {
			wereOpen = append(wereOpen, p)
		}
		m.held[p] = heldLease{}
	}
	m.routes.Losses++
	m.publish()
	if len(wereOpen) > 0 {
		m.emit(Close{wereOpen})
	}
}

func (m *Machine) publish() {
	r := m.routes
	for p, lease := range r.View.Leases {
		r.Local[p] = m.held[p].state == open
		switch {
		case r.Local[p]:
			r.Owners[p] = m.me.Incarnation
		case lease.Live && lease.Incarnation != m.me.Incarnation:
			r.Owners[p] = lease.Incarnation
		}
	}
	m.emit(Publish{r})
}

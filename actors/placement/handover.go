package placement

import (
	"log/slog"
	"slices"
	"time"

	"footprints/internal/visit"
	"footprints/persistence"
)

// quota is this node's even share of the partitions. The longest running members take the odd
// ones, so a join or a leave moves no more than it must.
func (m *Machine) quota() int {
	if m.me.State != persistence.Serving {
		return 0
	}
	if m.standalone() {
		return visit.Partitions
	}
	sharing := slices.DeleteFunc(slices.Clone(m.routes.View.Members), func(other persistence.Node) bool {
		return !other.Live || other.State != persistence.Serving
	})
	place := slices.IndexFunc(sharing, m.isMe)
	if place < 0 {
		return 0
	}
	return (visit.Partitions + len(sharing) - 1 - place) / len(sharing)
}

func (m *Machine) isMe(member persistence.Node) bool { return member.Incarnation == m.me.Incarnation }

// canTake reports whether the node is short of its quota while some partition has no live owner.
func (m *Machine) canTake() bool {
	return m.heldCount() < m.quota() && slices.ContainsFunc(m.routes.View.Leases[:], func(l persistence.Lease) bool { return !l.Live })
}

// beginReplay starts on the partitions that were taken since the last replay began.
func (m *Machine) beginReplay() {
	partitions := m.inState(taken)
	if m.replayRunning || m.phase == stopped || len(partitions) == 0 {
		return
	}
	m.replayRunning = true
	m.setState(partitions, replaying)
	m.emit(Replay{partitions})
}

// finishReplay opens what was replayed. A partition that was lost and taken again meanwhile is no longer
// replaying: its owner in between may have left more in the journal. After a failure the next renewal tries again.
func (m *Machine) finishReplay(err error, now time.Time) {
	m.replayRunning = false
	if m.phase == stopped {
		return
	}
	if err != nil {
		m.replayFailed(err)
		return
	}
	m.replayFailing = false
	m.open(m.inState(replaying))
	m.beginReplay()
	m.checkJoined(now)
}

func (m *Machine) replayFailed(err error) {
	m.setState(m.inState(replaying), taken)
	if m.phase == joining {
		m.fail(err)
		return
	}
	if !m.replayFailing {
		m.log(slog.LevelError, "cannot replay the journal of the last owner of some partitions, which stay closed; it will be tried again", "error", err)
	}
	m.replayFailing = true
	m.abandonDeparture()
}

// handoverStep names the flush that a handover is waiting for.
type handoverStep uint8

const (
	noHandover handoverStep = iota
	firstFlush              // while the partitions still serve, so that little is left for the time that they are closed
	finalFlush              // after they have closed
)

// surplus lists the open partitions beyond the quota.
func (m *Machine) surplus() []visit.Partition {
	partitions := m.inState(open)
	return partitions[min(m.quota(), len(partitions)):]
}

func (m *Machine) beginHandover() {
	if m.handover == noHandover && len(m.surplus()) > 0 {
		m.handover = firstFlush
		m.emit(Flush{})
	}
}

// continueHandover takes the step after a flush. After a failed one the node serves on, and a later renewal starts over.
func (m *Machine) continueHandover(err error) {
	step := m.handover
	m.handover = noHandover
	if err != nil {
		m.abandonDeparture()
	}
	switch {
	case m.phase == stopped:
		// The stop closed more partitions after this flush began, so their last writes may not be in it.
		// Nothing is released: the node flushes once more as it exits, and only then frees all of its leases.
	case err != nil:
		m.open(m.inState(draining))
	case step == finalFlush:
		m.setState(m.inState(draining), releasing)
		m.renewal.urgent = true
	case len(m.surplus()) > 0:
		m.drain(m.surplus())
		m.handover = finalFlush
		m.emit(Flush{})
	}
}

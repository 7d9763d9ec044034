package placement

import (
	"errors"
	"slices"
	"time"

	"footprints/internal/visit"
	"footprints/persistence"
)

// departureRounds is how many times each other member must renew after a release. A renewal that is
// under way may miss the release. The next one sees it, and is in force once a third has begun.
const departureRounds = 3

var errLeasesHeld = errors.New("another server holds leases on this database, or a long transaction has its partitions locked")

// checkJoined ends the join once all that the node could take is open. A standalone node needs every partition.
// A cluster node needs two renewals, because the first only tells it how many nodes share the partitions.
func (m *Machine) checkJoined(now time.Time) {
	if m.phase != joining || m.replayRunning {
		return
	}
	switch {
	case m.heldCount() == visit.Partitions, !m.standalone() && m.renewal.succeeded >= 2:
		m.phase = serving
		m.emit(Joined{})
	case m.standalone() && now.After(m.joinDeadline):
		m.fail(errLeasesHeld)
	}
}

// departure counts the others' renewals since a leaving node released its last lease.
// Until they all route by that, they may still send it requests, and have to be told to send them elsewhere.
type departure struct {
	rounds    int
	renewedAt map[string]time.Time // by incarnation, at the start of this round; nil before the release
}

func (m *Machine) leave() {
	switch {
	case m.standalone(), m.routes.PostgresDown:
		m.stop()
	case m.phase != stopped:
		m.phase, m.me.State = leaving, persistence.Leaving
	}
}

// checkDeparture stops a leaving node once no other member can still route to it.
func (m *Machine) checkDeparture() {
	members := m.routes.View.Members
	announced := slices.ContainsFunc(members, func(other persistence.Node) bool { return m.isMe(other) && other.State == persistence.Leaving })
	if m.phase != leaving || !announced || m.heldCount() > 0 {
		return
	}
	d := &m.departure
	others := slices.DeleteFunc(slices.Clone(members), func(other persistence.Node) bool { return !other.Live || m.isMe(other) })
	if slices.ContainsFunc(others, func(other persistence.Node) bool { return other.RenewedAt.Equal(d.renewedAt[other.Incarnation]) }) {
		return
	}
	if d.rounds == departureRounds || len(others) == 0 {
		m.stop()
		return
	}
	d.rounds++
	d.renewedAt = map[string]time.Time{}
	for _, other := range others {
		d.renewedAt[other.Incarnation] = other.RenewedAt
	}
}

// abandonDeparture stops a leaving node that cannot complete its handover.
func (m *Machine) abandonDeparture() {
	if m.phase == leaving {
		m.stop()
	}
}

// anyLeaving reports whether a member is about to stop, after which it can nudge nobody.
func (m *Machine) anyLeaving() bool {
	return slices.ContainsFunc(m.routes.View.Members, func(other persistence.Node) bool { return other.Live && other.State == persistence.Leaving })
}

// stop closes every partition and keeps the leases.
func (m *Machine) stop() {
	if m.phase == stopped {
		return
	}
	m.phase, m.me.State, m.renewal.urgent = stopped, persistence.Leaving, true
	m.drain(m.inState(open))
	m.emit(Stopped{})
}

// fail stops a node that could not join, or whose leases can no longer be trusted.
func (m *Machine) fail(why error) {
	if m.failed {
		return
	}
	m.failed = true
	m.lose(visit.AllPartitions())
	if m.phase == joining {
		m.emit(Joined{why})
	} else {
		m.emit(Fail{why})
	}
	m.stop()
}

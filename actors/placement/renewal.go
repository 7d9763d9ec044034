package placement

import (
	"errors"
	"log/slog"
	"time"

	"footprints/internal/visit"
	"footprints/persistence"
)

// minPause is the shortest time between renewals, however many waiting requests wake the node.
const minPause = 25 * time.Millisecond

var (
	errTablesReplaced = errors.New("the database's tables were replaced while this server ran")
	errSupplanted     = errors.New("another server has started on a copy of this data directory")
	errLeasesTaken    = errors.New("another server took this one's leases while it could not reach Postgres")
)

// renewalState follows a renewal through its two steps: the round trip, and then the change feed catching up with its view.
type renewalState struct {
	startedAt, endedAt time.Time
	view               *persistence.View // waits for the feed
	succeeded          int
	healthySince       time.Time // when renewals resumed after the latest failure or lapse
	urgent             bool      // the next one should come as soon as it may
	refetch            bool      // the feed still holds changes from before a restore
}

// Due is when the next Tick should come. The caller sends none while a renewal is outstanding.
func (m *Machine) Due() time.Time {
	pause := m.lease / 6
	switch {
	case m.renewal.urgent, m.phase == joining, m.phase == leaving:
		pause = 0
	case m.routes.PostgresDown, m.canTake(), m.anyLeaving():
		pause /= 5
	}
	return m.renewal.endedAt.Add(max(pause, minPause))
}

func (m *Machine) beginRenewal(now time.Time) {
	lapsed := m.renewal.succeeded > 0 && now.After(m.routes.ValidUntil)
	if m.routes.PostgresDown || lapsed {
		m.renewal.healthySince = now
	}
	m.renewal.startedAt, m.renewal.urgent = now, false

	r := persistence.Renewal{Me: m.me, Lease: m.lease, Take: max(m.quota()-m.heldCount(), 0), Release: map[visit.Partition]int64{}}
	// After an outage every lease has expired. Their holders get half a lease to come back before any is seized.
	r.Seize = r.Take > 0 && (m.standalone() || now.Sub(m.renewal.healthySince) > m.lease/2)
	for _, p := range m.inState(releasing) {
		r.Release[p] = m.held[p].epoch
	}
	m.emit(Renew{r})
}

// reviewRenewal looks for what should never happen to a database, before anything acts on the view.
func (m *Machine) reviewRenewal(e Renewed, now time.Time) {
	if e.Err != nil {
		m.finishRenewal(e.Err, now)
		return
	}
	excluded := e.View.Excludes(&m.me)
	switch {
	case e.View.Database != m.database:
		m.fail(errTablesReplaced)
	case e.View.Supplants(&m.me):
		m.routes.Supplanted = true
		m.fail(errSupplanted)
	case excluded != nil && !m.servesOffline():
		m.fail(excluded)
	case e.WentBack || m.epochWentBack(e.View):
		m.log(slog.LevelError, "the database has gone back in time, as after a restore from a backup: "+
			"visits flushed since the backup are lost, and removals and erasures since then must be repeated")
		m.routes.RestoredAt, m.renewal.refetch = now, true
		m.lose(visit.AllPartitions())
	}
	m.renewal.view = e.View
	m.emit(SyncFeed{Version: e.View.Version, Refetch: m.renewal.refetch})
}

func (m *Machine) epochWentBack(view *persistence.View) bool {
	for p, h := range m.held {
		if view.Leases[p].Epoch < h.epoch {
			return true
		}
	}
	return false
}

// finishRenewal acts on the view. A renewal counts only once the feed has caught up with it,
// so a node that may answer knows every removal from before its latest renewal.
func (m *Machine) finishRenewal(err error, now time.Time) {
	m.renewal.endedAt = now
	if err != nil {
		m.renewalFailed(err, now)
		return
	}
	if m.routes.PostgresDown {
		m.log(slog.LevelInfo, "Postgres is answering again")
	}
	m.renewal.succeeded++
	m.renewal.refetch = false
	m.routes.View, m.routes.PostgresDown = m.renewal.view, false
	// The lease runs on Postgres's clock from some time after the renewal began. A tenth is left for drift.
	m.routes.ValidUntil = m.renewal.startedAt.Add(m.lease * 9 / 10)

	moved := m.followView()
	m.publish()
	if !m.standalone() {
		m.emit(UpdatePeers{m.routes.View})
		// The others renew at once, and so route by the change, make room for a joiner or take over from a leaver.
		if moved || m.phase == leaving || m.renewal.succeeded == 1 {
			m.emit(Nudge{})
		}
	}
	m.beginReplay()
	m.beginHandover()
	m.checkJoined(now)
	m.checkDeparture()
}

func (m *Machine) renewalFailed(err error, now time.Time) {
	if m.phase == joining {
		m.fail(err)
		return
	}
	if !m.routes.PostgresDown {
		m.log(slog.LevelError, "cannot renew the leases, because Postgres is not answering", "error", err)
	}
	m.routes.PostgresDown = true
	// A standalone node with a disk journal serves on without Postgres. A failure that took a whole lease
	// may mean that the process was frozen and has been replaced, so then it asks again first.
	if m.servesOffline() && m.phase != stopped && now.Sub(m.renewal.startedAt) < m.lease {
		m.routes.ValidUntil = now.Add(m.lease)
	}
	m.publish()
	m.abandonDeparture()
}

// followView makes the held leases match the view, and reports whether any changed hands.
func (m *Machine) followView() (moved bool) {
	if m.phase == stopped {
		return false
	}
	var changed, lost []visit.Partition
	for _, p := range visit.AllPartitions() {
		h := m.held[p]
		if h.epoch == m.myEpoch(p) {
			continue
		}
		changed = append(changed, p)
		if h.state != notHeld && h.state != releasing {
			lost = append(lost, p)
		}
	}
	if len(lost) > 0 {
		if m.servesOffline() {
			m.fail(errLeasesTaken)
			return true
		}
		m.log(slog.LevelWarn, "this node's leases expired and were taken from it; it is rejoining", "partitions", len(lost))
		m.lose(lost)
	}
	for _, p := range changed {
		m.held[p] = heldLease{}
		if epoch := m.myEpoch(p); epoch != 0 {
			m.held[p] = heldLease{epoch: epoch, state: taken}
		}
	}
	return len(changed) > 0
}

// myEpoch is the epoch of a lease that the view gives to this node, and zero for any other.
func (m *Machine) myEpoch(p visit.Partition) int64 {
	if lease := m.routes.View.Leases[p]; lease.Incarnation == m.me.Incarnation {
		return lease.Epoch
	}
	return 0
}

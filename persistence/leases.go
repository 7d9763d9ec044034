package persistence

import (
	"context"
	"fmt"
	"slices"
	"time"

	"footprints/internal/visit"
)

// NodeState is how a node stands towards the partitions.
type NodeState string

// The states of a node.
const (
	Serving NodeState = "serving"
	Leaving NodeState = "leaving" // takes no more partitions
	Stopped NodeState = "stopped" // and left nothing in its journal
)

const nodeIsLive = `state <> 'stopped' AND expires_at > clock_timestamp()`

// Member is one process that serves, or served, one data directory.
type Member struct {
	Journal    string
	Run        string // new at each start
	Address    string // empty for a lone node
	ClusterKey string
	State      NodeState
	Live       bool
	StartedAt  time.Time
	RenewedAt  time.Time
	Flushed    time.Duration // Postgres has all that it accepted before this steady time
}

// Lease says who owns a partition.
type Lease struct {
	Run   string // empty when the partition is free
	Epoch int64  // rises with each new owner
	Live  bool
}

// View is the state of the cluster at one renewal.
type View struct {
	Members     []Member // all but the stopped ones, longest running first
	Leases      [visit.Partitions]Lease
	Database    string
	Version     int64      // of the latest change
	Applied     Checkpoint // of this node's journal
	ClusterTime time.Duration
}

// ClusterTime reads the steady clock, which the limiter and the retry keys run on. Each node carries
// it forward by its monotonic clock and reports it when renewing, so it goes on through restarts and
// handovers. The database's wall clock only bridges the time since the last report.
func (s *Store) ClusterTime(ctx context.Context) (time.Duration, error) {
	var steady int64
	err := s.control.QueryRow(ctx, `SELECT coalesce(
		(SELECT steady + greatest(extract(epoch FROM clock_timestamp() - renewed_at), 0) * 1e9 FROM footprints.nodes ORDER BY steady DESC LIMIT 1),
		extract(epoch FROM clock_timestamp()) * 1e9)::bigint`).Scan(&steady)
	return time.Duration(steady), err
}

// Join enters me as a member, unless another live member could not work with it. It sets me.StartedAt.
func (s *Store) Join(ctx context.Context, me *Member, lease, steady time.Duration) error {
	return s.write(ctx, s.control, func(t *tx) error {
		t.queue(`SELECT FROM footprints.meta FOR UPDATE`) // one at a time
		t.scan([]any{&me.StartedAt}, `SELECT greatest(clock_timestamp(),
			(SELECT started_at + interval '1 microsecond' FROM footprints.nodes WHERE journal = $1))`, me.Journal)
		var view View
		t.readMembers(&view)
		if err := t.send(ctx); err != nil {
			return err
		}
		if err := view.conflict(me); err != nil {
			return err
		}
		t.queueReport(me, lease, steady)
		return nil
	})
}

// Supplants reports whether a later process has joined with me's journal.
func (v *View) Supplants(me *Member) bool {
	return slices.ContainsFunc(v.Members, func(m Member) bool { return m.Journal == me.Journal && m.StartedAt.After(me.StartedAt) })
}

// Excludes explains why me cannot serve beside those who joined while it seemed dead, if it cannot.
func (v *View) Excludes(me *Member) error {
	later := View{Members: slices.DeleteFunc(slices.Clone(v.Members), func(m Member) bool { return !m.StartedAt.After(me.StartedAt) })}
	return later.conflict(me)
}

// conflict explains why me cannot serve beside the other members, if it cannot.
func (v *View) conflict(me *Member) error {
	for _, other := range v.Members {
		switch {
		case other.Journal == me.Journal || !other.Live:
		case me.Address == "" || other.Address == "":
			return fmt.Errorf("another server (node %s) is using this database and holds its leases: "+
				"stop it, or start every server with --cluster-listen and the same --cluster-secret", other.Journal)
		case me.ClusterKey != other.ClusterKey:
			return fmt.Errorf("--cluster-secret is not the one that the running node at %s has", other.Address)
		}
	}
	return nil
}

// Renewal is what a member asks for as it renews its leases.
type Renewal struct {
	Me          *Member
	Lease       time.Duration
	ClusterTime time.Duration
	Release     map[visit.Partition]int64 // with its epoch, so that a renewal that arrives late frees no later lease
	Take        int                       // at most this many more partitions: its own journal's first, then free ones
	Seize       bool                      // and those whose lease has expired
}

// Renew reports a member as alive, which renews its leases; releases and takes leases; and returns the View after all that.
// It is one round trip, so a process that freezes cannot leave it half done with locks held.
func (s *Store) Renew(ctx context.Context, r *Renewal) (*View, error) {
	view := &View{}
	err := s.write(ctx, s.control, func(t *tx) error {
		me := r.Me
		t.queueReport(me, r.Lease, r.ClusterTime)
		if len(r.Release) > 0 {
			epochs := make([]int64, visit.Partitions)
			for partition, epoch := range r.Release {
				epochs[partition] = epoch
			}
			t.queue(`UPDATE footprints.leases SET journal = NULL, run = NULL WHERE run = $1 AND epoch = ($2::bigint[])[partition + 1]`, me.Run, epochs)
		}
		if r.Seize {
			// A member that froze or was cut off in mid-flush still holds the locks that its successor needs.
			t.queue(endWrites+`xact_start < clock_timestamp() - $1::interval AND application_name IN (
				SELECT 'footprints ' || journal || ' ' || run FROM footprints.nodes WHERE expires_at < clock_timestamp())`, r.Lease/2)
		}
		if r.Take > 0 {
			// With a silent node's row locked, its next renewal has to wait, and then sees what it has lost.
			t.queue(`WITH silent AS (SELECT journal FROM footprints.nodes WHERE $3 AND expires_at < clock_timestamp() FOR SHARE SKIP LOCKED)
				UPDATE footprints.leases SET journal = $1, run = $2, epoch = epoch + 1
				WHERE partition = ANY (ARRAY(
					SELECT partition FROM footprints.leases JOIN footprints.partitions ON number = partition
					WHERE run IS NULL OR (run <> $2 AND (journal = $1 OR journal = ANY (ARRAY(TABLE silent))))
					ORDER BY journal IS DISTINCT FROM $1, partition LIMIT $4 FOR UPDATE SKIP LOCKED))
				AND EXISTS (SELECT FROM footprints.nodes WHERE journal = $1 AND run = $2)`,
				me.Journal, me.Run, r.Seize, r.Take)
			// What an earlier run held beyond this one's share need not wait to expire: its journal has been replayed.
			t.queue(`UPDATE footprints.leases SET journal = NULL, run = NULL WHERE journal = $1 AND run <> $2
				AND EXISTS (SELECT FROM footprints.nodes WHERE journal = $1 AND run = $2)`, me.Journal, me.Run)
		}
		t.readMembers(view)
		var (
			partition int16
			lease     Lease
		)
		t.each([]any{&partition, &lease.Run, &lease.Epoch}, func() error {
			lease.Live = slices.ContainsFunc(view.Members, func(m Member) bool { return m.Live && m.Run == lease.Run })
			view.Leases[partition] = lease
			return nil
		}, `SELECT partition, coalesce(run, ''), epoch FROM footprints.leases`)
		t.scan([]any{&view.Database, &view.Version, &view.Applied, (*int64)(&view.ClusterTime)},
			`SELECT database_id, version, `+appliedSQL+`, (SELECT max(steady) FROM footprints.nodes) FROM footprints.meta`, me.Journal)
		return nil
	})
	return view, err
}

// Retire records that a journal is empty and its server gone, and frees its leases.
func (s *Store) Retire(ctx context.Context, journal string) error {
	return s.write(ctx, s.control, func(t *tx) error {
		t.queue(`UPDATE footprints.nodes SET state = 'stopped' WHERE journal = $1`, journal)
		t.queue(`UPDATE footprints.leases SET journal = NULL, run = NULL WHERE journal = $1`, journal)
		return nil
	})
}

// queueReport leaves the row alone if a later process has claimed the journal.
func (t *tx) queueReport(me *Member, lease, steady time.Duration) {
	t.queue(`INSERT INTO footprints.nodes AS n (journal, run, address, cluster_key, state, started_at, renewed_at, expires_at, steady, flushed)
		VALUES ($1, $2, $3, $4, $5, $6, clock_timestamp(), clock_timestamp() + $7, $8, $9)
		ON CONFLICT (journal) DO UPDATE SET (run, address, cluster_key, state, started_at, renewed_at, expires_at, steady, flushed) =
			($2, $3, $4, $5, $6, excluded.renewed_at, excluded.expires_at, $8, $9)
		WHERE n.started_at <= $6`,
		me.Journal, me.Run, me.Address, me.ClusterKey, string(me.State), me.StartedAt, lease, int64(steady), int64(me.Flushed))
}

func (t *tx) readMembers(view *View) {
	var m Member
	t.each([]any{&m.Journal, &m.Run, &m.Address, &m.ClusterKey, &m.State, &m.Live, &m.StartedAt, &m.RenewedAt, (*int64)(&m.Flushed)},
		func() error { view.Members = append(view.Members, m); return nil },
		`SELECT journal, run, address, cluster_key, state, `+nodeIsLive+`, started_at, renewed_at, flushed
		FROM footprints.nodes WHERE state <> 'stopped' ORDER BY started_at, journal`)
}

package persistence

import (
	"context"
	"slices"
	"time"

	"footprints/internal/visit"
)

// Lease says who owns a partition.
type Lease struct {
	Incarnation string // empty when the partition is free
	Epoch       int64  // rises with each new owner
	Live        bool
}

// View is the state of the cluster at one renewal.
type View struct {
	Members     []Node // all but the stopped ones, longest running first
	Leases      [visit.Partitions]Lease
	Database    string
	Version     int64      // of the latest change
	Applied     Checkpoint // of this node's journal
	ClusterTime time.Duration
}

// Supplants reports whether a later process has joined with me's journal.
func (v *View) Supplants(me *Node) bool {
	return slices.ContainsFunc(v.Members, func(m Node) bool { return m.Journal == me.Journal && m.StartedAt.After(me.StartedAt) })
}

// Excludes explains why me cannot serve beside those who joined while it seemed dead, if it cannot.
func (v *View) Excludes(me *Node) error {
	return conflict(me, slices.DeleteFunc(slices.Clone(v.Members), func(m Node) bool { return !m.StartedAt.After(me.StartedAt) }))
}

// Renewal is what a member asks for as it renews its leases.
type Renewal struct {
	Me          Node
	Lease       time.Duration
	ClusterTime time.Duration
	Release     map[visit.Partition]int64 // with its epoch, so that a renewal that arrives late frees no later lease
	Take        int                       // at most this many more partitions: its own journal's first, then free ones
	Seize       bool                      // and those whose lease has expired
}

// Renew reports a member as alive, which renews its leases; releases and takes leases; and returns the View after all that.
// Its transaction is one round trip, so a process that freezes cannot leave it half done with locks held.
func (s *Store) Renew(ctx context.Context, r *Renewal) (*View, error) {
	newest := s.newestVersion.Load()
	view, err := s.renew(ctx, r)
	s.noteRenewal(err)
	if err == nil && view.Version < newest {
		// The database has gone back in time. The node reports that and starts afresh, so reads go on from here.
		s.newestVersion.Store(view.Version)
	}
	return view, err
}

func (s *Store) renew(ctx context.Context, r *Renewal) (*View, error) {
	if r.Seize {
		// A member that froze or was cut off in mid-flush still holds the locks that its successor needs.
		err := s.endWritesWhere(ctx, `xact_start < clock_timestamp() - $1::interval AND application_name IN (
			SELECT 'footprints ' || journal || ' ' || incarnation FROM footprints.nodes WHERE expires_at < clock_timestamp())`, r.Lease/2)
		if err != nil {
			return nil, err
		}
	}
	view := &View{}
	err := s.write(ctx, s.control, func(t *tx) error {
		t.queueReport(&r.Me, r.Lease, r.ClusterTime)
		t.queueRelease(r)
		t.queueTake(r)
		// A node with a Postgres journal has a new id at each start. The row of one that is gone is deleted once this row carries the clock on.
		t.queue(`DELETE FROM footprints.nodes WHERE journal = ANY (ARRAY(SELECT journal FROM footprints.nodes
			WHERE journal_in_postgres AND NOT (`+nodeIsLive+`) AND cluster_time <= $1
				AND NOT EXISTS (SELECT FROM footprints.leases WHERE journal = nodes.journal)
				AND NOT EXISTS (SELECT FROM footprints.journal_writers WHERE node = nodes.journal)
			FOR UPDATE SKIP LOCKED))`, int64(r.ClusterTime))
		t.readView(view, r.Me.Journal)
		return nil
	})
	return view, err
}

func (t *tx) queueRelease(r *Renewal) {
	if len(r.Release) == 0 {
		return
	}
	epochs := make([]int64, visit.Partitions)
	for partition, epoch := range r.Release {
		epochs[partition] = epoch
	}
	t.queue(`UPDATE footprints.leases SET journal = NULL, incarnation = NULL
		WHERE incarnation = $1 AND epoch = ($2::bigint[])[partition + 1]`, r.Me.Incarnation, epochs)
}

func (t *tx) queueTake(r *Renewal) {
	if r.Take == 0 {
		return
	}
	const notSupplanted = `EXISTS (SELECT FROM footprints.nodes WHERE journal = $1 AND incarnation = $2)`
	if r.Seize {
		t.queueFenceExpired()
	}
	t.queue(`UPDATE footprints.leases SET journal = $1, incarnation = $2, epoch = epoch + 1
		WHERE partition = ANY (ARRAY(
			SELECT partition FROM footprints.leases JOIN footprints.partition_locks ON number = partition
			WHERE incarnation IS NULL OR (incarnation <> $2 AND journal = $1)
			ORDER BY journal IS DISTINCT FROM $1, partition LIMIT $3 FOR UPDATE SKIP LOCKED))
		AND `+notSupplanted, r.Me.Journal, r.Me.Incarnation, r.Take)
	// What an earlier incarnation held beyond this one's share need not wait to expire: its journal has been replayed.
	t.queue(`UPDATE footprints.leases SET journal = NULL, incarnation = NULL WHERE journal = $1 AND incarnation <> $2 AND `+notSupplanted,
		r.Me.Journal, r.Me.Incarnation)
}

func (t *tx) readView(view *View, journal string) {
	t.readNodes(view)
	var (
		partition int16
		lease     Lease
	)
	t.each([]any{&partition, &lease.Incarnation, &lease.Epoch}, func() error {
		lease.Live = slices.ContainsFunc(view.Members, func(m Node) bool { return m.Live && m.Incarnation == lease.Incarnation })
		view.Leases[partition] = lease
		return nil
	}, `SELECT partition, coalesce(incarnation, ''), epoch FROM footprints.leases`)
	t.scan([]any{&view.Database, &view.Version, &view.Applied, (*int64)(&view.ClusterTime)},
		`SELECT database_id, version, `+appliedSQL+`, (SELECT max(cluster_time) FROM footprints.nodes) FROM footprints.meta`, journal)
}

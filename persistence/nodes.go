package persistence

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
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

// conflictPollInterval is how often WaitOutConflicts looks at the member that is in the way.
const conflictPollInterval = 100 * time.Millisecond

// Node is the latest process that served one journal.
type Node struct {
	Journal           string // the node's id
	JournalInPostgres bool
	Incarnation       string // new at each start
	Address           string // empty for a standalone node
	ClusterKey        string // the fingerprints of its cluster secrets, separated by commas
	State             NodeState
	Live              bool // its lease has not expired
	StartedAt         time.Time
	RenewedAt         time.Time
	Flushed           time.Duration // the tables have all that it accepted before this cluster time
}

// ClusterTime reads the cluster monotonic clock. Nodes report it when they renew, so it goes on through
// restarts and handovers. The database's wall clock only bridges the time since the last report.
func (s *Store) ClusterTime(ctx context.Context) (time.Duration, error) {
	var now int64
	err := s.control.QueryRow(ctx, `SELECT coalesce(
		(SELECT cluster_time + greatest(extract(epoch FROM clock_timestamp() - renewed_at), 0) * 1e9
			FROM footprints.nodes ORDER BY cluster_time DESC LIMIT 1),
		extract(epoch FROM clock_timestamp()) * 1e9)::bigint`).Scan(&now)
	return time.Duration(now), err
}

// Join enters me as a member, and sets me.StartedAt. It returns a *ConflictError if a live member could not work with it.
func (s *Store) Join(ctx context.Context, me *Node, lease, clusterTime time.Duration) error {
	return s.write(ctx, s.control, func(t *tx) error {
		t.queue(`SELECT FROM footprints.meta FOR UPDATE`) // one at a time
		t.scan([]any{&me.StartedAt}, `SELECT greatest(clock_timestamp(),
			(SELECT started_at + interval '1 microsecond' FROM footprints.nodes WHERE journal = $1))`, me.Journal)
		var view View
		t.readNodes(&view)
		if err := t.send(ctx); err != nil {
			return err
		}
		if err := conflict(me, view.Members); err != nil {
			return err
		}
		t.queueReport(me, lease, clusterTime)
		return nil
	})
}

// Retire records that a journal is empty and its server gone, and frees its leases.
func (s *Store) Retire(ctx context.Context, journal string) error {
	return s.write(ctx, s.control, func(t *tx) error {
		t.queue(`UPDATE footprints.nodes SET state = 'stopped' WHERE journal = $1`, journal)
		t.queue(`UPDATE footprints.leases SET journal = NULL, incarnation = NULL WHERE journal = $1`, journal)
		return nil
	})
}

// queueReport renews me's row, unless a later process has claimed the journal.
func (t *tx) queueReport(me *Node, lease, clusterTime time.Duration) {
	t.queue(`INSERT INTO footprints.nodes AS n
			(journal, incarnation, address, cluster_key, state, started_at, renewed_at, expires_at, cluster_time, flushed, journal_in_postgres)
		VALUES ($1, $2, $3, $4, $5, $6, clock_timestamp(), clock_timestamp() + $7, $8, $9, $10)
		ON CONFLICT (journal) DO UPDATE
		SET (incarnation, address, cluster_key, state, started_at, renewed_at, expires_at, cluster_time, flushed, journal_in_postgres) =
			($2, $3, $4, $5, $6, excluded.renewed_at, excluded.expires_at, $8, $9, $10)
		WHERE n.started_at <= $6`,
		me.Journal, me.Incarnation, me.Address, me.ClusterKey, string(me.State), me.StartedAt, lease,
		int64(clusterTime), int64(me.Flushed), me.JournalInPostgres)
}

func (t *tx) readNodes(view *View) {
	var m Node
	t.each([]any{&m.Journal, &m.JournalInPostgres, &m.Incarnation, &m.Address, &m.ClusterKey, &m.State, &m.Live, &m.StartedAt, &m.RenewedAt, (*int64)(&m.Flushed)},
		func() error { view.Members = append(view.Members, m); return nil },
		`SELECT journal, journal_in_postgres, incarnation, address, cluster_key, state, `+nodeIsLive+`, started_at, renewed_at, flushed
		FROM footprints.nodes WHERE state <> 'stopped' ORDER BY started_at, journal`)
}

// ConflictError says that something cannot be done while a member is live.
type ConflictError struct {
	With    Node
	Message string
}

func (e *ConflictError) Error() string { return e.Message }

// conflict explains why me cannot serve beside the others, if it cannot.
func conflict(me *Node, others []Node) error {
	for _, other := range others {
		if other.Journal == me.Journal || !other.Live {
			continue
		}
		if me.Address == "" || other.Address == "" {
			return &ConflictError{other, fmt.Sprintf("another server (node %s) is using this database and holds its leases: "+
				"stop it, or start every server with --cluster-listen and the same --cluster-secret", other.Journal)}
		}
		if !shareSecret(me, &other) {
			return &ConflictError{other, "--cluster-secret has no secret in common with the running node at " + other.Address}
		}
	}
	return nil
}

func shareSecret(a, b *Node) bool {
	theirs := strings.Split(b.ClusterKey, ",")
	return slices.ContainsFunc(strings.Split(a.ClusterKey, ","), func(fingerprint string) bool { return slices.Contains(theirs, fingerprint) })
}

// WaitOutConflicts repeats attempt while it returns a *ConflictError, since the member in the way may have been killed a
// moment ago, or be leaving. It gives up once that member has renewed twice: one renewal can outlive its process.
// onWait, unless nil, is called once for each member that it waits for.
func WaitOutConflicts(ctx context.Context, attempt func() error, onWait func(Node)) error {
	var watched Node
	for renewals := 0; ; {
		err := attempt()
		conflict, ok := errors.AsType[*ConflictError](err)
		if !ok {
			return err
		}
		switch other := conflict.With; {
		case other.Journal != watched.Journal:
			renewals = 0
			if onWait != nil {
				onWait(other)
			}
		case other.State == Serving && !other.RenewedAt.Equal(watched.RenewedAt):
			renewals++
		}
		if renewals == 2 {
			return err
		}
		watched = conflict.With
		select {
		case <-ctx.Done():
			return errors.Join(ctx.Err(), err)
		case <-time.After(conflictPollInterval):
		}
	}
}

package writebehind

import (
	"context"
	"slices"

	"footprints/internal/visit"
	"footprints/persistence"
	"footprints/persistence/journal"
)

// pending is a copy of one space's unflushed records.
//
// Every merged read takes the copy first and the snapshot second. A record that leaves memory in
// between is then in the snapshot, and the snapshot's Checkpoint says which copied records it holds too.
type pending struct {
	key      visit.SpaceKey
	parts    []pendingPart
	oldest   int64 // the lowest Version
	last     journal.LSN
	orphaned bool
}

type pendingPart struct {
	segment int64
	records records
}

func (l *Log) copyPending(key visit.SpaceKey) pending {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := pending{key: key, oldest: persistence.NoRecords}
	take := func(s *segment) {
		if r := s.spaces[key]; r != nil {
			p.parts = append(p.parts, pendingPart{s.number, *r})
			p.oldest, p.last = min(p.oldest, r.oldest), s.last
			p.orphaned = p.orphaned || s.orphaned.Load()
		}
	}
	for _, s := range l.sealed {
		take(s)
	}
	take(l.open)
	return p
}

// fold returns what the records add to a snapshot.
func (p *pending) fold(head *persistence.Head) (*persistence.Delta, error) {
	d := &persistence.Delta{Key: p.key}
	for _, part := range p.parts {
		if !head.Covers(part.segment, p.key.Partition()) {
			if err := part.records.foldInto(d, head); err != nil {
				return nil, err
			}
		}
	}
	return d, nil
}

// settle must come before anything from a merged read is used. Records are not shown until they
// are on disk, and a change that one read has shown must be known to the next, from memory.
func (l *Log) settle(ctx context.Context, last journal.LSN, version int64) error {
	if err := l.WaitDurable(ctx, last); err != nil {
		return err
	}
	return l.Feed.Reach(ctx, version)
}

// Load fills in activations from Postgres and the pending writes, and returns the version of the
// latest change that they reflect. Their spaces must not append while it runs.
func (l *Log) Load(ctx context.Context, spaces []*persistence.Activation) (version int64, err error) {
	pendings := make([]pending, len(spaces))
	oldest, last := int64(persistence.NoRecords), journal.LSN(0)
	for i, a := range spaces {
		pendings[i] = l.copyPending(a.Key)
		oldest, last = min(oldest, pendings[i].oldest), max(last, pendings[i].last)
	}
	head, err := l.Store.Load(ctx, spaces, l.timeline(), oldest, l.ClusterTime())
	if err != nil {
		return 0, err
	}
	for i, a := range spaces {
		if len(pendings[i].parts) > 0 {
			d, err := pendings[i].fold(&head)
			if err != nil {
				return 0, err
			}
			addPending(a, d)
		}
		slices.SortFunc(a.Entries, newestFirst)
	}
	return head.Version, l.settle(ctx, last, head.Version)
}

// addPending needs no rows beyond the stored top: visits only move people up, so whoever is
// neither there nor pending with a later time stays below it.
func addPending(a *persistence.Activation, d *persistence.Delta) {
	a.SeenAt = max(a.SeenAt, d.SeenAt)
	a.QuotaUsed = append(a.QuotaUsed, d.QuotaUsed...)
	a.IdempotencyKeys = append(a.IdempotencyKeys, d.IdempotencyKeys...)
	a.Entries = slices.DeleteFunc(a.Entries, func(stored visit.Entry) bool {
		arrival := d.Find(stored.Key)
		if arrival != nil {
			arrival.Entry = arrival.Onto(&stored)
		}
		return arrival != nil
	})
	for i := range d.Arrivals {
		a.Entries = append(a.Entries, d.Arrivals[i].Entry)
	}
}

func newestFirst(a, b visit.Entry) int { return a.Compare(b.Position) }

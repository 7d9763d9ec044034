package writebehind

import (
	"context"
	"slices"

	"footprints/internal/visit"
	"footprints/persistence"
)

// readMerged calls fn with a snapshot of a space, and with what its pending writes add to that.
func (l *Log) readMerged(ctx context.Context, key visit.SpaceKey, fn func(*persistence.Snapshot, *persistence.Delta) error) error {
	p := l.copyPending(key)
	var version int64
	err := l.Store.ReadSpace(ctx, key, l.timeline(), p.oldest, func(snap *persistence.Snapshot) error {
		version = snap.Version
		deltas, err := snap.Fold(ctx, p.orphaned, func(head *persistence.Head) ([]*persistence.Delta, error) {
			d, err := p.fold(head)
			return []*persistence.Delta{d}, err
		})
		if err != nil {
			return err
		}
		return fn(snap, deltas[0])
	})
	if err != nil {
		return err
	}
	return l.settle(ctx, p.last, version)
}

// Page reads any page of a space's list, with visit counts.
func (l *Log) Page(ctx context.Context, key visit.SpaceKey, q *visit.PageQuery, page *visit.Page) error {
	return l.readMerged(ctx, key, func(snap *persistence.Snapshot, d *persistence.Delta) error {
		entries, err := mergedEntries(ctx, snap, d, q)
		*page = visit.Page{Entries: entries[:min(len(entries), q.Limit)], More: len(entries) > q.Limit, SeenAt: max(snap.SeenAt, d.SeenAt)}
		return err
	})
}

// mergedEntries returns the page, followed by at least one more entry if there is one.
func mergedEntries(ctx context.Context, snap *persistence.Snapshot, d *persistence.Delta, q *visit.PageQuery) ([]visit.Entry, error) {
	var entries []visit.Entry
	wanted := q.Limit + 1
	merged := map[visit.VisitorKey]bool{}

	// First the stored rows, as many as it takes to find enough that a pending visit has not moved off the page.
	for after := q.After; len(entries) < wanted; {
		limit := wanted + len(merged)
		stored, err := snap.Page(ctx, after, q.Since, limit)
		if err != nil {
			return nil, err
		}
		for _, e := range stored {
			after = e.Position
			if arrival := d.Find(e.Key); arrival != nil {
				e, merged[e.Key] = arrival.Onto(&e), true
			}
			if e.Follows(q.After) {
				entries = append(entries, e)
			}
		}
		if len(stored) < limit {
			break
		}
	}

	// Then the other pending visitors. A late visit may turn out to have a stored row above the page.
	candidates := slices.DeleteFunc(d.Arrivals, func(a persistence.Arrival) bool {
		return merged[a.Key] || a.At < q.Since || !a.Follows(q.After)
	})
	slices.SortFunc(candidates, func(a, b persistence.Arrival) int { return a.Compare(b.Position) })
	for enough := len(entries) + wanted; len(candidates) > 0 && len(entries) < enough; {
		next := candidates[:min(len(candidates), wanted)]
		candidates = candidates[len(next):]
		stored, err := snap.EntriesOf(ctx, next)
		if err != nil {
			return nil, err
		}
		for i := range next {
			old := stored[next[i].Key]
			if e := next[i].Onto(&old); e.Follows(q.After) {
				e.Count = max(e.Count, 1)
				entries = append(entries, e)
			}
		}
	}
	slices.SortFunc(entries, newestFirst)
	return entries, nil
}

// Stats reads a space's totals, leaving Allowance to its actor. today holds the edges of one bucket,
// and entries older than horizon have expired.
func (l *Log) Stats(ctx context.Context, key visit.SpaceKey, today []visit.Time, horizon visit.Time) (stats visit.Stats, err error) {
	err = l.readMerged(ctx, key, func(snap *persistence.Snapshot, d *persistence.Delta) error {
		visits, err := mergedCounts(ctx, snap, d, today)
		if err != nil {
			return err
		}
		unique, err := mergedUnique(ctx, snap, d, horizon)
		stats = visit.Stats{Total: snap.Total + d.Total, Anonymous: snap.Anonymous + d.Anonymous, Today: visits[0], Unique: unique}
		return err
	})
	return stats, err
}

func mergedUnique(ctx context.Context, snap *persistence.Snapshot, d *persistence.Delta, horizon visit.Time) (int64, error) {
	expired, err := snap.CountBefore(ctx, horizon)
	if err != nil {
		return 0, err
	}
	stored, err := snap.EntriesOf(ctx, d.Arrivals)
	unique := snap.Visitors - expired
	for i := range d.Arrivals {
		old, had := stored[d.Arrivals[i].Key]
		if counted := had && old.At >= horizon; !counted && d.Arrivals[i].At >= horizon {
			unique++
		}
	}
	return unique, err
}

// Counts reads how many visits a space had between each edge and the next.
func (l *Log) Counts(ctx context.Context, key visit.SpaceKey, edges []visit.Time) (visits []int64, err error) {
	err = l.readMerged(ctx, key, func(snap *persistence.Snapshot, d *persistence.Delta) error {
		visits, err = mergedCounts(ctx, snap, d, edges)
		return err
	})
	return visits, err
}

func mergedCounts(ctx context.Context, snap *persistence.Snapshot, d *persistence.Delta, edges []visit.Time) ([]int64, error) {
	h := visit.NewHistogram(edges)
	h.Add(d.Minutes)
	return h.Visits, snap.AddMinutes(ctx, h)
}

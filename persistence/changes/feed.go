// Package changes keeps a node's copy of the list of changes: the removals, blocks, imports and
// late replays that reached Postgres without going through a space's actor.
//
// Each space catches up with the list before it answers. A message to every space could be
// lost, or overtaken by a load; a numbered list cannot.
package changes

import (
	"context"
	"slices"
	"sort"
	"sync"
	"sync/atomic"

	"footprints/internal/visit"
	"footprints/persistence"
)

// keep is how many changes stay listed after pruning, which starts at twice as many.
const keep = 20_000

// Feed is safe for concurrent use.
type Feed struct {
	store    *persistence.Store
	list     atomic.Pointer[persistence.ChangeList] // never modified, only replaced
	fetching chan struct{}

	mu      sync.RWMutex
	cutoffs persistence.Tombstones
	grown   chan struct{}
}

// NewFeed starts with no changes; call Reach.
func NewFeed(store *persistence.Store) *Feed {
	f := &Feed{store: store, fetching: make(chan struct{}, 1), cutoffs: persistence.Tombstones{}, grown: make(chan struct{})}
	f.list.Store(&persistence.ChangeList{})
	return f
}

// Version is that of the latest change known.
func (f *Feed) Version() int64 { return f.list.Load().Version }

// After returns the changes after a version, and the version that they lead to.
// complete is false when some of them are no longer listed.
func (f *Feed) After(version int64) (changes []persistence.Change, latest int64, complete bool) {
	list := f.list.Load()
	if version == list.Version {
		return nil, version, true
	}
	return after(list.Changes, version), list.Version, version >= list.PrunedVersion
}

func after(changes []persistence.Change, version int64) []persistence.Change {
	return changes[sort.Search(len(changes), func(i int) bool { return changes[i].Version > version }):]
}

// Grown returns a channel that closes when the Feed next learns of a change.
func (f *Feed) Grown() <-chan struct{} {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.grown
}

// ErasedUntil is the latest date that a listed removal covers for an entry.
func (f *Feed) ErasedUntil(entry persistence.Scope) visit.Time {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.cutoffs.Covering(entry).Until
}

// ForgottenUntil is the latest date for which ErasedUntil may miss a removal, so that Postgres must be asked.
func (f *Feed) ForgottenUntil() visit.Time { return f.list.Load().PrunedUntil }

// Reach returns once the Feed knows every change up to version.
func (f *Feed) Reach(ctx context.Context, version int64) error {
	return f.fetch(ctx, func(known *persistence.ChangeList) *persistence.ChangeList {
		if known.Version >= version {
			return nil
		}
		return known
	})
}

// Refetch forgets what the Feed knew, for a database that has gone back in time.
func (f *Feed) Refetch(ctx context.Context) error {
	return f.fetch(ctx, func(*persistence.ChangeList) *persistence.ChangeList { return &persistence.ChangeList{} })
}

// fetch extends the list that base picks, unless that is nil.
func (f *Feed) fetch(ctx context.Context, base func(known *persistence.ChangeList) *persistence.ChangeList) error {
	if base(f.list.Load()) == nil {
		return nil
	}
	select {
	case f.fetching <- struct{}{}:
		defer func() { <-f.fetching }()
	case <-ctx.Done():
		return ctx.Err()
	}
	known := base(f.list.Load())
	if known == nil {
		return nil
	}
	list, err := f.store.ChangesAfter(ctx, known.Version)
	if err != nil || list.Version < known.Version {
		return err
	}
	fresh := list.Changes
	list.Changes = append(known.Changes, fresh...) // readers of known never look past its length

	f.mu.Lock()
	defer f.mu.Unlock()
	if list.PrunedVersion != known.PrunedVersion || known.Version == 0 {
		// The cut-offs that were just pruned stay for one more round, for visits that checked
		// ForgottenUntil before it moved.
		f.cutoffs, fresh = persistence.Tombstones{}, list.Changes
		list.Changes = slices.Clone(after(list.Changes, list.PrunedVersion))
	}
	for _, c := range fresh {
		if c.Until > f.cutoffs[c.Scope].Until {
			f.cutoffs[c.Scope] = persistence.Tombstone{Version: c.Version, Until: c.Until}
		}
	}
	f.list.Store(&list)
	close(f.grown)
	f.grown = make(chan struct{})
	return nil
}

// Prune shortens the list in Postgres once it is long. Feeds follow at their next fetch.
func (f *Feed) Prune(ctx context.Context) error {
	changes := f.list.Load().Changes
	if len(changes) < 2*keep {
		return nil
	}
	if err := f.store.PruneChanges(ctx, changes[len(changes)-keep].Version); err != nil {
		return err
	}
	return f.Reach(ctx, 1<<63-1)
}

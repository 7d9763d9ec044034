// Package changes follows the numbered list of writes that reach Postgres without going through a
// space's actor: removals, blocks, imports, and changes to members.
//
// A message from the writer to each owner could be lost, or overtaken by a load. A numbered list cannot.
package changes

import (
	"context"
	"sync/atomic"
	"time"

	"footprints/internal/striped"
	"footprints/internal/visit"
	"footprints/persistence"
)

const (
	// keep is how many changes stay listed in Postgres, and how many tombstones a Feed at least remembers.
	keep = 20_000
	// minAge keeps a change listed for long enough that only a node which has been cut off can miss it.
	minAge = 2 * time.Minute
)

// Listener is told of every change, in order, from one goroutine at a time. The Feed's Version rises once it has returned.
type Listener interface {
	// Deliver applies the changes that lead to a version.
	Deliver(changes []persistence.Change, version int64)
	// Reset drops all that was loaded from Postgres, because changes have been missed or undone.
	Reset(version int64)
}

// Feed is safe for concurrent use.
type Feed struct {
	// Members is brought up to date before the Listener is, but for returns to visible.
	Members *Members

	store    *persistence.Store
	listener Listener
	fetching chan struct{} // held by the one fetch that may run
	version  atomic.Int64
	unpruned atomic.Int64 // how many changes may be listed beyond keep

	// A reader takes the stripe of its partition, and a writer all of them.
	mu striped.Mutex
	// The latest tombstones are in two generations, so that the older can be dropped at once.
	newer, older   generation
	forgottenUntil atomic.Int64 // a visit.Time
}

type generation struct {
	tombstones persistence.Tombstones
	until      visit.Time // the latest among them
}

// NewFeed starts with nothing; call Refetch.
func NewFeed(store *persistence.Store, maxProfileBytes int64, listener Listener) *Feed {
	return &Feed{Members: newMembers(store, maxProfileBytes), store: store, listener: listener, fetching: make(chan struct{}, 1)}
}

// Version is that of the latest change that has been delivered.
func (f *Feed) Version() int64 { return f.version.Load() }

// ErasedUntil is the latest date that a remembered tombstone covers for an entry.
// A tombstone that has been forgotten covers no date after forgottenUntil.
func (f *Feed) ErasedUntil(entry persistence.Scope) (until, forgottenUntil visit.Time) {
	stripe := f.mu.Of(uint8(entry.Space.Partition()))
	stripe.Lock()
	defer stripe.Unlock()
	return max(f.newer.tombstones.Covering(entry).Until, f.older.tombstones.Covering(entry).Until), f.ForgottenUntil()
}

// ForgottenUntil is the latest date that a forgotten tombstone may cover.
func (f *Feed) ForgottenUntil() visit.Time { return visit.Time(f.forgottenUntil.Load()) }

// Reach returns once every change up to a version has been delivered.
func (f *Feed) Reach(ctx context.Context, version int64) error {
	if f.Version() >= version {
		return nil
	}
	return f.exclusively(ctx, func() error {
		known := f.Version()
		if known >= version {
			return nil
		}
		list, err := f.store.ChangesAfter(ctx, known)
		switch {
		case err != nil || list.Version < known:
			return err
		case list.PrunedVersion > known:
			return f.reset(ctx)
		}
		f.remember(&list)
		f.Members.apply(list.Changes, list.Version)
		f.listener.Deliver(list.Changes, list.Version)
		f.Members.applyReturns(list.Changes)
		f.version.Store(list.Version)
		return nil
	})
}

// Refetch starts afresh from what Postgres holds: at first, and after the database has gone back in time.
func (f *Feed) Refetch(ctx context.Context) error {
	return f.exclusively(ctx, func() error { return f.reset(ctx) })
}

func (f *Feed) exclusively(ctx context.Context, fn func() error) error {
	select {
	case f.fetching <- struct{}{}:
		defer func() { <-f.fetching }()
		return fn()
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (f *Feed) reset(ctx context.Context) error {
	states := new(stateSet)
	baseline, err := f.store.ReadBaseline(ctx, states.set)
	if err != nil {
		return err
	}
	f.mu.Lock()
	f.newer, f.older = generation{}, generation{}
	f.forgottenUntil.Store(int64(baseline.PrunedUntil))
	f.rememberLocked(baseline.Changes)
	f.mu.Unlock()
	f.unpruned.Store(keep)
	f.Members.reset(states, baseline.HasProfiles)
	f.listener.Reset(baseline.Version)
	f.version.Store(baseline.Version)
	return nil
}

// remember keeps the tombstones of new changes. Pruning the list in Postgres makes it forget none,
// but a restored export adds tombstones that were never listed, and says so by raising PrunedUntil.
func (f *Feed) remember(list *persistence.ChangeList) {
	f.unpruned.Add(int64(len(list.Changes)))
	f.mu.Lock()
	defer f.mu.Unlock()
	f.forgetUntil(list.PrunedUntil)
	f.rememberLocked(list.Changes)
}

// forgetUntil needs all of mu.
func (f *Feed) forgetUntil(until visit.Time) {
	f.forgottenUntil.Store(int64(max(f.ForgottenUntil(), until)))
}

func (f *Feed) rememberLocked(changes []persistence.Change) {
	for i := range changes {
		c := &changes[i]
		if c.Until <= f.newer.tombstones[c.Scope].Until {
			continue
		}
		if f.newer.tombstones == nil || len(f.newer.tombstones) >= keep {
			f.forgetUntil(f.older.until)
			f.older, f.newer = f.newer, generation{tombstones: persistence.Tombstones{}}
		}
		f.newer.tombstones[c.Scope] = persistence.Tombstone{Version: c.Version, Until: c.Until}
		f.newer.until = max(f.newer.until, c.Until)
	}
}

// Prune shortens the list in Postgres once it may have grown long.
func (f *Feed) Prune(ctx context.Context) error {
	if f.unpruned.Load() < keep {
		return nil
	}
	f.unpruned.Store(0)
	return f.store.PruneChanges(ctx, keep, minAge)
}

package changes

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"

	"github.com/maypok86/otter/v2"

	"footprints/internal/visit"
	"footprints/persistence"
)

const (
	// profileOverhead is about what a cached profile costs besides its text.
	profileOverhead = 176
	// Telling the cache of a read costs more than the read, and a sample shows it just as well whom to keep.
	noteOneReadIn = 16
	// preloadPage is how many profiles one query of Preload reads.
	preloadPage = 5000
)

// Members is what a node knows of the site's members: every state, and a bounded cache of profiles.
type Members struct {
	store           *persistence.Store
	maxProfileBytes int64
	states          atomic.Pointer[stateSet]
	profiles        atomic.Pointer[profileCache]
}

// profileCache is keyed by the short key that entries hold. Each value says whose it is, in case two ids share one.
type profileCache struct {
	cache *otter.Cache[visit.VisitorKey, cachedProfile]
	bytes atomic.Int64
	// isWhole says that every profile is cached, so that a miss needs no query. isEmpty says that there is none at all.
	isWhole, isEmpty atomic.Bool
	hasEvicted       atomic.Bool

	mu sync.Mutex // orders writers
	// changedAt has, for each bucket of keys, the version as of which a change was last cached.
	changedAt [4096]int64
}

type cachedProfile struct {
	text           string // the id, name and data
	idEnd, nameEnd uint16
	key            visit.MemberKey
	version        int64 // of the snapshot that it was read from
}

func (p *cachedProfile) weight() uint32 { return uint32(profileOverhead + len(p.text)) }

func newMembers(store *persistence.Store, maxProfileBytes int64) *Members {
	m := &Members{store: store, maxProfileBytes: maxProfileBytes}
	m.reset(new(stateSet), true)
	return m
}

func (m *Members) reset(states *stateSet, hasProfiles bool) {
	c := &profileCache{}
	c.cache = otter.Must(&otter.Options[visit.VisitorKey, cachedProfile]{
		MaximumWeight: uint64(max(m.maxProfileBytes, 1<<20)),
		Weigher:       func(_ visit.VisitorKey, p cachedProfile) uint32 { return p.weight() },
		OnAtomicDeletion: func(e otter.DeletionEvent[visit.VisitorKey, cachedProfile]) {
			c.bytes.Add(-int64(e.Value.weight()))
			if e.WasEvicted() {
				c.hasEvicted.Store(true)
			}
		},
	})
	c.isWhole.Store(!hasProfiles)
	c.isEmpty.Store(!hasProfiles)
	m.profiles.Store(c)
	m.states.Store(states)
}

// State never needs a query.
func (m *Members) State(key visit.MemberKey) visit.State { return m.states.Load().get(key) }

// Bytes estimates the memory held.
func (m *Members) Bytes() int64 {
	return m.profiles.Load().bytes.Load() + stateBytes*m.states.Load().count.Load()
}

// HasProfiles is false while no member has ever had one.
func (m *Members) HasProfiles() bool { return !m.profiles.Load().isEmpty.Load() }

// Profile returns a visitor's profile, unless only Fetch can tell.
func (m *Members) Profile(key visit.VisitorKey, id string) (profile visit.Profile, known bool) {
	c := m.profiles.Load()
	isWhole := c.isWhole.Load()
	if rand.N(noteOneReadIn) == 0 {
		c.cache.GetIfPresent(key)
	}
	entry, found := c.cache.GetEntryQuietly(key)
	switch p := &entry.Value; {
	case !found:
		return profile, isWhole && !c.hasEvicted.Load()
	case p.text[:p.idEnd] == id:
		return visit.Profile{Name: p.text[p.idEnd:p.nameEnd], Data: p.text[p.nameEnd:]}, true
	default:
		return profile, p.idEnd == 0 && p.key == visit.KeyOfMember(id)
	}
}

// Fetch reads the visitors' profiles in one query, and caches them. It leaves out those who have none.
func (m *Members) Fetch(ctx context.Context, ids []string) (map[string]visit.Profile, error) {
	c := m.profiles.Load()
	keys, people := make([]visit.MemberKey, len(ids)), make(map[visit.MemberKey]persistence.Member, len(ids))
	for i, id := range ids {
		keys[i] = visit.KeyOfMember(id)
		people[keys[i]] = persistence.Member{Key: keys[i]}
	}
	version, err := m.query(ctx, func(snap *persistence.Snapshot) {
		snap.Members(keys, func(p persistence.Member) { people[p.Key] = p })
	})
	if err != nil {
		return nil, err
	}
	profiles := map[string]visit.Profile{}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range people {
		c.fill(&p, version)
		if p.ID != "" {
			profiles[p.ID] = p.Profile
		}
	}
	return profiles, nil
}

// Preload caches the profiles until all are in or the cache is full. It does nothing once either is so.
func (m *Members) Preload(ctx context.Context) error {
	c := m.profiles.Load()
	for after := (visit.MemberKey{}); !c.isWhole.Load() && !c.hasEvicted.Load(); {
		var people []persistence.Member
		version, err := m.query(ctx, func(snap *persistence.Snapshot) {
			snap.Profiles(after, preloadPage, func(p persistence.Member) { people = append(people, p) })
		})
		if err != nil {
			return err
		}
		c.mu.Lock()
		for i := range people {
			c.fill(&people[i], version)
			after = people[i].Key
		}
		c.mu.Unlock()
		c.isWhole.Store(len(people) < preloadPage)
	}
	return nil
}

func (m *Members) query(ctx context.Context, ask func(*persistence.Snapshot)) (version int64, err error) {
	var snapshot *persistence.Snapshot
	err = m.store.Query(ctx, func(snap *persistence.Snapshot) {
		snapshot = snap
		ask(snap)
	})
	if err != nil {
		return 0, err
	}
	return snapshot.Version(), nil
}

// apply takes the members' rows from a list of changes, which was read at a version. It leaves returns to visible to applyReturns.
func (m *Members) apply(changes []persistence.Change, version int64) {
	states, c := m.states.Load(), m.profiles.Load()
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range changes {
		if changes[i].Kind != persistence.MemberChanged {
			continue
		}
		p := &changes[i].Member
		if p.State != visit.Visible {
			states.set(p.Key, p.State)
		}
		if p.ID != "" {
			c.isEmpty.Store(false)
		}
		if !c.isEmpty.Load() {
			*c.bucketOf(p.Key) = version
			c.put(p, version)
		}
	}
}

// applyReturns lets members' visits name them again. It must follow the delivery that brings their entries back.
func (m *Members) applyReturns(changes []persistence.Change) {
	states := m.states.Load()
	for i := range changes {
		if c := &changes[i]; c.CarriesMember() && c.Member.State == visit.Visible {
			states.set(c.Member.Key, visit.Visible)
		}
	}
}

func (c *profileCache) bucketOf(key visit.MemberKey) *int64 {
	return &c.changedAt[uint64(key.Visitor())%uint64(len(c.changedAt))]
}

// fill caches what a query read, unless a later change to it may have been cached and evicted meanwhile.
func (c *profileCache) fill(p *persistence.Member, version int64) {
	if *c.bucketOf(p.Key) <= version || !c.hasEvicted.Load() {
		c.put(p, version)
	}
}

// put never replaces a member's profile with an older one.
func (c *profileCache) put(p *persistence.Member, version int64) {
	old, found := c.cache.GetEntryQuietly(p.Key.Visitor())
	if found && old.Value.key == p.Key && old.Value.version >= version {
		return
	}
	cached := cachedProfile{text: p.ID + p.Name + p.Data, idEnd: uint16(len(p.ID)), nameEnd: uint16(len(p.ID) + len(p.Name)), key: p.Key, version: version}
	c.bytes.Add(int64(cached.weight()))
	c.cache.Set(p.Key.Visitor(), cached)
}

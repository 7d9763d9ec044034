package changes

import (
	"sync"
	"sync/atomic"

	"footprints/internal/visit"
)

// stateBytes is what a member costs a stateSet at most.
const stateBytes = 44

// stateSet holds every member who is hidden or banned. It is sharded, since each visit reads it.
type stateSet struct {
	count  atomic.Int64
	shards [256]stateShard
}

type stateShard struct {
	sync.RWMutex
	states map[visit.MemberKey]visit.State
	_      [32]byte // keeps each lock on a cache line of its own
}

func (s *stateSet) get(key visit.MemberKey) visit.State {
	if s.count.Load() == 0 {
		return visit.Visible
	}
	shard := &s.shards[key[0]]
	shard.RLock()
	defer shard.RUnlock()
	return shard.states[key]
}

func (s *stateSet) set(key visit.MemberKey, state visit.State) {
	shard := &s.shards[key[0]]
	shard.Lock()
	defer shard.Unlock()
	before := len(shard.states)
	switch {
	case state == visit.Visible:
		delete(shard.states, key)
	case shard.states == nil:
		shard.states = map[visit.MemberKey]visit.State{key: state}
	default:
		shard.states[key] = state
	}
	s.count.Add(int64(len(shard.states) - before))
}

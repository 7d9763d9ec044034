package owner

import (
	"context"
	"sync"
	"time"

	"footprints/actors/host"
	"footprints/actors/space"
	"footprints/internal/visit"
)

// A change can leave a space in need of a load. Its next read would ask for that, but by then Postgres may be
// down, and an active space has to serve without it. So such spaces also load in the background.

// Small batches with pauses between them keep requests from waiting behind the work in the background.
const (
	refreshTogether = 32
	refreshPause    = 2 * time.Millisecond
)

// refreshQueue has each space once, so it is bounded by the spaces that were active.
type refreshQueue struct {
	mu      sync.Mutex
	keys    map[visit.SpaceKey]struct{}
	running sync.Mutex
}

func (q *refreshQueue) add(key visit.SpaceKey) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.keys == nil {
		q.keys = map[visit.SpaceKey]struct{}{}
	}
	q.keys[key] = struct{}{}
}

func (q *refreshQueue) takeAll() (keys map[visit.SpaceKey]struct{}) {
	q.mu.Lock()
	defer q.mu.Unlock()
	keys, q.keys = q.keys, nil
	return keys
}

// refresh is the message that has a space load what it lacks.
type refresh struct{}

// Refresh loads the spaces that changes have left short or outdated. Those that fail wait for their next read.
func (o *Owner) Refresh(ctx context.Context) {
	o.toRefresh.running.Lock()
	defer o.toRefresh.running.Unlock()
	var batch host.Batch
	count := 0
	for key := range o.toRefresh.takeAll() {
		batch.Add(&host.Message{Key: key, Body: refresh{}, OnlyIfActive: true})
		if count++; count%refreshTogether == 0 && ctx.Err() == nil {
			o.spaces.Deliver(&batch)
			time.Sleep(refreshPause)
		}
	}
	if ctx.Err() == nil {
		o.spaces.Deliver(&batch)
	}
}

func (o *Owner) refreshRegularly(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(evictInterval):
		}
		if !o.Routes().PostgresDown {
			o.Refresh(ctx)
		}
	}
}

func (a *spaceActor) refresh(m *host.Message) *host.Load {
	need := a.space.NeedToRead()
	if need == space.NeedNothing || m.Loads > 0 {
		return nil
	}
	env := a.owner.env()
	return a.load(&env, need, false)
}

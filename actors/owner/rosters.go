package owner

import (
	"context"
	"time"

	"footprints/actors/host"
	"footprints/internal/visit"
	"footprints/persistence"
	"footprints/persistence/writebehind"
)

// A huge space's roster takes seconds to read. Those are read in the background, one at a time.
const (
	maxQueuedRosters = 16
	rosterTimeout    = time.Minute
)

// rosterRead is a roster on its way from storage. Its Times are nil if it could not be read.
type rosterRead struct {
	writebehind.RosterQuery
	actor      *spaceActor
	generation uint32
}

func (a *spaceActor) beginRoster() *rosterRead {
	query := writebehind.RosterQuery{Space: a.key, Limit: a.owner.Space.MaxRosterLen()}
	return &rosterRead{RosterQuery: query, actor: a, generation: a.space.BeginRoster()}
}

// finishRoster leaves alone a roster that an earlier activation began.
func (a *spaceActor) finishRoster(r *rosterRead) {
	if r.actor == a {
		a.space.FinishRoster(r.generation, r.Times, &a.owner.Space)
	}
}

func (a *spaceActor) queueRoster() {
	r := a.beginRoster()
	select {
	case a.owner.rosters <- r:
	default:
		a.finishRoster(r) // the space asks again once more counts have paid for it
	}
}

func (o *Owner) loadRosters(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case r := <-o.rosters:
			o.loadRoster(ctx, r)
		}
	}
}

func (o *Owner) loadRoster(ctx context.Context, r *rosterRead) {
	if _, err := o.read(ctx, time.Now().Add(rosterTimeout), persistence.ForQuery, []writebehind.Query{&r.RosterQuery}); err != nil {
		r.Times = nil
	}
	o.spaces.Do([]visit.Partition{r.Space.Partition()}, func(_ visit.Partition, p *host.Partition) {
		p.Tell(r.Space, func(a host.Actor) { a.(*spaceActor).finishRoster(r) })
	})
}

package owner

import (
	"context"
	"time"
	"unsafe"

	"footprints/actors/command"
	"footprints/actors/host"
	"footprints/actors/space"
	"footprints/internal/visit"
	"footprints/persistence"
	"footprints/persistence/journal"
	"footprints/persistence/writebehind"
)

// maxLoads is how many loads a request waits for, should changes keep overtaking them, before it makes do with what there is.
const maxLoads = 3

// spaceActor is the actor of one space. It takes one message at a time, so nothing here has a lock,
// and it never waits: not for Postgres, and not for the journal.
//
// Its unflushed records live in the Log. So after a panic or an eviction, the next activation has lost nothing.
type spaceActor struct {
	owner *Owner
	key   visit.SpaceKey
	lsn   journal.LSN // of its latest record
	// loadedAt is the version of the latest change that its snapshot reflects.
	loadedAt        int64
	loaded, loading bool
	// overtaking holds the changes that came during the running load, which may have missed them.
	overtaking []entryChange
	space      space.Space
}

func (o *Owner) newSpaceActor(key host.Key) host.Actor { return &spaceActor{owner: o, key: key} }

func (a *spaceActor) Bytes() int { return host.Overhead + int(unsafe.Sizeof(*a)) + a.space.Bytes() }

func (a *spaceActor) Tidy() {
	env := a.owner.env()
	a.space.Expire(&env)
}

func (a *spaceActor) Handle(m *host.Message) *host.Load {
	r, isRequest := m.Body.(*request)
	if !isRequest {
		return a.refresh(m)
	}
	o := a.owner
	partition, env := &o.partitions[a.key.Partition()], o.env()
	if r.roster != nil {
		a.finishRoster(r.roster)
		r.roster, r.rosterTried = nil, r.roster.actor == a || r.roster.Times == nil
	}
	switch {
	case !a.loaded || a.loadedAt < partition.replayedAt:
		return a.load(&env, space.NeedSnapshot, true)
	case a.loadedAt < partition.importedAt:
		a.space.Invalidate(space.Stale)
	}
	env.Version, env.LoadTried = partition.version, m.LoadFailed || m.Loads >= maxLoads
	r.lsn = max(r.lsn, a.lsn)
	for r.canProceed() && r.roster == nil {
		if need := a.handleNext(r, &env); need != space.NeedNothing {
			return a.load(&env, need, false)
		}
	}
	return nil
}

// handleNext deals with the request's pending command, unless that needs a load first.
func (a *spaceActor) handleNext(r *request, env *space.Env) space.Need {
	o, cmd := a.owner, r.command()
	if o.bypassActor(r) {
		r.advance()
		return space.NeedNothing
	}
	switch c := cmd.(type) {
	case *command.Subscribe:
		r.answer(o.Events.Subscribe(a.key, c))
		return space.NeedNothing
	case *command.RecordVisit:
		if !o.describeVisitor(r, c, env) {
			return space.NeedNothing
		}
	}

	var d space.Decision
	env.RosterTried = r.rosterTried
	a.space.Decide(cmd, env, &d)
	if d.WantsRoster {
		a.queueRoster()
	}
	switch d.Need {
	case space.NeedSnapshot, space.NeedList:
		return d.Need
	case space.NeedRoster:
		r.roster = a.beginRoster()
	case space.NeedEntry:
		o.lookUpVisitors(r)
	case space.NeedStorage:
		r.call.replies[r.pending].Result = d.Result
		o.handToStorage(r)
		r.advance()
	default:
		r.answer(a.carryOut(r, &d, env))
	}
	return space.NeedNothing
}

// carryOut changes nothing unless the journal has taken the decision's record.
func (a *spaceActor) carryOut(r *request, d *space.Decision, env *space.Env) command.Reply {
	record, o := &d.Record, a.owner
	if d.Err != nil || record.Kind == visit.NoRecord {
		return command.Reply{Result: d.Result, Err: d.Err}
	}
	lsn, err := o.Log.Append(a.key, record)
	if err != nil {
		o.rareLog.Do(func() { o.Logger.Error("the journal is refusing writes", "error", err) })
		return command.Reply{Err: visit.Errorf(visit.Unavailable, "%s", err)}
	}
	a.lsn, r.lsn = lsn, lsn
	a.space.Apply(record, env)
	r.revisits.note(record)
	if record.Kind == visit.VisitRecord && o.Events.Watched(a.key) {
		o.Events.Publish(a.key, &command.Event{Visitor: record.Visitor, Name: record.Name, Source: record.Source, At: int64(record.At)}, lsn)
	}
	return command.Reply{Result: d.Result}
}

// snapshotLoad is the body of a space's host.Load.
type snapshotLoad struct {
	host.Load
	query   writebehind.SnapshotQuery
	version int64
}

func (a *spaceActor) load(env *space.Env, need space.Need, required bool) *host.Load {
	a.loading = true
	l := &snapshotLoad{query: writebehind.SnapshotQuery{
		Space: a.key, ListOnly: need == space.NeedList, ClusterTime: env.ClusterTime, RetentionCutoff: env.RetentionCutoff(env.Wall),
	}}
	l.query.Snapshot.MinutesSince, l.query.Snapshot.RosterSince = env.Wall.Add(-space.RecentCounts), space.RevisitsSince(env)
	l.Body, l.Required = l, required
	return &l.Load
}

func (o *Owner) fetchSnapshots(ctx context.Context, deadline time.Time, loads []*host.Load) error {
	queries := make([]writebehind.Query, len(loads))
	for i, l := range loads {
		queries[i] = &l.Body.(*snapshotLoad).query
	}
	version, err := o.read(ctx, deadline, persistence.ForVisit, queries)
	for _, l := range loads {
		l.Body.(*snapshotLoad).version = version
	}
	return err
}

func (a *spaceActor) Loaded(load *host.Load) {
	l, overtaking := load.Body.(*snapshotLoad), a.overtaking
	a.loading, a.overtaking = false, nil
	switch {
	case load.Err != nil:
		return
	case l.query.ListOnly:
		a.space.Refill(l.query.Snapshot.Entries)
	default:
		env := a.owner.env()
		a.space.Restore(&l.query.Snapshot, &env)
		a.loaded, a.loadedAt = true, l.version
		a.owner.activations.Add(1)
	}
	for i := range overtaking {
		if overtaking[i].version > l.version {
			a.applyChange(&overtaking[i])
		}
	}
}

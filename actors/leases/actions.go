package leases

import (
	"context"
	"time"

	"footprints/actors/placement"
	"footprints/persistence"
)

// step gives the machine an event, and carries out all that follows from it without waiting for a task.
// The two steps of a renewal share one timeout of half a lease.
func (m *Manager) step(ctx context.Context, event placement.Event) {
	renewalCtx, cancel := context.WithTimeout(ctx, m.config.Lease/2)
	defer cancel()
	for event != nil && ctx.Err() == nil {
		actions := m.machine.Step(event, time.Now())
		event = nil
		for _, action := range actions {
			switch a := action.(type) {
			case placement.Renew:
				event = m.renew(renewalCtx, &a.Renewal)
			case placement.SyncFeed:
				event = m.syncFeed(renewalCtx, a)
			default:
				m.perform(ctx, action)
			}
		}
	}
}

func (m *Manager) renew(ctx context.Context, renewal *persistence.Renewal) placement.Renewed {
	c := &m.config
	renewal.ClusterTime = c.Clock.ClusterTime()
	renewal.Me.Flushed = renewal.ClusterTime - c.Log.Backlog().Age

	// What the node knew before it asked must be in the answer, or the database has gone back in time.
	version, applied := c.Feed.Version(), c.Log.Applied()
	view, err := c.Store.Renew(ctx, renewal)
	m.renewalErr = err
	if err != nil {
		return placement.Renewed{Err: err}
	}
	c.Log.Compare(applied, view.Applied)
	c.Clock.advanceTo(view.ClusterTime)
	return placement.Renewed{View: view, WentBack: c.Log.WentBack() || view.Version < version}
}

func (m *Manager) syncFeed(ctx context.Context, sync placement.SyncFeed) placement.FeedSynced {
	if sync.Refetch {
		m.renewalErr = m.config.Feed.Refetch(ctx)
	} else {
		m.renewalErr = m.config.Feed.Reach(ctx, sync.Version)
	}
	return placement.FeedSynced{Err: m.renewalErr}
}

// perform carries out an action that does not wait for Postgres.
func (m *Manager) perform(ctx context.Context, action placement.Action) {
	c := &m.config
	switch a := action.(type) {
	case placement.Replay:
		m.tasks.Go(func() { m.send(placement.Replayed{Err: c.Log.Recover(m.tasksCtx, a.Partitions)}) })
	case placement.Flush:
		m.tasks.Go(func() { m.send(placement.Flushed{Err: c.Log.Flush(m.tasksCtx)}) })
	case placement.Open:
		for _, p := range a.Partitions {
			c.Partitions.Open(p)
		}
	case placement.Close:
		for _, p := range a.Partitions {
			c.Partitions.Close(p)
		}
	case placement.Publish:
		m.publish(a.Routes)
	case placement.UpdatePeers:
		c.Peers.Update(a.View)
	case placement.Nudge:
		c.Peers.Nudge()
	case placement.Joined:
		m.joined = &a
	case placement.Stopped:
		close(m.stopped)
	case placement.Fail:
		c.OnFailure(a.Err)
	case placement.Log:
		c.Logger.Log(ctx, a.Level, a.Message, a.Attrs...)
	}
}

func (m *Manager) publish(routes placement.Routes) {
	previous := m.replaced
	m.replaced = make(chan struct{})
	m.routes.Store(&Routes{Routes: routes, Replaced: m.replaced})
	if previous != nil {
		close(previous)
	}
}

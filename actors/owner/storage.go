package owner

import (
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"footprints/actors/command"
	"footprints/internal/visit"
	"footprints/persistence"
	"footprints/persistence/writebehind"
)

// storedRead is a command that storage answers.
type storedRead struct {
	reply   *command.Reply
	queries []writebehind.Query
	result  func() proto.Message // once the queries are answered
}

func newRead(reply *command.Reply, result func() proto.Message, queries ...writebehind.Query) storedRead {
	return storedRead{reply: reply, queries: queries, result: result}
}

// bypassActor deals with the pending command if its space's memory is of no use to it, so that the space need not be active.
func (o *Owner) bypassActor(r *request) bool {
	switch c := r.command().(type) {
	case *command.RecordVisit:
		if c.Visitor != c.Space || c.WithUnread {
			return false
		}
		r.call.replies[r.pending].Result = &command.VisitResult{Outcome: command.Outcome_SELF}
		return true
	case *command.ListVisitors:
		if !c.WithCounts {
			return false
		}
	case *command.GetVisitor, *command.GetCounts:
	default:
		return false
	}
	o.handToStorage(r)
	return true
}

// handToStorage leaves the pending command for the call's next query.
func (o *Owner) handToStorage(r *request) {
	reply, cutoff := &r.call.replies[r.pending], o.retentionCutoff()
	switch c := r.command().(type) {
	case *command.ListVisitors:
		q := &writebehind.PageQuery{Space: r.Key, Range: c.Range(cutoff)}
		r.reads = append(r.reads, newRead(reply, func() proto.Message { return pageOf(q.Entries, q.More, q.Seen) }, q))
	case *command.GetVisitor:
		q := &writebehind.EntryQuery{Space: r.Key, Visitor: c.Visitor, RetentionCutoff: cutoff}
		r.reads = append(r.reads, newRead(reply, func() proto.Message { return pageOf(q.Entries, false, q.Seen) }, q))
	case *command.GetStats:
		r.reads = append(r.reads, readStats(r.Key, c, cutoff, reply))
	case *command.GetCounts:
		r.reads = append(r.reads, readCounts(r.Key, c, o.Clock.Wall(), cutoff, reply))
	default:
		*reply = command.Reply{Err: errMisrouted}
	}
}

func pageOf(entries []visit.Entry, more bool, seen visit.Seen) *command.Page {
	page := &command.Page{More: more}
	for i := range entries {
		e := &entries[i]
		page.Add(&command.Entry{At: e.At, Visitor: e.Visitor, Name: e.Name, Source: e.Source, Count: e.Count, Unread: seen.IsUnread(e)})
	}
	return page
}

// readStats completes the stats that memory gave. It takes all the counts from storage, so that they agree with each other.
func readStats(key visit.SpaceKey, c *command.GetStats, cutoff visit.Time, reply *command.Reply) storedRead {
	stats := reply.Result.(*command.Stats)
	totals := &writebehind.TotalsQuery{Space: key, RetentionCutoff: cutoff}
	today := &writebehind.CountsQuery{Space: key, Edges: []visit.Time{visit.Time(c.Today), visit.Time(c.Tomorrow)}}
	return newRead(reply, func() proto.Message {
		stats.Total, stats.Anonymous, stats.Unique, stats.Today = totals.Total, totals.Anonymous, totals.Unique, today.Visits[0]
		return stats
	}, totals, today)
}

func readCounts(key visit.SpaceKey, c *command.GetCounts, now, cutoff visit.Time, reply *command.Reply) storedRead {
	const unknown = -1
	edges := make([]visit.Time, len(c.Edges))
	for i, edge := range c.Edges {
		edges[i] = visit.Time(edge)
	}
	visits := &writebehind.CountsQuery{Space: key, Edges: edges}
	if !c.WithVisitors {
		return newRead(reply, func() proto.Message { return &command.Counts{Visits: visits.Visits} }, visits)
	}
	tooOld, _ := slices.BinarySearch(edges[:len(edges)-1], now.Add(-visit.QuartersKept))
	visitors := &writebehind.VisitorsQuery{Space: key, Edges: edges[tooOld:], RetentionCutoff: cutoff}
	read := newRead(reply, func() proto.Message {
		counts := &command.Counts{Visits: visits.Visits, TotalVisitors: visitors.Total}
		counts.Visitors = append(slices.Repeat([]int64{unknown}, tooOld), visitors.Visitors...)
		if tooOld > 0 {
			counts.TotalVisitors = unknown
		}
		return counts
	}, visits)
	if len(visitors.Edges) > 1 {
		read.queries = append(read.queries, visitors)
	}
	return read
}

func (o *Owner) readSpacesVisited(c *command.ListSpacesVisited, reply *command.Reply) storedRead {
	q := &writebehind.SpacesVisitedQuery{Visitor: c.Visitor, Partitions: visit.UnpackPartitions(c.Partitions), Range: c.Range(o.retentionCutoff())}
	return newRead(reply, func() proto.Message { return command.RelationsOf(q.Rows, q.More) }, q)
}

// readStorage answers, in one query, all that the actors have handed over. It reports whether any command is still pending.
func (o *Owner) readStorage(c *call, reads []storedRead) (more bool) {
	var (
		queries []writebehind.Query
		rosters []*rosterRead
	)
	priority := persistence.ForVisit
	for i := range c.requests {
		r := &c.requests[i]
		reads, r.reads = append(reads, r.reads...), nil
		more = more || r.pending != none
		if r.roster != nil {
			queries, rosters, priority = append(queries, &r.roster.RosterQuery), append(rosters, r.roster), persistence.ForQuery
		}
		if r.revisits.isWaiting() {
			queries = append(queries, r.revisits.queries()...)
		}
	}
	for _, read := range reads {
		queries, priority = append(queries, read.queries...), persistence.ForQuery
	}
	if len(queries) == 0 && !more {
		return false
	}
	err := o.query(c, priority, queries)
	for _, read := range reads {
		if *read.reply = (command.Reply{Err: err}); err == nil {
			read.reply.Result = read.result()
		}
	}
	for _, roster := range rosters {
		if err != nil {
			roster.Times = nil
		}
	}
	for i := range c.requests {
		if r := &c.requests[i]; r.revisits.isWaiting() {
			r.revisits.finish(err)
		}
	}
	return more
}

func (o *Owner) query(c *call, priority persistence.Priority, queries []writebehind.Query) error {
	if len(queries) == 0 {
		return nil
	}
	_, err := o.read(c.ctx, c.deadline, priority, queries)
	// Another owner may have taken writes that this node's unflushed records do not show.
	if err == nil && !o.stillOwns(c.routes) {
		return command.ErrNotOwner
	}
	return err
}

// read is Log.Read behind the Gate.
func (o *Owner) read(ctx context.Context, deadline time.Time, priority persistence.Priority, queries []writebehind.Query) (version int64, err error) {
	err = o.Gate.Run(ctx, deadline, priority, func(ctx context.Context) (err error) {
		version, err = o.Log.Read(ctx, priority, queries)
		return err
	})
	return version, err
}

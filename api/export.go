package api

import (
	"cmp"
	"math"
	"net/http"
	"time"

	"footprints/actors/command"
	"footprints/internal/visit"
)

const (
	// exportChunk is how much of an export gathers before it is sent. A smaller one can still end in a proper error.
	exportChunk = 128 << 10
	// exportBytes is what an export counts against MaxWorkBytes.
	exportBytes = 1 << 20
	// exportWriteTimeout is how long a reader may take over one chunk.
	exportWriteTimeout = 30 * time.Second
)

// export writes everything held about one person. It streams, as that can be millions of rows.
type export struct {
	*request
	begun bool
}

func serveExport(c *call, route *route) error {
	r, err := c.wholeRequest(route)
	if err != nil {
		return err
	}
	// Flushing every node is costly, so a request that would fail is refused first.
	spaces := &command.ExportSpaces{Visitor: r.id, Limit: command.MaxRows}
	if err := cmp.Or(c.authorize(spaces), spaces.Validate(), c.charge(exportBytes)); err != nil {
		return err
	}
	e := &export{request: r}
	err = e.write()
	switch {
	case !e.begun && err != nil:
		return err
	case !e.begun:
		return c.send(http.StatusOK)
	case err == nil:
		e.raw("\n")
		err = e.flush()
	}
	if err != nil {
		// A part must not pass for the whole. To an HTTP/1.0 proxy only a reset differs from a proper end.
		connectionOf(c.r).resetOnClose()
		panic(http.ErrAbortHandler)
	}
	return nil
}

func (e *export) run(c command.Command) command.Reply {
	return e.server.Service.Do(e.r.Context(), e.caller, []command.Command{c})[0]
}

func (e *export) write() error {
	if err := e.run(new(command.Flush)).Err; err != nil {
		return err
	}
	member, err := resultOf[command.Member](e.run(&command.GetMember{Visitor: e.id}))
	if err != nil {
		return err
	}
	stats, err := resultOf[command.Stats](e.run(e.statsCommand(allStats, utc)))
	if err != nil {
		return err
	}
	e.text(`{"id":`, e.id)
	e.time(`,"exported_at":`, int64(e.now))
	e.raw(`,"profile":`)
	e.appendProfile(e.id, member)
	e.raw(`,"stats":`)
	e.appendStats(stats, allStats)
	for _, list := range []struct {
		name  string
		write func() error
	}{
		{"spaces", func() error { return e.writeSpaces(false, e.appendSpaceVisited) }},
		{"blocked_by", func() error { return e.writeSpaces(true, e.appendBlocker) }},
		{"visitors", e.writeVisitors},
		{"blocks", e.writeBlocks},
		{"daily_visits", e.writeDays},
	} {
		e.raw(`,"` + list.name + `":[`)
		if err := list.write(); err != nil {
			return err
		}
		e.closeList()
	}
	e.raw("}")
	return nil
}

// appendBlocker is for the blocked person's eyes, so it does not say who.
func (e *export) appendBlocker(row *command.Relation) {
	e.time(`{"blocked_at":`, row.At)
	e.raw("},")
}

func (e *export) writeSpaces(blocking bool, appendRow func(*command.Relation)) error {
	return e.writeRelations(appendRow, func(last *command.Relation) command.Command {
		return &command.ExportSpaces{Visitor: e.id, Blocking: blocking, After: last.GetId(), Limit: command.MaxRows}
	})
}

func (e *export) writeBlocks() error {
	return e.writeRelations(e.appendBlock, func(last *command.Relation) command.Command {
		return &command.ListBlocks{Space: e.id, AfterAt: last.GetAt(), AfterKey: last.GetKey(), Limit: command.MaxRows}
	})
}

// writeRelations pages through a list. pageAfter is given nil for the first page.
func (e *export) writeRelations(appendRow func(*command.Relation), pageAfter func(last *command.Relation) command.Command) error {
	for last := (*command.Relation)(nil); ; {
		page, err := resultOf[command.Relations](e.run(pageAfter(last)))
		if err != nil {
			return err
		}
		for _, last = range page.Rows {
			if err := e.makeRoom(); err != nil {
				return err
			}
			appendRow(last)
		}
		if !page.More {
			return nil
		}
	}
}

func (e *export) writeVisitors() error {
	for after := (visit.Position{}); ; {
		page, err := resultOf[command.Page](e.run(&command.ListVisitors{
			Space: e.id, AfterAt: int64(after.At), AfterKey: int64(after.Key), Limit: command.MaxRows, WithCounts: true,
		}))
		if err != nil {
			return err
		}
		rows := page.Reader()
		for rows.Next() {
			if err := e.makeRoom(); err != nil {
				return err
			}
			e.appendEntry(&rows.Entry, includeCount)
			e.raw(",")
		}
		if !page.More {
			return nil
		}
		after = rows.Position()
	}
}

func (e *export) writeDays() error {
	// It starts in 1970, since earlier releases stored visits from then on.
	days, _ := visit.Calendar{Step: visit.Day, Zone: time.UTC}.Edges(0, e.now.Add(visit.Day), math.MaxInt)
	edges := microseconds(days)
	counts, err := resultOf[command.Counts](e.run(&command.GetCounts{Space: e.id, Edges: edges}))
	for i, visits := range counts.GetVisits() {
		if visits > 0 {
			e.appendBucket(edges[i], visits)
			e.raw("},")
		}
	}
	return err
}

// makeRoom comes before an item, never after, since closeList may have to take back the last comma.
func (e *export) makeRoom() error {
	if len(e.out) < exportChunk {
		return nil
	}
	e.w.Header()["Content-Type"], e.w.Header()["Cache-Control"], e.begun = jsonType, noStore, true
	return e.flush()
}

func (e *export) flush() error {
	err := writePart(&e.w, e.r, e.out, exportWriteTimeout)
	e.out = e.out[:0]
	return err
}

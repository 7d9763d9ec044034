package api

import (
	"math"
	"net/http"
	"time"

	"footprints/internal/visit"
)

const (
	exportPage = 1000
	// exportChunk is how much of an export gathers before it is sent. A smaller one can still end in a proper error.
	exportChunk = 128 << 10
	// exportBytes is what an export counts for while in flight.
	exportBytes = 1 << 20
)

// export writes everything held about one person. It streams, as that can be millions of rows.
type export struct {
	*exchange
	id    string
	begun bool
}

func (s *Server) exportPerson(x *exchange) error {
	id, err := x.visitorID("id")
	if err != nil {
		return err
	}
	if err := x.charge(exportBytes); err != nil {
		return err
	}
	if err := s.Node.Flush(); err != nil {
		return err
	}
	e := &export{exchange: x, id: id}
	switch err := e.write(); {
	case !e.begun && err != nil:
		return err
	case !e.begun:
		return x.send(http.StatusOK)
	case err != nil || x.flush() != nil:
		panic(http.ErrAbortHandler) // so that a part cannot be taken for the whole
	}
	return nil
}

func (e *export) write() error {
	node := e.server.Node
	stats, err := e.server.stats(e.id, time.UTC)
	if err != nil {
		return err
	}
	e.appendText(`{"id":`, e.id)
	e.appendNumber(`,"exported_at":`, node.Now().Millis())
	e.out = append(e.out, `,"stats":`...)
	e.appendValue(stats)
	for _, list := range []struct {
		name  string
		write func() error
	}{
		{"spaces", func() error { return node.EachSpaceVisited(e.id, e.each(e.appendSpaceVisited)) }},
		{"blocked_by", func() error { return node.EachSpaceBlocking(e.id, e.each(e.appendBlocker)) }},
		{"visitors", e.writeVisitors},
		{"blocks", e.writeBlocks},
		{"daily_visits", e.writeDays},
	} {
		e.out = append(e.out, `,"`+list.name+`":[`...)
		if err := list.write(); err != nil {
			return err
		}
		e.closeList()
	}
	e.out = append(e.out, '}')
	return nil
}

// makeRoom comes before an item, never after, since closeList may have to take back the last comma.
func (e *export) makeRoom() error {
	if len(e.out) < exportChunk {
		return nil
	}
	e.w.Header()["Content-Type"], e.w.Header()["Cache-Control"], e.begun = jsonType, noStore, true
	return e.flush()
}

func (e *export) each(appendLink func(*visit.Link)) func(*visit.Link) error {
	return func(l *visit.Link) error {
		err := e.makeRoom()
		appendLink(l)
		return err
	}
}

func (e *export) writeVisitors() error {
	q := visit.PageQuery{Space: e.id, Limit: exportPage, Counts: true}
	for {
		if err := e.server.Node.Visitors(&q, &e.page); err != nil || len(e.page.Entries) == 0 {
			return err
		}
		if err := e.makeRoom(); err != nil {
			return err
		}
		e.appendEntries(&e.page, true)
		if q.After = e.page.Entries[len(e.page.Entries)-1].Position; !e.page.More {
			return nil
		}
	}
}

func (e *export) writeBlocks() error {
	for after := (visit.Position{}); ; {
		links, more, err := e.server.Node.Blocks(e.id, after, exportPage)
		for i := 0; i < len(links) && err == nil; i++ {
			after, err = links[i].Position, e.each(e.appendBlocked)(&links[i])
		}
		if err != nil || !more {
			return err
		}
	}
}

func (e *export) writeDays() error {
	edges, _ := visit.Calendar{Step: visit.Day, Zone: time.UTC}.Edges(0, e.server.Node.Now().Add(visit.Day), math.MaxInt)
	counts, err := e.server.Node.Counts(e.id, edges)
	for i, visits := range counts {
		if visits > 0 {
			e.appendBucket(edges[i], visits)
		}
	}
	return err
}

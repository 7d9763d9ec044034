package api

import (
	"net/http"
	"strings"

	"footprints/internal/visit"
)

func (s *Server) listVisitors(x *exchange) error {
	q, withStats, err := x.pageQuery()
	if err != nil {
		return err
	}
	zone, err := x.zone()
	if err != nil {
		return err
	}
	if err := s.Node.Visitors(&q, &x.page); err != nil {
		return err
	}
	x.out = append(x.out, `{"visitors":[`...)
	x.appendEntries(&x.page, q.Counts)
	x.closeList()
	if x.page.More {
		x.appendCursor(x.page.Entries[len(x.page.Entries)-1].Position, q.Space)
	}
	if withStats {
		stats, err := s.stats(q.Space, zone)
		if err != nil {
			return err
		}
		x.out = append(x.out, `,"stats":`...)
		x.appendValue(stats)
	}
	x.out = append(x.out, '}')
	return x.send(http.StatusOK)
}

func (x *exchange) pageQuery() (q visit.PageQuery, withStats bool, err error) {
	if q.Space, err = x.spaceID(); err != nil {
		return q, false, err
	}
	if q.After, q.Limit, err = x.paging(q.Space); err != nil {
		return q, false, err
	}
	for extra := range strings.SplitSeq(x.parameter("include"), ",") {
		switch strings.TrimSpace(extra) {
		case "":
		case "visit_count":
			q.Counts = true
		case "stats":
			withStats = true
		default:
			return q, false, visit.Invalidf("include has %.40q; it takes visit_count and stats", extra)
		}
	}
	q.Since, err = x.timeParameter("since", 0)
	return q, withStats, err
}

func (s *Server) listSpacesVisited(x *exchange) error {
	visitor, err := x.visitorID("id")
	if err != nil {
		return err
	}
	return x.listLinks("spaces", visitor, s.Node.SpacesVisited, x.appendSpaceVisited)
}

func (s *Server) listBlocks(x *exchange) error {
	space, err := x.spaceID()
	if err != nil {
		return err
	}
	return x.listLinks("blocks", space, s.Node.Blocks, x.appendBlocked)
}

type linkPager func(subject string, after visit.Position, limit int) (links []visit.Link, more bool, err error)

func (x *exchange) listLinks(name, subject string, page linkPager, appendLink func(*visit.Link)) error {
	list := name + "\x00" + subject // which is no space's id
	after, limit, err := x.paging(list)
	if err != nil {
		return err
	}
	links, more, err := page(subject, after, limit)
	if err != nil {
		return err
	}
	x.out = append(x.out, `{"`+name+`":[`...)
	for i := range links {
		appendLink(&links[i])
	}
	x.closeList()
	if more {
		x.appendCursor(links[len(links)-1].Position, list)
	}
	x.out = append(x.out, '}')
	return x.send(http.StatusOK)
}

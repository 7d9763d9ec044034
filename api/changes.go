package api

import (
	"math"

	"footprints/internal/visit"
)

var seenFields = []string{"until"}

func (s *Server) markSeen(x *exchange) error {
	space, err := x.spaceID()
	if err != nil {
		return err
	}
	if err := x.readBody(maxBody); err != nil {
		return err
	}
	until := visit.Time(math.MaxInt64)
	if b := &x.reader; !b.isEmpty() {
		err = b.finish(b.object("the body", seenFields, func(field string) (err error) {
			until, err = b.time(field)
			return err
		}))
	}
	if err != nil {
		return err
	}
	return x.sendDone(s.Node.MarkSeen(space, until))
}

func changeEntry(change func(space, visitor string) error) func(*exchange) error {
	return func(x *exchange) error {
		space, err := x.spaceID()
		if err != nil {
			return err
		}
		visitor, err := x.visitorID("visitor")
		if err != nil {
			return err
		}
		return x.sendDone(change(space, visitor))
	}
}

func (s *Server) eraseVisitor(x *exchange) error {
	visitor, err := x.visitorID("id")
	if err != nil {
		return err
	}
	return x.sendDone(s.Node.Remove("", visitor))
}

func (s *Server) eraseSpace(x *exchange) error {
	space, err := x.spaceID()
	if err != nil {
		return err
	}
	return x.sendDone(s.Node.Remove(space, ""))
}

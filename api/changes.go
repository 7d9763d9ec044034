package api

import (
	"math"
	"net/http"

	"footprints/actors/command"
)

var seenFields = []string{"until"}

func parseSeen(r *request) error {
	mark := &command.MarkSeen{Space: r.id, Until: math.MaxInt64}
	r.add(mark)
	if r.body.isEmpty() {
		return nil
	}
	return r.readObject(seenFields, func(field string) error {
		until, err := r.reader.time(field)
		mark.Until = int64(until)
		return err
	})
}

func parseRemoval(r *request) error {
	r.add(&command.RemoveEntry{Space: r.id, Visitor: r.visitor})
	return nil
}

func parseBlock(r *request) error {
	r.add(&command.Block{Space: r.id, Visitor: r.visitor})
	return nil
}

func parseUnblock(r *request) error {
	r.add(&command.Unblock{Space: r.id, Visitor: r.visitor})
	return nil
}

func parseVisitorErasure(r *request) error {
	r.add(&command.EraseVisitor{Visitor: r.id})
	return nil
}

func parseSpaceErasure(r *request) error {
	r.add(&command.EraseSpace{Space: r.id})
	return nil
}

func renderDone(r *request) (int, error) { return http.StatusNoContent, r.replies[0].Err }

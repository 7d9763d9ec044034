package api

import (
	"encoding/base64"
	"net/http"

	"footprints/actors/command"
	"footprints/internal/visit"
)

// This file has the lists other than a space's visitors.

// listName identifies a list in its cursors. The NUL keeps it apart from a list of visitors, which goes by its space's id.
func listName(kind, subject string) string { return kind + "\x00" + subject }

func parseBlocks(r *request) (err error) {
	list := &command.ListBlocks{Space: r.id}
	r.add(list)
	list.AfterAt, list.AfterKey, list.Limit, err = r.paging(listName("blocks", r.id))
	return err
}

func renderBlocks(r *request) (int, error) { return r.renderRelations("blocks", r.appendBlock) }

func (e *encoder) appendBlock(row *command.Relation) {
	e.text(`{"visitor_id":`, row.Id)
	e.time(`,"blocked_at":`, row.At)
	e.raw("},")
}

func parseSpacesVisited(r *request) (err error) {
	list := &command.ListSpacesVisited{Visitor: r.id}
	r.add(list)
	list.AfterAt, list.AfterKey, list.Limit, err = r.paging(listName("spaces", r.id))
	return err
}

func renderSpacesVisited(r *request) (int, error) {
	return r.renderRelations("spaces", r.appendSpaceVisited)
}

func (e *encoder) appendSpaceVisited(row *command.Relation) {
	e.text(`{"space_id":`, row.Id)
	e.out = appendVisitDetails(e.out, row.Name, "", row.Source, row.At)
	e.number(`,"visit_count":`, row.Count)
	e.raw("},")
}

func parseDigest(r *request) (err error) {
	list := new(command.ListSpaces)
	r.add(list)
	since, err := r.timeParameter("visited_since", 0)
	if err != nil {
		return err
	}
	unread := r.parameter("unread")
	if unread != "" && unread != "true" && unread != "false" {
		return visit.Invalidf("unread must be true or false")
	}
	list.VisitedSince, list.OnlyUnread = int64(since), unread == "true"
	if list.After, err = base64.RawURLEncoding.DecodeString(r.parameter("cursor")); err != nil {
		return visit.Invalidf("cursor is not a next_cursor of this list")
	}
	list.Limit, err = r.limit(command.MaxRows)
	return err
}

func renderDigest(r *request) (int, error) {
	return r.renderRelations("spaces", func(row *command.Relation) {
		r.text(`{"space_id":`, row.Id)
		r.time(`,"last_visited_at":`, row.At)
		r.number(`,"unread":`, row.Count)
		r.raw("},")
	})
}

func (r *request) renderRelations(kind string, appendRow func(*command.Relation)) (int, error) {
	page, err := result[command.Relations](r, 0)
	if err != nil {
		return 0, err
	}
	r.text("{", kind)
	r.raw(":[")
	for _, row := range page.Rows {
		appendRow(row)
	}
	r.closeList()
	switch {
	case page.More && len(page.Next) > 0:
		r.text(`,"next_cursor":`, base64.RawURLEncoding.EncodeToString(page.Next))
	case page.More && len(page.Rows) > 0:
		r.cursor(page.Rows[len(page.Rows)-1].Position(), listName(kind, r.id))
	}
	r.raw("}")
	return http.StatusOK, nil
}

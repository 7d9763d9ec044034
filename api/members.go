package api

import (
	"net/http"

	"footprints/actors/command"
	"footprints/internal/visit"
)

var profileFields = []string{"name", "data", "state"}

func parseProfile(r *request) error {
	r.add(&command.GetMember{Visitor: r.id})
	return nil
}

func renderProfile(r *request) (int, error) {
	member, err := result[command.Member](r, 0)
	if err != nil {
		return 0, err
	}
	r.appendProfile(r.id, member)
	return http.StatusOK, nil
}

func (e *encoder) appendProfile(id string, member *command.Member) {
	e.text(`{"visitor_id":`, id)
	e.optionalText(`,"name":`, member.Name)
	e.optionalJSON(`,"data":`, member.Data)
	e.text(`,"state":`, member.State)
	e.raw("}")
}

// parseProfileChange reads the one body in which null is not the same as absent: it clears the field.
func parseProfileChange(r *request) error {
	change := &command.UpdateMember{Visitor: r.id}
	r.add(change)
	b := &r.reader
	b.reset(r.body)
	return b.finish(b.objectWithNulls("the body", profileFields, func(field string) (err error) {
		switch field {
		case "name":
			change.Name, err = r.clearable(field, "", b.string)
		case "data":
			change.Data, err = r.clearable(field, "", b.compactObject)
		case "state":
			change.State, err = r.clearable(field, visit.Visible.String(), b.string)
		}
		return err
	}))
}

// clearable consumes a value with read, or returns cleared if the value is null.
func (r *request) clearable(field, cleared string, read func(field string) (string, error)) (*string, error) {
	if r.reader.skipNull() {
		return &cleared, nil
	}
	value, err := read(field)
	return &value, err
}

package client

import (
	"cmp"
	"context"
	"net/http"
)

// State says whether owners see a member.
type State string

// The states of a member.
const (
	Visible State = "visible"
	Hidden  State = "hidden" // owners see no entry, and new visits are anonymous
	Banned  State = "banned" // owners see no entry, and new visits are ignored
)

// Data is the JSON text of an object of up to 1 KiB, or empty if there is none.
// It is a string so that the types that hold it can be compared.
type Data string

// MarshalJSON writes the object, or null.
func (d Data) MarshalJSON() ([]byte, error) { return []byte(cmp.Or(d, "null")), nil }

// UnmarshalJSON keeps the text as it is.
func (d *Data) UnmarshalJSON(text []byte) error {
	if string(text) != "null" {
		*d = Data(text)
	}
	return nil
}

// Profile is what is known of a member across all spaces.
type Profile struct {
	VisitorID string `json:"visitor_id"`
	Name      string `json:"name,omitempty"` // replaces the names given with visits
	Data      Data   `json:"data,omitempty"`
	State     State  `json:"state"`
}

// ProfileChange leaves alone each field that is zero. A pointer to an empty value clears the field.
type ProfileChange struct {
	Name  *string
	Data  *Data
	State State
}

// Profile reads a member's profile. A member who has none is Visible.
func (c *Client) Profile(ctx context.Context, visitor string) (Profile, error) {
	return readProfile(visitor).run(ctx, c)
}

func readProfile(visitor string) operation[Profile] {
	return expect[Profile](newRequest(http.MethodGet, "/visitors/*", visitor))
}

// UpdateProfile renames, hides or bans a member. Every read shows the change once it returns.
func (c *Client) UpdateProfile(ctx context.Context, visitor string, change ProfileChange) error {
	return c.change(ctx, updateProfile(visitor, change))
}

func updateProfile(visitor string, change ProfileChange) request {
	// The server orders this against the whole of a batch, so it would slow down an automatic one.
	r := newRequest(http.MethodPatch, "/visitors/*", visitor).refusingDots(visitor).unbatched()
	body := map[string]any{}
	if change.Name != nil {
		r.invalid = cmp.Or(r.invalid, checkText("name", *change.Name))
		body["name"] = nil
		if *change.Name != "" {
			body["name"] = *change.Name
		}
	}
	if change.Data != nil {
		body["data"] = *change.Data
	}
	if change.State != "" {
		body["state"] = change.State
	}
	return r.withBody(body)
}

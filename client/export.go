package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
)

// Export is everything held about one person, as a visitor and as the owner of the space with the same id.
type Export struct {
	ID          string         `json:"id"`
	ExportedAt  Time           `json:"exported_at"`
	Profile     Profile        `json:"profile"`
	Spaces      []SpaceVisited `json:"spaces"`
	BlockedBy   []Blocker      `json:"blocked_by"`
	Stats       Stats          `json:"stats"`
	Visitors    []Visitor      `json:"visitors"`
	Blocks      []Block        `json:"blocks"`
	DailyVisits []Bucket       `json:"daily_visits"` // UTC days that had a visit
}

// Blocker is a block against the person. It does not say who made it.
type Blocker struct {
	BlockedAt Time `json:"blocked_at"`
}

// Export reads a person's whole export into memory.
func (c *Client) Export(ctx context.Context, id string) (Export, error) {
	var export Export
	err := c.retry.run(ctx, readOnly, func() error { return c.sendAndDecode(ctx, exportRequest(id), &export) })
	return export, err
}

// ExportTo copies the export's JSON to w in flat memory. After an error, w may hold a part of it.
func (c *Client) ExportTo(ctx context.Context, id string, w io.Writer) error {
	body, err := c.stream(ctx, exportRequest(id))
	if err != nil {
		return err
	}
	defer body.Close()
	if err := copyJSON(w, body); err != nil {
		return fmt.Errorf("footprints: the export is incomplete: %w", err)
	}
	return nil
}

// copyJSON copies a JSON object, and fails unless it is whole. HTTP alone does not tell: a proxy may end a broken answer cleanly.
func copyJSON(w io.Writer, r io.Reader) error {
	var object objectEnd
	if _, err := io.Copy(w, io.TeeReader(r, &object)); err != nil || object.reached {
		return err
	}
	return io.ErrUnexpectedEOF
}

// objectEnd watches JSON go by for the brace that closes its first object. A json.Decoder would cost four times what the server spends on the export.
type objectEnd struct {
	depth                      int
	inString, escaped, reached bool
}

func (o *objectEnd) Write(text []byte) (int, error) {
	for _, b := range text {
		switch {
		case o.depth == 0 && b > ' ' && (b != '{' || o.reached):
			return 0, errors.New("the answer is not a JSON object")
		case o.escaped:
			o.escaped = false
		case b == '"':
			o.inString = !o.inString
		case o.inString:
			o.escaped = b == '\\'
		case b == '{':
			o.depth++
		case b == '}':
			o.depth--
			o.reached = o.depth == 0
		}
	}
	return len(text), nil
}

func exportRequest(id string) request {
	return newRequest(http.MethodGet, "/visitors/*/export", id).refusingDots(id)
}

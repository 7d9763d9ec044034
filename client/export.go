package client

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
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
	out := bufio.NewWriter(w) // it keeps a write error for Flush, which the decoder could drop beside its last token
	tokens := json.NewDecoder(io.TeeReader(r, out))
	tokens.UseNumber()
	for depth := 0; ; {
		token, err := tokens.Token()
		if errors.Is(err, io.EOF) {
			return io.ErrUnexpectedEOF
		}
		if err != nil {
			return err
		}
		switch token {
		case json.Delim('{'):
			depth++
		case json.Delim('}'):
			depth--
			if depth == 0 {
				_, err := io.Copy(out, r)
				return cmp.Or(err, out.Flush())
			}
		}
	}
}

func exportRequest(id string) request {
	return newRequest(http.MethodGet, "/visitors/*/export", id).refusingDots(id)
}

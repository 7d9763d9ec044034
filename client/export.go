package client

import (
	"context"
	"fmt"
	"io"
	"net/http"
)

// Export is everything held about one person, as a visitor and as the owner of the space with the same id.
type Export struct {
	ID          string         `json:"id"`
	ExportedAt  Time           `json:"exported_at"`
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
	return get[Export](ctx, c, exportRequest(id))
}

// ExportTo copies the export's JSON to w in flat memory. After an error, w may hold a part of it.
func (c *Client) ExportTo(ctx context.Context, id string, w io.Writer) error {
	body, err := c.stream(ctx, exportRequest(id))
	if err != nil {
		return err
	}
	defer body.Close()
	if _, err := io.Copy(w, body); err != nil {
		return fmt.Errorf("footprints: the export is incomplete: %w", err)
	}
	return nil
}

func exportRequest(id string) request { return newRequest(http.MethodGet, "/visitors/*/export", id) }

package client

import (
	"context"
	"net/http"
)

// Status describes the node that answered, and the cluster as it sees it.
type Status struct {
	Node struct {
		ID      string `json:"id"`
		Version string `json:"version"`
		Ready   bool   `json:"ready"`
	} `json:"node"`
	Database struct {
		Up               bool `json:"up"`
		RestoreNoticedAt Time `json:"restore_noticed_at"`
	} `json:"database"`
	Spaces struct {
		Active   int64 `json:"active"`
		Bytes    int64 `json:"bytes"`
		MaxBytes int64 `json:"max_bytes"`
	} `json:"spaces"`
	Journal struct {
		UnflushedBytes         int64   `json:"unflushed_bytes"`
		MaxBytes               int64   `json:"max_bytes"`
		OldestUnflushedSeconds float64 `json:"oldest_unflushed_seconds"`
		FlushFailing           bool    `json:"flush_failing"`
	} `json:"journal"`
	Cluster struct {
		Enabled           bool     `json:"enabled"`
		Members           []Member `json:"members"`
		UncleanJournals   []Member `json:"unclean_journals"`
		UnownedPartitions int      `json:"unowned_partitions"`
	} `json:"cluster"`
	// Access is what the key may do: some of read, record, change, export, erase and backfill.
	Access []string `json:"access"`
}

// Member is a node.
type Member struct {
	ID         string `json:"id"`
	Address    string `json:"address"`
	State      string `json:"state"`
	StartedAt  Time   `json:"started_at"`
	RenewedAt  Time   `json:"renewed_at"`
	Partitions []int  `json:"partitions"`
}

// Status reads the state of the node and the cluster.
func (c *Client) Status(ctx context.Context) (Status, error) {
	return expect[Status](newRequest(http.MethodGet, "/status").unbatched()).run(ctx, c)
}

// Alive returns nil if the process answers. Being a probe, it is not retried.
func (c *Client) Alive(ctx context.Context) error {
	_, err := c.sendDirect(ctx, newRequest(http.MethodGet, "/healthz"))
	return err
}

// Ready returns nil if the node can serve. Being a probe, it is not retried.
func (c *Client) Ready(ctx context.Context) error {
	_, err := c.sendDirect(ctx, newRequest(http.MethodGet, "/readyz"))
	return err
}

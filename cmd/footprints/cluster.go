package main

import (
	"errors"
	"log/slog"

	"footprints/actors"
)

// cluster returns nil for a lone node.
func (c *serveCommand) cluster(*slog.Logger) (peers actors.Peers, err error) {
	if c.ClusterListen != "" {
		err = errors.New("--cluster-listen is not available in this build")
	}
	return peers, err
}

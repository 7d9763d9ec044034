package main

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"strings"

	"footprints/actors/cluster"
)

const minSecretBytes = 16

// cluster checks the cluster's flags. It returns no peers for a standalone node.
func (c *serveCommand) cluster(logger *slog.Logger) (peers *cluster.Peers, err error) {
	if c.ClusterListen == "" {
		return peers, c.checkStandalone()
	}
	secrets, err := c.clusterSecrets()
	switch {
	case err != nil:
		return nil, err
	case c.DatabaseURL == "" && c.DatabaseURLFile == "":
		return nil, errors.New("--cluster-listen needs --database-url, since all nodes must share one Postgres")
	}
	if err := c.checkPeerAddresses(); err != nil {
		return nil, err
	}
	return cluster.New(cluster.Config{Listen: c.ClusterListen, Advertise: c.ClusterAdvertise, Secrets: secrets, Logger: logger}), nil
}

func (c *serveCommand) clusterSecrets() ([]string, error) {
	secrets, err := readSecrets("cluster-secret", c.ClusterSecretFile, c.ClusterSecret...)
	if err != nil {
		return nil, err
	}
	for i := range secrets {
		secrets[i] = strings.TrimSpace(secrets[i])
	}
	if len(secrets) == 0 || slices.ContainsFunc(secrets, func(secret string) bool { return len(secret) < minSecretBytes }) {
		return nil, fmt.Errorf("--cluster-secret must have at least %d bytes, and commas separate several; make one with: openssl rand -hex 32", minSecretBytes)
	}
	return secrets, nil
}

func (c *serveCommand) checkStandalone() error {
	switch {
	case c.ClusterAdvertise != "":
		return errors.New("--cluster-advertise needs --cluster-listen")
	case len(c.ClusterSecret) > 0:
		return errors.New("--cluster-secret needs --cluster-listen")
	case c.ClusterSecretFile != "":
		return errors.New("--cluster-secret-file needs --cluster-listen")
	}
	return nil
}

func (c *serveCommand) checkPeerAddresses() error {
	everywhere, port, err := parsePeerAddress("cluster-listen", c.ClusterListen)
	switch {
	case err != nil:
		return err
	case c.ClusterAdvertise == "" && everywhere:
		return fmt.Errorf("--cluster-advertise must say where other nodes reach this one, since --cluster-listen %s is on all interfaces", c.ClusterListen)
	case c.ClusterAdvertise == "":
		return nil
	case port == 0:
		return errors.New("--cluster-listen needs a port other than 0 to go with --cluster-advertise")
	}
	everywhere, port, err = parsePeerAddress("cluster-advertise", c.ClusterAdvertise)
	if err == nil && (everywhere || port == 0) {
		return errors.New("--cluster-advertise must name one host and a port other than 0")
	}
	return err
}

func parsePeerAddress(flag, address string) (everywhere bool, port uint64, err error) {
	host, portText, err := net.SplitHostPort(address)
	if err == nil {
		port, err = strconv.ParseUint(portText, 10, 16)
	}
	if err != nil {
		return false, 0, fmt.Errorf("--%s must be HOST:PORT, with a port up to 65535, and not %q", flag, address)
	}
	return host == "" || net.ParseIP(host).IsUnspecified(), port, nil
}

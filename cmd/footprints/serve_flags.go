package main

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"time"

	"footprints/api"
)

type serveCommand struct {
	Listen         string   `default:"127.0.0.1:8080" group:"HTTP" help:"Address of the API: HOST:PORT, or unix:PATH for a socket. Any host but loopback needs a key."`
	TLSCert        string   `name:"tls-cert" placeholder:"FILE" group:"HTTP" help:"Serve HTTPS with this PEM certificate chain."`
	TLSKey         string   `name:"tls-key" placeholder:"FILE" group:"HTTP" help:"Its PEM private key."`
	RequestTimeout duration `default:"5s" group:"HTTP" help:"How long a request may wait for Postgres, the disk or another node."`
	ShutdownDelay  duration `default:"0s" group:"HTTP" help:"How long to serve on, not ready, after SIGTERM."`
	MetricsListen  string   `placeholder:"ADDRESS" group:"HTTP" help:"Also serve /metrics here, with no key."`
	DebugListen    string   `placeholder:"ADDRESS" group:"HTTP" help:"Serve Go's profiler on this loopback address."`
	AccessLog      bool     `group:"HTTP" help:"Log each request's route, status, time taken and X-Request-Id."`

	APIKey        []string `name:"api-key" placeholder:"KEY" group:"Keys" help:"A bearer key that may do everything. Repeat it, or use commas, to rotate."`
	AppKey        []string `placeholder:"KEY" group:"Keys" help:"A key for web servers: everything but erasure, export and backfill."`
	ReadKey       []string `placeholder:"KEY" group:"Keys" help:"A key that may only GET."`
	RecordKey     []string `placeholder:"KEY" group:"Keys" help:"A key that may only post visits."`
	APIKeyFile    string   `name:"api-key-file" placeholder:"FILE" group:"Keys" help:"Read API keys from a file, one a line."`
	AppKeyFile    string   `placeholder:"FILE" group:"Keys" help:"Read app keys from a file."`
	ReadKeyFile   string   `placeholder:"FILE" group:"Keys" help:"Read read keys from a file."`
	RecordKeyFile string   `placeholder:"FILE" group:"Keys" help:"Read record keys from a file."`

	TokenSecret     []string `placeholder:"SECRET" group:"Browsers" help:"Accept tokens signed with this; at least 32 bytes. Repeat it, or use commas, to rotate."`
	TokenSecretFile string   `placeholder:"FILE" group:"Browsers" help:"Read token secrets from a file, one a line."`
	CORSOrigin      []string `name:"cors-origin" placeholder:"ORIGIN" group:"Browsers" help:"An origin whose pages may call with a token, such as https://example.com. Repeatable."`

	databaseFlags
	journalFlags
	NoMigrate     bool     `group:"Data" help:"Refuse to start on pending migrations, instead of applying them."`
	FlushInterval duration `default:"5s" group:"Data" help:"How often accepted visits go to Postgres."`
	Retention     duration `placeholder:"90d" group:"Data" help:"Hide and delete entries older than this. Default: keep everything."`
	DedupeWindow  duration `default:"10m" group:"Data" help:"How long a visit_id is remembered."`

	SpaceLimit        int      `default:"600000" group:"Limits" help:"Visits that a space accepts in any window. 0 turns it off."`
	VisitorLimit      int      `default:"60" group:"Limits" help:"Visits that one visitor makes to one space in any window. 0 turns it off."`
	VisitorTotalLimit int      `default:"0" group:"Limits" help:"Visits that one visitor makes to all spaces together in any window. 0 turns it off."`
	RevisitInterval   duration `default:"0s" group:"Limits" help:"Ignore a visit this soon after the same visitor's latest one to the space. 0s turns it off."`
	LimitWindow       duration `default:"60s" group:"Limits" help:"The window of the limits."`
	LimitBuckets      int      `default:"10" group:"Limits" help:"Sub-windows in the window. A refusal lasts at most one longer than it must."`
	IdleTimeout       duration `default:"15m" group:"Limits" help:"An idle space leaves memory after this."`
	MaxMemory         byteSize `placeholder:"512MiB" group:"Limits" help:"Near this, the least recently used spaces leave memory. Default: from the cgroup or the machine."`

	ClusterListen     string   `placeholder:"ADDRESS" group:"Cluster" help:"Address for the other nodes. Without it the node runs alone."`
	ClusterAdvertise  string   `placeholder:"ADDRESS" group:"Cluster" help:"Address by which they reach this one. Default: --cluster-listen."`
	ClusterSecret     []string `placeholder:"SECRET" group:"Cluster" help:"Shared by all nodes; at least 16 bytes. Repeat it, or use commas, to rotate."`
	ClusterSecretFile string   `placeholder:"FILE" group:"Cluster" help:"Read cluster secrets from a file, one a line."`
	Lease             duration `default:"6s" group:"Cluster" help:"How long a silent node keeps its partitions."`
}

func (c *serveCommand) check() error {
	const maxVisits = 1<<31 - 1
	for _, rule := range []struct {
		broken  bool
		message string
	}{
		{c.FlushInterval.Duration < 10*time.Millisecond, "--flush-interval must be at least 10ms"},
		{c.RequestTimeout.Duration < 100*time.Millisecond, "--request-timeout must be at least 100ms"},
		{c.Lease.Duration < 500*time.Millisecond, "--lease must be at least 500ms"},
		{c.IdleTimeout.Duration == 0, "--idle-timeout must be above zero"},
		{c.DedupeWindow.Duration == 0, "--dedupe-window must be above zero"},
		{c.LimitWindow.Duration < 10*time.Millisecond || c.LimitWindow.Hours() > 366*24, "--limit-window must be from 10ms to 366d"},
		{c.LimitBuckets < 1 || c.LimitBuckets > 1000, "--limit-buckets must be from 1 to 1000"},
		{c.SpaceLimit < 0 || c.SpaceLimit > maxVisits, "--space-limit must be from 0 to 2147483647"},
		{c.VisitorLimit < 0 || c.VisitorLimit > maxVisits, "--visitor-limit must be from 0 to 2147483647"},
		{c.VisitorTotalLimit < 0 || c.VisitorTotalLimit > maxVisits, "--visitor-total-limit must be from 0 to 2147483647"},
		{c.MaxMemory != 0 && c.MaxMemory < 32<<20, "--max-memory must be at least 32MiB"},
		{(c.TLSCert == "") != (c.TLSKey == ""), "--tls-cert and --tls-key go together"},
		{c.TLSCert != "" && c.listensOnSocket(), "--tls-cert needs --listen to be HOST:PORT, and not a Unix socket"},
		{c.DebugListen != "" && !api.IsLoopback(c.DebugListen), "--debug-listen must be a loopback address, since the profiler has no key"},
	} {
		if rule.broken {
			return errors.New(rule.message)
		}
	}
	if _, _, err := net.SplitHostPort(c.Listen); err != nil && !c.listensOnSocket() {
		return fmt.Errorf("--listen must be HOST:PORT or unix:PATH: %w", err)
	}
	return nil
}

func (c *serveCommand) listensOnSocket() bool {
	_, isSocket := api.SocketPath(c.Listen)
	return isSocket
}

// corsOrigins returns the origins as browsers write them, since they are compared as text.
func (c *serveCommand) corsOrigins() (origins []string, err error) {
	defaultPorts := map[string]string{"http": ":80", "https": ":443"}
	for _, given := range c.CORSOrigin {
		origin := strings.ToLower(strings.TrimSuffix(strings.TrimSpace(given), "/"))
		u, err := url.Parse(origin)
		switch {
		case origin == "*":
		case err != nil || u.Host == "" || origin != u.Scheme+"://"+u.Host || strings.Contains(origin, "*"):
			return nil, fmt.Errorf("--cors-origin must be a scheme and a host with no path, such as https://example.com, and not %q", given)
		default:
			origin = strings.TrimSuffix(origin, defaultPorts[u.Scheme])
		}
		origins = append(origins, origin)
	}
	return origins, nil
}

package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"syscall"
	"time"

	"go.opentelemetry.io/otel/trace"

	"footprints/actors"
	"footprints/actors/cluster"
	"footprints/api"
)

// stopTimeout bounds the handover and the last flush.
const stopTimeout = 2 * time.Minute

// service is a serve command whose flags have been checked and whose ports are open.
type service struct {
	*serveCommand
	logger    *slog.Logger
	budget    budget
	keys      *keyFlags
	origins   []string
	tracer    trace.Tracer
	reloaders []*reloader
	hangups   chan os.Signal
	peers     *cluster.Peers
	ports     api.Ports
	routes    *api.Server

	journalInPostgres bool
}

func (c *serveCommand) Run(ctx context.Context, logger *slog.Logger) error {
	s := &service{serveCommand: c, logger: logger, hangups: make(chan os.Signal, 1)}
	signal.Notify(s.hangups, syscall.SIGHUP) // from the start, since by default it would kill the process
	// All that can be refused is, before Postgres or the journal is touched.
	if err := s.prepare(); err != nil {
		return err
	}
	defer s.ports.Main.Close() // which removes a socket's file, if the start fails
	tracer, stopTracing, err := startTracing(ctx, logger)
	if err != nil {
		return err
	}
	defer stopTracing()
	s.tracer = tracer
	return c.with(ctx, logger, exclusive, func(db *database) error {
		node, err := s.startNode(ctx, db)
		if err != nil {
			return err
		}
		err = s.serve(ctx, node)
		// The last flush must outlive the signal that asked for it.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopTimeout)
		defer cancel()
		if err = errors.Join(err, node.Stop(ctx)); err == nil {
			logger.Info("stopped, with every visit in Postgres")
		}
		return err
	})
}

func (s *service) prepare() (err error) {
	if err := s.check(); err != nil {
		return err
	}
	if s.journalInPostgres, err = s.inPostgres(s.ClusterListen != ""); err != nil {
		return err
	}
	if s.keys, err = s.loadKeys(); err != nil {
		return err
	}
	if s.origins, err = s.corsOrigins(); err != nil {
		return err
	}
	if s.peers, err = s.cluster(s.logger); err != nil {
		return err
	}
	s.budget = limitMemory(int64(s.MaxMemory))
	return s.listen()
}

func (s *service) listen() (err error) {
	if s.ports.Main, err = api.Listen(s.Listen); err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	if s.MetricsListen != "" {
		if s.ports.Metrics, err = net.Listen("tcp", s.MetricsListen); err != nil {
			return fmt.Errorf("--metrics-listen: %w", err)
		}
	}
	if s.DebugListen != "" {
		if s.ports.Debug, err = net.Listen("tcp", s.DebugListen); err != nil {
			return fmt.Errorf("--debug-listen: %w", err)
		}
	}
	if s.TLSCert == "" {
		return nil
	}
	cert := &certificate{certFile: s.TLSCert, keyFile: s.TLSKey}
	s.ports.Main, s.reloaders = tls.NewListener(s.ports.Main, cert.tlsConfig()), append(s.reloaders, newReloader("tls-cert", cert.load, s.TLSCert, s.TLSKey))
	return cert.load()
}

func (s *service) startNode(ctx context.Context, db *database) (*actors.Node, error) {
	if err := prepareSchema(ctx, db.Store, !s.NoMigrate, s.logger); err != nil {
		return nil, err
	}
	dir, err := db.journalForServing(ctx, s.journalInPostgres, s.logger)
	if err != nil {
		return nil, err
	}
	node, err := actors.Start(ctx, actors.Config{
		Store: db.Store, Journal: dir, Peers: s.peers, Clock: machine.clock, Logger: s.logger,
		SpaceLimit: s.SpaceLimit, VisitorLimit: s.VisitorLimit, Window: s.LimitWindow.Duration, Buckets: s.LimitBuckets,
		Retention: s.Retention.Duration, DedupeWindow: s.DedupeWindow.Duration, FlushInterval: s.FlushInterval.Duration,
		IdleTimeout: s.IdleTimeout.Duration, Lease: s.Lease.Duration, RequestTimeout: s.RequestTimeout.Duration,
		RevisitInterval: s.RevisitInterval.Duration, VisitorTotalLimit: s.VisitorTotalLimit,
		MaxSpaceBytes: s.budget.spaces, MaxJournalBytes: s.budget.journal,
	})
	if err == nil {
		s.logger.Info("started", "version", currentVersion(), "node", node.Status().Journal, "data_dir", db.dir)
	}
	return node, err
}

// serve answers requests until a signal or a failure, and returns once those in flight are answered.
func (s *service) serve(ctx context.Context, node *actors.Node) (err error) {
	s.routes = api.New(api.Config{
		Service: node, Keys: s.keys.keys(), CORSOrigins: s.origins,
		Logger: s.logger, AccessLog: s.AccessLog, Tracer: s.tracer, Version: currentVersion(),
		MaxWorkBytes: s.budget.work, MaxSocketBytes: s.budget.socketBytes, MaxSockets: s.budget.sockets,
	})
	failed, shutdown := s.routes.Serve(s.ports, s.RequestTimeout.Duration)
	s.greet()
	go keepReloading(ctx, s.logger, s.hangups, s.reloaders)

	delay := time.Duration(0)
	select {
	case <-ctx.Done():
		delay = s.ShutdownDelay.Duration
	case err = <-node.Failed():
	case err = <-failed:
	}
	s.logger.Info("stopping")
	s.routes.BeginLeaving()
	time.Sleep(delay)
	shutdown()
	return err
}

func (s *service) greet() {
	listening, curl := s.Listen, "curl"
	if s.keys.keys().Any() {
		curl += ` -H "Authorization: Bearer $KEY"`
	}
	switch address := s.ports.Main.Addr().(type) {
	case *net.UnixAddr:
		curl += fmt.Sprintf(" --unix-socket %q http://localhost", address.Name)
	case *net.TCPAddr:
		scheme, local := "http://", *address
		if s.TLSCert != "" {
			scheme = "https://"
		}
		if local.IP.IsUnspecified() {
			local.IP = net.IPv4(127, 0, 0, 1)
		}
		listening, curl = scheme+address.String(), curl+" "+scheme+local.String()
	}
	fmt.Printf("Footprints is listening on %s\nTry it:\n"+
		"  %[2]s/spaces/bob/visits -d '{\"visitor_id\": \"ann\", \"visitor_name\": \"Ann\"}'\n"+
		"  %[2]s/spaces/bob/visitors\n", listening, curl)
}

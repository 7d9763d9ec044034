package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"time"

	"footprints/actors"
	"footprints/api"
	"footprints/internal/visit"
)

const (
	// stopTimeout bounds the handover and the last flush.
	stopTimeout = 2 * time.Minute

	metricsConnections = 32
)

// service is a serve command whose flags have been checked and whose ports are open.
type service struct {
	*serveCommand
	logger *slog.Logger
	budget budget
	keys   api.Keys
	peers  actors.Peers
	ports  api.Ports
}

func (c *serveCommand) Run(ctx context.Context, logger *slog.Logger) error {
	s := &service{serveCommand: c, logger: logger}
	// All that can be refused is, before Postgres or the journal is touched.
	if err := s.prepare(); err != nil {
		return err
	}
	return c.with(ctx, logger, true, func(db *database) error {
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
	if s.keys, err = s.serveCommand.keys(); err != nil {
		return err
	}
	secure, err := s.tlsConfig()
	if err != nil {
		return err
	}
	if s.peers, err = s.cluster(s.logger); err != nil {
		return err
	}
	s.budget = limitMemory(int64(s.MaxMemory))
	if s.ports.Main, err = api.Listen(s.Listen, s.budget.connections); err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	if s.MetricsListen != "" {
		if s.ports.Metrics, err = api.Listen(s.MetricsListen, metricsConnections); err != nil {
			return fmt.Errorf("--metrics-listen: %w", err)
		}
	}
	if s.DebugListen != "" {
		// A plain listener, so that a profile ends when its client leaves.
		if s.ports.Debug, err = net.Listen("tcp", s.DebugListen); err != nil {
			return fmt.Errorf("--debug-listen: %w", err)
		}
	}
	if secure != nil {
		s.ports.Main = tls.NewListener(s.ports.Main, secure)
	}
	return nil
}

func (s *service) startNode(ctx context.Context, db *database) (*actors.Node, error) {
	if err := prepareSchema(ctx, db.Store, !s.NoMigrate, s.logger); err != nil {
		return nil, err
	}
	dir, err := db.openJournal(ctx)
	if err != nil {
		return nil, err
	}
	node, err := actors.Start(ctx, actors.Config{
		Store: db.Store, Journal: dir, Peers: s.peers, Clock: visit.SystemClock(), Logger: s.logger,
		SpaceLimit: s.SpaceLimit, VisitorLimit: s.VisitorLimit, Window: s.LimitWindow.Duration, Buckets: s.LimitBuckets,
		Retention: s.Retention.Duration, DedupeWindow: s.DedupeWindow.Duration, FlushInterval: s.FlushInterval.Duration,
		IdleTimeout: s.IdleTimeout.Duration, Lease: s.Lease.Duration, RequestTimeout: s.RequestTimeout.Duration,
		MaxSpaceBytes: s.budget.spaces, MaxJournalBytes: s.budget.journal,
	})
	if err == nil {
		s.logger.Info("started", "version", currentVersion(), "node", dir.ID(), "data_dir", db.dir)
	}
	return node, err
}

// serve answers requests until a signal or a failure, and returns once those in flight are answered.
func (s *service) serve(ctx context.Context, node *actors.Node) (err error) {
	routes := api.New(api.Config{Node: node, Keys: s.keys, Logger: s.logger, Version: currentVersion(), MaxWorkBytes: s.budget.work})
	failed, shutdown := routes.Serve(s.ports, s.RequestTimeout.Duration)
	s.greet()

	delay := time.Duration(0)
	select {
	case <-ctx.Done():
		delay = s.ShutdownDelay.Duration
	case err = <-node.Failed():
	case err = <-failed:
	}
	s.logger.Info("stopping")
	routes.BeginLeaving()
	time.Sleep(delay)
	shutdown()
	return err
}

func (s *service) greet() {
	address := s.ports.Main.Addr().(*net.TCPAddr)
	scheme, authorization := "http://", ""
	if s.TLSCert != "" {
		scheme = "https://"
	}
	if s.keys.Any() {
		authorization = ` -H "Authorization: Bearer $KEY"`
	}
	local := *address
	if local.IP.IsUnspecified() {
		local.IP = net.IPv4(127, 0, 0, 1)
	}
	fmt.Printf("Footprints is listening on %s%s\nTry it:\n"+
		"  curl%[3]s %[1]s%[4]s/spaces/bob/visits -d '{\"visitor_id\": \"ann\", \"visitor_name\": \"Ann\"}'\n"+
		"  curl%[3]s %[1]s%[4]s/spaces/bob/visitors\n", scheme, address, authorization, &local)
}

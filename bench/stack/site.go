package stack

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"footprints/bench/load"
	"footprints/bench/peer"
)

// site is the peer that calls Valkey itself. It runs inside the benchmark, so its
// own CPU goes uncounted, like that of the generator when it calls Footprints.
type site struct {
	*peer.Site
	db          *peer.Postgres
	stopFlushes context.CancelFunc
	flushErr    chan error
}

func (s *Stack) startSite(ctx context.Context) (err error) {
	if s.valkey, err = StartValkey(ctx, s.dir); err != nil {
		return err
	}
	db, err := peer.OpenPostgres(ctx, s.Database.URL)
	if err != nil {
		return err
	}
	opened, err := peer.OpenSite(ctx, filepath.Join(s.dir, ValkeySocket), db, neverRefuse, neverRefuse, time.Now)
	if err != nil {
		db.Close()
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	s.site = &site{Site: opened, db: db, stopFlushes: stop, flushErr: make(chan error, 1)}
	go func() { s.site.flushErr <- opened.KeepFlushing(ctx) }()
	return nil
}

func (s *site) settle(ctx context.Context) error {
	select {
	case err := <-s.flushErr:
		return err
	default:
		return s.Flush(ctx)
	}
}

func (s *site) close() {
	s.stopFlushes()
	s.Close()
	s.db.Close()
}

func (s *site) preload(ctx context.Context, n int, visit func(i int) load.Visit) error {
	for first := 0; first < n; first += load.LargestBatch {
		visits := make([]peer.Visit, min(load.LargestBatch, n-first))
		for i := range visits {
			visits[i] = spelledOut(visit(first + i))
		}
		if err := s.Preload(ctx, visits); err != nil {
			return err
		}
	}
	return nil
}

func spelledOut(v load.Visit) peer.Visit {
	return peer.Visit{Space: string(load.SpaceID(nil, v.Space)), Visitor: string(v.VisitorID(nil)), Name: string(v.Name(nil))}
}

// worker is one of the site's workers. It serves requests for pages, and no others.
type worker struct{ site *peer.Site }

func (w worker) Close() {}

func (w worker) Call(r *load.Request) (load.Outcome, error) {
	visits := make([]peer.Visit, len(r.Visits))
	for i, v := range r.Visits {
		visits[i] = spelledOut(v)
	}
	pages, err := w.site.Pages(context.Background(), visits)
	var outcome load.Outcome
	for _, page := range pages {
		if page.Recorded && len(page.Visitors) == load.PageSize {
			outcome.Done++
		} else {
			outcome.Refusal = fmt.Errorf("wrong page %+v", page)
		}
	}
	return outcome, err
}

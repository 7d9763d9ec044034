package importer

import (
	"context"
	"sync"

	"golang.org/x/sync/errgroup"

	"footprints/internal/importer/spool"
	"footprints/internal/visit"
	"footprints/persistence"
)

// batchRows keeps a transaction short: flushes and removals wait for its locks.
var batchRows = map[Kind]int{Visits: 10_000, Seen: 5000, Blocks: 500, Profiles: 500}

// Begin follows the last Add. It records the import, and returns it for Write.
func (l *Loader) Begin(ctx context.Context, now visit.Time) (*persistence.Import, error) {
	if err := l.spoolMasked(ctx); err != nil {
		return nil, err
	}
	record := &persistence.Import{Kind: string(l.plan.Kind), Source: l.plan.Source, Fingerprint: l.fingerprint, StartedAt: now}
	return record, l.store.BeginImport(ctx, record)
}

// Write stores all that was added, and tells progress how many rows each transaction took.
// After an error, the counts are of the transactions known to have committed.
func (l *Loader) Write(ctx context.Context, record *persistence.Import, now visit.Time, progress func(rows int)) (persistence.ImportCounts, error) {
	var mu sync.Mutex
	group, groupCtx := errgroup.WithContext(ctx)
	for _, sorter := range l.sorters {
		// The next batch is put together while Postgres works on this one.
		batches := make(chan []persistence.ImportRow)
		group.Go(func() error {
			defer close(batches)
			return l.cutBatches(groupCtx, sorter, batches)
		})
		group.Go(func() error {
			w := laneWriter{store: l.store, kind: l.plan.Kind, batch: persistence.ImportBatch{Import: record, MarkSeen: l.plan.MarkSeen, Now: now}}
			for rows := range batches {
				counts, err := w.write(groupCtx, rows)
				if err != nil {
					return err
				}
				mu.Lock()
				l.counts.Add(counts)
				progress(len(rows))
				mu.Unlock()
			}
			return w.markSeen(groupCtx, len(w.unmarked))
		})
	}
	if err := group.Wait(); err != nil {
		return l.counts, err
	}
	return l.counts, l.store.FinishImport(ctx, record, l.counts.Imported)
}

// laneWriter writes one lane's batches, in order.
type laneWriter struct {
	store *persistence.Store
	kind  Kind
	batch persistence.ImportBatch
	// unmarked has the latest rows of the spaces whose seen marks have yet to move.
	unmarked []persistence.ImportRow
}

func (w *laneWriter) write(ctx context.Context, rows []persistence.ImportRow) (counts persistence.ImportCounts, err error) {
	w.batch.Rows = rows
	switch w.kind {
	case Seen:
		return w.store.ImportSeen(ctx, &w.batch)
	case Blocks:
		return w.store.ImportBlocks(ctx, &w.batch)
	case Profiles:
		if counts, err = w.store.ImportProfiles(ctx, &w.batch); err != nil {
			return counts, err
		}
		return counts, w.store.SweepAll(ctx)
	}
	counts, latest, err := w.store.ImportVisits(ctx, &w.batch)
	if err != nil || !w.batch.MarkSeen {
		return counts, err
	}
	// The last space may have more rows, so its mark waits: moving it reads all the entries that it covers.
	w.unmarked = append(w.unmarked, latest...)
	complete := len(w.unmarked)
	for complete > 0 && w.unmarked[complete-1].SpaceKey == rows[len(rows)-1].SpaceKey {
		complete--
	}
	return counts, w.markSeen(ctx, complete)
}

// markSeen moves the marks for the first count of unmarked.
func (w *laneWriter) markSeen(ctx context.Context, count int) error {
	if count == 0 {
		return nil
	}
	w.batch.Rows, w.unmarked = w.unmarked[:count], w.unmarked[count:]
	_, err := w.store.ImportSeen(ctx, &w.batch)
	return err
}

func (l *Loader) cutBatches(ctx context.Context, sorter *spool.Sorter, batches chan<- []persistence.ImportRow) error {
	var rows []persistence.ImportRow
	send := func() error {
		select {
		case batches <- rows:
			rows = make([]persistence.ImportRow, 0, len(rows))
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	var previous persistence.ImportRow
	size := batchRows[l.plan.Kind]
	err := sorter.Drain(func(record []byte) error {
		row := unspool(record)
		row.Running = row.Count
		if !l.plan.Distinct && row.SpaceKey == previous.SpaceKey && row.Receipt == previous.Receipt {
			row.Running += previous.Running
		}
		rows, previous = append(rows, row), row
		if len(rows) < size {
			return nil
		}
		return send()
	})
	if err != nil || len(rows) == 0 {
		return err
	}
	return send()
}

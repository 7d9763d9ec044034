package importer

import (
	"context"
	"encoding/binary"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"footprints/internal/importer/spool"
	"footprints/internal/visit"
	"footprints/persistence"
)

const (
	// lanes write side by side, each to its own share of the partitions, so neither waits for the other's locks.
	lanes    = 2
	runBytes = 8 << 20
	// batchRows keeps a transaction short: flushes and removals wait for its locks.
	batchRows = 10_000
)

// Loader sorts rows by space, and then writes them to the store.
type Loader struct {
	// Distinct says that equal rows are one visit that was read twice.
	Distinct bool

	store   *persistence.Store
	sorters [lanes]*spool.Sorter
	encoded []byte

	// masked rows are anonymous but named their visitor. That must not reach the disk even as a
	// hash, so they wait in memory to be checked against the blocks.
	masked       []persistence.ImportRow
	maskedScopes []persistence.Scope

	mu     sync.Mutex
	counts persistence.ImportCounts
}

// NewLoader returns a Loader that must be closed.
func NewLoader(store *persistence.Store) *Loader {
	l := &Loader{store: store}
	for i := range l.sorters {
		l.sorters[i] = spool.New(runBytes)
	}
	return l
}

// Close removes the temporary files.
func (l *Loader) Close() {
	for _, sorter := range l.sorters {
		sorter.Close()
	}
}

// Add takes the file's next row.
func (l *Loader) Add(ctx context.Context, row *Row) error {
	r := persistence.ImportRow{SpaceKey: visit.KeyOfSpace(row.Space), Space: row.Space}
	r.At, r.Count = row.At, row.Count
	if !row.Anonymous {
		r.Key, r.Visitor, r.Name = visit.KeyOfVisitor(row.Visitor), row.Visitor, row.Name
	}
	at := row.At
	if row.Total {
		at = 0
	}
	r.Receipt = persistence.ReceiptFor(r.SpaceKey, r.Key, at)
	if !row.Anonymous || row.Visitor == "" {
		return l.spool(&r)
	}
	r.Space = strings.Clone(r.Space) // or it would keep its whole line in memory
	l.masked = append(l.masked, r)
	l.maskedScopes = append(l.maskedScopes, persistence.Scope{Space: r.SpaceKey, Visitor: visit.KeyOfVisitor(row.Visitor)})
	if len(l.masked) < batchRows {
		return nil
	}
	return l.spoolMasked(ctx)
}

func (l *Loader) spoolMasked(ctx context.Context) error {
	blocked, err := l.store.BlockedAmong(ctx, l.maskedScopes)
	for i := 0; i < len(l.masked) && err == nil; i++ {
		if blocked[l.maskedScopes[i]] {
			l.counts.Blocked++
		} else {
			err = l.spool(&l.masked[i])
		}
	}
	l.masked, l.maskedScopes = l.masked[:0], l.maskedScopes[:0]
	return err
}

// A spooled row is SpaceKey, Receipt and At, which it is sorted by, then Key, Count, the lengths
// of Space and Visitor, and the three texts.
const textsStart = spool.KeySize + 8 + 4 + 2

func (l *Loader) spool(r *persistence.ImportRow) error {
	b := append(append(l.encoded[:0], r.SpaceKey[:]...), r.Receipt[:]...)
	b = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(b, uint64(r.At)), uint64(r.Key))
	b = append(binary.BigEndian.AppendUint32(b, uint32(r.Count)), byte(len(r.Space)), byte(len(r.Visitor)))
	l.encoded = append(append(append(b, r.Space...), r.Visitor...), r.Name...)
	return l.sorters[int(r.SpaceKey.Partition())*lanes/visit.Partitions].Add(l.encoded)
}

func unspool(b []byte) (r persistence.ImportRow) {
	r.SpaceKey, r.Receipt = visit.SpaceKey(b), persistence.ReceiptID(b[16:])
	r.At, r.Key = visit.Time(binary.BigEndian.Uint64(b[32:])), visit.VisitorKey(binary.BigEndian.Uint64(b[40:]))
	r.Count = int64(binary.BigEndian.Uint32(b[48:]))
	texts, space, visitor := string(b[textsStart:]), int(b[52]), int(b[53])
	r.Space, r.Visitor, r.Name = texts[:space], texts[space:space+visitor], texts[space+visitor:]
	return r
}

// Write stores all that was added, and tells progress how many rows each transaction took.
// After an error, the counts are of the transactions known to have committed.
func (l *Loader) Write(ctx context.Context, markSeen bool, now visit.Time, progress func(rows int)) (persistence.ImportCounts, error) {
	if err := l.spoolMasked(ctx); err != nil {
		return l.counts, err
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, sorter := range l.sorters {
		// The next batch is put together while Postgres works on this one.
		batches := make(chan []persistence.ImportRow)
		group.Go(func() error {
			defer close(batches)
			return l.cutBatches(ctx, sorter, batches)
		})
		group.Go(func() error {
			for rows := range batches {
				counts, err := l.store.Import(ctx, &persistence.ImportBatch{Rows: rows, MarkSeen: markSeen, Now: now})
				if err != nil {
					return err
				}
				l.mu.Lock()
				l.counts.Add(counts)
				progress(len(rows))
				l.mu.Unlock()
			}
			return nil
		})
	}
	err := group.Wait()
	return l.counts, err
}

func (l *Loader) cutBatches(ctx context.Context, sorter *spool.Sorter, batches chan<- []persistence.ImportRow) error {
	var (
		rows     []persistence.ImportRow
		previous persistence.ImportRow
	)
	send := func() error {
		select {
		case batches <- rows:
			rows = make([]persistence.ImportRow, 0, len(rows))
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	err := sorter.Drain(func(record []byte) error {
		row := unspool(record)
		if row.Running = row.Count; !l.Distinct && row.SpaceKey == previous.SpaceKey && row.Receipt == previous.Receipt {
			row.Running += previous.Running
		}
		if rows, previous = append(rows, row), row; len(rows) < batchRows {
			return nil
		}
		return send()
	})
	if err != nil || len(rows) == 0 {
		return err
	}
	return send()
}

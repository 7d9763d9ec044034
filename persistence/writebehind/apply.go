package writebehind

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"footprints/internal/visit"
	"footprints/persistence"
)

const (
	// sliceBytes is about how much of a segment goes in one transaction. Removals wait for that long.
	sliceBytes = 8 << 20
	// flushConnections is how many slices are applied at once in a hurry. One at a time costs Postgres a seventh less.
	flushConnections = 3
)

// applier writes one segment to the tables. A flush and a replay do that in the same way.
type applier struct {
	log        *Log
	timeline   string
	node       string // empty for another node's timeline
	segment    *segment
	through    persistence.Position
	onProgress func(bytes int64)
	inHurry    func() bool

	mu    sync.Mutex
	tails map[int64]*segment // what follows each offset that was asked for
}

func (l *Log) newApplier(timeline, node string, s *segment, through persistence.Position) *applier {
	return &applier{
		log: l, timeline: timeline, node: node, segment: s, through: through, tails: map[int64]*segment{},
		onProgress: func(int64) {}, inHurry: func() bool { return true },
	}
}

// run applies the segment in slices of whole partitions.
func (a *applier) run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	connections := semaphore.NewWeighted(flushConnections)
	rest := slices.DeleteFunc(visit.AllPartitions(), func(p visit.Partition) bool { return a.segment.parts[p].bytes == 0 })
	for len(rest) > 0 {
		n, size := 0, int64(0)
		for ; n < len(rest) && size < sliceBytes; n++ {
			size += a.segment.parts[rest[n]].bytes
		}
		slice := rest[:n]
		rest = rest[n:]
		share := int64(flushConnections)
		if a.inHurry() {
			share = 1
		}
		if err := connections.Acquire(ctx, share); err != nil {
			return cmp.Or(group.Wait(), err)
		}
		group.Go(func() error {
			defer connections.Release(share)
			err := a.log.retryStalls(ctx, size, func(ctx context.Context) error { return a.applySlice(ctx, slice) })
			a.onProgress(size)
			return err
		})
	}
	return group.Wait()
}

func (a *applier) applySlice(ctx context.Context, partitions []visit.Partition) error {
	l := a.log
	slice := persistence.Slice{
		Timeline: a.timeline, Partitions: partitions, Through: a.through, Oldest: persistence.NoRecords, ClusterTime: l.ClusterTime(),
		Node: a.node, MayBeLate: l.Dir != nil && a.node != "", Orphaned: a.segment.orphaned.Load(),
		Fold: func(head *persistence.Head) ([]*persistence.Delta, error) { return a.fold(head, partitions) },
	}
	for _, p := range partitions {
		slice.Oldest = min(slice.Oldest, a.segment.parts[p].oldest)
	}

	confirmed := l.Applied()
	applied, err := l.Store.Apply(ctx, &slice)
	if a.node != "" && applied.Seen {
		l.Compare(confirmed, applied.Before)
	}
	if err != nil {
		return err
	}
	l.confirm(applied.After)
	if l.Feed == nil {
		return nil
	}
	// Memory may drop the records only once it knows of every change that their flush obeyed.
	return l.Feed.Reach(ctx, applied.Version)
}

// fold turns the records that the tables lack into deltas.
func (a *applier) fold(head *persistence.Head, partitions []visit.Partition) (deltas []*persistence.Delta, err error) {
	for _, p := range partitions {
		applied, source := head.Applied[p], a.segment
		if applied.Reaches(a.through) {
			continue
		}
		if applied.Segment == a.segment.number {
			if source, err = a.tail(applied.Bytes); err != nil {
				return nil, err
			}
		}
		deltas = append(deltas, source.parts[p].fold(head)...)
	}
	return deltas, nil
}

// tail is the part of the segment after an offset, up to which a copy of the data directory has been replayed.
func (a *applier) tail(offset int64) (*segment, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if tail := a.tails[offset]; tail != nil {
		return tail, nil
	}
	if a.log.Dir == nil {
		return nil, errors.New("the checkpoint of a Postgres journal lies inside a segment")
	}
	records, _, err := a.log.Dir.Read(a.segment.number)
	if err != nil {
		return nil, err
	}
	if int64(len(records)) < offset {
		return nil, fmt.Errorf("journal segment %d is shorter on disk than what was written to it", a.segment.number)
	}
	tail, err := parseSegment(a.segment.number, records[offset:])
	a.tails[offset] = tail
	return tail, err
}

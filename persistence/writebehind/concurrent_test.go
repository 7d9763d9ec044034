package writebehind

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"footprints/internal/testkit/proctest"
	"footprints/internal/visit"
	"footprints/persistence/journal"
)

// lingering widens the gap between a record's entering the journal and its entering memory.
type lingering struct{ journal.Journal }

func (j lingering) Append(key uint8, record []byte) (journal.LSN, error) {
	defer time.Sleep(200 * time.Microsecond)
	return j.Journal.Append(key, record)
}

// expectSameInJournal seals the open segment, and compares each partition's records in memory with those in the journal.
func (r *rig) expectSameInJournal() {
	r.t.Helper()
	inMemory := r.openSegment()
	r.rotate()
	r.check(r.WaitDurable(r.t.Context(), inMemory.last))
	var (
		payload []byte
		err     error
	)
	if r.Dir != nil {
		payload, _, err = r.Dir.Read(inMemory.number)
	} else {
		payload, err = r.frames.Read(r.t.Context(), r.timeline(), inMemory.number)
	}
	r.check(err)
	inJournal, err := parseSegment(inMemory.number, payload)
	r.check(err)
	if a, b := inMemory.bytes.Load(), inJournal.bytes.Load(); a != b {
		r.t.Fatalf("segment %d counts %d bytes in memory, and %d in the journal", inMemory.number, a, b)
	}
	decoded := func(part *segmentPart) []visit.Record {
		records := make([]visit.Record, len(part.index))
		for i := range records {
			part.index[i].decode(part.chunks, &records[i])
		}
		return records
	}
	for p := range inMemory.parts {
		if !slices.Equal(decoded(&inJournal.parts[p]), decoded(&inMemory.parts[p])) {
			r.t.Fatalf("segment %d has other records for a partition in memory than in the journal", inMemory.number)
		}
	}
}

func (s *segment) latestLSN() (lsn journal.LSN) {
	for p := range s.parts {
		lsn = max(lsn, s.parts[p].last)
	}
	return lsn
}

// Writers append and wait while the log rotates, fills up and is flushed. A crash then leaves the rest to a replay.
func TestConcurrentWritesAreStoredOnceUnlessRefused(t *testing.T) {
	eachJournal(t, func(s *site, folder string) {
		const writers, spaces, rounds, maxRecordCost = 24, 300, 8, 300
		r := s.takeOver(folder)
		r.MaxBytes = 128 << 10
		r.setJournal(lingering{r.journal()})
		var (
			taken, full atomic.Int64
			stop        atomic.Bool
			group       sync.WaitGroup
		)
		stopWriters := func() { stop.Store(true); group.Wait() }
		defer stopWriters()
		for w := range uint64(writers) {
			group.Go(func() {
				random := rand.New(rand.NewPCG(1, w))
				for i := 0; !stop.Load(); i++ {
					lsn, err := r.visit(fmt.Sprint("space", random.IntN(spaces)), fmt.Sprint(w, ".", i), 0)
					switch {
					case errors.Is(err, ErrFull):
						full.Add(1)
						time.Sleep(5 * time.Millisecond)
					case errors.Is(err, journal.ErrNoSpace): // a busy machine did not make room in time
					case err != nil:
						s.t.Error(err)
						return
					default:
						taken.Add(1)
						if random.IntN(3) == 0 && r.WaitDurable(s.t.Context(), lsn) != nil {
							s.t.Error("a wait failed")
						}
					}
				}
			})
		}
		for round := range rounds {
			takenBefore, fullBefore := taken.Load(), full.Load()
			proctest.Eventually(s.t, "writes", func() bool { return r.openSegment().bytes.Load() > 0 })
			if round%4 == 3 {
				proctest.Eventually(s.t, "a full log", func() bool { return full.Load() > fullBefore+writers })
			}
			if b := r.Backlog(); b.Bytes > b.MaxBytes+writers*maxRecordCost {
				s.t.Fatalf("the backlog is %+v", b)
			}
			r.expectSameInJournal()
			r.mustFlush()
			if stored := s.number(`SELECT sum(total) FROM footprints.spaces`); stored < takenBefore {
				s.t.Fatalf("a flush left %d visits stored, of the %d before it", stored, takenBefore)
			}
		}
		stopWriters()
		s.check(r.WaitDurable(s.t.Context(), r.openSegment().latestLSN()))
		r.crash()
		s.takeOver(folder)
		s.expectStored(taken.Load())
		s.expect("entries", `SELECT count(*) FROM footprints.visitors`, taken.Load())
	})
}

package journal

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"footprints/internal/striped"
)

// placed is where a record was said to go, or was found.
type placed struct {
	segment int64
	lsn     LSN
}

// readPlaces finds each record's frame, and checks that each writer's records are in order.
func readPlaces(t *testing.T, dir *Dir, segments int64) map[string]placed {
	found, latest, lsn := map[string]placed{}, map[string]string{}, LSN(0)
	for segment := int64(1); segment <= segments; segment++ {
		file, err := os.ReadFile(dir.segmentPath(segment))
		check(t, err)
		seed := seedOf(dir.Timeline(), segment)
		for offset := 0; frameAt(file, seed, offset) != nil; {
			frame := frameAt(file, seed, offset)
			offset, lsn = offset+len(frame), lsn+1
			for record := range strings.FieldsSeq(string(frame[headerSize:])) {
				writer, _, _ := strings.Cut(record, ".")
				if record <= latest[writer] {
					t.Fatalf("%s is stored after %s", record, latest[writer])
				}
				found[record], latest[writer] = placed{segment, lsn}, record
			}
		}
	}
	return found
}

// Writers append and wait, while the journal rotates and its disk fills up and is freed.
func TestEachRecordIsStoredInTheFrameAndSegmentThatItWasGiven(t *testing.T) {
	const writers, rounds = 48, 6
	j, fs := startFaulty(t, time.Minute)
	var (
		outer          striped.Mutex
		segment        = int64(1) // outer guards it
		taken          sync.Map
		count, refused atomic.Int64
		stop           atomic.Bool
		group          sync.WaitGroup
	)
	for w := range uint8(writers) {
		group.Go(func() {
			random := rand.New(rand.NewPCG(1, uint64(w)))
			for i := 0; !stop.Load(); i++ {
				record := fmt.Sprintf("%d.%09d", w, i)
				outer.Of(w).Lock()
				lsn, err := j.Append(w, []byte(record+strings.Repeat(" ", 1+random.IntN(400))))
				place := placed{segment, lsn}
				outer.Of(w).Unlock()
				if errors.Is(err, ErrNoSpace) {
					refused.Add(1)
					time.Sleep(time.Millisecond)
					continue
				}
				taken.Store(record, place)
				count.Add(1)
				if err == nil && random.IntN(4) == 0 {
					if err = j.WaitDurable(t.Context(), lsn); fs.synced.Load() < int64(lsn) {
						t.Errorf("the wait for frame %d ended before its sync", lsn)
					}
				}
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	awaitMore := func(n *atomic.Int64, more int64) {
		for goal := n.Load() + more; n.Load() < goal && !t.Failed(); {
			time.Sleep(time.Millisecond)
		}
	}
	for round := range rounds {
		awaitMore(&count, 500)
		if round%2 == 1 {
			fs.full.Store(true)
			awaitMore(&refused, 10*writers)
		}
		j.Rotate(&outer, func(LSN) { segment++ })
		fs.full.Store(false)
	}
	stop.Store(true)
	group.Wait()
	check(t, j.Close())

	want := map[string]placed{}
	for record, place := range taken.Range {
		want[record.(string)] = place.(placed)
	}
	if found := readPlaces(t, j.dir, segment); !maps.Equal(found, want) {
		t.Errorf("the %d records that are stored are not the %d that were taken, each in its place", len(found), len(want))
	}
	if fs.overran.Load() {
		t.Error("a frame was written past the room that was allocated")
	}
}

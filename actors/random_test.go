package actors

import (
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"footprints/internal/visit"
)

var (
	modelSeeds = flag.Uint64("seeds", 4, "how many seeds the model test tries")
	modelSteps = flag.Int("steps", 350, "how many steps it takes with each")
)

// The spaces are visitors too, so that self visits happen.
var modelSpaces = []string{"v0", "v1", "v2"}

func TestEveryReadEqualsTheModel(t *testing.T) {
	for seed := range *modelSeeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			d := &driver{random: rand.New(rand.NewPCG(seed, 1))}
			d.model = model{spaces: map[string]*modelSpace{}, erased: map[string]visit.Time{}, dedupe: 10*time.Minute + 30*time.Second}
			if seed%2 == 1 {
				d.model.retention = 20 * time.Hour
			}
			d.rig = newRig(t, func(c *Config) { c.Retention, c.DedupeWindow = d.model.retention, d.model.dedupe })
			for range *modelSteps {
				d.step()
				d.compare(d.space())
			}
			d.flush()
			d.compareStoredLists()
		})
	}
}

// driver does the same random things to a node and to the model.
type driver struct {
	*rig
	random  *rand.Rand
	model   model
	elapsed time.Duration // in whole minutes, which the real time that a restart takes cannot blur
}

func (d *driver) space() string { return modelSpaces[d.random.IntN(d.random.IntN(len(modelSpaces))+1)] }

// visitor favours a few, from among enough to overflow a space's memory.
func (d *driver) visitor() string {
	return "v" + strconv.Itoa(d.random.IntN([]int{6, 160, 160}[d.random.IntN(3)]))
}

func (d *driver) oneIn(n int) bool { return d.random.IntN(n) == 0 }

// recently is up to two days ago, and often shared with another visit.
func (d *driver) recently() visit.Time {
	ago := time.Duration(d.random.Int64N(int64([]time.Duration{time.Minute, time.Hour, 48 * time.Hour}[d.random.IntN(3)])))
	return visit.TimeOf(d.Now().Add(-ago).Std().Truncate(10 * time.Second))
}

func (d *driver) step() {
	d.clock.step(2 * time.Millisecond)
	space, visitor, now := d.space(), d.visitor(), d.Now()
	switch roll := d.random.IntN(100); {
	case roll < 25:
		d.send(1)
	case roll < 50:
		d.send(1 + d.random.IntN(120))
	case roll < 58:
		d.check(d.Remove(space, visitor))
		d.model.remove(space, visitor, now)
	case roll < 62:
		d.check(d.Remove("", visitor))
		d.model.remove("", visitor, now)
	case roll < 63:
		d.check(d.Remove(space, ""))
		d.model.remove(space, "", now)
	case roll < 66:
		d.check(d.Block(space, visitor))
		d.model.remove(space, visitor, now)
		d.model.space(space).blocks[visitor] = true
	case roll < 69:
		d.check(d.Unblock(space, visitor))
		delete(d.model.space(space).blocks, visitor)
	case roll < 74:
		until := []visit.Time{math.MaxInt64, d.recently()}[d.random.IntN(2)]
		d.check(d.MarkSeen(space, until))
		s := d.model.space(space)
		s.seenAt = max(s.seenAt, min(until, now).EndOfMilli())
	case roll < 84:
		passed := time.Duration(1+d.random.IntN([]int{8, 300}[d.random.IntN(2)])) * time.Minute
		d.clock.pass(passed)
		d.elapsed += passed
	case roll < 91:
		d.flush()
		d.compareStoredLists()
	case roll < 96:
		d.evictAll()
	case roll < 97:
		d.forgetChanges()
	case roll < 99:
		d.crash()
	default:
		d.restart()
	}
}

// forgetChanges prunes the feed, as happens after many thousands of removals.
func (d *driver) forgetChanges() {
	d.check(d.config.Store.PruneChanges(d.t.Context(), d.feed.Version()))
	d.check(d.feed.Reach(d.t.Context(), math.MaxInt64))
}

func (d *driver) send(n int) {
	visits := make([]visit.Visit, n)
	for i := range visits {
		v := visit.Visit{Space: d.space(), Visitor: d.visitor(), Name: []string{"", "Ann", "李小龙"}[d.random.IntN(3)], Anonymous: d.oneIn(10)}
		switch {
		case d.oneIn(4):
			v.At = d.recently()
		case d.oneIn(20):
			v.At = d.Now().Add(time.Minute)
		}
		if d.oneIn(5) {
			v.Idempotency = visit.IdempotencyKey(1 + d.random.IntN(40))
		}
		visits[i] = v
	}
	now, stamped := d.Now(), map[string]visit.Time{}
	for i, result := range d.record(d.oneIn(3), visits...) {
		v := &visits[i]
		if want := d.model.decide(v, now, d.elapsed); result.Outcome != want {
			d.t.Fatalf("%+v at %d: got %s (%+v), want outcome %d", *v, now, result.Reason(), result, want)
		}
		switch late := v.At != 0 && v.At <= now; {
		case result.Outcome != visit.Recorded:
			continue
		case late && result.At != v.At, !late && (result.At < now || result.At > now+1000 || result.At <= stamped[v.Space]):
			d.t.Fatalf("%+v at %d was stamped %d", *v, now, result.At)
		case !late:
			stamped[v.Space] = result.At
		}
		d.model.record(v, result.At, now, d.elapsed)
	}
}

func (d *driver) compare(space string) {
	now := d.Now()
	q := visit.PageQuery{Space: space, Limit: []int{17, 50, 99, 100}[d.random.IntN(4)], Counts: d.oneIn(2)}
	if d.oneIn(4) {
		q.Since = d.recently()
	}
	got, seenAt := d.list(q)
	want := d.model.list(space, q.Since, now)
	same := func(a, b visit.Entry) bool {
		return a.Position == b.Position && a.Visitor == b.Visitor && a.Name == b.Name && (!q.Counts || a.Count == b.Count)
	}
	if !slices.EqualFunc(got, want, same) || seenAt != d.model.space(space).seenAt {
		d.t.Fatalf("%+v:\n got %v, seen at %d\nwant %v, seen at %d", q, got, seenAt, want, d.model.space(space).seenAt)
	}

	today, _ := visit.Calendar{Step: visit.Day, Zone: time.FixedZone("", 345*60)}.Edges(now, now+1, 1)
	stats, err := d.Stats(space, today)
	d.check(err)
	stats.Allowance = visit.Allowance{}
	if want := d.model.stats(space, today, now); stats != want {
		d.t.Fatalf("stats of %s:\n got %+v\nwant %+v", space, stats, want)
	}

	step := []time.Duration{time.Minute, time.Hour, visit.Day}[d.random.IntN(3)]
	edges, _ := visit.Calendar{Step: step, Zone: time.UTC}.Edges(now.Add(-50*step), now.Add(step-time.Duration(d.random.IntN(9))*step), 100)
	counts, err := d.Counts(space, edges)
	d.check(err)
	if want := d.model.counts(space, edges); !slices.Equal(counts, want) {
		d.t.Fatalf("counts of %s by %v:\n got %v\nwant %v", space, step, counts, want)
	}
}

// compareStoredLists checks the lists that are only exact straight after a flush.
func (d *driver) compareStoredLists() {
	visitor, space := d.visitor(), d.space()
	want, got := map[string]visit.Entry{}, map[string]visit.Entry{}
	for id, s := range d.model.spaces {
		if e, ok := s.entries[visitor]; ok && e.At >= d.model.horizon(d.Now()) {
			want[id] = e
		}
	}
	for after, more := (visit.Position{}), true; more; {
		links, next, err := d.SpacesVisited(visitor, after, 1)
		d.check(err)
		for _, l := range links {
			position := visit.Position{At: l.At, Key: visit.KeyOfVisitor(visitor)}
			got[l.ID], after = visit.Entry{Position: position, Visitor: visitor, Name: l.Name, Count: l.Count}, l.Position
		}
		more = next
	}
	if !maps.Equal(got, want) {
		d.t.Fatalf("spaces of %s:\n got %v\nwant %v", visitor, got, want)
	}

	links, _, err := d.Blocks(space, visit.Position{}, 100)
	d.check(err)
	blocks := map[string]bool{}
	for _, l := range links {
		blocks[l.ID] = true
	}
	if want := d.model.space(space).blocks; !maps.Equal(blocks, want) {
		d.t.Fatalf("blocks of %s:\n got %v\nwant %v", space, blocks, want)
	}
}

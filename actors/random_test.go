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

	"google.golang.org/protobuf/proto"

	"footprints/actors/command"
	"footprints/internal/visit"
)

var (
	modelSeeds = flag.Uint64("seeds", 3, "how many seeds the model test tries")
	modelSteps = flag.Int("steps", 200, "how many steps it takes with each")
)

// The spaces are visitors too, so that self visits and mutual ones happen.
var modelSpaces = []string{"v0", "v1", "v2", "v3"}

// TestEveryReadEqualsTheModel sends random batches of every command, in between flushes, evictions and restarts.
func TestEveryReadEqualsTheModel(t *testing.T) {
	for seed := range *modelSeeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			newDriver(t, seed, func(*Config) {}).run()
		})
	}
}

// driver does the same random things to one or two nodes and to the model.
type driver struct {
	t      *testing.T
	nodes  []*rig
	random *rand.Rand
	model  model
}

func newDriver(t *testing.T, seed uint64, adjust func(*Config)) *driver {
	d := &driver{t: t, random: rand.New(rand.NewPCG(seed, 1))}
	d.model = model{spaces: map[string]*modelSpace{}, members: map[string]*modelMember{}, dedupe: 10*time.Minute + 30*time.Second}
	if seed%2 == 1 {
		d.model.retention = 20 * time.Hour
	}
	if seed%3 == 1 {
		d.model.revisit = 30 * time.Minute
	}
	first := newRig(t, func(c *Config) {
		c.Retention, c.DedupeWindow, c.RevisitInterval = d.model.retention, d.model.dedupe, d.model.revisit
		adjust(c)
	})
	d.nodes = []*rig{first}
	return d
}

func (d *driver) run() {
	for range *modelSteps {
		d.step()
		d.readAll(d.space())
	}
	d.flushAndDigest()
}

func pick[T any](d *driver, choices ...T) T { return choices[d.random.IntN(len(choices))] }

func (d *driver) oneIn(n int) bool { return d.random.IntN(n) == 0 }

func (d *driver) space() string { return modelSpaces[d.random.IntN(d.random.IntN(len(modelSpaces))+1)] }

// visitor favours a few, from among enough to overflow a space's list and its unwanted roster.
func (d *driver) visitor() string {
	return "v" + strconv.Itoa(d.random.IntN(pick(d, 6, 160, 160, 600)))
}

// recently is up to two days ago, and often shared with another visit.
func (d *driver) recently() int64 {
	ago := time.Duration(d.random.Int64N(int64(pick(d, time.Minute, time.Hour, 48*time.Hour))))
	return int64(visit.TimeOf(d.model.now.Add(-ago).Std().Truncate(10 * time.Second)))
}

func (d *driver) step() {
	clock := d.nodes[0].clock
	clock.step(50 * time.Millisecond)
	d.model.now = d.nodes[0].Now()
	switch roll := d.random.IntN(100); {
	case roll < 20:
		d.send(1, d.anyCommand)
	case roll < 45:
		d.send(1+d.random.IntN(150), d.visit)
	case roll < 70:
		d.send(2+d.random.IntN(25), d.anyCommand)
	case roll < 80:
		passed := time.Duration(1+d.random.IntN(pick(d, 8, 8, 300, 300, 900))) * time.Minute
		clock.pass(passed)
		d.model.now, d.model.elapsed = d.model.now.Add(passed), d.model.elapsed+passed
	case roll < 89:
		d.flushAndDigest()
	case roll < 95:
		pick(d, d.nodes...).evictAll()
	case roll < 97:
		d.nodes[0].forgetChanges()
	case len(d.nodes) > 1:
		if roll == 99 {
			d.nodes[1].restart()
			d.nodes[1].awaitShare()
		}
	case roll < 99:
		d.nodes[0].crash()
	default:
		d.nodes[0].restart()
	}
}

// forgetChanges prunes the list of changes, as happens after many thousands of them.
func (r *rig) forgetChanges() {
	r.check(r.config.Store.PruneChanges(r.t.Context(), 0, 0))
	r.check(r.owner.Feed.Refetch(r.t.Context()))
}

func (d *driver) visit() command.Command {
	v := &command.RecordVisit{
		Space: d.space(), Visitor: d.visitor(), Name: pick(d, "", "Ann", "李小龙"), Source: pick(d, "", "", "search"),
		Anonymous: d.oneIn(10), Backfill: d.oneIn(6), WithUnread: d.oneIn(4),
	}
	switch {
	case d.oneIn(4):
		v.At = d.recently()
	case d.oneIn(20):
		v.At = int64(d.model.now.Add(time.Minute))
	}
	if d.oneIn(5) {
		v.IdempotencyKey = int64(1 + d.random.IntN(40))
	}
	return v
}

func (d *driver) anyCommand() command.Command {
	space, visitor := d.space(), d.visitor()
	switch roll := d.random.IntN(300); {
	case roll < 100:
		return d.visit()
	case roll < 115:
		return &command.MarkSeen{Space: space, Until: pick(d, math.MaxInt64, d.recently(), int64(d.model.space(space).seenAt))}
	case roll < 130:
		return &command.RemoveEntry{Space: space, Visitor: visitor}
	case roll < 136:
		return &command.Block{Space: space, Visitor: visitor}
	case roll < 145:
		return &command.Unblock{Space: space, Visitor: visitor}
	case roll < 153:
		return &command.EraseVisitor{Visitor: visitor}
	case roll < 154:
		return &command.EraseSpace{Space: space}
	case roll < 170:
		return setState("v"+strconv.Itoa(d.random.IntN(12)), pick(d, "visible", "visible", "hidden", "banned"))
	case roll < 182:
		return &command.UpdateMember{Visitor: visitor, Name: pick(d, nil, new(""), new("Renamed")), Data: pick(d, nil, new(""), new(`{"avatar":"a"}`))}
	}
	return d.anyRead(space)
}

func (d *driver) anyRead(space string) command.Command {
	visitor := d.visitor()
	switch d.random.IntN(10) {
	case 0, 1:
		return d.listVisitors(space)
	case 2:
		return &command.GetVisitor{Space: space, Visitor: visitor}
	case 3:
		return d.counts(space)
	case 4:
		return &command.GetMember{Visitor: visitor}
	case 5:
		return &command.ListBlocks{Space: space, Limit: pick[int32](d, 2, 100)}
	case 6:
		c := &command.ListSpacesVisited{Visitor: visitor, Limit: pick[int32](d, 1, 2, 20)}
		if first := d.model.read(c).(*command.Relations); len(first.Rows) > 0 && d.oneIn(2) {
			c.AfterAt, c.AfterKey = first.Rows[0].At, first.Rows[0].Key
		}
		return c
	}
	return d.stats(space)
}

func (d *driver) listVisitors(space string) *command.ListVisitors {
	c := &command.ListVisitors{Space: space, Limit: pick[int32](d, 17, 50, 99, 100), WithCounts: d.oneIn(3)}
	if d.oneIn(4) {
		c.Since = d.recently()
	}
	return c
}

func (d *driver) zone() *time.Location { return time.FixedZone("", 60*pick(d, 0, 345, -720, 840)) }

func (d *driver) stats(space string) *command.GetStats {
	today, _ := visit.Calendar{Step: visit.Day, Zone: d.zone()}.Edges(d.model.now, d.model.now+1, 1)
	return &command.GetStats{Space: space, Today: int64(today[0]), Tomorrow: int64(today[1]), WithUnique: d.oneIn(2)}
}

func (d *driver) counts(space string) *command.GetCounts {
	step, now := pick(d, time.Minute, time.Hour, visit.Day, visit.Day, visit.Week, visit.Month), d.model.now
	edges, _ := visit.Calendar{Step: step, Zone: d.zone()}.Edges(now.Add(-pick(d, 2*step, 3*step, 20*step)), now.Add(pick(d, step, 0, -step)), 100)
	c := &command.GetCounts{Space: space, WithVisitors: step >= visit.Day}
	for _, edge := range edges {
		c.Edges = append(c.Edges, int64(edge))
	}
	return c
}

func (d *driver) send(count int, next func() command.Command) {
	commands := make([]command.Command, count)
	for i := range commands {
		commands[i] = next()
	}
	d.compare(commands...)
}

// compare runs commands as one batch, and has the model run them one by one. It returns the last result.
func (d *driver) compare(commands ...command.Command) (got proto.Message) {
	for i, reply := range pick(d, d.nodes...).do(commands...) {
		c := commands[i]
		if got = reply.Result; reply.Err != nil {
			d.t.Fatalf("%T %v: %v", c, c, reply.Err)
		}
		want := d.model.run(c, got)
		dropUnasked(c, got)
		dropUnasked(c, want)
		if !proto.Equal(got, want) {
			dropCommonStart(got, want)
			d.t.Fatalf("at %d, command %d of %d, %T %v:\n got %v\nwant %v", d.model.now, i, len(commands), c, c, got, want)
		}
	}
	return got
}

// dropCommonStart leaves the first difference between two pages at the front.
func dropCommonStart(got, want proto.Message) {
	gotPage, isPage := got.(*command.Page)
	wantPage, wantsPage := want.(*command.Page)
	if !isPage || !wantsPage {
		return
	}
	a, b := gotPage.AppendEntries(nil), wantPage.AppendEntries(nil)
	for len(a) > 0 && len(b) > 0 && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	gotPage.SetEntries(a)
	wantPage.SetEntries(b)
}

// dropUnasked clears the limiter's figures, which have tests of their own, and what the command did not ask for.
func dropUnasked(c command.Command, result proto.Message) {
	switch result := result.(type) {
	case *command.VisitResult:
		result.Used, result.Window, result.ResetAfter = 0, 0, 0
	case *command.Stats:
		if result.Used, result.Window = 0, 0; !c.(*command.GetStats).WithUnique {
			result.Unique = 0
		}
	case *command.Page:
		if list, ok := c.(*command.ListVisitors); ok && !list.WithCounts {
			entries := result.AppendEntries(nil)
			for i := range entries {
				entries[i].Count = 0
			}
			result.SetEntries(entries)
		}
	}
}

// readAll pages through a space's whole list, and makes some other reads of it.
func (d *driver) readAll(space string) {
	c := d.listVisitors(space)
	c.WithMutual = d.oneIn(5)
	for page := d.compare(d.stats(space), d.anyRead(space), c).(*command.Page); page.More; page = d.compare(c).(*command.Page) {
		entries := page.AppendEntries(nil)
		last := entries[len(entries)-1].Position()
		c.AfterAt, c.AfterKey = int64(last.At), int64(last.Key)
	}
}

// flushAndDigest checks the list of spaces, which is only exact straight after a flush.
func (d *driver) flushAndDigest() {
	for _, node := range d.nodes {
		node.renew()
		node.flush()
	}
	c := &command.ListSpaces{VisitedSince: pick(d, 0, d.recently()), OnlyUnread: d.oneIn(2), Limit: pick[int32](d, 1, 3, 1000)}
	got, rows := map[string][2]int64{}, 0
	for more := true; more; {
		page := d.nodes[0].must(c).(*command.Relations)
		for _, row := range page.Rows {
			got[row.Id] = [2]int64{row.At, row.Count}
		}
		rows, more, c.After = rows+len(page.Rows), page.More, slices.Clone(page.Next)
	}
	if want := d.model.digest(c); !maps.Equal(got, want) || rows != len(want) {
		d.t.Fatalf("digest %v:\n got %v, in %d rows\nwant %v", c, got, rows, want)
	}
}

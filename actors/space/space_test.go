package space

import (
	"strconv"
	"testing"
	"time"

	"footprints/actors/command"
	"footprints/actors/window"
	"footprints/internal/visit"
)

// machine drives a Space as its actor does, with the time passed in.
type machine struct {
	Space
	t   *testing.T
	env Env
}

func newMachine(t *testing.T, adjust func(*Config)) *machine {
	config := &Config{Window: time.Minute, Shape: window.NewShape(time.Minute, 10), DedupeWindow: time.Hour, MaxMapBytes: 1 << 20}
	if adjust != nil {
		adjust(config)
	}
	return &machine{t: t, env: Env{Config: config, Wall: visit.TimeOf(time.Date(2026, 3, 8, 12, 0, 0, 0, time.UTC)), ClusterTime: time.Hour}}
}

func (m *machine) pass(d time.Duration) {
	m.env.Wall, m.env.ClusterTime = m.env.Wall.Add(d), m.env.ClusterTime+d
}

func (m *machine) ago(d time.Duration) int64 { return int64(m.env.Wall.Add(-d)) }

func (m *machine) decide(c command.Command) (d Decision) {
	if v, ok := c.(*command.RecordVisit); ok {
		v.Space, m.env.Visitor = "bob", visit.KeyOfVisitor(v.Visitor)
	}
	m.Decide(c, &m.env, &d)
	return d
}

func (m *machine) do(c command.Command) any {
	m.t.Helper()
	d := m.decide(c)
	if d.Err != nil || d.Need != NeedNothing {
		m.t.Fatalf("%T %v: error %v, need %d", c, c, d.Err, d.Need)
	}
	m.Apply(&d.Record, &m.env)
	return d.Result
}

func (m *machine) expect(want command.Outcome, v *command.RecordVisit) *command.VisitResult {
	m.t.Helper()
	result := m.do(v).(*command.VisitResult)
	if result.Outcome != want {
		m.t.Fatalf("%v: got %v, want %v", v, result, want)
	}
	return result
}

func (m *machine) expectNeed(want Need, c command.Command) {
	m.t.Helper()
	if d := m.decide(c); d.Need != want {
		m.t.Fatalf("%T %v: got need %d (%v, %v), want %d", c, c, d.Need, d.Result, d.Err, want)
	}
}

func (m *machine) stats() *command.Stats {
	m.t.Helper()
	return m.do(&command.GetStats{WithUnique: true}).(*command.Stats)
}

func by(i int) *command.RecordVisit { return &command.RecordVisit{Visitor: "v" + strconv.Itoa(i)} }

// restoreLarge loads a space whose visitors v0, v1 and so on came a second apart, v0 last. It returns all their times.
func (m *machine) restoreLarge(visitors int) map[visit.VisitorKey]visit.Time {
	snapshot, times := &visit.Snapshot{Total: int64(visitors), Unique: int64(visitors), UniqueIsExact: true}, map[visit.VisitorKey]visit.Time{}
	for i := range visitors {
		id := by(i).Visitor
		position := visit.Position{At: visit.Time(m.ago(time.Duration(i+1) * time.Second)), Key: visit.KeyOfVisitor(id)}
		if times[position.Key] = position.At; i <= visit.ListSize {
			snapshot.Entries = append(snapshot.Entries, visit.Entry{Position: position, Visitor: id})
		}
	}
	m.Restore(snapshot, &m.env)
	return times
}

const (
	recorded = command.Outcome_RECORDED
	repeat   = command.Outcome_REPEAT
)

func TestOnlyApplyChangesASpace(t *testing.T) {
	m := newMachine(t, func(c *Config) { c.SpaceLimit = 1 })
	for range 3 {
		if d := m.decide(by(1)); d.Record.Kind != visit.VisitRecord {
			t.Fatalf("got %v", d.Result)
		}
	}
	if stats := m.stats(); stats.Total != 0 || stats.Used != 0 || stats.Unread != 0 {
		t.Fatalf("decisions alone left %v", stats)
	}
	m.expect(recorded, by(1))
	m.expect(command.Outcome_SPACE_LIMITED, by(2))
}

func TestAHiddenMembersRecordHoldsNoIdentity(t *testing.T) {
	m := newMachine(t, nil)
	m.env.State = visit.Hidden
	if r := m.decide(&command.RecordVisit{Visitor: "ann", Name: "Ann", Source: "search"}).Record; r.Kind != visit.VisitRecord || r.Entry().Key != 0 || r.Visitor+r.Name+r.Source != "" {
		t.Fatalf("got %+v", r)
	}
	m.env.State = visit.Banned
	m.expect(command.Outcome_BANNED, by(1))
}

func TestAVisitThatArrivesAfterTheMarkIsUnreadWhateverItsDate(t *testing.T) {
	m := newMachine(t, nil)
	mark := m.expect(recorded, by(1)).At
	m.do(&command.MarkSeen{Until: mark})
	m.pass(time.Second)
	m.expect(recorded, &command.RecordVisit{Visitor: "old", At: mark - 60e6, Backfill: true})
	late := m.expect(recorded, &command.RecordVisit{Visitor: "ann", At: mark - 50e3, WithUnread: true})
	again := m.expect(recorded, &command.RecordVisit{Visitor: "ann", At: mark - 40e3, WithUnread: true})
	if late.Unread != 1 || !late.Notify || again.Unread != 1 || again.Notify {
		t.Fatalf("got %v, then %v", late, again)
	}
	for _, e := range m.do(&command.ListVisitors{Limit: 20}).(*command.Page).AppendEntries(nil) {
		if e.Unread != (e.Visitor == "ann") {
			t.Errorf("got %v", e)
		}
	}
	m.do(&command.MarkSeen{Until: mark - 30e6})
	if unread := m.stats().Unread; unread != 1 {
		t.Fatalf("a mark from before the visit left %d unread", unread)
	}
	m.do(&command.MarkSeen{Until: mark})
	if unread := m.stats().Unread; unread != 0 {
		t.Fatalf("the same mark again left %d unread", unread)
	}
}

func TestAnonymousRevisitsAreJudgedApartFromNamedOnes(t *testing.T) {
	m := newMachine(t, func(c *Config) { c.RevisitInterval = 30 * time.Minute })
	unnamed := &command.RecordVisit{Visitor: "v1", Anonymous: true}
	m.expect(recorded, by(1))
	m.expect(recorded, unnamed)
	m.pass(29 * time.Minute)
	m.expect(repeat, by(1))
	m.expect(repeat, unnamed)
	m.pass(time.Minute + time.Millisecond)
	m.expect(recorded, by(1))
	m.expect(recorded, unnamed)
	m.expect(recorded, &command.RecordVisit{Visitor: "v1", Backfill: true})
}

func TestARevisitBeyondMemoryAsksForTheStoredEntry(t *testing.T) {
	m := newMachine(t, func(c *Config) { c.RevisitInterval = time.Hour })
	times := m.restoreLarge(500)
	m.expect(repeat, by(5))
	m.expectNeed(NeedEntry, by(400))
	m.env.StoredKnown, m.env.StoredAt = true, times[visit.KeyOfVisitor("v400")]
	m.expect(repeat, by(400))
	m.env.StoredAt = 0
	m.expect(recorded, by(500))
}

func TestASpaceThatGrewInMemoryCountsItsVisitorsWithoutStorage(t *testing.T) {
	m := newMachine(t, nil)
	for i := range 3000 {
		m.expect(recorded, by(i%1000))
		if unique := m.stats().Unique; unique != int64(min(i+1, 1000)) {
			t.Fatalf("after %d visits there are %d visitors", i+1, unique)
		}
	}
}

func TestALargeSpaceLoadsItsRosterOnlyOnceCountsHavePaidForIt(t *testing.T) {
	m := newMachine(t, nil)
	times := m.restoreLarge(10_000)
	m.expect(recorded, by(3))
	if unique := m.stats().Unique; unique != 10_000 {
		t.Fatalf("after a listed visitor came back there are %d", unique)
	}
	m.expect(recorded, by(5000))
	m.do(&command.GetStats{}) // the badge and the totals still need nothing
	counted := 0
	for m.decide(&command.GetStats{WithUnique: true}).Need == NeedStorage {
		counted++
	}
	if counted < 2 || counted > 10 {
		t.Fatalf("it counted in storage %d times first", counted)
	}

	// Visits go on while the roster is read, and push the newcomers off the list again.
	generation := m.BeginRoster()
	for i := range 150 {
		m.expect(recorded, by(9950+i))
	}
	for i := range 150 {
		m.expect(recorded, by(i))
	}
	m.FinishRoster(generation, times, m.env.Config)
	if unique := m.stats().Unique; unique != 10_100 {
		t.Fatalf("there are %d visitors, want 10,100", unique)
	}
}

func TestAHugeSpaceIsCountedInStorageWhileItsRosterLoads(t *testing.T) {
	m := newMachine(t, nil)
	m.restoreLarge(30_000)
	m.expect(recorded, by(5000))
	asked := 0
	for range 100 {
		d := m.decide(&command.GetStats{WithUnique: true})
		if d.Need != NeedStorage {
			t.Fatalf("it needs %d", d.Need)
		}
		if d.WantsRoster {
			asked++
			m.BeginRoster()
		}
	}
	if asked != 1 {
		t.Fatalf("it asked for its roster %d times", asked)
	}
}

func TestARosterThatARemovalOvertookIsDropped(t *testing.T) {
	m := newMachine(t, nil)
	times := m.restoreLarge(200)
	generation := m.BeginRoster()
	m.Remove(visit.KeyOfMember("v150"))
	m.FinishRoster(generation, times, m.env.Config)
	m.expectNeed(NeedRoster, &command.GetStats{WithUnique: true})
}

func TestVisitorsBelowTheListExpire(t *testing.T) {
	m := newMachine(t, func(c *Config) { c.Retention = 1000 * time.Second })
	times := m.restoreLarge(1000)
	m.FinishRoster(m.BeginRoster(), times, m.env.Config)
	for left := int64(1000); left >= 0; left -= 7 {
		if unique := m.stats().Unique; unique != left {
			t.Fatalf("there are %d visitors, want %d", unique, left)
		}
		m.pass(7 * time.Second)
	}
}

func TestAnOutdatedSpaceTakesVisitsButRefusesReads(t *testing.T) {
	m := newMachine(t, nil)
	m.Invalidate(Outdated)
	m.expectNeed(NeedSnapshot, by(1))
	m.env.LoadTried = true
	m.expect(recorded, by(1))
	if d := m.decide(&command.ListVisitors{Limit: 20}); d.Err == nil {
		t.Fatalf("got %v", d.Result)
	}
}

func TestTheLimitersOfASpaceAtTheDefaultLimitStayBounded(t *testing.T) {
	const limit = 600_000
	m := newMachine(t, func(c *Config) { c.SpaceLimit, c.VisitorLimit = limit, 60 })
	for i := range limit {
		m.expect(recorded, by(i))
		m.pass(time.Minute / limit)
	}
	m.expect(command.Outcome_SPACE_LIMITED, by(limit))
	if bytes := m.Bytes(); bytes > 32<<20 {
		t.Fatalf("the space takes %d bytes", bytes)
	}
	m.pass(2 * time.Minute)
	if m.Expire(&m.env); m.Bytes() > 8<<10 {
		t.Fatalf("after the window it still takes %d bytes", m.Bytes())
	}
}

func TestASpaceThatGrewHugeInMemoryDoesNotMakeItsFirstCountWaitForTheRoster(t *testing.T) {
	m := newMachine(t, nil)
	for i := range 30_000 {
		m.expect(recorded, by(i))
	}
	m.expectNeed(NeedStorage, &command.GetStats{WithUnique: true})
}

func TestASpaceThatOutgrewItsBoundInMemoryKeepsNoRosterAndStopsAskingForOne(t *testing.T) {
	m := newMachine(t, func(c *Config) { c.MaxMapBytes = 1000 * mapEntryBytes })
	times := map[visit.VisitorKey]visit.Time{}
	for i := range 3000 {
		times[visit.KeyOfVisitor(by(i).Visitor)] = visit.Time(m.expect(recorded, by(i)).At)
	}
	m.expectNeed(NeedRoster, &command.GetStats{WithUnique: true})
	m.FinishRoster(m.BeginRoster(), times, m.env.Config)
	if m.roster.len() > 1000 {
		t.Errorf("it keeps %d visitors", m.roster.len())
	}
	for range 10 {
		m.expectNeed(NeedStorage, &command.GetStats{WithUnique: true})
	}
}

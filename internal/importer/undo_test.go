package importer_test

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"footprints/internal/importer"
	"footprints/internal/testkit/pgtest"
	"footprints/internal/visit"
	"footprints/persistence"
)

var undoSeeds = flag.Int("undo-seeds", 8, "how many random stories the property test of undo runs")

// story does the same random things to two sites, but for some imports that only the first gets, and later undoes.
type story struct {
	*rand.Rand
	both   [2]*site
	prefix string
	clock  visit.Time
	// keptMarks lets the imports that stay move seen marks. Which entries are then late depends on what was unread at the time.
	keptMarks bool

	mistakes []string // the ids of the imports to undo
	visits   []file
}

func (s *story) space() string { return fmt.Sprint(s.prefix, "s", s.IntN(2)) }

func (s *story) visitor() string { return fmt.Sprint(s.prefix, "v", s.IntN(3)) }

func (s *story) name() string { return fmt.Sprint("Name ", s.IntN(50)) }

// recently picks among few times, so that rows often tie, repeat and share quarter-hours.
func (s *story) recently() visit.Time {
	if s.IntN(2) == 0 {
		return now.Add(-time.Duration(s.IntN(4)) * 10 * time.Minute)
	}
	return s.clock.Add(-time.Duration(s.IntN(6)) * 5 * time.Minute)
}

func (s *story) file(mayMark bool) file {
	f := file{now: s.clock}
	header, row := "space_id,visitor_id,visited_at,visitor_name,source,anonymous,visit_count", func() string {
		// Running totals have visitors of their own, who are never removed: a later total does not bring back removed visits.
		visitor, count := s.visitor(), ""
		if s.IntN(4) == 0 {
			visitor, count = visitor+"-total", fmt.Sprint(1+s.IntN(9))
		}
		return fmt.Sprintf("%s,%s,%d,%s,feed%d,%t,%s", s.space(), visitor, s.recently().Millis(), s.name(), s.IntN(3), s.IntN(6) == 0, count)
	}
	switch kind := s.IntN(7); {
	case kind == 0 && mayMark:
		f.Kind, header, row = importer.Seen, "space_id,seen_at", func() string { return fmt.Sprint(s.space(), ",", s.recently().Millis()) }
	case kind == 1:
		f.Kind, header, row = importer.Profiles, "visitor_id,name,data", func() string {
			return fmt.Sprint(s.visitor(), ",", s.name(), ",", []string{"", "{}"}[s.IntN(2)])
		}
	default:
		f.markSeen, f.AddCounts = mayMark && s.IntN(2) == 0, s.IntN(4) == 0
	}
	f.text = header
	for range 1 + s.IntN(12) {
		f.text += "\n" + row()
	}
	if f.Kind == "" {
		s.visits = append(s.visits, f)
	}
	return f
}

// step returns what to do to both sites, if anything.
func (s *story) step() func(*site) {
	s.clock = s.clock.Add(5 * time.Minute)
	space, visitor, name, at := s.space(), s.visitor(), s.name(), s.recently()
	switch n := s.IntN(32); {
	case n < 6:
		s.mistakes = append(s.mistakes, s.both[0].load(s.file(true)).id)
	case n < 8:
		s.undoOne()
	case n < 12:
		f := s.file(s.keptMarks)
		return func(site *site) { site.load(f) }
	case n < 23:
		visitor += []string{"", "", "-total"}[s.IntN(3)]
		return func(site *site) { site.post(space, visitor, name, at) }
	case n < 26:
		return func(site *site) { site.look(space, at) }
	case n == 26:
		return func(site *site) { site.changeSpace(persistence.Removed, space, visitor, s.clock) }
	case n == 27:
		return func(site *site) { site.changeSpace(persistence.Removed, space, "", s.clock) }
	case n == 28:
		return func(site *site) { site.changeMember(visitor, persistence.MemberChange{EraseAt: s.clock}) }
	case n == 29:
		return func(site *site) { site.changeMember(visitor, persistence.MemberChange{Name: &name}) }
	default:
		state := visit.State(s.IntN(3))
		return func(site *site) { site.changeMember(visitor, persistence.MemberChange{State: &state}) }
	}
	return nil
}

func (s *story) undoOne() {
	if len(s.mistakes) > 0 {
		i := s.IntN(len(s.mistakes))
		s.both[0].undo(s.mistakes[i], s.clock)
		s.mistakes = slices.Delete(s.mistakes, i, i+1)
	}
}

func (s *story) compare(t *testing.T, when string) {
	t.Helper()
	var portraits [2][]string
	for i, site := range s.both {
		for _, line := range site.portrait() {
			if s.keptMarks {
				line, _, _ = strings.Cut(line, " late=")
			}
			if strings.Contains(line, s.prefix) {
				portraits[i] = append(portraits[i], line)
			}
		}
	}
	expectSame(t, s.prefix+when, portraits[0], portraits[1])
}

func TestImportsThatAreUndoneLeaveOnlyTheTraffic(t *testing.T) {
	t.Parallel()
	both := [2]*site{newSite(t), newSite(t)}
	for seed := range uint64(*undoSeeds) {
		s := &story{Rand: rand.New(rand.NewPCG(seed, 0)), both: both, prefix: fmt.Sprintf("seed%d.", seed), clock: now, keptMarks: seed%2 == 1}
		for range 40 {
			if do := s.step(); do != nil {
				do(both[0])
				do(both[1])
			}
		}
		for len(s.mistakes) > 0 {
			s.undoOne()
		}
		s.compare(t, " after the undos")

		// The receipts must agree too: importing everything again adds the same to both.
		for _, site := range both {
			site.expire(s.clock.Add(persistence.UndoWindow), 0)
			site.expectNoUndoData()
			for _, f := range s.visits {
				f.markSeen = false
				site.load(f)
			}
		}
		s.compare(t, " after importing everything")
		for _, site := range both {
			site.expire(s.clock.Add(persistence.UndoWindow), 0)
		}
	}
}

func TestALargeUndoTakesManyStepsAndOthersMayFinishIt(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.post("big", "v1", "Posted", now.Add(-time.Hour))
	before := s.portrait()
	var text strings.Builder
	text.WriteString(header)
	for i := range 12_000 {
		fmt.Fprintf(&text, "big,v%d,%d\n", i%7000, 1700000000+i*60)
	}
	for i := range 1200 {
		fmt.Fprintf(&text, "s%d,ann,1700000000\n", i)
	}
	id := s.load(file{text: text.String(), markSeen: true}).id

	_, err := s.store.BeginUndo(t.Context(), id, now)
	must(t, err)
	_, err = s.store.ExpireImports(t.Context(), now, 0) // one step, as a server would take
	must(t, err)
	if err := s.store.BeginImport(t.Context(), &persistence.Import{}); err == nil || !strings.Contains(err.Error(), "--undo "+id) {
		t.Errorf("an import amid an undo gave %v", err)
	}
	s.undo(id, now)
	expectSame(t, "after the undo", s.portrait(), before)
	s.expectNoUndoData()
}

func TestAnImportIsPermanentAfterSevenDays(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.post("bob", "ann", "Earlier Name", 1600000000e6)
	old := s.load(file{text: header + "bob,ann,1700000000,Later Name\nbob,cy,1700000000,"})
	later := now.Add(persistence.UndoWindow)
	recent := s.load(file{text: header + "bob,ann,1700000001,Latest Name\nbob,cy,1700000000,", now: later})
	if _, err := s.store.BeginUndo(t.Context(), old.id, later); !errors.Is(err, persistence.ErrCannotUndo) {
		t.Errorf("undoing an old import gave %v", err)
	}
	s.expire(later, 0)
	s.undo(recent.id, later)
	expectList(t, s.store, "=3 ann=2 cy=1")
	s.expectNoUndoData()
	s.expectForgotten("Earlier Name", "Latest Name")
}

func TestMarkSeenClearsOnlyImportedVisits(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	text := header + "bob,old,1700000000,\n"
	s.load(file{text: text})
	s.expire(now.Add(persistence.UndoWindow), 0)
	for _, visitor := range []string{"posted", "both", "overtaken"} {
		s.post("bob", visitor, "", 1700000001e6)
	}
	s.load(file{text: text + "bob,both,1700000001,\nbob,overtaken,1700000002,\nbob,imported,1700000003,", markSeen: true})
	var late []string
	must(t, s.store.Export(t.Context(), func(item *persistence.Item) error {
		if item.Late {
			late = append(late, item.Visitor)
		}
		return nil
	}))
	expectSame(t, "the unread entries", slices.Sorted(slices.Values(late)), []string{"both", "overtaken", "posted"})
}

func TestUndoingBlocksReturnsOnlyWhatNothingElseRemoved(t *testing.T) {
	t.Parallel()
	with, without := newSite(t), newSite(t)
	const blocks = "space_id,visitor_id\nbob,returns\nbob,was-removed\nbob,was-erased\nbob,reblocked\nbob,lapsed-visitor\nbob,already\nbob,twice\nclosed-space,returns\nnew,ann"
	for _, s := range []*site{with, without} {
		for _, visitor := range []string{"returns", "was-removed", "was-erased", "reblocked", "twice"} {
			s.post("bob", visitor, "Name of "+visitor, now.Add(-time.Hour))
		}
		s.post("bob", "lapsed-visitor", "Name of lapsed", now.Add(-100*visit.Day))
		s.post("closed-space", "returns", "Name in closed", now.Add(-time.Hour))
		s.changeSpace(persistence.Blocked, "bob", "already", now.Add(-time.Hour))
	}
	visits := with.load(file{text: header + fmt.Sprint("bob,returns,", now.Millis(), ",Wrong Name")})
	mistake := with.load(file{Kind: importer.Blocks, text: blocks})
	if mistake.Imported != 8 || mistake.Repeated != 1 || slices.ContainsFunc(with.portrait(), func(line string) bool { return strings.HasPrefix(line, "visitor") }) {
		t.Fatalf("the blocks gave %+v, and left %q", mistake, with.portrait())
	}
	for _, s := range []*site{with, without} {
		s.load(file{Kind: importer.Blocks, text: "space_id,visitor_id\nbob,twice"})
		s.changeSpace(persistence.Removed, "bob", "was-removed", now+1)
		s.changeSpace(persistence.Blocked, "bob", "reblocked", now)
		s.changeSpace(persistence.Removed, "closed-space", "", now)
		s.changeMember("was-erased", persistence.MemberChange{EraseAt: now})
		_, err := s.store.DeleteExpiredEntries(t.Context(), visit.AllPartitions(), now.Add(-90*visit.Day))
		must(t, err)
		s.expire(now, now.Add(-90*visit.Day))
	}
	without.changeSpace(persistence.Removed, "closed-space", "returns", now) // the block's tombstone stays, under that of the space
	with.expectForgotten("Name of was-removed", "Name of was-erased", "Name of reblocked", "Name of lapsed", "Name in closed", "closed-space")
	with.undo(visits.id, now)
	with.undo(mistake.id, now)
	expectSame(t, "after the undos", with.portrait(), without.portrait())
	with.expire(now.Add(persistence.UndoWindow), 0)
	with.expectNoUndoData()
}

func TestProfilesStatesAndTheirUndo(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.post("bob", "shy", "", now)
	s.changeMember("gone-member", persistence.MemberChange{Name: new("Replaced Name")})
	profiles := file{Kind: importer.Profiles, text: "visitor_id,name,state\nshy,,hidden\npest,,banned\ngone-member,Imported Name,"}
	id := s.load(profiles).id
	s.changeMember("gone-member", persistence.MemberChange{EraseAt: now})
	again := s.load(profiles)
	if again.Repeated != 2 || again.Erased != 1 {
		t.Errorf("the same profiles again gave %+v", again)
	}
	s.expectForgotten("gone-member", "Replaced Name", "Imported Name")

	visits := s.load(file{text: "space_id,visitor_id,visited_at,anonymous\neve,shy,1700000000,\neve,pest,1700000000,\neve,pest,1700000000,true"})
	if visits.Imported != 1 || visits.Banned != 2 {
		t.Errorf("the visits gave %+v", visits)
	}
	shown := func() int64 {
		s.portrait() // checks the hidden flags
		return pgtest.Exec(t, s.database, `SELECT FROM footprints.visitor_entries`)
	}
	for _, undo := range []string{id, again.id} {
		if shown() != 0 {
			t.Error("a hidden member is shown")
		}
		s.undo(undo, now)
	}
	if shown() != 2 {
		t.Error("the member did not return with both entries")
	}
	s.expectForgotten("gone-member", "Replaced Name")
}

package importer_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"footprints/internal/testkit/pgtest"
	"footprints/internal/visit"
	"footprints/persistence"
)

// site is a database, and the writes that a running server would make to it.
type site struct {
	t        *testing.T
	database string
	store    *persistence.Store
	segment  int64
	marks    map[string]int64 // how often each owner has looked
	states   map[string]visit.State
}

func newSite(t *testing.T) *site {
	database := pgtest.URL(t)
	return &site{t: t, database: database, store: openStore(t, database), marks: map[string]int64{}, states: map[string]visit.State{}}
}

func (s *site) flush(space string, fill func(*persistence.Delta)) {
	s.t.Helper()
	s.segment++
	key := visit.KeyOfSpace(space)
	_, err := s.store.Apply(s.t.Context(), &persistence.Slice{
		Timeline: "test", Partitions: []visit.Partition{key.Partition()}, Through: persistence.Position{Segment: s.segment}, Oldest: persistence.NoRecords,
		Fold: func(*persistence.Head) ([]*persistence.Delta, error) {
			d := &persistence.Delta{Space: space, Key: key}
			fill(d)
			return []*persistence.Delta{d}, nil
		},
	})
	must(s.t, err)
}

func (s *site) post(space, visitor, name string, at visit.Time) {
	s.t.Helper()
	s.flush(space, func(d *persistence.Delta) {
		d.Count(at, 1, false)
		d.Arrive(&persistence.Arrival{
			At: at, Key: visit.KeyOfVisitor(visitor), Visitor: visitor, Name: name, Count: 1,
			Mark: s.marks[space] + 1, Hidden: s.states[visitor] != visit.Visible,
		})
	})
}

func (s *site) look(space string, until visit.Time) {
	s.t.Helper()
	s.marks[space]++
	s.flush(space, func(d *persistence.Delta) { d.SeenAt, d.Marks = until, s.marks[space] })
}

func (s *site) changeSpace(kind persistence.ChangeKind, space, visitor string, at visit.Time) {
	s.t.Helper()
	_, err := s.store.ChangeSpaces(s.t.Context(), []persistence.SpaceChange{{Kind: kind, Space: space, Visitor: visitor, At: at}})
	must(s.t, err)
	if visitor == "" {
		delete(s.marks, space)
	}
}

func (s *site) changeMember(id string, change persistence.MemberChange) {
	s.t.Helper()
	change.Key, change.ID = visit.KeyOfMember(id), id
	_, err := s.store.ChangeMembers(s.t.Context(), []persistence.MemberChange{change})
	must(s.t, err)
	must(s.t, s.store.SweepAll(s.t.Context()))
	if change.State != nil {
		s.states[id] = *change.State
	}
}

func (s *site) load(f file) loaded {
	s.t.Helper()
	result, err := f.load(s.t, s.store)
	must(s.t, err)
	return result
}

func (s *site) undo(id string, at visit.Time) {
	s.t.Helper()
	record, err := s.store.BeginUndo(s.t.Context(), id, at)
	must(s.t, err)
	_, err = s.store.FinishUndo(s.t.Context(), &record, func() {})
	must(s.t, err)
}

func (s *site) expire(at, retentionCutoff visit.Time) {
	s.t.Helper()
	for more := true; more; {
		var err error
		more, err = s.store.ExpireImports(s.t.Context(), at, retentionCutoff)
		must(s.t, err)
	}
}

// portrait is all that an export holds but receipts, in a form that does not depend on how it is stored.
func (s *site) portrait() (lines []string) {
	s.t.Helper()
	minutes := map[string]visit.Tally{}
	must(s.t, s.store.Export(s.t.Context(), func(item *persistence.Item) error {
		if len(item.Minutes) > 0 {
			minutes[item.Space] = append(minutes[item.Space], item.Minutes...)
		}
		if item.Kind != persistence.ReceiptsItem && item.Kind != persistence.CountsItem {
			lines = append(lines, fmt.Sprintf("%s %s/%s %x at=%d count=%d/%d %q %q %s %x %s late=%t", item.Kind, item.Space, item.Visitor, item.Scope.Visitor,
				item.At.Millis(), item.Count, item.Anonymous, item.Name, item.Source, item.Data, item.Quarters, item.State, item.Late))
		}
		return nil
	}))
	for space, tally := range minutes {
		lines = append(lines, fmt.Sprint("minutes ", space, tally.Sorted()))
	}
	slices.Sort(lines)
	if wrong := pgtest.Exec(s.t, s.database, `SELECT FROM footprints.spaces
		WHERE visitors <> (SELECT count(*) FROM footprints.visitors WHERE space_key = key AND NOT hidden)
		UNION ALL SELECT FROM footprints.visitors GROUP BY space_key, visitor_key HAVING count(*) > 1
		UNION ALL SELECT FROM footprints.visitors v JOIN footprints.spaces s ON s.key = space_key
		LEFT JOIN footprints.members m ON m.key = footprints.member_key(visitor_id)
		WHERE visited_at NOT BETWEEN oldest_at AND newest_at OR mark > late_mark OR hidden <> (coalesce(state, 0) <> 0)`); wrong > 0 {
		s.t.Errorf("%d rows disagree with their space or their member", wrong)
	}
	return lines
}

func expectSame(t *testing.T, what string, got, want []string) {
	t.Helper()
	only := func(these, others []string) string {
		return strings.Join(slices.DeleteFunc(slices.Clone(these), func(line string) bool { return slices.Contains(others, line) }), "\n")
	}
	if !slices.Equal(got, want) {
		t.Fatalf("%s: there is\n%s\nin place of\n%s", what, only(got, want), only(want, got))
	}
}

// expectForgotten also looks for the words in hex, which is how a dump shows packed columns.
func (s *site) expectForgotten(words ...string) {
	s.t.Helper()
	dump := pgtest.Dump(s.t, s.database)
	for _, word := range words {
		if strings.Contains(dump, word) || strings.Contains(dump, fmt.Sprintf("%x", word)) {
			s.t.Errorf("the database still holds %q", word)
		}
	}
}

func (s *site) expectNoUndoData() {
	s.t.Helper()
	if left := pgtest.Exec(s.t, s.database, `SELECT FROM footprints.visitors WHERE history IS NOT NULL
		UNION ALL SELECT FROM footprints.receipts WHERE claims IS NOT NULL OR packed = '' UNION ALL SELECT FROM footprints.import_marks
		UNION ALL SELECT FROM footprints.import_blocks UNION ALL SELECT FROM footprints.import_members`); left > 0 {
		s.t.Errorf("%d rows are still kept for undoing", left)
	}
}

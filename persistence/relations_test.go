package persistence

import (
	"slices"
	"strconv"
	"testing"

	"footprints/internal/testkit/pgtest"
	"footprints/internal/visit"
)

// storeEntries gives the spaces "0", "1" and so on an entry for each visitor, dated by the space's number plus one.
func storeEntries(t *testing.T, s *Store, spaces int, visitors ...string) {
	t.Helper()
	if _, err := s.MigrateUp(t.Context()); err != nil {
		t.Fatal(err)
	}
	deltas := make([]*Delta, spaces)
	for i := range deltas {
		deltas[i] = &Delta{Space: strconv.Itoa(i), Key: visit.KeyOfSpace(strconv.Itoa(i)), Total: int64(len(visitors))}
		for _, id := range visitors {
			deltas[i].Arrive(&Arrival{At: visit.Time(i + 1), Key: visit.KeyOfVisitor(id), Visitor: id})
		}
	}
	if err := s.write(t.Context(), s.bulk, func(tx *tx) error { return tx.merge(t.Context(), deltas, 0) }); err != nil {
		t.Fatal(err)
	}
}

func TestADigestWithARareFilterFindsEverySpaceOnce(t *testing.T) {
	t.Parallel()
	s := openStore(t, pgtest.URL(t))
	storeEntries(t, s, 300, "ann")
	for _, limit := range []int{2, 7, 1000} {
		q, found := Digest{VisitedSince: 201, Limit: limit, MaxScan: 10}, map[string]int{}
		for more := true; more; {
			var page *Relations
			if err := s.Query(t.Context(), func(snap *Snapshot) { page = snap.Digest(&q) }); err != nil {
				t.Fatal(err)
			}
			for _, row := range page.Rows {
				if found[row.ID]++; found[row.ID] > 1 || row.At < 201 {
					t.Fatalf("got %+v, for time number %d", row, found[row.ID])
				}
			}
			more = page.More
			copy(q.After[:], page.Next)
		}
		if len(found) != 100 {
			t.Errorf("pages of %d found %d spaces, want 100", limit, len(found))
		}
	}
}

func TestANewSweepDoesNotQueueBehindManyOlderOnes(t *testing.T) {
	t.Parallel()
	s := openStore(t, pgtest.URL(t))
	var (
		ids      []string
		erasures []MemberChange
	)
	for i := range 100 {
		ids = append(ids, "v"+strconv.Itoa(i))
		erasures = append(erasures, MemberChange{Key: visit.KeyOfMember(ids[i]), EraseAt: 1})
	}
	storeEntries(t, s, 200, ids...)
	if _, err := s.ChangeMembers(t.Context(), erasures[1:]); err != nil {
		t.Fatal(err)
	}
	latest, err := s.ChangeMembers(t.Context(), erasures[:1])
	if err != nil {
		t.Fatal(err)
	}
	progress, err := s.SweepStep(t.Context())
	if err != nil || len(progress.Pending) == 0 || slices.Contains(progress.Pending, latest.Sweeps[0]) {
		t.Fatalf("after one step, sweep %d and %d pending: %v", latest.Sweeps[0], len(progress.Pending), err)
	}
	if err := s.SweepAll(t.Context()); err != nil {
		t.Fatal(err)
	}
	var left int
	if err := s.reads.QueryRow(t.Context(), `SELECT (SELECT count(*) FROM footprints.visitors) + sum(visitors) FROM footprints.spaces`).Scan(&left); err != nil || left != 0 {
		t.Fatalf("%d rows are left or still counted: %v", left, err)
	}
}

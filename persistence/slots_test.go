package persistence

import (
	"bytes"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"footprints/internal/testkit/pgtest"
	"footprints/internal/visit"
)

func TestSQLAndGoAgreeOnSlots(t *testing.T) {
	t.Parallel()
	s := openStore(t, pgtest.URL(t))
	storeEntries(t, s, 1, "ann")
	random := rand.New(rand.NewPCG(1, 0))
	spaces := []visit.SpaceKey{{}, visit.SpaceKey(bytes.Repeat([]byte{0xff}, 16))}
	for i := range 20 {
		spaces = append(spaces, visit.KeyOfSpace(strconv.Itoa(i)))
	}
	for _, space := range spaces {
		for _, visitor := range []int64{1, -1, math.MinInt64, math.MaxInt64, int64(random.Uint64())} {
			var got int64
			err := s.reads.QueryRow(t.Context(), `SELECT footprints.slot($1, footprints.space_prefix($2))`, visitor, [16]byte(space)).Scan(&got)
			if want := slotOf(space, visit.VisitorKey(visitor)); err != nil || got != want {
				t.Fatalf("space %x, visitor %x: SQL gives %x and Go %x: %v", space, visitor, got, want, err)
			}
		}
	}
}

func TestEntriesThatShareASlotStayApart(t *testing.T) {
	t.Parallel()
	s := openStore(t, pgtest.URL(t))
	storeEntries(t, s, 0)
	ann, twin := visit.KeyOfVisitor("ann"), visit.KeyOfVisitor("ann")^1
	spaces := []visit.SpaceKey{{15: 1}, {15: 2}}
	arrive := func(space visit.SpaceKey, visitor visit.VisitorKey, id string, count int64) {
		t.Helper()
		d := &Delta{Space: strconv.Itoa(int(space[15])), Key: space, Total: count}
		d.Arrive(&Arrival{At: 1, Key: visitor, Visitor: id, Count: count})
		if err := s.write(t.Context(), s.bulk, func(tx *tx) error { return tx.merge(t.Context(), []*Delta{d}, 0) }); err != nil {
			t.Fatal(err)
		}
	}
	for range 2 {
		arrive(spaces[1], ann, "ann", 1)
		arrive(spaces[0], ann, "ann", 10)
		arrive(spaces[0], twin, "twin", 100)
	}
	var (
		entries []*StoredEntry
		visited *Relations
	)
	err := s.Query(t.Context(), func(snap *Snapshot) {
		entries = append(entries, snap.Entry(spaces[1], ann), snap.Entry(spaces[0], ann), snap.Entry(spaces[0], twin), snap.Entry(spaces[1], twin))
		visited = snap.AllSpacesVisited("ann", visit.SpaceKey{}, 0, 1)
	})
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range []int64{2, 20, 200, 0} {
		if entries[i].Count != want {
			t.Errorf("entry %d counts %d visits, want %d", i, entries[i].Count, want)
		}
	}
	if len(visited.Rows) != 1 || visited.Rows[0].Count != 20 || !visited.More {
		t.Errorf("the first of ann's spaces is %+v", visited)
	}
}

func TestAVisitorsSpacesComeInOrderAcrossBands(t *testing.T) {
	t.Parallel()
	s := openStore(t, pgtest.URL(t))
	storeEntries(t, s, 300, "ann", "bob")
	for _, limit := range []int{1, 7, 1000} {
		var keys []visit.SpaceKey
		for after, more := (visit.SpaceKey{}), true; more; after = keys[len(keys)-1] {
			var page *Relations
			if err := s.Query(t.Context(), func(snap *Snapshot) { page = snap.AllSpacesVisited("ann", after, 0, limit) }); err != nil {
				t.Fatal(err)
			}
			for _, row := range page.Rows {
				keys = append(keys, visit.KeyOfSpace(row.ID))
			}
			more = page.More
		}
		if !slices.IsSortedFunc(keys, func(a, b visit.SpaceKey) int { return bytes.Compare(a[:], b[:]) }) || len(keys) != 300 || len(slices.Compact(keys)) != 300 {
			t.Errorf("pages of %d gave %d spaces, and should give 300 in order", limit, len(keys))
		}
	}
}

func TestEntriesCanBeReplacedWhileTheTableIsPublished(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	s := openStore(t, url)
	storeEntries(t, s, 3, "ann")
	pgtest.Exec(t, url, `CREATE PUBLICATION warehouse FOR TABLE footprints.visitors`)
	storeEntries(t, s, 3, "ann")
	if rows := pgtest.Exec(t, url, `SELECT FROM footprints.visitors`); rows != 3 {
		t.Errorf("%d rows, want 3", rows)
	}
}

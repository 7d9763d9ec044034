package importer_test

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"footprints/internal/archive"
	"footprints/internal/importer"
	"footprints/internal/testkit/pgtest"
	"footprints/persistence"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newStore(t testing.TB) *persistence.Store { return openStore(t, pgtest.URL(t)) }

func openStore(t testing.TB, database string) *persistence.Store {
	t.Helper()
	store, err := persistence.Open(t.Context(), database)
	must(t, err)
	t.Cleanup(store.Close)
	_, err = store.MigrateUp(t.Context())
	must(t, err)
	return store
}

type loaded struct {
	persistence.ImportCounts
	id string
}

// load fails the test if anything goes wrong after the file has been accepted.
func (f file) load(t *testing.T, store *persistence.Store) (result loaded, refusal error) {
	t.Helper()
	lines, err := importer.NewLines(strings.NewReader(f.text), "utf-8")
	must(t, err)
	loader := importer.NewLoader(store, importer.Plan{Kind: cmp.Or(f.Kind, importer.Visits), MarkSeen: f.markSeen, Distinct: f.distinct})
	defer loader.Close()
	at := cmp.Or(f.now, now)
	reading, err := importer.Read(t.Context(), lines, &f.Format, at, importer.Sink{
		Good: func(row *importer.Row) error { must(t, loader.Add(t.Context(), row)); return nil },
		Bad:  func(*importer.Reject) error { return nil },
	})
	if err != nil {
		return result, err
	}
	record, err := loader.Begin(t.Context(), at)
	must(t, err)
	counts, err := loader.Write(t.Context(), record, at, func(int) {})
	must(t, err)
	if sum := counts.Imported + counts.Repeated + counts.Blocked + counts.Banned + counts.Erased; sum != reading.Good {
		t.Fatalf("%+v does not account for %d rows", counts, reading.Good)
	}
	return loaded{counts, record.ID}, nil
}

// adds imports rows of "visitor,seconds[,count]" into the space s, and checks how many visits that added.
func adds(t *testing.T, store *persistence.Store, format importer.Format, want int64, rows ...string) {
	t.Helper()
	text := "space_id,visitor_id,visited_at,visit_count\n"
	for _, row := range rows {
		text += "s," + strings.Replace(row, ",", ",170000000", 1) + "\n"
	}
	counts, err := file{Format: format, text: text}.load(t, store)
	if err != nil || counts.Visits != want {
		t.Fatalf("%q gave %+v, %v; want %d visits", rows, counts, err, want)
	}
}

func expectList(t *testing.T, store *persistence.Store, want string) {
	t.Helper()
	var got []string
	must(t, store.Export(t.Context(), func(item *persistence.Item) error {
		if item.Kind == persistence.SpaceItem || item.Kind == persistence.VisitorItem {
			got = append(got, fmt.Sprint(item.Visitor, "=", item.Count))
		}
		return nil
	}))
	if slices.Sort(got); strings.Join(got, " ") != want {
		t.Fatalf("the total and the counts are %q, want %q", got, want)
	}
}

func TestARowCountsOnceWhateverFileItComesIn(t *testing.T) {
	t.Parallel()
	store, plain := newStore(t), importer.Format{}
	adds(t, store, plain, 4, "ann,1", "ann,1", "cy,1", ",1")
	adds(t, store, plain, 0, ",1", "cy,1", "ann,1", "ann,1")
	adds(t, store, plain, 0, "ann,1000")
	adds(t, store, plain, 3, "ann,1", "ann,1", "ann,1", "ann,0", ",1", ",1")
	expectList(t, store, "=7 ann=4 cy=1")
}

func TestALaterDumpOfCountsAddsTheDifference(t *testing.T) {
	t.Parallel()
	store, totals, added := newStore(t), importer.Format{}, importer.Format{AddCounts: true}
	adds(t, store, totals, 7, "ann,1,5", "cy,1,2")
	adds(t, store, totals, 3, "ann,2,8", "cy,1,2")
	adds(t, store, totals, 0, "ann,1,5", "cy,1,2")
	adds(t, store, totals, 1, "cy,3,1") // the old counter started again
	adds(t, store, totals, 0, "cy,3,1")
	adds(t, store, totals, 5, "di,1,2", "di,2,3")
	adds(t, store, totals, 4, "di,1,2", "di,2,3", "di,3,4")
	adds(t, store, added, 5, "ed,1,5")
	adds(t, store, added, 3, "ed,2,3")
	adds(t, store, added, 1, "ed,1,5", "ed,2,4")
	expectList(t, store, "=29 ann=8 cy=3 di=9 ed=9")
}

func TestEqualRowsAreCountedAcrossTransactions(t *testing.T) {
	t.Parallel()
	store := newStore(t)
	adds(t, store, importer.Format{}, 15_000, slices.Repeat([]string{"ann,1"}, 15_000)...)
	adds(t, store, importer.Format{}, 10_000, slices.Repeat([]string{"ann,1"}, 25_000)...)
	expectList(t, store, "=25000 ann=25000")
}

func TestAMemberThatAScanReturnsTwiceIsOneVisit(t *testing.T) {
	t.Parallel()
	store := newStore(t)
	_, err := file{text: header + "s,ann,1700000000\ns,cy,1700000000\ns,ann,1700000000", distinct: true}.load(t, store)
	must(t, err)
	expectList(t, store, "=2 ann=1 cy=1")
}

// FuzzImport checks that whatever is accepted can be stored, counts once, and can be exported.
func FuzzImport(f *testing.F) {
	f.Add(header+"bob,ann,1700000000,\"A \"\"B\"\"\"\nbob,NULL,2024-01-31 15:04:05.5+08,\n\"x,y", "")
	f.Add("Title\nspace id;visitor id;visited at;visit count;anonymous\r\n1;2;31.01.2024;1000000000;no\n1;3;1e9;2;yes", "")
	f.Add(`{"space_id":1,"visitor_id":"\u00e9","visited_at":"2026-01-01T00:04:00Z","visit_count":3}`, "")
	f.Add("7\t8\tAnn\t1700000000\n7\t9\t\t1700000001", "discuz")
	f.Add("\xff\xfe1\x00,\x007\x00", "woltlab")
	f.Add("1,7,2023-11-14 22:13:20,192.0.2.1,8", "discourse")
	store := newStore(f)
	f.Fuzz(func(t *testing.T, text, from string) {
		input := file{From: from, Timezone: "Asia/Shanghai", text: text}
		if first, err := input.load(t, store); err != nil || first.Imported == 0 {
			return
		}
		if again, err := input.load(t, store); err != nil || again.Imported > 0 {
			t.Fatalf("a second import gave %+v, %v", again, err)
		}
		var export bytes.Buffer
		_, err := archive.Write(t.Context(), store, &export, time.Now())
		must(t, err)
		lines, err := importer.NewLines(&export, "utf-8")
		must(t, err)
		checked, err := archive.Read(t.Context(), lines)
		must(t, err)
		checked.Close()
	})
}

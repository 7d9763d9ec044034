package recent

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"footprints/internal/visit"
)

// model is the whole list, kept naively.
type model map[visit.VisitorKey]visit.Entry

func (m model) sorted() []visit.Entry {
	return slices.SortedFunc(maps.Values(m), func(a, b visit.Entry) int { return a.Compare(b.Position) })
}

func (m model) page(q *visit.Range) (entries []visit.Entry, more bool) {
	entries = slices.DeleteFunc(m.sorted(), func(e visit.Entry) bool { return e.At < q.Since || !e.Follows(q.After) })
	return entries[:min(q.Limit, len(entries))], len(entries) > q.Limit
}

func entry(visitor, name string, at visit.Time) visit.Entry {
	return visit.Entry{At: at, Key: visit.KeyOfVisitor(visitor), Visitor: visitor, Name: name}
}

func page(list *List, r visit.Range) (entries []visit.Entry, more, complete bool) {
	rows, more, complete := list.Page(&r, nil)
	for _, row := range rows {
		visitor, name, source := row.Details.Unpack()
		e := entry(visitor, name, row.At)
		e.Source = source
		entries = append(entries, e)
	}
	return entries, more, complete
}

func TestListAgreesWithANaiveModel(t *testing.T) {
	for seed := range uint64(24) {
		random := rand.New(rand.NewPCG(seed, 0))
		people := []int{5, 101, 103, 400}[seed%4]
		padding := strings.Repeat("x", []int{0, 120}[seed/4%2]) // the longest ids and names
		var list List
		whole := model{}
		now := visit.Time(1000)
		for step := range 1500 {
			visitor := fmt.Sprint(padding, random.IntN(people))
			switch n := random.IntN(100); {
			case n < 90:
				now += visit.Time(random.IntN(2))
				e := entry(visitor, fmt.Sprint(padding, padding, random.IntN(3)), now)
				e.Source = []string{"", "search"}[random.IntN(2)]
				if n < 25 {
					e.At -= visit.Time(random.IntN(300))
				}
				list.Put(&e)
				if e.At >= whole[e.Key].At {
					whole[e.Key] = e
				}
			case n < 99:
				list.Remove(visit.KeyOfMember(visitor))
				delete(whole, visit.KeyOfVisitor(visitor))
			default:
				list.Fill(whole.sorted())
			}

			q := visit.Range{Limit: []int{1, 20, 99, 100}[random.IntN(4)]}
			if random.IntN(3) == 0 {
				q.After = whole[visit.KeyOfVisitor(visitor)].Position
			}
			if random.IntN(3) == 0 {
				q.Since = now - visit.Time(random.IntN(200))
			}
			got, gotMore, answered := page(&list, q)
			if !answered && !list.Short() && q.After.At == 0 {
				t.Fatalf("seed %d step %d: a list that is not short could not give a first page", seed, step)
			}
			if want, more := whole.page(&q); answered && (!slices.Equal(got, want) || gotMore != more) {
				t.Fatalf("seed %d step %d, %+v:\n got %v more=%v\nwant %v more=%v", seed, step, q, got, gotMore, want, more)
			}
			held := whole.sorted()[:list.Len()]
			if want := len(slices.DeleteFunc(held, func(e visit.Entry) bool { return e.At < q.Since })); list.CountSince(q.Since) != want {
				t.Fatalf("seed %d step %d: %d entries since %d, want %d", seed, step, list.CountSince(q.Since), q.Since, want)
			}
			if list.Len() > visit.ListSize {
				t.Fatalf("seed %d step %d: the list holds %d", seed, step, list.Len())
			}
		}
	}
}

func TestAPageOutlivesLaterChanges(t *testing.T) {
	var list List
	first := entry("ann", "Ann", 1)
	list.Put(&first)
	before, _, _ := page(&list, visit.Range{Limit: 1})
	for i := range 500 {
		e := entry(fmt.Sprint("v", i), "name", visit.Time(2+i))
		list.Put(&e)
	}
	if before[0] != first {
		t.Fatalf("the page now shows %+v", before[0])
	}
}

func TestTextPast64KiBReadsBackWhole(t *testing.T) {
	var list List
	whole := model{}
	for i := range visit.ListSize {
		e := entry(fmt.Sprint("v", i), strings.Repeat(fmt.Sprint(i%10), 1000), visit.Time(1+i))
		list.Put(&e)
		whole[e.Key] = e
	}
	if got, _, _ := page(&list, visit.Range{Limit: visit.ListSize}); !slices.Equal(got, whole.sorted()) {
		t.Fatalf("the top entry is %.20q", got[0].Visitor)
	}
}

func TestRemovalSparesAnotherIDWithTheSameShortKey(t *testing.T) {
	var list List
	ann := entry("ann", "Ann", 1)
	list.Put(&ann)
	impostor := visit.KeyOfMember("ann")
	impostor[15]++
	if _, held := list.Remove(impostor); held || list.Len() != 1 {
		t.Fatal("ann was removed in another's place")
	}
}

// A node holds one byte of its key, so these two meet in one bucket with nothing but their ids to tell them apart.
func TestVisitorsWhoseNodesLookAlikeStayApart(t *testing.T) {
	ann := entry("ann", "Ann", 5)
	twin := entry("twin", "Twin", 5)
	for i := 0; tagOf(twin.Key) != tagOf(ann.Key) || (twin.Key-ann.Key)%mapBuckets != 0; i++ {
		twin = entry(fmt.Sprint("twin", i), "Twin", 5)
	}
	var list List
	list.Put(&ann)
	if list.TimeOf(twin.Key) != 0 {
		t.Fatal("the twin is listed before they came")
	}
	list.Put(&twin)
	want := model{ann.Key: ann, twin.Key: twin}.sorted()
	if got, _, _ := page(&list, visit.Range{Limit: 2}); !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
	if got, _, _ := page(&list, visit.Range{After: want[0].Position, Limit: 2}); !slices.Equal(got, want[1:]) {
		t.Fatalf("after the first come %v, want %v", got, want[1:])
	}
	if list.Remove(visit.KeyOfMember("ann")); !slices.Equal(list.Visitors(), []string{twin.Visitor}) {
		t.Fatalf("%v are left", list.Visitors())
	}
}

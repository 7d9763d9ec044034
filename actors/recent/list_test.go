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
	return visit.Entry{Position: visit.Position{At: at, Key: visit.KeyOfVisitor(visitor)}, Visitor: visitor, Name: name}
}

func page(list *List, r visit.Range) (entries []visit.Entry, more, complete bool) {
	more, complete = list.Page(&r, func(p visit.Position, visitor, name, source string) {
		entries = append(entries, visit.Entry{Position: p, Visitor: visitor, Name: name, Source: source})
	})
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

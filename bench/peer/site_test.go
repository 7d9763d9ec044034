package peer_test

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"footprints/bench/peer"
)

// modelSpace is everything that a space has been sent.
type modelSpace struct {
	list  []peer.Entry // newest first, with no times
	total int64
	byDay map[int]int64
}

func (s *modelSpace) record(v peer.Visit, day int) {
	s.list = slices.DeleteFunc(s.list, func(e peer.Entry) bool { return e.Visitor == v.Visitor })
	s.list = slices.Insert(s.list, 0, peer.Entry{Visitor: v.Visitor, Name: v.Name})
	s.total++
	s.byDay[day]++
}

func untimed(entries []peer.Entry) []peer.Entry {
	for i := range entries {
		entries[i].At = 0
	}
	return entries
}

// Three of 150 members get all the visits, so lists pass 100, people return from beyond it, and some viewers have a badge.
func TestSiteShowsTheRightPages(t *testing.T) {
	now := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	db, random := openPostgres(t), rand.New(rand.NewPCG(5, 6))
	site, err := peer.OpenSite(t.Context(), startValkey(t), db, 1e9, 1e9, func() time.Time { return now })
	must(t, err)
	t.Cleanup(site.Close)
	spaces := map[string]*modelSpace{}
	for i := range 150 {
		spaces[fmt.Sprint("m", i)] = &modelSpace{byDay: map[int]int64{}}
	}
	for range 200 {
		now = now.Add(time.Hour)
		visits := make([]peer.Visit, 1+15*random.IntN(2))
		for i := range visits {
			space := random.IntN(3)
			visitor := (space + 1 + random.IntN(149)) % 150
			visits[i] = peer.Visit{Space: fmt.Sprint("m", space), Visitor: fmt.Sprint("m", visitor), Name: fmt.Sprint("name", random.IntN(2))}
		}
		pages, err := site.Pages(t.Context(), visits)
		must(t, err)
		for i, v := range visits {
			space := spaces[v.Space]
			space.record(v, now.YearDay())
			want := peer.Page{
				Recorded: true, Visitors: space.list[:min(20, len(space.list))],
				Total: space.total, Unique: int64(len(space.list)), Today: space.byDay[now.YearDay()],
				Unread: int64(min(100, len(spaces[v.Visitor].list))),
			}
			if untimed(pages[i].Visitors); !reflect.DeepEqual(pages[i], want) {
				t.Fatalf("the page of %+v is\n%+v, want\n%+v", v, pages[i], want)
			}
		}
	}
	must(t, site.Flush(t.Context()))
	stored, err := db.Recent(t.Context(), "m0", 1000)
	must(t, err)
	if want := spaces["m0"].list; len(want) <= 100 || !slices.Equal(untimed(stored), want) {
		t.Errorf("Postgres holds %v, want over 100: %v", stored, want)
	}
}

func TestSiteKeepsBothLimits(t *testing.T) {
	site, err := peer.OpenSite(t.Context(), startValkey(t), openPostgres(t), 3, 2, func() time.Time { return time.Unix(1_800_000_000, 0) })
	must(t, err)
	t.Cleanup(site.Close)
	var visits []peer.Visit
	for _, visitor := range []string{"ann", "ann", "ann", "cy", "di"} {
		visits = append(visits, peer.Visit{Space: "bob", Visitor: visitor})
	}
	pages, err := site.Pages(t.Context(), visits)
	must(t, err)
	for i, want := range []int64{1, 2, 2, 3, 3} {
		if pages[i].Total != want {
			t.Errorf("the total after visit %d is %d, want %d", i, pages[i].Total, want)
		}
	}
}

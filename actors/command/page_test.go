package command

import (
	"slices"
	"strings"
	"testing"

	"footprints/internal/visit"
)

func TestAPageGivesBackItsEntriesOnAnotherNodeToo(t *testing.T) {
	want := []Entry{
		{At: 1, Visitor: "ann"},
		{At: 1 << 60, Visitor: strings.Repeat("v", visit.MaxID), Name: strings.Repeat("n", visit.MaxName), Source: "search", Unread: true},
		{At: 3, Visitor: "bob", Name: strings.Repeat("n", 255), Data: strings.Repeat("d", 70_000), Count: 1 << 40, Mutual: true},
		{At: 4, Visitor: "eve", Name: strings.Repeat("n", 254)},
	}
	page := &Page{More: true}
	page.SetEntries(want)
	replies := make([]Reply, 1)
	if err := DecodeReplies(EncodeReplies([]Reply{{Result: page}}), replies); err != nil {
		t.Fatal(err)
	}
	if got := replies[0].Result.(*Page); !slices.Equal(got.AppendEntries(nil), want) || !got.More {
		t.Errorf("got %.20v", got.AppendEntries(nil))
	}
}

package replay

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

const visits = "ann bob 1700000000\ncy bob 1700000100\nbob bob 1700000200\n\nann bob 1700100000500\n"

func TestRead(t *testing.T) {
	want := []Row{{"ann", "bob", 1700000000000}, {"cy", "bob", 1700000100000}, {"ann", "bob", 1700100000500}}
	for _, header := range []string{"", "src dst time\n"} {
		rows, self, err := Read(strings.NewReader(header + visits))
		if err != nil || self != 1 || !slices.Equal(rows, want) {
			t.Errorf("with header %q: %v, %d self visits, %v", header, rows, self, err)
		}
	}
	if _, _, err := Read(strings.NewReader(visits + "ann bob soon\n")); err == nil || !strings.Contains(err.Error(), "line 6") {
		t.Errorf("a bad line gave %v", err)
	}
}

func TestCheck(t *testing.T) {
	rows, _, err := Read(strings.NewReader(visits))
	if err != nil {
		t.Fatal(err)
	}
	const (
		ann = `{"visitor_id":"ann","visited_at":1700100000500,"visit_count":2}`
		cy  = `{"visitor_id":"cy","visited_at":1700000100000,"visit_count":1}`
	)
	for _, c := range []struct {
		spoil []string // pairs of a right and a wrong text
		want  string
	}{
		{nil, ""},
		{[]string{cy, ""}, "missing"},
		{[]string{cy, cy + "," + cy}, "twice"},
		{[]string{`"cy"`, `"di"`}, "never came"},
		{[]string{ann, cy, cy, ann}, "out of order"},
		{[]string{"1700100000500", "1700000100500"}, "listed as"},
		{[]string{`"visit_count":2`, `"visit_count":3`}, "listed as"},
		{[]string{`"total_visits":3`, `"total_visits":4`}, "stats"},
		{[]string{`"visits":0`, `"visits":1`}, "trend"},
	} {
		err := NewTally(rows).Check(t.Context(), func(_ context.Context, path string, into any) error {
			answer := `{"visitors":[` + ann + `],"next_cursor":"more"}`
			switch {
			case strings.Contains(path, "cursor=more"):
				answer = `{"visitors":[` + cy + `]}`
			case strings.Contains(path, "/stats"):
				answer = `{"total_visits":3,"unique_visitors":2}`
			case strings.Contains(path, "/counts"):
				answer = `{"buckets":[{"start":1699920000000,"visits":2},{"start":1700006400000,"visits":0},{"start":1700092800000,"visits":1}]}`
			}
			return json.Unmarshal([]byte(strings.NewReplacer(c.spoil...).Replace(answer)), into)
		})
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("with %q the check gave %v, want %q", c.spoil, err, c.want)
		}
	}
}

package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"footprints/bench/report"
)

// timings is a table with a row for each thing timed, and two columns for each subject.
// A failure takes its cell and is kept in err, so that one does not cost the rest of a long run.
type timings struct {
	report.Table
	last int // the row noted last
	err  error
}

func newTimings(kind string) *timings {
	return &timings{last: -1, Table: report.Table{Labels: 1, Header: []string{kind, "Small median", "Small max", "Large median", "Large max"}}}
}

func (t *timings) note(name string, s subject, took []time.Duration, err error) {
	row := slices.IndexFunc(t.Rows, func(cells []string) bool { return cells[0] == name })
	if row < 0 {
		row = t.last + 1
		t.Rows = slices.Insert(t.Rows, row, []string{name, "-", "-", "-", "-"})
	}
	t.last = row
	cells := t.Rows[row][1+2*s.column:]
	if err != nil {
		cells[0], t.err = "FAILED", errors.Join(t.err, fmt.Errorf("%s, with %d visitors: %w", name, s.visitors, err))
		return
	}
	slices.Sort(took)
	cells[0] = report.Millis(took[len(took)/2])
	if len(took) > 1 {
		cells[1] = report.Millis(took[len(took)-1])
	}
}

// time notes how long some calls of a function take, and says whether all succeeded.
func (t *timings) time(name string, s subject, times int, do func() error) bool {
	var took []time.Duration
	var err error
	for ; times > 0 && err == nil; times-- {
		start := time.Now()
		err = do()
		took = append(took, time.Since(start))
	}
	t.note(name, s, took, err)
	return err == nil
}

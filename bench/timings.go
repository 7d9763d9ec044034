package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"footprints/bench/report"
	"footprints/bench/stack"
)

const firstCPUColumn = 5

// timings is a table with a row for each thing timed, and two columns for each subject.
// A failure takes its cell and is kept in err, so that one does not cost the rest of a long run.
type timings struct {
	report.Table
	last int // the row noted last
	err  error
}

func newTimings(kind string) *timings {
	return &timings{last: -1, Labels: 1, Header: []string{kind, "Small median", "Small max", "Large median", "Large max"}}
}

// withOwnCPU adds a column for each subject: the mean CPU time that this process spends on a call.
func (t *timings) withOwnCPU() *timings {
	t.Header = append(t.Header, "Small CPU", "Large CPU")
	return t
}

func (t *timings) note(name string, s subject, took []time.Duration, err error) {
	row := slices.IndexFunc(t.Rows, func(cells []string) bool { return cells[0] == name })
	if row < 0 {
		row = t.last + 1
		t.Rows = slices.Insert(t.Rows, row, append([]string{name}, slices.Repeat([]string{"-"}, len(t.Header)-1)...))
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
	before, err := stack.OwnCPU()
	for ; times > 0 && err == nil; times-- {
		start := time.Now()
		err = do()
		took = append(took, time.Since(start))
	}
	after, cpuErr := stack.OwnCPU()
	err = cmp.Or(err, cpuErr)
	t.note(name, s, took, err)
	if column := firstCPUColumn + s.column; err == nil && column < len(t.Header) {
		t.Rows[t.last][column] = report.Millis((after - before) / time.Duration(len(took)))
	}
	return err == nil
}

// Package importer brings in visits, blocks, seen marks and profiles from files and from other databases.
//
// Read checks the whole input and hands the good rows to a Loader, which sorts them on disk.
// Only then is anything written, so an input that is refused leaves nothing behind.
package importer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"footprints/internal/visit"
)

// Format says how to understand an input. Its fields are the flags of the same names.
type Format struct {
	Kind          Kind
	From          string
	Columns       []string
	IgnoreColumns []string
	Guests        []string
	Timezone      string
	DateOrder     string
	Until         string
	AddCounts     bool
}

// Input is where rows come from: the Lines of a file, or a Database.
type Input interface {
	// each calls take with every row. The record is only valid during the call.
	each(ctx context.Context, l *layout, take func(*position, *record, error) error) error
}

// position is where a row is in its Input.
type position struct {
	unit   string // "line" or "row"
	number int
}

// Reading sums up an input.
type Reading struct {
	Good, Self, Blank, Bad int64
	// Later counts the rows that --until skipped, and LaterTotals those of them that had a running total.
	Later, LaterTotals int64
	Earliest, Latest   visit.Time // of the good rows
	Ignored            []string   // columns
}

// Rows counts them all.
func (r *Reading) Rows() int64 { return r.Good + r.Self + r.Blank + r.Bad + r.Later }

// Sink takes the rows of an input. An error from either function ends the reading.
type Sink struct {
	Good func(*Row) error
	Bad  func(*Reject) error
}

type reader struct {
	Reading
	rules
	sink       Sink
	until, now visit.Time
	current    Row
}

// Read takes the good and the bad rows to the sink, and only counts those that are skipped.
func Read(ctx context.Context, input Input, format *Format, now visit.Time, sink Sink) (Reading, error) {
	r := &reader{sink: sink, now: now}
	if err := r.configure(format); err != nil {
		return Reading{}, err
	}
	err := input.each(ctx, r.layout, func(at *position, rec *record, problem error) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return r.take(at, rec, problem)
	})
	if err != nil {
		return r.Reading, err
	}
	r.Ignored = r.unused.names()
	if r.kind == Profiles && r.Blank > 0 && r.Blank == r.Rows() {
		return r.Reading, errors.New("no row has a name, data or state; point --columns at them, as in name=nickname")
	}
	return r.Reading, errors.Join(r.unused.check(r.kind), r.guests.check())
}

func (r *reader) configure(format *Format) (err error) {
	kind := cmp.Or(format.Kind, Visits)
	from, known := presets[strings.ToLower(format.From)]
	if !known {
		return fmt.Errorf("--from: %q is not discuz, woltlab or discourse", format.From)
	}
	if r.layout, err = newLayout(kind, &from, format.Columns, format.IgnoreColumns); err != nil {
		return err
	}
	r.guests.ids, r.namelessAnonymous, r.addCounts = format.Guests, from.namelessAnonymous, format.AddCounts
	r.times = timeReader{field: r.names[timeField], zone: from.zone, order: format.DateOrder}
	if format.Timezone != "" {
		if r.times.zone, err = loadZone(format.Timezone); err != nil {
			return err
		}
	}
	if format.Until != "" {
		r.until, err = (&timeReader{field: "--until", zone: r.times.zone, order: format.DateOrder}).read(format.Until)
	}
	return err
}

// take settles the fate of one row. A problem means that the Input could not take the row apart.
func (r *reader) take(at *position, rec *record, problem error) error {
	row := &r.current
	if problem != nil {
		*row, *rec = Row{}, record{}
	} else {
		*row, problem = r.row(rec)
	}
	if r.kind == Visits {
		r.guests.note(row)
	}
	later := problem == nil && r.until > 0 && row.At >= r.until
	if problem == nil && row.At > 0 {
		problem = visit.CheckVisitTime(r.names[timeField], row.At, r.now)
	}
	switch {
	case errors.Is(problem, errWrongOrder):
		return fmt.Errorf("%s %d: %w", at.unit, at.number, problem)
	case errors.Is(problem, errBlank):
		r.Blank++
	case later:
		r.Later++
		if row.Total && row.Count > 1 {
			r.LaterTotals++
		}
	case row.Visitor == row.Space && row.Space != "" && (problem == nil || row.Anonymous && !rounded(row.Space)):
		r.Self++ // a mended anonymous row could no longer be told from a visit by someone else
	case problem != nil:
		r.Bad++
		return r.sink.Bad(&Reject{Unit: at.unit, Number: at.number, Problem: problem, values: rec.text})
	default:
		r.Good++
		if row.At > 0 && (r.Earliest == 0 || row.At < r.Earliest) {
			r.Earliest = row.At
		}
		r.Latest = max(r.Latest, row.At)
		return r.sink.Good(row)
	}
	return nil
}

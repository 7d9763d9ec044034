// Package importer brings in visits from CSV, TSV and JSON Lines.
//
// Read checks the whole file and hands the good rows to a Loader, which sorts them by space on disk.
// Only then is anything written, so a file that is refused leaves nothing behind.
package importer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"footprints/internal/visit"
)

// Format says how to understand a file. Its fields are the flags of the same names.
type Format struct {
	From      string
	Columns   []string
	Timezone  string
	DateOrder string
	AddCounts bool
}

// Reading sums up a file.
type Reading struct {
	Good, Self, Bad  int64
	Earliest, Latest visit.Time // of the good rows
	Ignored          []string   // columns
}

// Sink takes the rows of a file. An error from either function ends the reading.
type Sink struct {
	Good func(*Row) error
	Bad  func(*Reject) error
}

type reader struct {
	Reading
	rules  rules
	source source
	lines  *Lines
	// anonymousChosen is set when --columns says which column marks anonymous visits, or that none does.
	anonymousChosen bool
	// Lines with more than ASCII, by whether they could be decoded.
	decoded, undecoded int64
}

// Read takes every row of the file to the sink, but for self visits.
func Read(ctx context.Context, lines *Lines, format *Format, now visit.Time, sink Sink) (Reading, error) {
	r := &reader{lines: lines}
	if err := r.open(format, now); err != nil {
		return Reading{}, err
	}
	var (
		rec record
		row Row
	)
	for number, line := range lines.All() {
		rec = record{}
		isRow, problem := r.take(line, &rec, &row)
		err := ctx.Err()
		switch {
		case err != nil, !isRow:
		case row.Visitor == row.Space && row.Space != "" && (problem == nil || row.Anonymous && !rounded(row.Space)):
			r.Self++ // a mended anonymous row could no longer be told from a visit by someone else
		case problem != nil:
			r.Bad++
			err = sink.Bad(&Reject{Line: number, Problem: problem, values: rec.text})
		default:
			if r.Good++; r.Earliest == 0 || row.At < r.Earliest {
				r.Earliest = row.At
			}
			r.Latest = max(r.Latest, row.At)
			err = sink.Good(&row)
		}
		if err != nil {
			return r.Reading, err
		}
	}
	r.Ignored = r.source.ignored()
	if i := slices.IndexFunc(r.Ignored, mayMarkAnonymous); i >= 0 && !r.anonymousChosen {
		return r.Reading, fmt.Errorf("the column %.64q may mark anonymous visits: use it with --columns anonymous=NAME, "+
			"or ignore it with --columns anonymous=", r.Ignored[i])
	}
	// Text in the wrong encoding is now and then valid by chance, and those rows would go in garbled.
	if r.undecoded > r.decoded {
		return r.Reading, errors.New("the file is " + lines.undecodable())
	}
	return r.Reading, lines.Err()
}

// mayMarkAnonymous keeps a column such as is_anonymous from being passed over, which would expose people.
func mayMarkAnonymous(column string) bool {
	name := plain(column)
	return strings.Contains(name, "anonym") || strings.TrimPrefix(name, "is") == "anon"
}

func (r *reader) open(format *Format, now visit.Time) error {
	from, known := presets[strings.ToLower(format.From)]
	if !known {
		return fmt.Errorf("--from: %q is not discuz, woltlab or discourse", format.From)
	}
	wanted, err := chooseColumns(&from, format.Columns)
	if err != nil {
		return err
	}
	r.anonymousChosen = wanted[anonymousField] != standardColumns()[anonymousField]
	r.rules = rules{timeReader{from.zone, format.DateOrder}, from.namelessAnonymous, format.AddCounts, now}
	if format.Timezone != "" {
		if r.rules.times.zone, err = loadZone(format.Timezone); err != nil {
			return err
		}
	}
	switch first := r.lines.First(); {
	case first == "":
		return cmp.Or(r.lines.Err(), errors.New("the file is empty"))
	case first == "{":
		return errors.New("this JSON is spread over lines, and import needs one object a line: convert it with jq -c")
	case startsObjects(r.lines):
		r.source, err = openObjects(&wanted)
	default:
		r.source, err = openTable(r.lines, &wanted, from.table)
	}
	return err
}

// take reads the row that starts at line. After a problem, rec holds only what may be written down.
func (r *reader) take(line string, rec *record, row *Row) (isRow bool, problem error) {
	*row = Row{}
	isRow, problem = r.source.read(line, rec)
	if isRow && strings.ContainsFunc(line, func(c rune) bool { return c >= utf8.RuneSelf }) {
		if r.lines.decodes(line) {
			r.decoded++
		} else {
			r.undecoded, problem = r.undecoded+1, errors.New("the line is "+r.lines.undecodable())
		}
	}
	if !isRow || problem != nil {
		*rec = record{}
		return isRow, problem
	}
	anonymous, problem := r.rules.isAnonymous(rec)
	if problem != nil {
		*rec = record{}
		return true, problem
	}
	if *row, problem = r.rules.row(rec, anonymous); anonymous {
		rec.text[visitorField], rec.text[nameField] = "", ""
	}
	return true, problem
}

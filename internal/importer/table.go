package importer

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strings"
)

const (
	// headerLines is how far down the table may start.
	headerLines = 50
	// quotedLines is how many lines one quoted value may run on for.
	quotedLines = 100
	maxColumns  = 2000
)

var (
	timeLike  = regexp.MustCompile(`^\d[\d./-]{5,}`)
	hasNumber = regexp.MustCompile(`\b\d+\b`)
)

var (
	sqlLine = regexp.MustCompile(`(?i)^\s*((insert|replace)( \w+)* into |(create|drop) table |copy .* from stdin;|/\*!\d|\(.*,.*\)[,;]\s*$)`)

	errSQLDump = errors.New("this is an SQL dump; import from the database instead, after loading the dump into one if need be: " +
		"footprints import mysql://USER@HOST/DATABASE --query 'SELECT ...', or the same with postgres://")
)

// table reads delimited text.
type table struct {
	lines     *Lines
	delimiter byte
	header    []string // all empty when the file has none
	places    places
	// start is the number of the header's line, or of the first row's.
	start int
	// mended is set for a file of rejects, whose values are escaped.
	mended bool
	unused []*unusedColumn // by cell
	cells  []string
}

// openTable finds the line that starts the table, and with it the delimiter.
func openTable(lines *Lines, l *layout) (*table, error) {
	for {
		if line, ok := lines.peek(0); !ok || strings.TrimSpace(line) != "" {
			break
		}
		lines.next()
	}
	t, missing := findHeader(lines, l)
	if t == nil {
		t = findFirstRow(lines, l)
	}
	switch {
	case isSQLDump(lines, t):
		return nil, errSQLDump
	case t == nil:
		return nil, cmp.Or(lines.Err(), explainNoTable(lines, l, missing))
	case t.mended:
		return t, nil
	}
	if err := l.wanted.checkDistinct(t.header, &t.places); err != nil {
		return nil, fmt.Errorf("line %d: %w", t.start, err)
	}
	t.unused = l.unused.inHeader(t.header, &t.places)
	return t, nil
}

// isSQLDump looks as far as the start of what passes for a table, if anything does: a dump's values are split by commas too.
func isSQLDump(lines *Lines, t *table) bool {
	top := lines.ahead
	if t != nil {
		top = top[:t.start-lines.number]
	}
	return sqlLine.MatchString(lines.First()) || slices.ContainsFunc(top, sqlLine.MatchString)
}

// findHeader looks for the wanted names. Failing that, it says what the line most like a header lacks.
func findHeader(lines *Lines, l *layout) (_ *table, closest []string) {
	for _, t := range candidates(lines) {
		chosen := l.wanted
		if t.mended = slices.Contains(t.header, problemColumn); t.mended {
			chosen = schemas[l.kind]
		}
		var missing []string
		if t.places, missing = chosen.locate(t.header); len(missing) == 0 && chosen.needHeader() {
			return t, nil
		}
		if closest == nil || len(missing) < len(closest) {
			closest = append([]string{}, missing...)
		}
	}
	return nil, closest
}

// findFirstRow goes by positions: it looks for a line with a time where one belongs.
func findFirstRow(lines *Lines, l *layout) *table {
	wanted, known := &l.wanted, l.known
	for n, t := range candidates(lines) {
		cells := t.header
		if t.header = make([]string, len(cells)); len(known) == len(cells) {
			t.header = known
		}
		var missing []string
		if t.places, missing = wanted.locate(t.header); len(missing) > 0 || !t.isRow(cells) {
			continue
		}
		if t.places[timeField] < 0 {
			if t.startsUndated(n, cells, l) {
				return t
			}
			continue
		}
		// A header above it names the other columns, or shows that this is not the preset's table.
		if n > 0 && !hasNumber.MatchString(lines.ahead[n-1]) {
			if above, err := t.split(nil, lines.ahead[n-1]); err == nil && len(above) == len(cells) && above[t.places[timeField]] != "" {
				t.header = above
				t.places, missing = wanted.locate(above)
			}
		}
		if len(missing) > 0 {
			break
		}
		return t
	}
	return nil
}

// startsUndated judges line n of a file with no times, where only the next line can show that a table has begun.
// It takes the line for the header if it has a standard name, or if only the next one has numbers.
func (t *table) startsUndated(n int, cells []string, l *layout) bool {
	next, hasNext := t.lines.peek(n + 1)
	if below, _ := t.split(nil, next); hasNext && next != "" && len(below) != len(cells) {
		return false
	}
	named := slices.ContainsFunc(cells, func(cell string) bool { return l.kind.fieldNamed(cell) >= 0 })
	if named || hasNumber.MatchString(next) && !hasNumber.MatchString(t.lines.ahead[n]) {
		t.header = cells
		t.places, _ = l.wanted.locate(cells)
	}
	return true
}

// candidates yields each of the first lines, split by each delimiter, as the header of a table.
func candidates(lines *Lines) iter.Seq2[int, *table] {
	return func(yield func(int, *table) bool) {
		for n := range headerLines {
			line, ok := lines.peek(n)
			for i := 0; ok && i < len(delimiters); i++ {
				t := &table{lines: lines, delimiter: delimiters[i], start: lines.number + n + 1}
				var err error
				if t.header, err = t.split(nil, line); err == nil && len(t.header) <= maxColumns && !yield(n, t) {
					return
				}
			}
		}
	}
}

func explainNoTable(lines *Lines, l *layout, missing []string) error {
	top := strings.Join(lines.ahead, "\n")
	switch {
	case strings.Contains(top, "\x00"):
		return errors.New("this is not plain text: unpack a compressed file, save a workbook as CSV, or for UTF-16 add --encoding utf-16le")
	case len(missing) == 0:
		return fmt.Errorf("none of the first %d lines has a time where --columns puts %s", headerLines, cmp.Or(l.names[timeField], "one"))
	}
	hint := "use --from, or --columns with the file's own headers or positions, as in space_id=owner,visitor_id=2,visited_at=3"
	if !lines.decodes(top) {
		hint = "the text is " + lines.undecodable()
	}
	return fmt.Errorf("found no header with the column %s; %s", strings.Join(missing, ", "), hint)
}

// split takes quotes that do not pair up as text in a TSV file, since databases write those without quoting.
func (t *table) split(cells []string, row string) ([]string, error) {
	split, err := appendCells(cells, row, t.delimiter, true)
	if err != nil && t.delimiter == '\t' {
		return appendCells(cells, row, t.delimiter, false)
	}
	return split, err
}

// joinQuoted adds the lines that an open quote runs on to. It never makes one row of two lines that could each be a row.
func (t *table) joinQuoted(row string) string {
	couldBeRow := func(line string) bool {
		cells, _ := appendCells(nil, line, t.delimiter, false)
		return t.isRow(cells)
	}
	joined, hasRow := row, couldBeRow(row)
	for n := 0; n < quotedLines && len(joined) < maxLine; n++ {
		line, ok := t.lines.peek(n)
		isRow := couldBeRow(line)
		if !ok || isRow && hasRow {
			break
		}
		if joined += "\n" + line; !isRow && !strings.Contains(line, `"`) {
			continue
		}
		cells, err := appendCells(nil, joined, t.delimiter, true)
		if errors.Is(err, errOpenQuote) && !isRow && len(cells) < len(t.header) {
			continue
		}
		if err != nil || len(cells) != len(t.header) {
			break
		}
		for range n + 1 {
			t.lines.next()
		}
		return joined
	}
	return row
}

// fits allows a row to stop before a name or a count, as some programs drop empty cells at the end.
func (t *table) fits(cells []string) bool {
	return len(cells) > max(t.places[spaceField], t.places[visitorField], t.places[timeField], t.places[anonymousField])
}

func (t *table) isRow(cells []string) bool {
	at := t.places[timeField]
	return t.fits(cells) && (at < 0 || timeLike.MatchString(strings.Trim(cells[at], `"`)))
}

// isTitle judges a line above the start. One that could be a row, good or bad, must not be passed over.
func (t *table) isTitle(line string) bool {
	cells, _ := t.split(nil, line)
	at := t.places[timeField]
	return !t.fits(cells) || at < 0 || cells[at] == "" || !hasNumber.MatchString(line)
}

func (t *table) read(line string, r *record) (isRow bool, err error) {
	if strings.Trim(line, delimiters+`"+-`+"\x1a") == "" { // empty cells, or a rule
		return false, nil
	}
	if t.lines.number < t.start && t.isTitle(line) {
		return false, nil
	}
	if t.cells, err = appendCells(t.cells[:0], line, t.delimiter, true); errors.Is(err, errOpenQuote) {
		line = t.joinQuoted(line)
	}
	if err != nil {
		if t.cells, err = t.split(t.cells[:0], line); err != nil {
			return true, err
		}
	}
	if slices.Equal(t.cells, t.header) { // files were joined
		return false, nil
	}
	if surplus := t.cells[min(len(t.header), len(t.cells)):]; !t.fits(t.cells) || strings.Join(surplus, "") != "" {
		return true, fmt.Errorf("the row has %d values, but line %d has %d", len(t.cells), t.start, len(t.header))
	}
	for f, at := range t.places {
		if at < 0 || at >= len(t.cells) {
			continue
		}
		r.present[f] = true
		if t.mended {
			r.text[f] = unescapeCell(t.cells[at])
		} else {
			r.text[f] = cellValue(t.cells[at])
		}
	}
	for i, c := range t.unused {
		if c.watching() && i < len(t.cells) {
			c.note(cellValue(t.cells[i]))
		}
	}
	return true, nil
}

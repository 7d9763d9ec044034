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
	cells  []string
}

// openTable finds the line that starts the table, and with it the delimiter.
// known is the columns of a preset's table, for a dump without a header.
func openTable(lines *Lines, wanted *columns, known []string) (*table, error) {
	t, missing := findHeader(lines, wanted)
	if t == nil {
		t = findFirstRow(lines, wanted, known)
	}
	if t == nil {
		return nil, cmp.Or(lines.Err(), explainNoTable(lines, missing))
	}
	return t, t.checkHeader(wanted)
}

// findHeader looks for the wanted names. Failing that, it says what the line most like a header lacks.
func findHeader(lines *Lines, wanted *columns) (_ *table, closest []string) {
	for _, t := range candidates(lines) {
		chosen := *wanted
		if t.mended = slices.Contains(t.header, problemColumn); t.mended {
			chosen = standardColumns()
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
func findFirstRow(lines *Lines, wanted *columns, known []string) *table {
	for n, t := range candidates(lines) {
		cells := t.header
		if t.header = make([]string, len(cells)); len(known) == len(cells) {
			t.header = known
		}
		var missing []string
		if t.places, missing = wanted.locate(t.header); len(missing) > 0 || !t.isRow(cells) {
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

func explainNoTable(lines *Lines, missing []string) error {
	top := strings.Join(lines.ahead, "\n")
	switch {
	case strings.Contains(top, "\x00"):
		return errors.New("this is not plain text: unpack a compressed file, save a workbook as CSV, or for UTF-16 add --encoding utf-16le")
	case strings.HasPrefix(strings.TrimSpace(top), "["):
		return errors.New("this is a JSON array, and import needs one object a line: convert it with jq -c '.[]'")
	case strings.Contains(top, "INSERT INTO") || strings.Contains(top, "CREATE TABLE"):
		return errors.New("this is SQL: save the table as CSV or TSV instead")
	case len(missing) == 0:
		return fmt.Errorf("none of the first %d lines has a time where --columns puts visited_at", headerLines)
	}
	hint := "use --from, or --columns with the file's own headers or positions, as in space_id=owner,visitor_id=2,visited_at=3"
	if !lines.decodes(top) {
		hint = "the text is " + lines.undecodable()
	}
	return fmt.Errorf("found no header with the column %s; %s", strings.Join(missing, ", "), hint)
}

func (t *table) checkHeader(chosen *columns) error {
	for f, at := range t.places {
		if at >= 0 && !t.mended && slices.ContainsFunc(t.header[at+1:], chosen[f].matches) {
			return fmt.Errorf("line %d: two columns are called %s; choose one by position with --columns", t.start, chosen[f].name)
		}
	}
	return nil
}

func (t *table) ignored() (names []string) {
	for i, name := range t.header {
		if name != "" && !t.mended && !slices.Contains(t.places[:], i) {
			names = append(names, name)
		}
	}
	return names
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
	return t.fits(cells) && timeLike.MatchString(strings.Trim(cells[t.places[timeField]], `"`))
}

// isTitle judges a line above the start. One that could be a row, good or bad, must not be passed over.
func (t *table) isTitle(line string) bool {
	cells, _ := t.split(nil, line)
	return !t.fits(cells) || cells[t.places[timeField]] == "" || !hasNumber.MatchString(line)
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
		if cell := t.cells[at]; t.mended {
			r.text[f] = unescapeCell(cell)
		} else if cell != "NULL" && cell != `\N` {
			r.text[f] = cell
		}
	}
	return true, nil
}

package importer

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const (
	// headerLines is how far down the table may start.
	headerLines = 50
	// quotedLines is how many lines one quoted value may run on for.
	quotedLines = 100
)

var (
	timeLike = regexp.MustCompile(`^\d[\d./-]{5,}`)
	dataLike = regexp.MustCompile(`\d{4}`)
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
func openTable(lines *Lines, wanted *columns, known []string) (*table, error) {
	var closest []string // what the line most like a header lacks
	for line, t := range candidates(lines) {
		chosen := *wanted
		if t.mended = slices.Contains(t.header, problemColumn); t.mended {
			chosen = standardColumns()
		}
		var missing []string
		if t.places, missing = chosen.locate(t.header); len(missing) == 0 && chosen.needHeader() {
			for range line + 1 {
				lines.next()
			}
			return t, t.checkHeader(&chosen)
		}
		if closest == nil || len(missing) < len(closest) {
			closest = missing
		}
	}
	for _, t := range candidates(lines) {
		cells := t.header
		if t.header = make([]string, len(cells)); len(known) == len(cells) {
			t.header = known
		}
		var missing []string
		if t.places, missing = wanted.locate(t.header); len(missing) == 0 && timeLike.MatchString(cells[t.places[timeField]]) {
			return t, nil
		}
	}
	if err := lines.Err(); err != nil {
		return nil, err
	}
	return nil, explainNoTable(lines, closest)
}

// candidates yields each of the first lines, split by each delimiter, as the header of a table.
func candidates(lines *Lines) func(yield func(int, *table) bool) {
	return func(yield func(int, *table) bool) {
		for n := range headerLines {
			line, ok := lines.peek(n)
			for i := 0; ok && i < len(delimiters); i++ {
				t := &table{lines: lines, delimiter: delimiters[i], start: lines.number + n + 1}
				var err error
				if t.header, err = t.split(nil, line); err == nil && !yield(n, t) {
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
		if at >= 0 && slices.ContainsFunc(t.header[at+1:], chosen[f].matches) {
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

// joinQuoted adds the lines that an open quote runs on to. It never takes a line that could be a row itself.
func (t *table) joinQuoted(row string) string {
	joined := row
	for n := 0; n < quotedLines && len(joined) < maxLine; n++ {
		line, ok := t.lines.peek(n)
		if cells, _ := appendCells(nil, line, t.delimiter, false); !ok || t.fits(cells) && timeLike.MatchString(strings.Trim(cells[t.places[timeField]], `"`)) {
			break
		}
		if joined += "\n" + line; !strings.Contains(line, `"`) {
			continue
		}
		cells, err := appendCells(nil, joined, t.delimiter, true)
		if errors.Is(err, errOpenQuote) {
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

func (t *table) read(line string, r *record) (isRow bool, err error) {
	if strings.Trim(line, delimiters+`"+-`+"\x1a") == "" { // empty cells, or a rule
		return false, nil
	}
	if t.lines.number < t.start && !dataLike.MatchString(line) { // a title, or a header that positions make needless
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

package importer

import (
	"encoding/csv"
	"io"
	"regexp"
	"strconv"
)

// problemColumn marks a file of rejects when it is imported in its turn.
const problemColumn = "import_problem"

// cellStart is where a spreadsheet may start a cell, depending on the delimiter that it expects.
const cellStart = `((?:^|[;\t\r\n]) *)`

var (
	// A spreadsheet would run a formula, drop leading zeros, and round a long number.
	endangered = regexp.MustCompile(cellStart + `("*[=+\-@]|'|0\d|\d{12})`)
	escaped    = regexp.MustCompile(cellStart + `'`)
)

func escapeCell(text string) string   { return endangered.ReplaceAllString(text, `$1'$2`) }
func unescapeCell(text string) string { return escaped.ReplaceAllString(text, `$1`) }

// Reject is a bad row.
type Reject struct {
	// Number counts in Unit: lines of a file, or rows where there are no lines to go by.
	Number  int
	Unit    string
	Problem error
	// values is empty for a row that could not be taken apart, since any part of it might be an anonymous visitor's id.
	values [fieldCount]string
}

// RejectWriter writes bad rows as CSV in the standard columns, to be mended and imported again.
type RejectWriter struct {
	csv    *csv.Writer
	fields []field
}

// NewRejectWriter starts with a byte order mark, without which Excel does not take the text for UTF-8.
func NewRejectWriter(w io.Writer, kind Kind) *RejectWriter {
	header := append(kind.Headers(), "import_line", problemColumn)
	header[0] = "\uFEFF" + header[0]
	out := csv.NewWriter(w)
	_ = out.Write(header) // Flush reports it
	return &RejectWriter{out, kind.fields()}
}

func (w *RejectWriter) Write(r *Reject) error {
	var cells []string
	for _, f := range w.fields {
		cells = append(cells, r.values[f])
	}
	cells = append(cells, strconv.Itoa(r.Number), r.Problem.Error())
	for i := range cells {
		cells[i] = escapeCell(cells[i])
	}
	return w.csv.Write(cells)
}

// Flush must follow the last Write.
func (w *RejectWriter) Flush() error {
	w.csv.Flush()
	return w.csv.Error()
}

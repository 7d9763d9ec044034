package importer

import (
	"errors"
	"regexp"
	"strings"
)

// delimiters are tried in this order. A space stands for any run of spaces and tabs.
const delimiters = "\t,;| "

var (
	errOpenQuote  = errors.New("a quote is opened and never closed")
	errStrayQuote = errors.New(`text follows a closing quote; a quote inside a quoted value must be doubled ("")`)
)

// appendCells splits a row. Space around a value is dropped unless it is inside the quotes.
//
// encoding/csv will not do: after a quote that is never closed it reads to the end of the file,
// and cannot go back for the rows that it took along.
func appendCells(cells []string, row string, delimiter byte, quotes bool) ([]string, error) {
	if delimiter == ' ' {
		row = strings.TrimSpace(strings.ReplaceAll(row, "\t", " "))
	}
	for {
		var cell string
		row = strings.TrimLeft(row, " ")
		quoted := quotes && strings.HasPrefix(row, `"`)
		if quoted {
			var closed bool
			if cell, row, closed = cutQuoted(row[1:]); !closed {
				return cells, errOpenQuote
			}
		}
		end := strings.IndexByte(row, delimiter)
		if end < 0 {
			end = len(row)
		}
		if bare := strings.TrimSpace(row[:end]); !quoted {
			cell = bare
		} else if bare != "" {
			return cells, errStrayQuote
		}
		if cells = append(cells, cell); end == len(row) {
			return cells, nil
		}
		row = row[end+1:]
	}
}

// cutQuoted takes the text after an opening quote, up to the closing one.
func cutQuoted(text string) (value, rest string, closed bool) {
	for end := 0; ; end += 2 {
		next := strings.IndexByte(text[end:], '"')
		if next < 0 {
			return "", "", false
		}
		if end += next; !strings.HasPrefix(text[end:], `""`) {
			return strings.ReplaceAll(text[:end], `""`, `"`), text[end+1:], true
		}
	}
}

// mongoValue is how mongoexport and the Mongo shell write a typed value in a cell.
var mongoValue = regexp.MustCompile(`^(?:ObjectI[dD]|ISODate|NumberLong|UUID)\(["']?([^"'()]+)["']?\)$`)

// cellValue undoes the ways in which export tools write a value, or the lack of one.
func cellValue(cell string) string {
	switch cell {
	case "NULL", "null", `\N`, "#N/A":
		return ""
	}
	if strings.HasSuffix(cell, ")") {
		return mongoValue.ReplaceAllString(cell, "$1")
	}
	return cell
}

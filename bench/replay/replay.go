// Package replay reads a file of real visits, and checks a server's answers against its own tally of them.
package replay

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"footprints/bench/load"
)

// Row is one visit. At is in Unix milliseconds.
type Row struct {
	Visitor, Space string
	At             int64
}

// Read parses lines of "visitor space time", with the time in Unix seconds or, from 10^11 up,
// milliseconds. The first line may be a header. Self visits, which are never recorded, are only counted.
func Read(r io.Reader) (rows []Row, selfVisits int, err error) {
	lines := bufio.NewScanner(r)
	for number := 1; lines.Scan(); number++ {
		fields := strings.Fields(lines.Text())
		if len(fields) == 0 {
			continue
		}
		at, err := strconv.ParseInt(fields[len(fields)-1], 10, 64)
		switch {
		case err != nil && number == 1:
		case err != nil || at <= 0 || len(fields) != 3:
			return nil, 0, fmt.Errorf("line %d is not a visitor, a space and a Unix time", number)
		case fields[0] == fields[1]:
			selfVisits++
		case at < 1e11:
			rows = append(rows, Row{fields[0], fields[1], at * 1000})
		default:
			rows = append(rows, Row{fields[0], fields[1], at})
		}
	}
	if lines.Err() == nil && len(rows) == 0 {
		return nil, 0, errors.New("it holds no visits")
	}
	return rows, selfVisits, lines.Err()
}

// Post makes r the row's own request.
func (row Row) Post(r *load.Request) {
	r.Method, r.Status = http.MethodPost, http.StatusCreated
	r.Path = append(r.Path, spacePath(row.Space)+"/visits"...)
	r.Body = append(row.fields(append(r.Body, '{')), '}')
}

// Item appends the row's fields as an item of a batch.
func (row Row) Item(b []byte) []byte {
	return row.fields(append(quote(append(b, `"space_id":`...), row.Space), ','))
}

func (row Row) fields(b []byte) []byte {
	at := row.At
	if at < 1e11 {
		at /= 1000 // the API reads a number this small as seconds
	}
	return load.Dated(quote(append(b, `"visitor_id":`...), row.Visitor), at)
}

func quote(b []byte, text string) []byte {
	quoted, _ := json.Marshal(text) // a string always marshals
	return append(b, quoted...)
}

func spacePath(space string) string { return "/spaces/" + url.PathEscape(space) }

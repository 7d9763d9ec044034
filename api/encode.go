package api

import (
	"bytes"
	"encoding/json/jsontext"
	"strconv"
	"time"

	"footprints/internal/visit"
)

// encoder writes JSON piece by piece, as reflection would double the cost of a read.
// Each prefix is literal JSON. Each item of a list ends in a comma, and closeList takes back the last.
type encoder struct{ out []byte }

func (e *encoder) raw(json string) { e.out = append(e.out, json...) }

func (e *encoder) text(prefix, text string) { e.out = appendString(append(e.out, prefix...), text) }

func appendString(out []byte, text string) []byte {
	if isPlain(text) {
		return append(append(append(out, '"'), text...), '"')
	}
	out, _ = jsontext.AppendQuote(out, text) // which mends any invalid UTF-8
	return out
}

// optionalText leaves the field out if it is empty.
func (e *encoder) optionalText(prefix, text string) {
	if text != "" {
		e.text(prefix, text)
	}
}

// optionalJSON does the same for a value that is already JSON.
func (e *encoder) optionalJSON(prefix, json string) {
	if json != "" {
		e.out = append(append(e.out, prefix...), json...)
	}
}

func (e *encoder) number(prefix string, number int64) {
	e.out = strconv.AppendInt(append(e.out, prefix...), number, 10)
}

func (e *encoder) numberOrNull(prefix string, number int64, known bool) {
	if !known {
		e.out = append(append(e.out, prefix...), "null"...)
		return
	}
	e.number(prefix, number)
}

// time writes Unix microseconds as the milliseconds that answers use.
func (e *encoder) time(prefix string, micros int64) {
	e.out = appendMillis(append(e.out, prefix...), visit.Time(micros))
}

func (e *encoder) seconds(prefix string, d time.Duration) {
	if d%time.Second == 0 {
		e.number(prefix, int64(d/time.Second))
		return
	}
	e.out = strconv.AppendFloat(append(e.out, prefix...), d.Seconds(), 'f', -1, 64)
}

func (e *encoder) boolean(prefix string, value bool) {
	e.out = strconv.AppendBool(append(e.out, prefix...), value)
}

func (e *encoder) closeList() { e.out = append(bytes.TrimSuffix(e.out, []byte{','}), ']') }

func (e *encoder) cursor(last visit.Position, list string) {
	e.out = append(last.AppendCursor(append(e.out, `,"next_cursor":"`...), list), '"')
}

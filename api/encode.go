package api

import (
	"bytes"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"footprints/internal/visit"
)

// Lists and visit results are written piece by piece, as reflection would double the cost of a read.
// Each prefix is literal JSON; each item of a list ends in a comma, for closeList to mend.

func (x *exchange) appendText(prefix, text string) {
	x.out, _ = jsontext.AppendQuote(append(x.out, prefix...), text) // which mends any invalid UTF-8
}

func (x *exchange) appendNumber(prefix string, number int64) {
	x.out = strconv.AppendInt(append(x.out, prefix...), number, 10)
}

func (x *exchange) appendName(name string) {
	if name != "" {
		x.appendText(`,"visitor_name":`, name)
	}
}

func (x *exchange) closeList() { x.out = append(bytes.TrimSuffix(x.out, []byte{','}), ']') }

func (x *exchange) appendCursor(last visit.Position, list string) {
	x.out = append(last.AppendCursor(append(x.out, `,"next_cursor":"`...), list), '"')
}

func (x *exchange) appendEntries(page *visit.Page, counts bool) {
	for i := range page.Entries {
		e := &page.Entries[i]
		x.appendText(`{"visitor_id":`, e.Visitor)
		x.appendName(e.Name)
		x.appendNumber(`,"visited_at":`, e.At.Millis())
		if counts {
			x.appendNumber(`,"visit_count":`, e.Count)
		}
		x.out = append(strconv.AppendBool(append(x.out, `,"new":`...), page.IsNew(e)), '}', ',')
	}
}

func (x *exchange) appendSpaceVisited(l *visit.Link) {
	x.appendText(`{"space_id":`, l.ID)
	x.appendName(l.Name)
	x.appendNumber(`,"visited_at":`, l.At.Millis())
	x.appendNumber(`,"visit_count":`, l.Count)
	x.out = append(x.out, '}', ',')
}

func (x *exchange) appendBlocked(l *visit.Link) {
	x.appendText(`{"visitor_id":`, l.ID)
	x.appendNumber(`,"blocked_at":`, l.At.Millis())
	x.out = append(x.out, '}', ',')
}

// appendBlocker is for the blocked person's eyes, so it does not say who.
func (x *exchange) appendBlocker(l *visit.Link) {
	x.appendNumber(`{"blocked_at":`, l.At.Millis())
	x.out = append(x.out, '}', ',')
}

func (x *exchange) appendBucket(start visit.Time, visits int64) {
	x.appendNumber(`{"start":`, start.Millis())
	x.appendNumber(`,"visits":`, visits)
	x.out = append(x.out, '}', ',')
}

package load

import (
	"bytes"
	"net/http"
	"strconv"
)

var (
	recorded = []byte(`"recorded":true`)
	listed   = []byte(`"visitor_id"`)
)

// SpaceID appends a space's id: a letter and ten digits.
func SpaceID(b []byte, space uint32) []byte { return appendID(b, 's', scramble(space+1)) }

// VisitorID appends a visitor's id, which never equals a space's.
func VisitorID(b []byte, visitor uint32) []byte { return appendID(b, 'u', visitor) }

func appendID(b []byte, kind byte, n uint32) []byte {
	id := [11]byte{kind}
	for i := len(id) - 1; i > 0; i, n = i-1, n/10 {
		id[i] = '0' + byte(n%10)
	}
	return append(b, id[:]...)
}

// appendName appends a visitor's name: always the same 8 to 16 letters.
func appendName(b []byte, visitor uint32) []byte {
	b = append(b, 'A'+byte(visitor%26))
	for state, left := visitor, 7+visitor%9; left > 0; left-- {
		state = state*1664525 + 1013904223
		b = append(b, 'a'+byte(state>>16%26))
	}
	return b
}

func appendVisitor(b []byte, visitor uint32) []byte {
	b = VisitorID(append(b, `"visitor_id":"`...), visitor)
	b = appendName(append(b, `","visitor_name":"`...), visitor)
	return append(b, '"')
}

// Visit makes r one named visit.
func (r *Request) Visit(v Visit) {
	r.Method, r.Status = http.MethodPost, http.StatusCreated
	r.Path = append(SpaceID(append(r.Path, "/spaces/"...), v.Space), "/visits"...)
	r.Body = append(appendVisitor(append(r.Body, '{'), v.Visitor), '}')
}

// Read makes r a read of a space's latest 20 visitors, which must list at least atLeast.
func (r *Request) Read(space uint32, atLeast int) {
	r.Method, r.Status, r.Marker, r.Markers = http.MethodGet, http.StatusOK, listed, atLeast
	r.Path = append(SpaceID(append(r.Path, "/spaces/"...), space), "/visitors?limit=20"...)
}

// Batch makes r a batch of n items, each of which must be recorded. item appends the fields of one.
func (r *Request) Batch(n int, backfill bool, item func(b []byte, i int) []byte) {
	r.Method, r.Status, r.Ops, r.Marker, r.Markers = http.MethodPost, http.StatusOK, n, recorded, n
	r.Path = append(r.Path, "/visits"...)
	b := append(r.Body, '{')
	if backfill {
		b = append(b, `"backfill":true,`...)
	}
	b = append(b, `"visits":[`...)
	for i := range n {
		if i > 0 {
			b = append(b, ',')
		}
		b = append(item(append(b, '{'), i), '}')
	}
	r.Body = append(b, "]}"...)
}

// Item appends the visit's fields as an item of a batch.
func (v Visit) Item(b []byte) []byte {
	b = SpaceID(append(b, `"space_id":"`...), v.Space)
	return appendVisitor(append(b, `",`...), v.Visitor)
}

// Dated appends a visit's own time to its fields.
func Dated(b []byte, unixMilli int64) []byte {
	return strconv.AppendInt(append(b, `,"visited_at":`...), unixMilli, 10)
}

// excerpt picks the part of a wrong answer that says why: in a batch, the first refused item.
func excerpt(body []byte) []byte {
	body = body[max(0, bytes.Index(body, []byte(`{"recorded":false`))):]
	return bytes.TrimSpace(body[:min(len(body), 240)])
}

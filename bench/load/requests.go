package load

import (
	"bytes"
	"net/http"
	"regexp"
	"strconv"
)

const (
	// PageSize is how many visitors a read asks for.
	PageSize = 20
	// LargestBatch is the most items that the server takes in a batch.
	LargestBatch = 1000
)

var (
	recorded  = []byte(`"recorded":true`)
	listed    = []byte(`"visitor_id"`)
	succeeded = []byte(`"status":20`)
	counted   = []byte(`"unique_visitors"`)
	refused   = regexp.MustCompile(`"recorded":false|"status":[45]`)
)

// Request is one HTTP request, and what a successful answer to it looks like.
type Request struct {
	Method string
	Path   []byte
	Body   []byte
	Visits []Visit // of a request for pages, for a site that speaks no HTTP

	Status  int // the only status that counts as success
	Ops     int // operations asked for: one, or the items of a batch
	Markers []Marker
}

// Marker is text that a successful answer holds at least Each times for every operation.
type Marker struct {
	Text []byte
	Each int
}

// done says how many of the request's operations an answer completed.
func (r *Request) done(status int, body []byte) int {
	if status != r.Status {
		return 0
	}
	done := r.Ops
	for _, marker := range r.Markers {
		if marker.Each > 0 {
			done = min(done, bytes.Count(body, marker.Text)/marker.Each)
		}
	}
	return done
}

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

// Name appends the visitor's name: always the same 8 to 16 letters.
func (v Visit) Name(b []byte) []byte {
	visitor := v.Visitor
	b = append(b, 'A'+byte(visitor%26))
	for state, left := visitor, 7+visitor%9; left > 0; left-- {
		state = state*1664525 + 1013904223
		b = append(b, 'a'+byte(state>>16%26))
	}
	return b
}

// VisitorID appends the id of the visit's visitor.
func (v Visit) VisitorID(b []byte) []byte {
	if v.Member {
		return SpaceID(b, v.Visitor)
	}
	return VisitorID(b, v.Visitor)
}

func (v Visit) appendVisitor(b []byte) []byte {
	b = v.VisitorID(append(b, `"visitor_id":"`...))
	b = v.Name(append(b, `","visitor_name":"`...))
	return append(b, '"')
}

// Visit makes r one named visit.
func (r *Request) Visit(v Visit) {
	r.Method, r.Status = http.MethodPost, http.StatusCreated
	r.Path = append(SpaceID(append(r.Path, "/spaces/"...), v.Space), "/visits"...)
	r.Body = append(v.appendVisitor(append(r.Body, '{')), '}')
}

// Read makes r a read of a space's latest 20 visitors, which must list at least atLeast.
func (r *Request) Read(space uint32, atLeast int) {
	r.Method, r.Status, r.Markers = http.MethodGet, http.StatusOK, append(r.Markers, Marker{listed, atLeast})
	r.Path = append(SpaceID(append(r.Path, "/spaces/"...), space), "/visitors?limit=20"...)
}

// Batch makes r a batch of n items, each of which must be recorded. item appends the fields of one.
func (r *Request) Batch(n int, backfill bool, item func(b []byte, i int) []byte) {
	r.Method, r.Status, r.Ops, r.Markers = http.MethodPost, http.StatusOK, n, append(r.Markers, Marker{recorded, 1})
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

// Plain makes r any request. The body may be empty.
func (r *Request) Plain(method, path, body string, status int) {
	r.Method, r.Path, r.Body, r.Status = method, append(r.Path, path...), append(r.Body, body...), status
}

// Many makes r a POST /batch of n operations of `parts` requests each, all of which must succeed.
// operation appends the requests of one, with commas between them.
func (r *Request) Many(n, parts int, operation func(b []byte, i int) []byte) {
	r.Method, r.Status, r.Ops, r.Markers = http.MethodPost, http.StatusOK, n, append(r.Markers, Marker{succeeded, parts})
	r.Path = append(r.Path, "/batch"...)
	b := append(r.Body, `{"requests":[`...)
	for i := range n {
		if i > 0 {
			b = append(b, ',')
		}
		b = operation(b, i)
	}
	r.Body = append(b, "]}"...)
}

// Reads makes r a batch of n reads, each as in Read.
func (r *Request) Reads(n, atLeast int, space func() uint32) {
	r.Markers = append(r.Markers, Marker{listed, atLeast})
	r.Many(n, 1, func(b []byte, _ int) []byte {
		return append(SpaceID(append(b, `{"path":"/spaces/`...), space()), `/visitors?limit=20"}`...)
	})
}

// Pages makes r a batch of n profile pages. A page records a visit, and reads
// the space's latest 20 visitors, the space's stats and the visitor's own badge.
func (r *Request) Pages(n, atLeast int, visit func() Visit) {
	r.Markers = append(r.Markers, Marker{recorded, 1}, Marker{listed, atLeast}, Marker{counted, 1})
	r.Many(n, 3, func(b []byte, _ int) []byte {
		v := visit()
		r.Visits = append(r.Visits, v)
		b = SpaceID(append(b, `{"method":"POST","path":"/spaces/`...), v.Space)
		b = v.appendVisitor(append(b, `/visits","body":{`...))
		b = SpaceID(append(b, `}},{"path":"/spaces/`...), v.Space)
		b = v.VisitorID(append(b, `/visitors?limit=20&include=stats"},{"path":"/spaces/`...))
		return append(b, `/stats?fields=unread"}`...)
	})
}

// Item appends the visit's fields as an item of a batch.
func (v Visit) Item(b []byte) []byte {
	b = SpaceID(append(b, `"space_id":"`...), v.Space)
	return v.appendVisitor(append(b, `",`...))
}

// Dated appends a visit's own time to its fields.
func Dated(b []byte, unixMilli int64) []byte {
	return strconv.AppendInt(append(b, `,"visited_at":`...), unixMilli, 10)
}

// excerpt picks the part of a wrong answer that says why: in a batch, the first refused item.
func excerpt(body []byte) []byte {
	if at := refused.FindIndex(body); at != nil {
		body = body[at[0]:]
	}
	return bytes.TrimSpace(body[:min(len(body), 240)])
}

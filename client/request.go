package client

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/http"
	"net/url"
	"strings"
	"unicode/utf8"
)

// request is one call to a route, ready to be sent alone or in a batch.
type request struct {
	method, path, query string // path and query are escaped
	body                []byte
	effect              effect
	rows                int    // the most rows or buckets that it asks for, which count against a batch's limit
	alone               bool   // keeps it out of automatic batches
	invalid             *Error // why it must not be sent
}

// newRequest puts each id in place of a * in the route.
func newRequest(method, route string, ids ...string) request {
	r := request{method: method, path: route, rows: 1}
	if method != http.MethodGet {
		r.effect = idempotent
	}
	for _, id := range ids {
		if id == "" {
			r.invalid = invalid("an id in " + route + " is empty")
		}
		r.path = strings.Replace(r.path, "*", url.PathEscape(id), 1)
	}
	return r
}

// with adds a query parameter, unless its value is empty.
func (r request) with(name, value string) request {
	if value == "" {
		return r
	}
	separator := "&"
	if r.query == "" {
		separator = "?"
	}
	r.query += separator + name + "=" + url.QueryEscape(value)
	return r
}

func (r request) withBody(body any) request {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false) // escapes would count against the size limit of Data
	if err := encoder.Encode(body); err != nil {
		r.invalid = invalid(err.Error())
	}
	r.body = text.Bytes()
	return r
}

func (r request) unbatched() request {
	r.alone = true
	return r
}

// refusingDots is for requests that add data, and for those that only a URL can carry.
// The others take an id with a dot segment, so that one stored by an earlier release can be read and removed.
func (r request) refusingDots(ids ...string) request {
	for _, id := range ids {
		r.invalid = cmp.Or(r.invalid, checkNewID("an id", id))
	}
	return r
}

// safeInURL is false if a proxy that resolves dot segments, or decodes and merges slashes, could lead the path to another id.
func (r request) safeInURL() bool {
	return !strings.Contains(r.path, "%2F") && !hasDotSegment(r.path)
}

func hasDotSegment(text string) bool {
	for segment := range strings.SplitSeq(text, "/") {
		if segment == "." || segment == ".." {
			return true
		}
	}
	return false
}

func checkNewID(field, id string) *Error {
	if hasDotSegment(id) {
		return invalid(field + " must not have . or .. as a segment")
	}
	return checkText(field, id)
}

// checkText refuses bad UTF-8, which the JSON encoder would mend, and so merge different ids.
func checkText(field, text string) *Error {
	if !utf8.ValidString(text) {
		return invalid(field + " is not valid UTF-8")
	}
	return nil
}

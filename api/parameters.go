package api

import (
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // so that every zone works on a machine without any

	"footprints/internal/visit"
)

const defaultLimit = 20

type parameter struct{ name, value string }

// pathID returns an id from the path, percent-decoded exactly once. field names it in errors.
func (x *exchange) pathID(placeholder, field string) (string, error) {
	id, _ := url.PathUnescape(x.route.URLParam(placeholder)) // net/http has refused bad escapes
	return id, visit.CheckID(field, id)
}

func (x *exchange) spaceID() (string, error) { return x.pathID("id", "the space id in the path") }

func (x *exchange) visitorID(placeholder string) (string, error) {
	return x.pathID(placeholder, "the visitor id in the path")
}

// parseQuery keeps a + as it is: no value holds a space, and times and zones are often sent with a bare +.
func (x *exchange) parseQuery(known []string) error {
	for pair := range strings.SplitSeq(x.r.URL.RawQuery, "&") {
		if pair == "" {
			continue
		}
		name, escaped, _ := strings.Cut(pair, "=")
		value, err := url.PathUnescape(escaped)
		switch {
		case len(known) == 0:
			return visit.Invalidf("unknown query parameter %.40q; this route takes none", name)
		case !slices.Contains(known, name):
			return visit.Invalidf("unknown query parameter %.40q; this route takes %s", name, strings.Join(known, ", "))
		case err != nil:
			return visit.Invalidf("%s has a bad percent escape", name)
		case x.parameter(name) != "":
			return visit.Invalidf("%s is given more than once", name)
		case value != "":
			x.query = append(x.query, parameter{name, value})
		}
	}
	return nil
}

// parameter is empty when absent.
func (x *exchange) parameter(name string) string {
	for _, p := range x.query {
		if p.name == name {
			return p.value
		}
	}
	return ""
}

func (x *exchange) timeParameter(name string, otherwise visit.Time) (visit.Time, error) {
	if text := x.parameter(name); text != "" {
		return visit.ParseTime(name, text)
	}
	return otherwise, nil
}

func (x *exchange) zone() (*time.Location, error) {
	name := x.parameter("tz")
	zone, err := time.LoadLocation(name)
	if err != nil || strings.HasPrefix(strings.ToLower(name), "local") {
		return nil, visit.Invalidf("tz %.40q is not an IANA time zone, such as Asia/Shanghai", name)
	}
	return zone, nil
}

// paging reads limit and cursor. A cursor only opens on the list that it came from.
func (x *exchange) paging(list string) (after visit.Position, limit int, err error) {
	limit = defaultLimit
	if text := x.parameter("limit"); text != "" {
		if limit, err = strconv.Atoi(text); err != nil || limit < 1 || limit > visit.ListSize {
			return after, 0, visit.Invalidf("limit must be a whole number from 1 to %d", visit.ListSize)
		}
	}
	if token := x.parameter("cursor"); token != "" {
		after, err = visit.ParseCursor(token, list)
	}
	return after, limit, err
}

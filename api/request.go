package api

import (
	"bytes"
	"cmp"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"footprints/actors/command"
	"footprints/internal/visit"
)

// maxParameters is the most query parameters that any route takes.
const maxParameters = 5

// request is one use of a route, alone or inside a batch.
type request struct {
	*call
	route *route
	// id and visitor are the path's placeholders, decoded.
	id, visitor string
	// query holds a value for each of route.parameters, which is empty if the parameter is absent.
	query [maxParameters]string
	body  jsonBody

	// err is why a request in a batch has no commands.
	err          error
	commandCount int
	replies      []command.Reply

	// parse leaves these for render.
	include  wordSet
	fields   wordSet
	edges    []int64
	items    int // of POST /visits
	badItems []badItem

	// quota is the state of the space's limiter, which a request that came alone reports in headers.
	quota *command.VisitResult
}

// wholeRequest makes the call's only request, from the URL and the body of the HTTP request.
func (c *call) wholeRequest(route *route) (*request, error) {
	c.requests = append(c.requests, request{call: c, route: route, id: c.r.PathValue("id"), visitor: c.r.PathValue("visitor")})
	r := &c.requests[0]
	raw := bytes.TrimPrefix(c.body.Bytes(), []byte("\uFEFF"))
	r.body = jsonBody{raw, string(raw)}
	if c.r.URL.RawPath != "" {
		if err := r.decodeIDs(); err != nil {
			return nil, err
		}
	}
	return r, r.parseQuery(c.r.URL.RawQuery)
}

func (r *request) decodeIDs() error {
	id, idErr := url.PathUnescape(r.id)
	visitor, visitorErr := url.PathUnescape(r.visitor)
	if idErr != nil || visitorErr != nil {
		return visit.Invalidf("path has a bad percent escape")
	}
	r.id, r.visitor = id, visitor
	return nil
}

// parse turns the request into commands. If it fails it leaves none.
func (r *request) parse() error {
	first := len(r.commands)
	err := r.route.parse(r)
	if err == nil {
		r.commandCount = len(r.commands) - first
		return nil
	}
	if len(r.commands) > first {
		// A caller who may not use the route is told that, and not what else is wrong.
		err = cmp.Or(r.authorize(r.commands[first]), err)
	}
	r.commands = slices.Delete(r.commands, first, len(r.commands))
	return err
}

func (r *request) add(c command.Command) { r.commands = append(r.commands, c) }

// authorize foretells whether the Service would refuse the caller this command.
func (c *call) authorize(cmd command.Command) error { return c.caller.Authorize(new(cmd.Traits())) }

// result returns the reply to the request's i-th command.
func result[T any](r *request, i int) (*T, error) { return resultOf[T](r.replies[i]) }

func resultOf[T any](reply command.Reply) (*T, error) {
	if reply.Err != nil {
		return nil, reply.Err
	}
	value, ok := any(reply.Result).(*T)
	if !ok {
		return nil, visit.Errorf(visit.Internal, "the reply is a %T, and not a %T", reply.Result, value)
	}
	return value, nil
}

// parseQuery keeps a + as it is: no value holds a space, and times and zones are often sent with a bare +.
func (r *request) parseQuery(query string) error {
	known := r.route.parameters
	for query != "" {
		var pair string
		if pair, query, _ = strings.Cut(query, "&"); pair == "" {
			continue
		}
		name, escaped, _ := strings.Cut(pair, "=")
		value, err := url.PathUnescape(escaped)
		switch i := slices.Index(known, name); {
		case i < 0:
			return visit.Invalidf("unknown query parameter %.40q; this route takes %s", name, cmp.Or(strings.Join(known, ", "), "none"))
		case err != nil:
			return visit.Invalidf("%s has a bad percent escape", name)
		case r.query[i] != "":
			return visit.Invalidf("%s is given more than once", name)
		default:
			r.query[i] = value
		}
	}
	return nil
}

// parameter is empty when absent.
func (r *request) parameter(name string) string {
	return r.query[slices.Index(r.route.parameters, name)]
}

func (r *request) timeParameter(name string, otherwise visit.Time) (visit.Time, error) {
	if text := r.parameter(name); text != "" {
		return visit.ParseTime(name, text)
	}
	return otherwise, nil
}

// wordSet has bit i set if the i-th word of a vocabulary was given.
type wordSet uint8

func (s wordSet) has(word wordSet) bool { return s&word != 0 }

// wordsParameter reads a list of words with commas between them.
func (r *request) wordsParameter(name string, vocabulary []string) (set wordSet, err error) {
	for rest := r.parameter(name); rest != ""; {
		var word string
		word, rest, _ = strings.Cut(rest, ",")
		if word = strings.TrimSpace(word); word == "" {
			continue
		}
		i := slices.Index(vocabulary, word)
		if i < 0 {
			return 0, visit.Invalidf("%s has %.40q; it takes %s", name, word, strings.Join(vocabulary, ", "))
		}
		set |= 1 << i
	}
	return set, nil
}

// limit reads the length of a page, and counts it among the rows that the call asks for.
func (r *request) limit(maxLimit int64) (int32, error) {
	limit := int64(command.UsualPage)
	if text := r.parameter("limit"); text != "" {
		var err error
		if limit, err = strconv.ParseInt(text, 10, 32); err != nil || limit < 1 || limit > maxLimit {
			return 0, visit.Invalidf("limit must be a whole number from 1 to %d", maxLimit)
		}
	}
	r.rows += int(limit)
	return int32(limit), nil
}

// paging reads limit and cursor. A cursor only opens on the list that it came from.
func (r *request) paging(list string) (afterAt, afterKey int64, limit int32, err error) {
	var after visit.Position
	if token := r.parameter("cursor"); token != "" {
		if after, err = visit.ParseCursor(token, list); err != nil {
			return 0, 0, 0, err
		}
	}
	limit, err = r.limit(visit.ListSize)
	return int64(after.At), int64(after.Key), limit, err
}

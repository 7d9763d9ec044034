// Package apitest speaks plain HTTP to a server under test, so that tests see exactly what is on the wire.
package apitest

import (
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"
)

var patient = &http.Client{Timeout: time.Minute, Transport: &http.Transport{MaxIdleConnsPerHost: 256}}

// Client fails its test on any surprise. Only Try is for goroutines other than the test's own.
type Client struct {
	T      testing.TB
	URL    string
	Header http.Header  // sent with every request; a Host in it is honoured
	HTTP   *http.Client // optional
}

// New makes a Client for the server at base.
func New(t testing.TB, base string) Client { return Client{T: t, URL: base} }

// With returns a Client that also sends this header.
func (c Client) With(name, value string) Client {
	header := http.Header{name: {value}}
	for other, values := range c.Header {
		if other != name {
			header[other] = values
		}
	}
	c.Header = header
	return c
}

// Answer is a whole response.
type Answer struct {
	Status int
	Header http.Header
	Body   string
}

// Try sends one request.
func (c Client) Try(method, path, body string) (Answer, error) {
	request, err := http.NewRequestWithContext(c.T.Context(), method, c.URL+path, strings.NewReader(body))
	if err != nil {
		return Answer{}, err
	}
	if c.Header != nil {
		request.Header, request.Host = c.Header, c.Header.Get("Host")
	}
	response, err := cmp.Or(c.HTTP, patient).Do(request)
	if err != nil {
		return Answer{}, err
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	return Answer{response.StatusCode, response.Header, strings.TrimSpace(string(text))}, err
}

// Do sends one request that must get an answer.
func (c Client) Do(method, path, body string) Answer {
	c.T.Helper()
	answer, err := c.Try(method, path, body)
	if err != nil {
		c.T.Fatalf("%s %s: %v", method, path, err)
	}
	return answer
}

// Must sends one request that must get this status.
func (c Client) Must(status int, method, path, body string) Answer {
	c.T.Helper()
	answer := c.Do(method, path, body)
	if answer.Status != status {
		c.T.Fatalf("%s %.200s %.200s: got %d %.500s, want %d", method, path, body, answer.Status, answer.Body, status)
	}
	return answer
}

// Get decodes a 200 into value.
func (c Client) Get(path string, value any) {
	c.T.Helper()
	c.Decode(c.Must(http.StatusOK, "GET", path, ""), value)
}

// Decode reads an answer's JSON.
func (c Client) Decode(answer Answer, value any) {
	c.T.Helper()
	if err := json.Unmarshal([]byte(answer.Body), value); err != nil {
		c.T.Fatalf("%v in %.500s", err, answer.Body)
	}
}

// JSON encodes a request body.
func JSON(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(text)
}

// Space is the path of a space.
func Space(id string) string { return "/spaces/" + url.PathEscape(id) }

// Visit records a visit that must be accepted.
func (c Client) Visit(space, visitor string) {
	c.T.Helper()
	c.Must(http.StatusCreated, "POST", Space(space)+"/visits", JSON(map[string]string{"visitor_id": visitor}))
}

// Entry is a row of a space's list.
type Entry struct {
	ID    string `json:"visitor_id"`
	Name  string `json:"visitor_name"`
	At    int64  `json:"visited_at"`
	Count int64  `json:"visit_count"`
	New   bool   `json:"new"`
}

// Visitors pages through a whole list. query is as in "limit=100&include=visit_count", or empty.
func (c Client) Visitors(space, query string) (all []Entry) {
	c.T.Helper()
	for cursor := ""; ; {
		var page struct {
			Visitors []Entry `json:"visitors"`
			Next     string  `json:"next_cursor"`
		}
		c.Get(Space(space)+"/visitors?cursor="+cursor+"&"+query, &page)
		if all, cursor = append(all, page.Visitors...), page.Next; cursor == "" {
			return all
		}
	}
}

// IDs lists a space's visitors, newest first, with spaces between them.
func (c Client) IDs(space string) string {
	c.T.Helper()
	var ids []string
	for _, e := range c.Visitors(space, "limit=100") {
		ids = append(ids, e.ID)
	}
	return strings.Join(ids, " ")
}

// Stats is the answer of the stats route.
type Stats struct {
	Total     int64 `json:"total_visits"`
	Anonymous int64 `json:"anonymous_visits"`
	Unique    int64 `json:"unique_visitors"`
	Today     int64 `json:"visits_today"`
	Unread    int   `json:"unread"`
	SeenAt    int64 `json:"seen_at"`
	Window    struct{ Seconds, Visits, Limit, Remaining int }
}

// Stats reads a space's stats.
func (c Client) Stats(space string) (stats Stats) {
	c.T.Helper()
	c.Get(Space(space)+"/stats", &stats)
	return stats
}

package api_test

import (
	"bufio"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"footprints/api"
	"footprints/internal/testkit/apitest"
	"footprints/internal/testkit/proctest"
	"footprints/internal/visit"
)

const (
	bobsEvents = "/spaces/bob/events"
	watchBob   = "GET " + bobsEvents + " HTTP/1.1\r\nHost: localhost\r\n\r\n"
)

type eventReader struct {
	t     testing.TB
	lines *bufio.Scanner
	io.Closer
}

// watch returns once the stream has begun.
func watch(c apitest.Client) *eventReader {
	c.T.Helper()
	response := begin(c, "GET", bobsEvents, "") //nolint:bodyclose // the test's context closes it
	r := &eventReader{c.T, bufio.NewScanner(response.Body), response.Body}
	if r.lines.Scan(); response.StatusCode != http.StatusOK || r.lines.Text() != ": watching" {
		c.T.Fatalf("got %d %s", response.StatusCode, r.lines.Text())
	}
	return r
}

// expect checks the next event, skipping heartbeats. An empty want is the end of the stream.
func (r *eventReader) expect(want string) {
	r.t.Helper()
	var got []string
	for len(got) < 2 && r.lines.Scan() {
		if line := r.lines.Text(); line != "" && line[0] != ':' {
			got = append(got, line)
		}
	}
	if strings.Join(got, " ") != want {
		r.t.Fatalf("got %q, want %q", got, want)
	}
}

func (s *testServer) awaitStreams(count string) {
	s.T.Helper()
	proctest.Eventually(s.T, count+" open streams", func() bool {
		return strings.Contains(as(s.Client, "full").Must(200, "GET", "/metrics", "").Body, "\nfootprints_event_streams "+count+"\n")
	})
}

func TestEventsTellOfVisitsAndRemovals(t *testing.T) {
	t.Parallel()
	s := newServer(t, nil)
	secure := httptest.NewUnstartedServer(s.handler)
	secure.EnableHTTP2, secure.TLS = true, &tls.Config{NextProtos: []string{"h2"}}
	secure.StartTLS()
	t.Cleanup(secure.Close)
	readers := []*eventReader{watch(s.Client), watch(apitest.Client{T: t, URL: secure.URL, HTTP: secure.Client()})}
	expect := func(want string) {
		t.Helper()
		for _, reader := range readers {
			reader.expect(want)
		}
	}
	s.Visit("eve", "ann")
	s.Must(201, "POST", bobsVisits, `{"visitor_id":"ann","visitor_name":"Ann"}`)
	s.Must(201, "POST", bobsVisits, `{"visitor_id":"shy","visitor_name":"Shy","anonymous":true}`)
	expect(`event: visit data: {"visitor_id":"ann","visitor_name":"Ann","visited_at":1772971200000}`)
	expect(`event: visit data: {"anonymous":true,"visited_at":1772971200000}`)
	s.Must(204, "DELETE", "/visitors/ann", "")
	expect(`event: removed data: {"visitor_id":"ann"}`)
	s.handler.BeginLeaving()
	expect("")
}

func TestAStreamEndsWithItsTokenOrKey(t *testing.T) {
	t.Parallel()
	s := newServer(t, withAllKeys)
	expiring := watch(as(s.Client, tokenWith(jwt.MapClaims{"sub": "bob", "scope": "read", "exp": noon/1000 + 1})))
	revoked, kept := watch(as(s.Client, "read")), watch(as(s.Client, tokenFor("bob", "read")))
	s.pass(time.Second)
	expiring.expect("")

	s.handler.SetKeys(api.Keys{Full: []string{"full"}, TokenSecrets: []string{tokenSecret}})
	as(s.Client, "full").Visit("bob", "ann")
	revoked.expect("")
	kept.expect(`event: visit data: {"visitor_id":"ann","visited_at":1772971201000}`)
}

func TestStreamsAreBoundedAndAClosedOneFreesItsSlot(t *testing.T) {
	t.Parallel()
	s := newServer(t, func(c *testConfig) { c.api.MaxSockets = 160 })
	var readers []*eventReader
	for range 150 {
		readers = append(readers, watch(s.Client))
	}
	expectProblem(s.Client, 503, visit.Unavailable, "GET", bobsEvents, "", "event streams")
	for _, reader := range readers {
		must(t, reader.Close())
	}
	// These are more than there are slots, and come sooner than any heartbeat could find a closed socket.
	s.awaitStreams("0")
	for range 200 {
		must(t, watch(s.Client).Close())
	}
}

func TestOneMemberCannotTakeEveryStream(t *testing.T) {
	t.Parallel()
	s := newServer(t, withAllKeys)
	bob := as(s.Client, tokenFor("bob", "read"))
	for range 100 {
		watch(bob)
	}
	expectProblem(bob, 503, visit.Unavailable, "GET", bobsEvents, "", "this member")
	watch(as(s.Client, "read"))
}

func TestAReaderThatNeverReadsIsCutOff(t *testing.T) {
	t.Parallel()
	s := newServer(t, nil)
	conn := dial(s.Client, watchBob)
	must(t, conn.(*net.TCPConn).SetReadBuffer(4<<10))
	s.awaitStreams("1")
	// These make about 330 kB of events, which a send queue that was left to grow would hold.
	item := `{"space_id":"bob","visitor_id":"ann","visitor_name":"` + strings.Repeat("x", 256) + `"}`
	s.Must(200, "POST", "/visits", `{"backfill":true,"visits":[`+item+strings.Repeat(","+item, 999)+"]}")
	s.awaitStreams("0")
	if read, err := io.Copy(io.Discard, conn); err == nil {
		t.Errorf("the stream ended after %d bytes with no reset, so the kernel had kept its queue", read)
	}
}

func TestAFullPortDropsItsStalestConnection(t *testing.T) {
	t.Parallel()
	s := newServer(t, func(c *testConfig) { c.api.MaxSockets = 4 })
	stream := watch(s.Client)
	oldest := dial(s.Client, "")
	dial(s.Client, "")
	dial(s.Client, "")
	s.Visit("bob", "ann")
	if _, err := oldest.Read(make([]byte, 1)); err != io.EOF { //nolint:errorlint // as the interface promises
		t.Fatalf("the oldest idle connection: %v", err)
	}
	stream.expect(`event: visit data: {"visitor_id":"ann","visited_at":1772971200000}`)
}

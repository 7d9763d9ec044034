package main_test

import (
	"fmt"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"footprints/internal/testkit/pgtest"
)

const smallMemory = 128 << 20

func (l *lone) expectWithinMemory() {
	l.T.Helper()
	text := l.Must(http.StatusOK, "GET", "/metrics", "").Body
	resident, err := strconv.ParseFloat(regexp.MustCompile(`(?m)^process_resident_memory_bytes (.*)`).FindStringSubmatch(text)[1], 64)
	if err != nil || resident > smallMemory {
		l.T.Errorf("%.0f MiB are resident: %v", resident/(1<<20), err)
	}
}

func TestSlowAndIdleConnectionsKeepNobodyOut(t *testing.T) {
	server := startLone(t, pgtest.URL(t), "--max-memory", strconv.Itoa(smallMemory))
	openings := []string{"", "POST /visits HT", "POST /visits HTTP/1.1\r\nHost: localhost\r\nContent-Length: 4000000\r\n\r\n{\"visits\":["}
	for i := range 4000 {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", strings.TrimPrefix(server.Client.URL, "http://"))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = conn.Close() })
		_, _ = conn.Write([]byte(openings[i%len(openings)])) // the server may have dropped it already
		if i%200 == 0 {
			server.Visit("bob", strconv.Itoa(i))
		}
	}
	server.With("Connection", "close").Visit("bob", "ann")
	server.expectWithinMemory()
}

// Hundreds of clients send full batches to cold spaces, read random ones, and hammer a hot one.
func TestOverloadIsRefusedAndLosesNothing(t *testing.T) {
	server := startLone(t, pgtest.URL(t), "--max-memory", strconv.Itoa(smallMemory), "--flush-interval", "1s", "--space-limit", "500")
	var (
		clients                   sync.WaitGroup
		counted, refused, limited atomic.Int64
	)
	send := func(method, path, body string) {
		answer, err := server.Try(method, path, body)
		switch {
		case err != nil:
			t.Error(err)
		case answer.Status == http.StatusServiceUnavailable:
			refused.Add(1)
		case answer.Status == http.StatusTooManyRequests:
			limited.Add(1)
		case answer.Status > http.StatusCreated:
			t.Errorf("%s %s: %d %s", method, path, answer.Status, answer.Body)
		}
		counted.Add(int64(strings.Count(answer.Body, `"recorded":true`)))
	}
	for client := range 400 {
		clients.Go(func() {
			var items []string
			for i := range 1000 {
				items = append(items, fmt.Sprintf(`{"space_id":"cold-%d-%d","visitor_id":"ann"}`, client, i))
			}
			send("POST", "/visits", `{"visits":[`+strings.Join(items, ",")+`]}`)
			for i := range 10 {
				send("GET", fmt.Sprintf("/spaces/random-%d-%d/visitors", client, i), "")
				send("POST", "/spaces/hot/visits", `{"anonymous":true}`)
				send("POST", fmt.Sprintf("/spaces/quiet-%d/visits", client), `{"anonymous":true}`)
			}
		})
	}
	clients.Wait()
	server.expectWithinMemory()
	server.Visit("bob", "ann")
	server.flush()
	stored := pgtest.Exec(t, server.database, `SELECT FROM footprints.spaces, generate_series(1, total)`)
	if stored != counted.Load()+1 || refused.Load() == 0 || limited.Load() == 0 {
		t.Errorf("%d visits were answered and %d stored, with %d refusals and %d over the limit", counted.Load()+1, stored, refused.Load(), limited.Load())
	}
}

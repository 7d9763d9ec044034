package peer

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"sync"
)

// Floor is net/http and chi doing nothing: it drops the body and sends a fixed answer of the usual
// size, such as a list of 20. No service on these libraries can cost less.
func Floor() http.Handler {
	const (
		recorded = `{"recorded":true,"visited_at":1798891200123}`
		entry    = `{"visitor_id":"u0123456789","visitor_name":"Abcdefghijkl","visited_at":1798891200123,"new":true}`
		stats    = `{"total_visits":1000,"anonymous_visits":0,"unique_visitors":300,"visits_today":1000,"unread":100,"seen_at":null,` +
			`"window":{"seconds":60,"visits":1000,"limit":600000,"remaining":599000}}`
	)
	array := func(field, item string, n int) string {
		return `{"` + field + `":[` + strings.Repeat(item+",", n-1) + item + `]}`
	}
	list := array("visitors", entry, pageSize)
	return routes(
		fixed(http.StatusCreated, recorded),
		fixed(http.StatusOK, array("results", recorded, 100)),
		fixed(http.StatusOK, list),
		fixedForEach(map[string]string{
			`/visits"`:       `{"status":201,"body":` + recorded + `},`,
			`limit=20"`:      `{"status":200,"body":` + list + `},`,
			`include=stats"`: `{"status":200,"body":` + strings.TrimSuffix(list, "}") + `,"stats":` + stats + `}},`,
			`fields=unread"`: `{"status":200,"body":{"unread":25}},`,
		}),
		func() int64 { return 0 },
	)
}

// fixedForEach answers a POST /batch with one response for each path in it, chosen by how the path ends.
// A workload's batches are all alike, so the answer is put together only for the first.
func fixedForEach(responses map[string]string) http.HandlerFunc {
	var first sync.Once
	body := []byte(`{"responses":[`)
	return func(w http.ResponseWriter, r *http.Request) {
		first.Do(func() {
			request, _ := io.ReadAll(r.Body)
			for ending, response := range responses {
				body = append(body, strings.Repeat(response, bytes.Count(request, []byte(ending)))...)
			}
			body = append(bytes.TrimSuffix(body, []byte(",")), "]}"...)
		})
		_, _ = io.Copy(io.Discard, r.Body)
		write(w, http.StatusOK, body)
	}
}

func fixed(status int, text string) http.HandlerFunc {
	body := []byte(text)
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		write(w, status, body)
	}
}

package peer

import (
	"io"
	"net/http"
	"strings"
)

// Floor is net/http and chi doing nothing: it drops the body and sends a fixed answer of the usual
// size, a batch of 100 or a list of 20. No service on these libraries can cost less.
func Floor() http.Handler {
	const (
		recorded = `{"recorded":true,"visited_at":1798891200123}`
		entry    = `{"visitor_id":"u0123456789","visitor_name":"Abcdefghijkl","visited_at":1798891200123,"new":true}`
	)
	array := func(field, item string, n int) string {
		return `{"` + field + `":[` + strings.Repeat(item+",", n-1) + item + `]}`
	}
	return routes(
		fixed(http.StatusCreated, recorded),
		fixed(http.StatusOK, array("results", recorded, 100)),
		fixed(http.StatusOK, array("visitors", entry, 20)),
		func() int64 { return 0 },
	)
}

func fixed(status int, text string) http.HandlerFunc {
	body := []byte(text)
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		write(w, status, body)
	}
}

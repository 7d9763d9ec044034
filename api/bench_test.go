package api_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"footprints/api"
)

// profilePage is what a site asks for to render one member's page to another.
var profilePage = []string{
	`POST /spaces/u0000000042/visits {"visitor_id":"u0000000007","visitor_name":"Abcdefghijkl"}`,
	"GET /spaces/u0000000042/visitors?limit=20&include=stats",
	"GET /spaces/u0000000007/stats?fields=unread",
}

// discardWriter is a ResponseWriter that costs nothing.
type discardWriter struct {
	header http.Header
	status int
}

func (w *discardWriter) Header() http.Header         { return w.header }
func (w *discardWriter) WriteHeader(status int)      { w.status = status }
func (w *discardWriter) Write(b []byte) (int, error) { return len(b), nil }

// pageServer returns a function that serves one request of so many pages, with no socket and no node.
func pageServer(t testing.TB, pages int) func() {
	config := fakeConfig(newFakeService())
	config.Keys.App = []string{"app"}
	server := api.New(config)
	body := batchOf(slices.Repeat(profilePage, pages)...)
	reader := strings.NewReader(body)
	r := httptest.NewRequestWithContext(t.Context(), "POST", "/batch", io.NopCloser(reader))
	r.Header.Set("Authorization", "Bearer app")

	check := httptest.NewRecorder()
	server.ServeHTTP(check, r)
	if got := strings.Count(check.Body.String(), `{"status":20`); got != 3*pages {
		t.Fatalf("%d requests succeeded: %s", got, check.Body)
	}
	w := &discardWriter{header: http.Header{}}
	return func() {
		reader.Reset(body)
		if server.ServeHTTP(w, r); w.status != http.StatusOK {
			t.Fatalf("got %d", w.status)
		}
	}
}

// BenchmarkPage measures the middleware, chi, parsing and rendering, with the checks that Do makes of each command.
func BenchmarkPage(b *testing.B) {
	for _, pages := range []int{1, 16} {
		b.Run(fmt.Sprint(pages, "-a-request"), func(b *testing.B) {
			serve := pageServer(b, pages)
			b.ReportAllocs()
			for b.Loop() {
				serve()
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*pages), "ns/page")
		})
	}
}

package client_test

import (
	"fmt"
	"testing"

	"footprints/client"
)

// BenchmarkClient times one caller against a real server, so the time is mostly the server's and its disk's.
// The allocations are the client's own.
func BenchmarkClient(b *testing.B) {
	c := connect(b, serve(b, "--space-limit", "0", "--visitor-limit", "0").URL)
	visits := crowd("bob", client.MaxBatch)
	b.Run("visit", func(b *testing.B) {
		b.ReportAllocs()
		for i := 0; b.Loop(); i++ {
			record(b, c, visits[i%len(visits)])
		}
	})
	for _, size := range []int{100, client.MaxBatch} {
		b.Run(fmt.Sprint("batch of ", size), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				results, err := c.RecordBatch(b.Context(), visits[:size])
				check(b, err)
				equal(b, "the last visit is recorded", results[size-1].Recorded, true)
			}
		})
	}
	for _, limit := range []int{20, client.MaxLimit} {
		b.Run(fmt.Sprint("read ", limit), func(b *testing.B) {
			_, err := c.RecordBatch(b.Context(), visits)
			check(b, err)
			b.ReportAllocs()
			for b.Loop() {
				page, err := c.Visitors(b.Context(), "bob", client.VisitorQuery{Limit: limit})
				check(b, err)
				equal(b, "the page's length", len(page.Visitors), limit)
			}
		})
	}
}

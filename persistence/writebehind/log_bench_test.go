package writebehind

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"footprints/internal/visit"
)

// BenchmarkParallelAppends writes as batches of visits do: pace, append to many partitions, and wait once.
// Run it with -cpu 16 and -mutexprofile to see what the writers queue for. An operation is one record.
// Nothing is flushed, so that Postgres's share stays out; give it a -benchtime of at most 1000000x.
func BenchmarkParallelAppends(b *testing.B) {
	const spaces, batch, writersPerCPU = 4096, 16, 16
	ids, keys := make([]string, spaces), make([]visit.SpaceKey, spaces)
	for i := range ids {
		ids[i] = fmt.Sprint("space", i)
		keys[i] = visit.KeyOfSpace(ids[i])
	}
	for _, kind := range []string{"disk", "postgres"} {
		b.Run(kind, func(b *testing.B) {
			folder := inPostgres
			if kind == "disk" {
				folder = b.TempDir()
			}
			r := newSite(b).takeOver(folder)
			b.SetParallelism(writersPerCPU)
			b.ReportAllocs()
			b.ResetTimer()
			b.RunParallel(func(pb *testing.PB) {
				record := visit.Record{Kind: visit.VisitRecord, At: 1e15, VisitorKey: visit.KeyOfVisitor("ann"), Visitor: "ann"}
				for n := 1; pb.Next(); n++ {
					i := rand.IntN(spaces)
					record.Space = ids[i]
					lsn, err := r.Append(keys[i], &record)
					if err == nil && n%batch == 0 {
						err = r.WaitDurable(b.Context(), lsn)
						r.Pace(b.Context(), time.Second)
					}
					if err != nil {
						b.Error(err)
					}
				}
			})
		})
	}
}

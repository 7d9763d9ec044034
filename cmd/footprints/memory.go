package main

import (
	"math"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"syscall"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// programBytes is set aside for the program's own code and tables, which are resident and which Go's limit leaves out.
const programBytes = 32 << 20

// budget divides --max-memory. What is left over is the garbage collector's room to work in.
type budget struct {
	spaces, journal, work int64
	// These bound connections and event streams together.
	socketBytes, sockets int64
}

// limitMemory tells the runtime of the limit, unless Go's own variables do, and shares it out.
func limitMemory(limit int64) budget {
	if limit == 0 {
		limit = defaultMemory()
	}
	limit -= min(programBytes, limit/4)
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(limit)
	}
	if os.Getenv("GOGC") == "" {
		go paceCollector()
	}
	b := budget{
		spaces: limit * 45 / 100, journal: min(limit/8, 1<<30), work: min(max(limit/16, 8<<20), 64<<20),
		socketBytes: limit / 4, sockets: math.MaxInt32,
	}
	// Clients must never take the descriptors that the journal and Postgres need.
	var files syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) == nil {
		const maxReserved = 1024
		b.sockets = int64(min(uint64(b.sockets), files.Cur-min(files.Cur/4, maxReserved)))
	}
	return b
}

// paceCollector gives the garbage collector room in proportion to the live heap, and more while that is small.
// Collecting a small heap often costs CPU, but so does touching fresh memory, which a fixed high GOGC does to a large one.
func paceCollector() {
	const minRoom = 80 << 20
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for current := uint64(0); ; time.Sleep(250 * time.Millisecond) {
		metrics.Read(live)
		if percent := min(max(100*minRoom/max(live[0].Value.Uint64(), 1), 200), 400); percent != current {
			current = percent
			debug.SetGCPercent(int(percent))
		}
	}
}

// defaultMemory leaves more of a whole machine than of a container, since Postgres may share it.
func defaultMemory() int64 {
	if limit, err := memlimit.FromCgroup(); err == nil {
		return int64(limit / 4 * 3)
	}
	if total, err := memlimit.FromSystem(); err == nil {
		return int64(total / 2)
	}
	return 1 << 30
}

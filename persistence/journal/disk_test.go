package journal

import (
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

// faultyFS holds up or fails the writes to its files.
type faultyFS struct {
	blocked sync.RWMutex // while it is locked, every write waits
	full    atomic.Bool
	synced  atomic.Int64 // counts the syncs that have ended
	overran atomic.Bool  // a write has gone past what was allocated
}

type faultyFile struct {
	File
	fs *faultyFS
}

func (fs *faultyFS) Create(path string) (File, error) {
	file, err := OS{}.Create(path)
	return faultyFile{file, fs}, err
}

func (f faultyFile) Allocate(offset int64, size int) (int, error) {
	f.fs.blocked.RLock()
	defer f.fs.blocked.RUnlock()
	if f.fs.full.Load() {
		return 0, syscall.ENOSPC
	}
	return f.File.Allocate(offset, size)
}

func (f faultyFile) WriteAt(p []byte, offset int64) (int, error) {
	f.fs.blocked.RLock()
	defer f.fs.blocked.RUnlock()
	if info, err := f.Stat(); err == nil && offset+int64(len(p)) > info.Size() {
		f.fs.overran.Store(true)
	}
	return f.File.WriteAt(p, offset)
}

func (f faultyFile) Sync() error {
	defer f.fs.synced.Add(1)
	return f.File.Sync()
}

func startFaulty(t *testing.T, stallTimeout time.Duration) (*Disk, *faultyFS) {
	dir, err := OpenDir(t.TempDir(), "db")
	check(t, err)
	fs := &faultyFS{}
	dir.FS = fs
	return startDisk(t, dir, stallTimeout), fs
}

// fill appends a record until it is refused, and returns how many copies were taken.
func fill(j *Disk, record string) (taken int, last LSN, err error) {
	for ; ; taken++ {
		lsn, err := j.Append(0, []byte(record))
		if err != nil {
			return taken, last, err
		}
		last = lsn
	}
}

// appendSoon appends a record as soon as the journal takes it.
func appendSoon(t *testing.T, j *Disk, record string) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Millisecond) {
		_, err := j.Append(0, []byte(record))
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

func expectRecords(t *testing.T, j *Disk, want string) {
	t.Helper()
	check(t, j.Close())
	if all, err := readAll(j.dir.path); all != want || err != nil {
		t.Fatalf("read %d bytes (%v), want %d", len(all), err, len(want))
	}
}

func TestABlockedDiskHoldsUpNeitherAppendNorTheStallTimer(t *testing.T) {
	j, fs := startFaulty(t, 200*time.Millisecond)
	record := strings.Repeat("v", 1000)
	fs.blocked.Lock()
	taken, last, _ := fill(j, record)
	if err := j.WaitDurable(t.Context(), last); taken == 0 || !errors.Is(err, ErrStalled) {
		t.Fatalf("%d records were taken, and the wait for them gave %v", taken, err)
	}
	if _, err := j.Append(0, []byte("refused")); !errors.Is(err, ErrStalled) {
		t.Fatalf("an append to a stalled journal gave %v", err)
	}
	fs.blocked.Unlock()
	appendSoon(t, j, "after")
	for j.WaitDurable(t.Context(), j.lastLSN()) != nil { // a busy machine may stall it again
		time.Sleep(time.Millisecond)
	}
	expectRecords(t, j, strings.Repeat(record, taken)+"after")
}

func TestAFullDiskRefusesWholeRecordsAndStillRotates(t *testing.T) {
	j, fs := startFaulty(t, time.Minute)
	record := strings.Repeat("v", 1000)
	fs.full.Store(true)
	taken, _, err := fill(j, record)
	if !errors.Is(err, ErrNoSpace) {
		t.Fatalf("a full disk gave %v", err)
	}
	var last LSN
	j.Rotate(new(sync.Mutex), func(lsn LSN) { last = lsn })
	check(t, j.WaitDurable(t.Context(), last))
	for tries := 0; j.AwaitRoom() || tries == 0; tries++ {
		if _, err := j.Append(0, []byte("refused")); !errors.Is(err, ErrNoSpace) || tries > 10 {
			t.Fatalf("try %d on a full disk gave %v", tries, err)
		}
	}
	fs.full.Store(false)
	appendSoon(t, j, "after")
	expectRecords(t, j, strings.Repeat(record, taken)+"after")
}

func TestABurstLargerThanTheHeadroomFindsRoom(t *testing.T) {
	j, _ := startFaulty(t, time.Minute)
	record := strings.Repeat("v", 3*minHeadroom)
	for range 20 {
		appendSoon(t, j, record)
	}
	expectRecords(t, j, strings.Repeat(record, 20))
}

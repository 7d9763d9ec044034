//go:build unix

// Package switches is the memory that the chaos test shares with a process, to set off faults inside it.
package switches

import (
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"unsafe"
)

const (
	// Variable names the file of a process's Board, in its environment.
	Variable = "CHAOS_SWITCHES"
	// SyncedSuffix makes the name of the file that says how many bytes of a segment have been synced.
	SyncedSuffix = ".synced"
)

// Board outlives the process, like the machine that it stands for.
type Board struct {
	FailSync, StallSync, DiskFull Switch
	// A panic goes off once: as a space's turn begins.
	PanicInTurn Switch
	Skew        atomic.Int64 // of the wall clock, in microseconds
}

// Switch counts the times that the process found it on, so that a fault which never bites is noticed.
type Switch struct {
	On   atomic.Bool
	Hits atomic.Int64
}

// Hit reports whether the switch is on.
func (s *Switch) Hit() bool { return s.count(s.On.Load()) }

// HitOnce also turns it off.
func (s *Switch) HitOnce() bool { return s.count(s.On.Swap(false)) }

func (s *Switch) count(on bool) bool {
	if on {
		s.Hits.Add(1)
	}
	return on
}

// Open maps the Board at path, creating it if need be.
func Open(path string) (*Board, error) {
	const size = int(unsafe.Sizeof(Board{}))
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if err := file.Truncate(int64(size)); err != nil {
		return nil, err
	}
	shared, err := syscall.Mmap(int(file.Fd()), 0, size, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
	if err != nil {
		return nil, err
	}
	return (*Board)(unsafe.Pointer(&shared[0])), nil
}

// Own is the Board of this process.
var Own = sync.OnceValue(func() *Board {
	board, err := Open(os.Getenv(Variable))
	if err != nil {
		panic(err)
	}
	return board
})

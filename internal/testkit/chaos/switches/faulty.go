//go:build unix

package switches

import (
	"bytes"
	"encoding/binary"
	"os"
	"runtime/debug"
	"syscall"
	"time"

	"footprints/internal/visit"
	"footprints/persistence/journal"
)

// Clock is a clock that the Board can skew. Every request to a space reads it, so it also sets off the panics.
func (b *Board) Clock(clock visit.Clock) visit.Clock {
	return func() (visit.Time, time.Duration) {
		if b.PanicInTurn.On.Load() && isInActor() && b.PanicInTurn.HitOnce() {
			panic("injected")
		}
		wall, monotonic := clock()
		return wall + visit.Time(b.Skew.Load()), monotonic
	}
}

func isInActor() bool { return bytes.Contains(debug.Stack(), []byte("owner.(*spaceActor).Handle")) }

// FS is a file system that the Board can fill, stall and fail.
func (b *Board) FS(fs journal.FS) journal.FS { return faultyFS{fs, b} }

type faultyFS struct {
	journal.FS
	board *Board
}

func (fs faultyFS) Create(path string) (journal.File, error) {
	file, err := fs.FS.Create(path)
	if err != nil {
		return nil, err
	}
	return &faultyFile{File: file, board: fs.board, path: path}, nil
}

type faultyFile struct {
	journal.File
	board   *Board
	path    string
	written int64
}

func (f *faultyFile) Allocate(offset int64, size int) (int, error) {
	if f.board.DiskFull.Hit() {
		return 0, syscall.ENOSPC
	}
	return f.File.Allocate(offset, size)
}

func (f *faultyFile) WriteAt(p []byte, offset int64) (int, error) {
	n, err := f.File.WriteAt(p, offset)
	f.written = max(f.written, offset+int64(n))
	return n, err
}

// Sync notes beside the segment how much of it is synced, which is all that a power cut spares.
func (f *faultyFile) Sync() error {
	for f.board.StallSync.Hit() {
		time.Sleep(5 * time.Millisecond)
	}
	if f.board.FailSync.Hit() {
		return syscall.EIO
	}
	if err := f.File.Sync(); err != nil {
		return err
	}
	note, err := os.OpenFile(f.path+SyncedSuffix, os.O_WRONLY|os.O_CREATE, 0o600)
	if os.IsNotExist(err) {
		return nil // the folder was deleted, which a real sync does not notice
	}
	if err != nil {
		return err
	}
	defer note.Close()
	_, err = note.WriteAt(binary.LittleEndian.AppendUint64(nil, uint64(f.written)), 0)
	return err
}

package journal

import (
	"io"
	"io/fs"
	"os"
)

// FS is the file system that a disk journal writes its segments through. Tests put a faulty one in its place.
type FS interface {
	// Create opens a file for writing, and makes it if need be.
	Create(path string) (File, error)
}

// File is a segment that is being written.
type File interface {
	io.WriterAt
	io.Closer
	// Allocate makes sure that later writes to a range cannot run out of space. It returns how much it managed.
	Allocate(offset int64, size int) (int, error)
	// Sync returns once all that was written is on the disk.
	Sync() error
	Stat() (fs.FileInfo, error)
}

// OS is the machine's own file system.
type OS struct{}

// Create implements FS.
func (OS) Create(path string) (File, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	return osFile{file}, nil
}

type osFile struct{ *os.File }

var zeros [maxHeadroom]byte

// Allocate writes zeros, which works on every file system and leaves most syncs no metadata to write.
func (f osFile) Allocate(offset int64, size int) (int, error) {
	return f.WriteAt(zeros[:min(size, len(zeros))], offset)
}

func (f osFile) Sync() error { return datasync(f.File) }

package journal

import (
	"errors"
	"os"
)

const (
	firstReserve = 16 << 10
	mostReserve  = 1 << 20
)

var zeros [mostReserve]byte

// segment is a file that is being written.
type segment struct {
	number   int64
	file     *os.File
	seed     uint32
	size     int64 // of its frames, written or not
	reserved int64
}

func (d *Dir) createSegment(number int64) (*segment, error) {
	// The file can only exist already if it is empty: Start and Cut pick unused numbers.
	file, err := os.OpenFile(d.segmentPath(number), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syncDir(d.path); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &segment{number: number, file: file, seed: seedOf(d.ID(), number)}, nil
}

// reserve makes sure that the file has room for size more bytes, by writing zeros ahead. A full
// disk then shows here, before any state has changed, and most syncs have no metadata to write.
func (s *segment) reserve(size int) error {
	for s.size+int64(size) > s.reserved {
		n, err := s.file.WriteAt(zeros[:min(max(s.reserved, firstReserve), mostReserve)], s.reserved)
		if s.reserved += int64(n); err != nil && s.size+int64(size) > s.reserved {
			return err
		}
	}
	return nil
}

package journal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"syscall"
	"time"

	"footprints/internal/testkit/chaos/switches"
)

func (s *segment) reserve(size int) error {
	if switches.Own().PanicInAppend.HitOnce() {
		panic("injected")
	}
	if switches.Own().DiskFull.Hit() {
		return syscall.ENOSPC
	}
	return s.original_reserve(size)
}

// datasync notes beside the segment how much of it is synced, which is all that a power cut spares.
func datasync(file *os.File) error {
	note, err := os.OpenFile(file.Name()+switches.SyncedSuffix, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer note.Close()
	var synced [8]byte
	_, _ = note.ReadAt(synced[:], 0) // a new note is empty
	written, err := chaosEndOfData(file.Name(), int64(binary.LittleEndian.Uint64(synced[:])))
	if err != nil {
		return err
	}
	for switches.Own().StallSync.Hit() {
		time.Sleep(5 * time.Millisecond)
	}
	if switches.Own().FailSync.Hit() {
		return syscall.EIO
	}
	if err := original_datasync(file); err != nil {
		return err
	}
	_, err = note.WriteAt(binary.LittleEndian.AppendUint64(nil, uint64(written)), 0)
	return err
}

// chaosEndOfData finds where the zeros that are reserved after the frames begin.
func chaosEndOfData(path string, end int64) (int64, error) {
	file, err := os.Open(path)
	for block := make([]byte, 2048); err == nil; {
		n, _ := file.ReadAt(block, end)
		data := bytes.TrimRight(block[:n], "\x00")
		if len(data) == 0 {
			break
		}
		end += int64(len(data))
	}
	return end, errors.Join(err, file.Close())
}

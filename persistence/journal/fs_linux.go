package journal

import (
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

func datasync(file *os.File) error {
	for {
		if err := syscall.Fdatasync(int(file.Fd())); err != syscall.EINTR {
			return os.NewSyscallError("fdatasync", err)
		}
	}
}

// isSurelyAt asks for no times. Once those have been read, Linux stamps the file's next write finely, and its sync has to write the inode too.
func isSurelyAt(path string, file fs.FileInfo) bool {
	var found unix.Statx_t
	wanted, ok := file.Sys().(*syscall.Stat_t)
	return ok && unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_INO, &found) == nil &&
		found.Ino == wanted.Ino && unix.Mkdev(found.Dev_major, found.Dev_minor) == uint64(wanted.Dev) //nolint:unconvert // Dev is narrower on some processors
}

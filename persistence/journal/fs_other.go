//go:build !linux

package journal

import (
	"io/fs"
	"os"
)

func datasync(file *os.File) error { return file.Sync() }

func isSurelyAt(string, fs.FileInfo) bool { return false }

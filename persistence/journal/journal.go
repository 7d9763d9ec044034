// Package journal is the append-only log that makes writing behind safe. It stores opaque records,
// many to a frame, and commits one frame at a time: to files (Disk) or to a table (Postgres).
//
// Frames are grouped in numbered segments, which is what a flush applies and then deletes. The
// segments that one writer produces form a timeline. No two processes ever write the same
// timeline, so what has been applied of one says nothing about the records of another.
package journal

import (
	"context"
	"errors"
	"sync"
)

// The reasons why a journal refuses a record. Their texts may be shown to clients.
var (
	ErrStalled = errors.New("the journal's storage is not answering")
	ErrNoSpace = errors.New("the journal's disk is full or failing")
	ErrFenced  = errors.New("this node has lost its leases, and its journal with them")
	ErrRemoved = errors.New("the journal's folder was deleted or moved while the server ran")
	ErrClosed  = errors.New("the journal is closed")
)

// LSN numbers a frame. LSNs rise, and the zero LSN is always durable.
type LSN uint64

// Journal writes one timeline. It is safe for concurrent use, but only one goroutine at a time
// may call Rotate, Trim or Close.
type Journal interface {
	// Timeline names the timeline.
	Timeline() string
	// Append takes a copy of record. It does no I/O, and after an error it has taken nothing.
	// Records with the same key are stored in the order of their appends. Within a frame, others may not be.
	Append(key uint8, record []byte) (LSN, error)
	// AwaitRoom is for an Append that failed with ErrNoSpace. It waits briefly if room is being
	// made, and reports whether to try again. The caller must hold no lock.
	AwaitRoom() bool
	// WaitDurable returns once the frame, and every frame before it, is committed.
	// After an error the frame may or may not be.
	WaitDurable(ctx context.Context, lsn LSN) error
	// IsDurable reports whether WaitDurable would return at once, with no error.
	IsDurable(lsn LSN) bool
	// Rotate ends the open segment, which must hold a record, and opens the next. It holds outer
	// while it switches, and calls done under it, so that the caller's own view keeps in step with Append.
	Rotate(outer sync.Locker, done func(last LSN))
	// Trim deletes the segments up to and including this one, which a flush has applied.
	Trim(ctx context.Context, segment int64) error
	// Close commits what was appended, if it can, and stops.
	Close() error
}

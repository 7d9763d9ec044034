// Package spool sorts more records than fit in memory, through a private temporary file.
package spool

import (
	"bufio"
	"bytes"
	"cmp"
	"container/heap"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
)

const (
	// KeySize is how many of a record's first bytes it is sorted by. Records with equal keys keep their order.
	KeySize = 40

	lengthSize = 2
	readBuffer = 32 << 10
)

// TempFile returns a file that has no name, so that nobody else can open it and not even a kill leaves it behind.
func TempFile() (*os.File, error) {
	file, err := os.CreateTemp("", "footprints-import-")
	if err != nil {
		return nil, Explain(err)
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// Explain adds the remedy to an error from a temporary file.
func Explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the temporary file failed (TMPDIR chooses its folder): %w", err)
}

// Sorter takes records of KeySize to 32,000 bytes, and then gives them back in order.
type Sorter struct {
	runBytes int
	records  []byte // each after its length
	places   []place
	file     *os.File
	size     int64
	runs     []*io.SectionReader
}

// place repeats the start of a record's key, so that most comparisons do not have to visit the record.
type place struct {
	head       [3]uint64
	start, end uint32
}

// New returns a Sorter that keeps about runBytes of records in memory.
func New(runBytes int) *Sorter { return &Sorter{runBytes: runBytes} }

// Add copies a record.
func (s *Sorter) Add(record []byte) error {
	p := place{start: uint32(len(s.records))}
	for i := range p.head {
		p.head[i] = binary.BigEndian.Uint64(record[8*i:])
	}
	s.records = append(binary.BigEndian.AppendUint16(s.records, uint16(len(record))), record...)
	p.end = uint32(len(s.records))
	if s.places = append(s.places, p); len(s.records) < s.runBytes {
		return nil
	}
	return s.spill()
}

func (s *Sorter) spill() (err error) {
	if s.file == nil {
		if s.file, err = TempFile(); err != nil {
			return err
		}
	}
	key := func(p place) []byte { return s.records[p.start+lengthSize:][:KeySize] }
	slices.SortFunc(s.places, func(a, b place) int {
		for i := range a.head {
			if a.head[i] != b.head[i] {
				return cmp.Compare(a.head[i], b.head[i])
			}
		}
		return cmp.Or(bytes.Compare(key(a), key(b)), cmp.Compare(a.start, b.start))
	})
	out := bufio.NewWriterSize(s.file, 256<<10)
	for _, p := range s.places {
		_, _ = out.Write(s.records[p.start:p.end]) // Flush reports it
	}
	s.runs = append(s.runs, io.NewSectionReader(s.file, s.size, int64(len(s.records))))
	s.size += int64(len(s.records))
	s.records, s.places = s.records[:0], s.places[:0]
	return Explain(out.Flush())
}

// Drain calls fn with each record in order. The record is only valid during the call.
func (s *Sorter) Drain(fn func(record []byte) error) error {
	if len(s.places) > 0 {
		if err := s.spill(); err != nil {
			return err
		}
	}
	s.records, s.places = nil, nil
	runs := make(runHeap, len(s.runs))
	for i, section := range s.runs {
		runs[i] = &run{in: bufio.NewReaderSize(section, readBuffer), number: i}
		if err := runs[i].next(); err != nil {
			return Explain(err)
		}
	}
	for heap.Init(&runs); len(runs) > 0; {
		if err := fn(runs[0].record); err != nil {
			return err
		}
		switch err := runs[0].next(); {
		case errors.Is(err, io.EOF):
			heap.Pop(&runs)
		case err != nil:
			return Explain(err)
		default:
			heap.Fix(&runs, 0)
		}
	}
	return nil
}

// Close gives back the disk space.
func (s *Sorter) Close() {
	if s.file != nil {
		_ = s.file.Close() // nothing in it is needed any more
	}
}

type run struct {
	in     *bufio.Reader
	number int
	record []byte
}

func (r *run) next() error {
	length, err := r.in.Peek(lengthSize)
	if err != nil {
		return err
	}
	framed, err := r.in.Peek(lengthSize + int(binary.BigEndian.Uint16(length)))
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	} else if err != nil {
		return err
	}
	r.record = framed[lengthSize:]
	_, err = r.in.Discard(len(framed))
	return err
}

type runHeap []*run

func (h *runHeap) Len() int      { return len(*h) }
func (h *runHeap) Swap(i, j int) { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *runHeap) Push(r any)    { *h = append(*h, r.(*run)) }

func (h *runHeap) Less(i, j int) bool {
	a, b := (*h)[i], (*h)[j]
	return cmp.Or(bytes.Compare(a.record[:KeySize], b.record[:KeySize]), a.number-b.number) < 0
}

func (h *runHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}

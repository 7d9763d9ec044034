package command

import (
	"encoding/binary"
	"unsafe"

	"footprints/internal/visit"
)

// A Page keeps its entries in one run of bytes, which is only ever appended to or replaced. Dozens of pages wait for
// each commit, and packed they take a fifth of the processor's cache. They also go between nodes as they are.
//
// A row is a byte of flags, the time in 8 bytes, the visit.Details, and then the fields of the flags that are set.
const (
	isUnread = 1 << iota
	isMutual
	hasData  // a text
	hasCount // 8 bytes

	rowHeaderSize = 1 + 8
)

// UsualPage is how many entries a page has unless its caller says otherwise.
const UsualPage = 20

// Entry is one row of a Page. Its text shares the page's memory.
type Entry struct {
	At                    visit.Time
	Visitor, Name, Source string
	// Data is the member's: a compact JSON object, or empty.
	Data           string
	Count          int64
	Unread, Mutual bool
}

// Position is where the next page starts if this entry is the last.
func (e *Entry) Position() visit.Position {
	return visit.Position{At: e.At, Key: visit.KeyOfVisitor(e.Visitor)}
}

// NewPage makes an empty page, with room for so many rows whose details are of this size in all.
func NewPage(rows, detailsSize int) *Page {
	return &Page{Rows: make([]byte, 0, rows*rowHeaderSize+detailsSize)}
}

// AddListed adds an entry as a space's list keeps it.
func (p *Page) AddListed(at visit.Time, details visit.Details, unread bool) {
	p.Rows = append(appendRowHeader(p.Rows, flagIf(unread, isUnread), at), details...)
}

// Add adds any entry.
func (p *Page) Add(e *Entry) {
	flags := flagIf(e.Unread, isUnread) | flagIf(e.Mutual, isMutual) | flagIf(e.Data != "", hasData) | flagIf(e.Count != 0, hasCount)
	rows := visit.AppendDetails(appendRowHeader(p.Rows, flags, e.At), e.Visitor, e.Name, e.Source)
	if e.Data != "" {
		rows = visit.AppendText(rows, e.Data)
	}
	if e.Count != 0 {
		rows = binary.LittleEndian.AppendUint64(rows, uint64(e.Count))
	}
	p.Rows = rows
}

func appendRowHeader(rows []byte, flags byte, at visit.Time) []byte {
	return binary.LittleEndian.AppendUint64(append(rows, flags), uint64(at))
}

func flagIf(isSet bool, flag byte) byte {
	if isSet {
		return flag
	}
	return 0
}

// IsEmpty reports whether the page has no entry.
func (p *Page) IsEmpty() bool { return len(p.Rows) == 0 }

// PageReader goes through a Page without allocating.
type PageReader struct {
	Entry // the one that Next read last
	rest  string
}

// Reader starts before the first entry.
func (p *Page) Reader() PageReader {
	return PageReader{rest: unsafe.String(unsafe.SliceData(p.Rows), len(p.Rows))}
}

// Next reads another entry, if there is one.
func (r *PageReader) Next() bool {
	if r.rest == "" {
		return false
	}
	r.rest = r.cut(r.rest)
	return true
}

// cut reads the first row, and returns the others.
func (e *Entry) cut(rows string) (rest string) {
	flags := rows[0]
	e.Unread, e.Mutual, e.Data, e.Count = flags&isUnread != 0, flags&isMutual != 0, "", 0
	e.At = visit.Time(binary.LittleEndian.Uint64([]byte(rows[1:rowHeaderSize])))
	e.Visitor, rest = visit.CutText(rows[rowHeaderSize:])
	e.Name, rest = visit.CutText(rest)
	e.Source, rest = visit.CutText(rest)
	if flags&hasData != 0 {
		e.Data, rest = visit.CutText(rest)
	}
	if flags&hasCount != 0 {
		e.Count, rest = int64(binary.LittleEndian.Uint64([]byte(rest[:8]))), rest[8:]
	}
	return rest
}

// AppendEntries unpacks the page.
func (p *Page) AppendEntries(entries []Entry) []Entry {
	for r := p.Reader(); r.Next(); {
		entries = append(entries, r.Entry)
	}
	return entries
}

// SetEntries replaces the page's entries.
func (p *Page) SetEntries(entries []Entry) {
	size := 0
	for i := range entries {
		size += entries[i].maxSize()
	}
	p.Rows = make([]byte, 0, size)
	for i := range entries {
		p.Add(&entries[i])
	}
}

func (e *Entry) maxSize() int {
	return rowHeaderSize + visit.DetailsSize(e.Visitor, e.Name, e.Source) + visit.TextSize(e.Data) + 8
}

package writebehind

import (
	"encoding/binary"
	"errors"
	"time"
	"unsafe"

	"footprints/internal/visit"
)

// A record is its type (1 byte), the length of the rest (2), a byte of flags, Space, At and Version,
// and then the fields of each flag that is set, in the flags' order. Numbers take 8 bytes and lengths
// of text 2, little-endian. A new field goes at the end, under a new flag.
//
// A record of format 1 has no type or length. It starts with its flags, which are below firstType.
const (
	firstType  = 0x40
	visitType  = firstType
	seenType   = firstType + 1
	headerSize = 3
)

const (
	hasVisitor = 1 << iota // VisitorKey, Visitor, Name
	hasRetentionCutoff
	hasQuotaExpiry
	hasIdempotency // Key, Expiry, Window
	isFormat1Seen  // stands for the type in format 1, whose flags end here
	hasMark
	hasSource
)

var errBadRecord = errors.New("the journal holds a record that this version cannot read")

func appendRecord(b []byte, r *visit.Record) []byte {
	start := len(b)
	b = append(b, visitType, 0, 0, 0)
	if r.Kind == visit.SeenRecord {
		b[start] = seenType
	}
	b = appendNumber(appendNumber(appendText(b, r.Space), r.At), r.Version)
	var flags byte
	if r.VisitorKey != 0 {
		flags |= hasVisitor
		b = appendText(appendText(appendNumber(b, r.VisitorKey), r.Visitor), r.Name)
	}
	if r.RetentionCutoff != 0 {
		flags |= hasRetentionCutoff
		b = appendNumber(b, r.RetentionCutoff)
	}
	if r.QuotaExpiry != 0 {
		flags |= hasQuotaExpiry
		b = appendNumber(b, r.QuotaExpiry)
	}
	if r.Idempotency.Key != 0 {
		flags |= hasIdempotency
		b = appendNumber(appendNumber(appendNumber(b, r.Idempotency.Key), r.Idempotency.Expiry), r.Idempotency.Window)
	}
	if r.Mark != 0 {
		flags |= hasMark
		b = appendNumber(b, r.Mark)
	}
	if r.VisitorKey != 0 && r.Source != "" {
		flags |= hasSource
		b = appendText(b, r.Source)
	}
	binary.LittleEndian.PutUint16(b[start+1:], uint16(len(b)-start-headerSize))
	b[start+headerSize] = flags
	return b
}

func appendNumber[N ~int64](b []byte, n N) []byte {
	return binary.LittleEndian.AppendUint64(b, uint64(n))
}

func appendText(b []byte, text string) []byte {
	return append(binary.LittleEndian.AppendUint16(b, uint16(len(text))), text...)
}

// decodeRecord reads the record at the start of b and returns what follows it.
// The record's text shares b, which must never change.
func decodeRecord(b []byte, r *visit.Record) (rest []byte, err error) {
	d, recordType := decoder{rest: b}, b[0]
	if recordType < firstType {
		flags := d.fields(r)
		if flags&isFormat1Seen != 0 {
			r.Kind = visit.SeenRecord
		}
		if d.short || flags >= isFormat1Seen<<1 {
			return nil, errBadRecord
		}
		return d.rest, nil
	}
	body := decoder{rest: d.take(int(binary.LittleEndian.Uint16(d.take(headerSize)[1:])))}
	body.fields(r)
	if recordType == seenType {
		r.Kind = visit.SeenRecord
	}
	if d.short || body.short || recordType > seenType {
		return nil, errBadRecord
	}
	return d.rest, nil
}

type decoder struct {
	rest  []byte
	short bool
}

func (d *decoder) fields(r *visit.Record) (flags byte) {
	flags = d.take(1)[0]
	*r = visit.Record{Kind: visit.VisitRecord, Space: d.text(), At: visit.Time(d.number()), Version: d.number()}
	if flags&hasVisitor != 0 {
		r.VisitorKey, r.Visitor, r.Name = visit.VisitorKey(d.number()), d.text(), d.text()
	}
	if flags&hasRetentionCutoff != 0 {
		r.RetentionCutoff = visit.Time(d.number())
	}
	if flags&hasQuotaExpiry != 0 {
		r.QuotaExpiry = time.Duration(d.number())
	}
	if flags&hasIdempotency != 0 {
		r.Idempotency = visit.Idempotency{Key: visit.IdempotencyKey(d.number()), Expiry: time.Duration(d.number()), Window: time.Duration(d.number())}
	}
	if flags&hasMark != 0 {
		r.Mark = d.number()
	}
	if flags&hasSource != 0 {
		r.Source = d.text()
	}
	return flags
}

func (d *decoder) take(n int) []byte {
	if n > len(d.rest) {
		d.short = true
		return make([]byte, n)
	}
	taken := d.rest[:n]
	d.rest = d.rest[n:]
	return taken
}

func (d *decoder) number() int64 { return int64(binary.LittleEndian.Uint64(d.take(8))) }

func (d *decoder) text() string {
	b := d.take(int(binary.LittleEndian.Uint16(d.take(2))))
	return unsafe.String(unsafe.SliceData(b), len(b))
}

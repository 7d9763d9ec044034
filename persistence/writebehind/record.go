package writebehind

import (
	"encoding/binary"
	"errors"
	"time"
	"unsafe"

	"footprints/internal/visit"
	"footprints/persistence"
)

// Record is one accepted write, as the journal holds it.
type Record struct {
	Space string
	At    visit.Time
	// Version is the latest change that the space knew of. Removals after it cover the record.
	Version int64
	// Seen makes the record a seen mark through At, and not a visit.
	Seen bool

	VisitorKey      visit.VisitorKey // zero for an anonymous visit, whose Visitor and Name are never encoded
	Visitor         string
	Name            string
	RetentionCutoff visit.Time    // of retention, if there is any
	QuotaExpiry     time.Duration // when the allowance that it used returns, if it used any
	Idempotency     persistence.Idempotency
}

// A record is a byte of these flags, Space, At and Version, and then the fields of each flag that
// is set, in this order. Numbers take 8 bytes and lengths of text 2, little-endian.
const (
	hasVisitor = 1 << iota // VisitorKey, Visitor, Name
	hasHorizon
	hasSpent
	hasRetry // Key, Expiry, Window
	isSeen
	knownFlags = 1<<iota - 1
)

var errBadRecord = errors.New("the journal holds a record that this version cannot read")

func (r *Record) appendTo(b []byte) []byte {
	start := len(b)
	b = appendNumber(appendNumber(appendText(append(b, 0), r.Space), r.At), r.Version)
	var flags byte
	if r.VisitorKey != 0 {
		flags |= hasVisitor
		b = appendText(appendText(appendNumber(b, r.VisitorKey), r.Visitor), r.Name)
	}
	if r.RetentionCutoff != 0 {
		flags |= hasHorizon
		b = appendNumber(b, r.RetentionCutoff)
	}
	if r.QuotaExpiry != 0 {
		flags |= hasSpent
		b = appendNumber(b, r.QuotaExpiry)
	}
	if r.Idempotency.Key != 0 {
		flags |= hasRetry
		b = appendNumber(appendNumber(appendNumber(b, r.Idempotency.Key), r.Idempotency.Expiry), r.Idempotency.Window)
	}
	if r.Seen {
		flags |= isSeen
	}
	b[start] = flags
	return b
}

func appendNumber[N ~int64](b []byte, n N) []byte {
	return binary.LittleEndian.AppendUint64(b, uint64(n))
}

func appendText(b []byte, text string) []byte {
	return append(binary.LittleEndian.AppendUint16(b, uint16(len(text))), text...)
}

// decode reads the record at the start of b and returns what follows it.
// The record's text shares b, which must never change.
func (r *Record) decode(b []byte) (rest []byte, err error) {
	d := decoder{rest: b[1:]}
	flags := b[0]
	*r = Record{Space: d.text(), At: visit.Time(d.number()), Version: d.number(), Seen: flags&isSeen != 0}
	if flags&hasVisitor != 0 {
		r.VisitorKey, r.Visitor, r.Name = visit.VisitorKey(d.number()), d.text(), d.text()
	}
	if flags&hasHorizon != 0 {
		r.RetentionCutoff = visit.Time(d.number())
	}
	if flags&hasSpent != 0 {
		r.QuotaExpiry = time.Duration(d.number())
	}
	if flags&hasRetry != 0 {
		r.Idempotency = persistence.Idempotency{Key: visit.IdempotencyKey(d.number()), Expiry: time.Duration(d.number()), Window: time.Duration(d.number())}
	}
	if d.short || flags&^knownFlags != 0 {
		return nil, errBadRecord
	}
	return d.rest, nil
}

type decoder struct {
	rest  []byte
	short bool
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

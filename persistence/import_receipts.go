package persistence

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"slices"

	"footprints/internal/visit"
)

// receiptsPerRow keeps a row of footprints.receipts, with its claims, below the size at which Postgres would try to compress it.
const receiptsPerRow = 96

// ReceiptID names the imported rows that state the same fact: a time, then a hash of the space,
// the visitor and that time. Its bytes sort by time.
type ReceiptID [16]byte

// ReceiptFor names a visitor's visits to a space at one time, or their running total when at is zero.
func ReceiptFor(space visit.SpaceKey, visitor visit.VisitorKey, at visit.Time) (id ReceiptID) {
	var fact [32]byte
	copy(fact[:], space[:])
	binary.BigEndian.PutUint64(fact[16:], uint64(visitor))
	binary.BigEndian.PutUint64(fact[24:], uint64(at))
	sum := sha256.Sum256(fact[:])
	copy(id[:8], fact[24:])
	copy(id[8:], sum[:])
	return id
}

func (id ReceiptID) at() uint64 { return binary.BigEndian.Uint64(id[:]) }

func (id ReceiptID) isTotal() bool { return id.at() == 0 }

func (id ReceiptID) compare(other ReceiptID) int { return bytes.Compare(id[:], other[:]) }

// receipt says how many visits have been counted under an id.
type receipt struct {
	id     ReceiptID
	visits int64
	latest visit.Time // of a running total
}

// packReceipts encodes sorted receipts: the distance from the time before, the hash, the visits,
// and for a running total its latest time.
func packReceipts(receipts []receipt) []byte {
	packed := make([]byte, 0, 8+16*len(receipts))
	var previous uint64
	for _, r := range receipts {
		packed = append(binary.AppendUvarint(packed, r.id.at()-previous), r.id[8:]...)
		packed = binary.AppendUvarint(packed, uint64(r.visits))
		if r.id.isTotal() {
			packed = binary.AppendUvarint(packed, uint64(r.latest))
		}
		previous = r.id.at()
	}
	return packed
}

var errBadReceipts = errors.New("a list of import receipts is damaged")

// appendUnpacked decodes what packReceipts made onto the end of receipts.
func appendUnpacked(receipts []receipt, packed []byte) ([]receipt, error) {
	damaged := len(packed) == 0
	number := func() uint64 {
		value, n := binary.Uvarint(packed)
		packed, damaged = packed[max(n, 0):], damaged || n <= 0
		return value
	}
	for at := uint64(0); len(packed) > 0 && !damaged; {
		var r receipt
		at += number()
		binary.BigEndian.PutUint64(r.id[:], at)
		packed = packed[copy(r.id[8:], packed):]
		r.visits = int64(number())
		if r.id.isTotal() {
			r.latest = visit.Time(number())
		}
		receipts = append(receipts, r)
	}
	if damaged {
		return nil, errBadReceipts
	}
	return receipts, nil
}

// CheckReceipts refuses what is not the Receipts of an exported Item.
func CheckReceipts(packed []byte) error {
	_, err := appendUnpacked(nil, packed)
	return err
}

const receiptColumns = "footprints.receipts (space_key, last_id, first_id, packed)"

func (c *copyRows) receipts(space visit.SpaceKey, sorted []receipt) {
	for part := range slices.Chunk(sorted, receiptsPerRow) {
		c.row(4).uuid(space).bytea(part[len(part)-1].id[:]).bytea(part[0].id[:]).bytea(packReceipts(part))
	}
}

const claimedReceiptColumns = "footprints.receipts (space_key, last_id, first_id, packed, import, claims)"

func (c *copyRows) claims(space visit.SpaceKey, importNumber int64, sorted []claim) {
	for part := range slices.Chunk(sorted, receiptsPerRow) {
		claims, receipts := packClaims(part)
		c.row(6).uuid(space).bytea(part[len(part)-1].before.id[:]).bytea(part[0].before.id[:]).bytea(receipts).bigint(importNumber).bytea(claims)
	}
}

// readReceipts fills in, at the next send, the receipt of the first row of each id. The stored rows that meet
// the condition are looked at as they stream past, so that a space with millions of them costs no memory.
func (t *tx) readReceipts(spaces []importedSpace, condition string) {
	keys, firsts, lasts := make([][16]byte, len(spaces)), make([][16]byte, len(spaces)), make([][16]byte, len(spaces))
	for i, s := range spaces {
		keys[i], firsts[i], lasts[i] = s.key, s.rows[0].Receipt, s.rows[len(s.rows)-1].Receipt
	}
	var (
		n      int64
		packed []byte
		stored []receipt
	)
	t.each([]any{&n, &packed}, func() (err error) {
		rows := spaces[n-1].rows
		stored, err = appendUnpacked(stored[:0], packed)
		for _, r := range stored {
			if i, found := slices.BinarySearchFunc(rows, r.id, func(row ImportRow, id ReceiptID) int { return row.Receipt.compare(id) }); found {
				known := &rows[i].known
				known.visits, known.latest = max(known.visits, r.visits), max(known.latest, r.latest)
			}
		}
		return err
	}, `SELECT wanted.n, stored.packed
		FROM unnest($1::uuid[], $2::uuid[], $3::uuid[]) WITH ORDINALITY AS wanted (key, first_id, last_id, n), LATERAL (
			SELECT packed FROM footprints.receipts
			WHERE space_key = wanted.key AND last_id >= wanted.first_id AND first_id <= wanted.last_id AND `+condition+` OFFSET 0) AS stored`,
		keys, firsts, lasts)
}

package persistence

import (
	"encoding/binary"
	"errors"

	"footprints/internal/visit"
)

// claim is one imported row, kept while its import can be undone. Repeats are kept too: if the import
// that counted a visit is undone, a later one that also had it counts it instead.
type claim struct {
	// before is the receipt as the row found it. Its id is the claim's.
	before receipt
	// at, count and running are the row's At, Count and Running.
	at             visit.Time
	count, running int64
	// ahead is how far the row was dated in the future. Its visits were stored that much earlier.
	ahead visit.Time
	// granted is how many of the row's visits were new.
	granted   int64
	anonymous bool
}

func (c *claim) storedAt() visit.Time { return c.at - c.ahead }

// judge decides the claim against the receipt so far, and returns the receipt after it.
func (c *claim) judge(before receipt) (after receipt) {
	c.before, after = before, before
	c.granted = min(max(c.running-before.visits, 0), c.count)
	if before.id.isTotal() && c.at > before.latest {
		// Whatever became of the old counter, there was a visit at the new time.
		c.granted, after.latest = max(c.granted, 1), c.at
	}
	after.visits = max(before.visits+c.granted, c.running)
	return after
}

// retrial judges claims again as if some had never been made. It must see them in the order that they were made.
type retrial map[ReceiptID]receipt

// drop leaves a claim out, so that later ones with its id find the receipt that it found.
func (r retrial) drop(c *claim) {
	if _, begun := r[c.before.id]; !begun {
		r[c.before.id] = c.before
	}
}

// keep changes a claim only if an earlier one with its id was dropped.
func (r retrial) keep(c *claim) {
	if before, begun := r[c.before.id]; begun {
		r[c.before.id] = c.judge(before)
	}
}

// The flags of a packed claim. Most claims are plain: one new visit, with nothing else to say.
const (
	claimIsTotal = 1 << iota
	claimIsAnonymous
	claimIsPlain
)

// appendTo packs all of a claim but the hash in its id. previous is the time of the claim before.
func (c *claim) appendTo(packed []byte, previous visit.Time) []byte {
	var flags byte
	numbers := [...]int64{c.count, c.running, c.granted, c.before.visits, int64(c.before.latest), int64(c.ahead)}
	if numbers == [...]int64{1, 1, 1, 0, 0, 0} {
		flags |= claimIsPlain
	}
	if c.before.id.isTotal() {
		flags |= claimIsTotal
	}
	if c.anonymous {
		flags |= claimIsAnonymous
	}
	packed = binary.AppendVarint(append(packed, flags), int64(c.at-previous))
	if flags&claimIsPlain == 0 {
		for _, n := range numbers {
			packed = binary.AppendVarint(packed, n)
		}
	}
	return packed
}

var errBadUndoData = errors.New("what was kept for undoing an import is damaged")

// unpacker reads packed fields. Once it is damaged, they are all zero.
type unpacker struct {
	rest    []byte
	damaged bool
}

func (u *unpacker) more() bool { return len(u.rest) > 0 && !u.damaged }

func (u *unpacker) err() error {
	if u.damaged {
		return errBadUndoData
	}
	return nil
}

func (u *unpacker) number() int64 {
	value, n := binary.Varint(u.rest)
	u.rest, u.damaged = u.rest[max(n, 0):], u.damaged || n <= 0
	return value
}

func (u *unpacker) bytes(n int64) []byte {
	if n < 0 || n > int64(len(u.rest)) {
		u.damaged = true
		return nil
	}
	taken := u.rest[:n]
	u.rest = u.rest[n:]
	return taken
}

func (u *unpacker) text() string { return string(u.bytes(u.number())) }

func appendText(packed []byte, text string) []byte {
	return append(binary.AppendVarint(packed, int64(len(text))), text...)
}

func (u *unpacker) claim(previous visit.Time) claim {
	var flags [1]byte
	copy(flags[:], u.bytes(1))
	c := claim{at: previous + visit.Time(u.number()), count: 1, running: 1, granted: 1, anonymous: flags[0]&claimIsAnonymous != 0}
	if flags[0]&claimIsTotal == 0 {
		binary.BigEndian.PutUint64(c.before.id[:], uint64(c.at))
	}
	if flags[0]&claimIsPlain == 0 {
		c.count, c.running, c.granted, c.before.visits = u.number(), u.number(), u.number(), u.number()
		c.before.latest, c.ahead = visit.Time(u.number()), visit.Time(u.number())
	}
	return c
}

// packClaims gives the two packed columns of a row of footprints.receipts: the claims, and the receipts that they earned.
func packClaims(claims []claim) (packed, receipts []byte) {
	var previous visit.Time
	packed, issued := make([]byte, 0, 16*len(claims)), make([]receipt, 0, len(claims))
	for _, c := range claims {
		packed, previous = append(c.appendTo(packed, previous), c.before.id[8:]...), c.at
		if c.granted == 0 {
			continue
		}
		if last := len(issued) - 1; last >= 0 && issued[last].id == c.before.id {
			issued = issued[:last]
		}
		issued = append(issued, c.judge(c.before))
	}
	return packed, packReceipts(issued)
}

func unpackClaims(packed []byte) (claims []claim, err error) {
	u := unpacker{rest: packed}
	for previous := visit.Time(0); u.more(); {
		c := u.claim(previous)
		copy(c.before.id[8:], u.bytes(8))
		claims, previous = append(claims, c), c.at
	}
	return claims, u.err()
}

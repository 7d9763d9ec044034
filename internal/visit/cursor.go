package visit

import (
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
)

// Position is a place in a list. Lists run from the greatest Position down; the key only breaks ties.
type Position struct {
	At  Time
	Key VisitorKey
}

// Compare orders positions as lists do: negative when p is nearer the top than q.
func (p Position) Compare(q Position) int {
	if p.At != q.At {
		return cmp.Compare(q.At, p.At)
	}
	return cmp.Compare(q.Key, p.Key)
}

// Follows reports whether p belongs on a page that starts after cursor.
func (p Position) Follows(cursor Position) bool { return cursor.At == 0 || p.Compare(cursor) > 0 }

const cursorSize = 8 + 8 + 4

// AppendCursor appends p as an opaque token. It holds no id, and only opens on the same list.
func (p Position) AppendCursor(dst []byte, list string) []byte {
	var raw [cursorSize]byte
	binary.BigEndian.PutUint64(raw[0:], uint64(p.At))
	binary.BigEndian.PutUint64(raw[8:], uint64(p.Key))
	checked := append(append(dst[len(dst):], list...), raw[:16]...) // in the room after dst, if it has any
	binary.BigEndian.PutUint32(raw[16:], crc32.ChecksumIEEE(checked))
	return base64.RawURLEncoding.AppendEncode(dst, raw[:])
}

// ParseCursor reverses AppendCursor.
func ParseCursor(token, list string) (Position, error) {
	if raw, err := base64.RawURLEncoding.DecodeString(token); err == nil && len(raw) == cursorSize {
		p := Position{At: Time(binary.BigEndian.Uint64(raw)), Key: VisitorKey(binary.BigEndian.Uint64(raw[8:]))}
		if p.At > 0 && string(p.AppendCursor(nil, list)) == token {
			return p, nil
		}
	}
	return Position{}, Invalidf("cursor is not a next_cursor of this list")
}
